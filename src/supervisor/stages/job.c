/* Stages that run one process for each task. */
#include "supervisor/stages/job.h"

#include "supervisor/flow/intake.h"
#include "supervisor/flow/settle.h"
#include "supervisor/stages/exits.h"

#include <errno.h>
#include <stdlib.h>

#define SPOOL_MEMORY_BYTES ((size_t)1 << 20)
#define NOT_FOUND_MAX      5

/* ---- Starting ---- */

static void refuse_argument(struct task *task, const char *why)
{
    struct outcome outcome = outcome_of(SHMQ_EINVAL, "it cannot be an argument: it %s", why);
    settle_refusal(task, &outcome);
}

static bool takes_argument(const struct stage *stage)
{
    return stage->plan.kind == SHMQ_STAGE_EACH && !(stage->plan.flags & SHMQ_STAGE_STDIN_ONLY);
}

/* Returns 0 or an errno. */
static int start_process(struct child *child, struct span message)
{
    char *argument = NULL;
    if (takes_argument(child->stage) && !(argument = strndup(message.data, message.size)))
        return ENOMEM;
    int error = child_start_piped(child, argument) ? 0 : errno;
    free(argument);
    return error;
}

static void start_job(struct child *child, struct task *task)
{
    struct run *run = child->stage->run;
    struct span message = task_payload(task, 0);
    if (takes_argument(child->stage) && memchr(message.data, '\0', message.size)) {
        refuse_argument(task, "has a NUL byte");
        return;
    }
    errno = start_process(child, message);
    if (errno == E2BIG && takes_argument(child->stage)) {
        refuse_argument(task, "is too long");
    } else if (errno != 0) {
        run_abort_for_errno(run, "cannot start a job");
    } else {
        if (run->options.job_timeout_ns > 0)
            child->deadline_ns = clock_after(child->started_ns, run->options.job_timeout_ns);
        child->is_closing = true;
        child_give(child, task);
        task_annotate(task, "job", child->process.pid);
    }
}

static void start_jobs(struct stage *stage, struct task *(*next_task)(struct stage *))
{
    for (uint32_t i = 0; i < stage->plan.workers; i++) {
        struct child *child = &stage->children[i];
        if (child->state != CHILD_IDLE)
            continue;
        struct task *task = settle_take_retry(stage, true);
        if (!task && !(task = next_task(stage)))
            return;
        start_job(child, task);
    }
}

static struct task *next_message(struct stage *stage)
{
    return intake_next(stage, 1);
}

/* The records that make a whole block, or 0 while more would fit. */
static size_t whole_block(const struct stage *stage)
{
    const struct task *task = stage->gathering;
    if (!task)
        return 0;
    /* Leases on another's channel last until the job ends, so each worker gets its share. */
    size_t share = stage->in->is_own ? SIZE_MAX : MAX(stage->held_limit / stage->plan.workers, 1);
    if (task->input.size < stage->plan.block_size && task->count < share)
        return 0;
    size_t count = MIN(task->count, share);
    while (count > 1 && task_offset(task, count) > stage->plan.block_size)
        count--;
    return count;
}

/* A block waits a second per MiB to fill, unless nothing more can come. */
static bool block_is_overdue(const struct stage *stage)
{
    int64_t wait_ns = MAX(stage->plan.block_size >> 20, 1) * NS_PER_S;
    return stage->phase >= STAGE_ENDING || stage->run->now_ns - stage->gathering_ns >= wait_ns ||
           intake_is_stalled(stage);
}

static struct task *next_block(struct stage *stage)
{
    size_t count;
    while (!(count = whole_block(stage)) && intake_gather(stage, BATCH))
        if (stage->in->is_own)
            task_ack(stage->gathering); /* so that a block can be bigger than the channel */
    if (!stage->gathering || stage->is_blocked || run_is_aborting(stage->run))
        return NULL;
    if (count == 0 && !block_is_overdue(stage))
        return NULL;
    return intake_take(stage, count ? count : stage->gathering->count);
}

static void pump_each(struct stage *stage)
{
    start_jobs(stage, next_message);
}

static void pump_pipe(struct stage *stage)
{
    start_jobs(stage, next_block);
}

/* ---- Collecting the output ---- */

static size_t read_output(struct child *child)
{
    const struct stage *stage = child->stage;
    size_t limit =
        SPOOL_MEMORY_BYTES + (stage->plan.kind == SHMQ_STAGE_PIPE ? stage->plan.block_size : 0);
    ssize_t got = spool_take(&TAILQ_FIRST(&child->tasks)->output, child->from_fd, limit);
    if (got < 0 && errno != EAGAIN)
        run_abort_for_errno(stage->run, "cannot keep a job's output in a temporary file");
    if (got == 0)
        fd_close(&child->from_fd);
    return MAX(got, 0);
}

static bool looks_binary(struct span text, char terminator)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = text.data[i];
        if (byte < ' ' && text.data[i] != terminator && (byte < '\a' || byte > '\r') &&
            byte != '\033')
            return true;
    }
    return false;
}

/* End the last record, so that it does not run into the next job's first. gzip's has no end. */
static bool terminate_output(struct task *task)
{
    const struct stage *stage = task->stage;
    char terminator = record_terminator(stage->format);
    struct span tail = spool_tail(&task->output);
    if (stage->format == FORMAT_LEN32 || tail.size == 0 || tail.data[tail.size - 1] == terminator ||
        (stage->plan.kind == SHMQ_STAGE_PIPE && looks_binary(tail, terminator)))
        return true;
    return bytes_append(&task->output.buffer.bytes, &terminator, 1);
}

/* Returns RECORD_END if all results can be passed on, and RECORD_MORE with errno on a failure. */
static enum record_result check_results(struct task *task)
{
    const struct stage *stage = task->stage;
    struct spool *output = &task->output;
    if (!terminate_output(task) || !spool_seal(output))
        return RECORD_MORE;
    if (!stage->sender && stage->format != FORMAT_LEN32)
        return RECORD_END;

    struct span record;
    enum record_result result;
    do
        result = framing_next(&output->buffer, stage->format, stage->result_limit, &record);
    while (result == RECORD_OK ||
           (result == RECORD_MORE &&
            framing_fill(&output->buffer, output->fd, stage->result_limit) >= 0));
    spool_rewind(output);
    return result;
}

/* ---- Ending ---- */

static void accept_results(struct child *child, struct task *task)
{
    struct stage *stage = child->stage;
    enum record_result result = check_results(task);
    if (result == RECORD_END) {
        settle_success(task);
    } else if (result == RECORD_MORE) {
        run_abort_for_errno(stage->run, "cannot keep a job's output in a temporary file");
    } else {
        struct outcome outcome = child_bad_result(child, result);
        settle_refusal(task, &outcome);
    }
}

static bool an_older_job_runs(const struct child *child)
{
    const struct stage *stage = child->stage;
    for (uint32_t i = 0; i < stage->plan.workers; i++)
        if (child_is_live(&stage->children[i]) && stage->children[i].started_ns < child->started_ns)
            return true;
    return false;
}

/* Until some job has shown that the command exists, "not found" is not the message's fault. */
static void doubt_command(struct child *child, struct task *task)
{
    struct stage *stage = child->stage;
    if (!an_older_job_runs(child) && ++stage->not_found >= NOT_FOUND_MAX)
        child_abort_for_start(child, stage->not_found);
    settle_later(task, retry_delay_ns(1));
}

static void job_ended(struct child *child)
{
    struct stage *stage = child->stage;
    child_read_rest(child);
    struct task *task = child_take(child);
    bool succeeded = child_succeeded(child);
    stage->is_proven |= succeeded || !child_not_found(child);

    if (!run_has(stage->run, SHMQ_PIPELINE_KEEP_ORDER) && !task_renew(task)) {
        child_warn(child, "its message was taken back, so its output is dropped");
        task_release(task);
        task_free(task);
    } else if (succeeded) {
        accept_results(child, task);
    } else if (!stage->is_proven && !run_has(stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR)) {
        doubt_command(child, task);
    } else {
        settle_failure(task, &child->outcome, true);
    }
}

const struct stage_type each_type = {.pump = pump_each, .read = read_output, .ended = job_ended};
const struct stage_type pipe_type = {.pump = pump_pipe, .read = read_output, .ended = job_ended};
