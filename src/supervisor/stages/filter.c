/*
 * Stages whose command stays running, and answers each record with exactly one.
 *
 * A process is given task after task without waiting for its answers, which are matched to the
 * records by counting. The answered start of a task is split off and finished at once, so after a
 * crash exactly the unanswered records are left. A suspect task gets a process to itself.
 */
#include "supervisor/stages/filter.h"

#include "supervisor/flow/intake.h"
#include "supervisor/flow/settle.h"
#include "supervisor/stages/exits.h"

#include <errno.h>
#include <inttypes.h>

#define FALSE_STARTS_MAX   8
#define SLOW_ANSWER_NS     (100 * NS_PER_MS)
#define WARNING_SILENCE_NS (5 * NS_PER_S)

/* How long a filter that holds up everything may be silent before its stdin is closed. */
#define FIRST_PATIENCE_NS (200 * NS_PER_MS)
#define LEAST_PATIENCE_NS (10 * NS_PER_MS)

static uint64_t unanswered(const struct child *child)
{
    return child->dialogue.given - MIN(child->dialogue.answered, child->dialogue.given);
}

static void close_stdin(struct child *child)
{
    child->is_closing = true;
    child_write(child);
}

/* ---- Giving records ---- */

/* So that one process cannot take the leases that the others need. */
static size_t share_left(const struct child *child)
{
    size_t share = MAX(child->stage->held_limit / child->stage->plan.workers, 1);
    return share - MIN(unanswered(child), share);
}

/* A record with a terminator inside would be read as two. Returns the sound start, or NULL. */
static struct task *refuse_split_records(struct task *task)
{
    const struct stage *stage = task->stage;
    if (stage->format == FORMAT_LEN32 || stage->reader_fd < 0)
        return task;
    return settle_records_with(task, record_terminator(stage->format),
                               stage->format == FORMAT_LINE
                                   ? "it cannot be one record: it has a newline"
                                   : "it cannot be one record: it has a NUL byte");
}

static bool start_filter(struct child *child, struct task *task)
{
    if (child_start_piped(child, task, NULL))
        return true;
    child_cannot_start(child);
    settle_later(task, 0);
    return false;
}

/* Tasks start small, so that a short input is still spread over all the processes. */
static bool give_task(struct child *child)
{
    struct stage *stage = child->stage;
    struct dialogue *dialogue = &child->dialogue;
    bool is_idle = child_may_start(child);
    if (!is_idle && (child->state != CHILD_RUNNING || child->is_closing || child->unwritten > 0 ||
                     share_left(child) == 0))
        return false;
    struct task *task = settle_take_retry(stage, is_idle);
    if (!task)
        task = intake_next(stage, MIN(1 + dialogue->given / 4, share_left(child)));
    if (!task || !(task = settle_requests_apart(task)) || !(task = refuse_split_records(task)) ||
        (is_idle && !start_filter(child, task)))
        return false;

    if (TAILQ_EMPTY(&child->tasks))
        dialogue->heard_ns = stage->run->now_ns;
    task->given_ns = stage->run->now_ns;
    dialogue->given += task->count;
    dialogue->given_bytes += task->input.size;
    child->is_closing = task->is_suspect;
    child_give(child, task);
    return true;
}

/* Round the processes, until a whole round takes nothing. */
static void give_tasks(struct stage *stage)
{
    uint32_t workers = stage->plan.workers;
    for (uint32_t at = stage->turn, refusals = 0; refusals < workers;) {
        bool took = give_task(&stage->children[at]);
        at = (at + 1) % workers;
        refusals = took ? 0 : refusals + 1;
        if (took)
            stage->turn = at;
    }
}

/* A suspect needs a new process, so one that is running has to end. */
static void make_way_for_suspect(struct stage *stage)
{
    const struct task *due = settle_due_retry(stage, true);
    if (!due || !due->is_suspect)
        return;
    struct child *running = NULL;
    for (uint32_t i = 0; i < stage->plan.workers; i++) {
        struct child *child = &stage->children[(stage->turn + i) % stage->plan.workers];
        if (child->state == CHILD_IDLE && stage->starved_ns)
            continue;
        if (child->state != CHILD_RUNNING || child->is_closing)
            return;
        running = running ?: child;
    }
    if (running)
        close_stdin(running);
}

/* ---- Silence ---- */

/* Answers are not read while they would only pile up, except those that all the others wait for. */
static bool filter_listens(struct child *child)
{
    const struct stage *stage = child->stage;
    const struct task *task;
    if (child->state != CHILD_RUNNING)
        return true;
    if (stage->is_blocked)
        return false;
    if (!intake_backlog_is_full(stage) || !TAILQ_EMPTY(&stage->retries))
        return true;
    TAILQ_FOREACH (task, &child->tasks, link)
        if (task->position == stage->passed_on)
            return true;
    return TAILQ_EMPTY(&child->tasks) || !run_has(stage->run, SHMQ_PIPELINE_KEEP_ORDER);
}

/* One that has read all it was sent and can be sent no more will answer only at the end of file. */
static void push_if_stuck(struct child *child)
{
    struct stage *stage = child->stage;
    struct run *run = stage->run;
    int64_t due_ns = child->dialogue.heard_ns + (stage->patience_ns ?: FIRST_PATIENCE_NS);
    if (child->is_closing || child->unwritten > 0)
        return;
    if (run->now_ns < due_ns) {
        run_wake_at(run, due_ns);
    } else if (fd_unread(child->stdin_fd) == 0 &&
               (share_left(child) == 0 || intake_is_stalled(stage))) {
        child->dialogue.pushed_ns = run->now_ns;
        close_stdin(child);
    }
}

static void mind_silence(struct child *child)
{
    struct stage *stage = child->stage;
    struct run *run = stage->run;
    struct dialogue *dialogue = &child->dialogue;
    if (!filter_listens(child))
        dialogue->heard_ns = run->now_ns;
    if (run->options.job_timeout_ns > 0)
        child->deadline_ns = clock_after(dialogue->heard_ns, run->options.job_timeout_ns);
    if (run->now_ns - dialogue->heard_ns >= WARNING_SILENCE_NS &&
        stage_first_warns(stage, WARNING_SILENCE)) {
        child_warn(child,
                   "no answer for 5s to %" PRIu64
                   " waiting record%s. If it is buffering its output, "
                   "try stdbuf -oL, python3 -u or mawk -W interactive",
                   unanswered(child), unanswered(child) == 1 ? "" : "s");
    }
    push_if_stuck(child);
}

/* Only these, since most records are answered long before anybody could look. */
static void annotate_slow_tasks(struct child *child)
{
    struct task *task;
    TAILQ_FOREACH (task, &child->tasks, link)
        if (!task->is_annotated && child->stage->run->now_ns - task->given_ns >= SLOW_ANSWER_NS)
            task_annotate(task, "filter", child->process.pid);
}

static void tend(struct child *child)
{
    struct stage *stage = child->stage;
    if (child->dialogue.has_surplus)
        return;
    child->deadline_ns = NEVER;
    if (stage->phase >= STAGE_ENDING && !settle_due_retry(stage, false))
        close_stdin(child);
    if (!TAILQ_EMPTY(&child->tasks))
        mind_silence(child);
    if (stage->run->is_tick)
        annotate_slow_tasks(child);
}

static void pump_filter(struct stage *stage)
{
    give_tasks(stage);
    make_way_for_suspect(stage);
    for (uint32_t i = 0; i < stage->plan.workers; i++)
        if (stage->children[i].state == CHILD_RUNNING)
            tend(&stage->children[i]);
}

/* ---- Taking answers ---- */

/* The child's oldest task, cut down to count records. */
static struct task *take_front(struct child *child, size_t count)
{
    struct task *task = TAILQ_FIRST(&child->tasks);
    if (count < task->count) {
        struct task *rest = task_split(task, count);
        if (!rest)
            return NULL;
        TAILQ_INSERT_AFTER(&child->tasks, task, rest, link);
    }
    return child_take(child);
}

/* How many of the oldest task's records the process has been sent whole. */
static size_t answerable(const struct child *child)
{
    const struct task *task = TAILQ_FIRST(&child->tasks);
    if (!task || child->dialogue.has_surplus)
        return 0;
    size_t count = task->count;
    while (!TAILQ_NEXT(task, link) &&
           task_offset(task, count) > task->input.size - child->unwritten)
        count--;
    return count;
}

static void finish_answered(struct child *child, size_t count, struct span answers)
{
    struct stage *stage = child->stage;
    struct dialogue *dialogue = &child->dialogue;
    struct task *task = take_front(child, count);
    char terminator = record_terminator(stage->output_format);
    bool is_cut =
        stage->output_format != FORMAT_LEN32 && answers.data[answers.size - 1] != terminator;
    if (!task || !bytes_append(&task->output.buffer.bytes, answers.data, answers.size) ||
        !bytes_append(&task->output.buffer.bytes, &terminator, is_cut)) {
        run_out_of_memory(stage->run);
        return;
    }
    settle_success(task);

    /* A prompt answer to the end of file shows buffering, and a late one a filter that is slow. */
    if (dialogue->pushed_ns)
        stage->patience_ns = MAX(4 * (stage->run->now_ns - dialogue->pushed_ns), LEAST_PATIENCE_NS);
    dialogue->pushed_ns = 0;
    dialogue->heard_ns = stage->run->now_ns;
    child->false_starts = 0;
}

/* The run has failed. The process is given a moment to finish, so that the counts are its last. */
static void note_surplus(struct child *child)
{
    if (child->dialogue.has_surplus)
        return;
    child->dialogue.has_surplus = true;
    if (child->state == CHILD_RUNNING) {
        child->deadline_ns = child->stage->run->now_ns + NS_PER_S;
        close_stdin(child);
    }
}

static void match_answers(struct child *child)
{
    struct stage *stage = child->stage;
    struct dialogue *dialogue = &child->dialogue;
    struct record_buffer *buffer = &dialogue->answers;
    enum record_result result = RECORD_OK;
    while (result == RECORD_OK && !run_is_aborting(stage->run)) {
        size_t start = buffer->start, wanted = answerable(child), count = 0;
        struct span answer;
        while (count < (wanted ?: SIZE_MAX) &&
               (result = framing_next(buffer, stage->output_format, stage->result_limit,
                                      &answer)) == RECORD_OK)
            count++;
        dialogue->answered += count;
        if (count > 0 && wanted > 0)
            finish_answered(child, count,
                            (struct span){buffer->bytes.data + start, buffer->start - start});
        else if (count > 0)
            note_surplus(child);
    }
    if (result == RECORD_TOO_BIG) {
        dialogue->overflowed = true;
        fd_close(&child->from_fd);
        child_terminate(child, stage->run->now_ns);
    }
}

static size_t read_answers(struct child *child)
{
    struct record_buffer *buffer = &child->dialogue.answers;
    ssize_t got = framing_fill(buffer, child->from_fd, child->stage->result_limit);
    /* An unterminated answer counts only once the process has turned out not to have crashed. */
    buffer->ended = false;
    if (got > 0)
        match_answers(child);
    else if (got == 0)
        fd_close(&child->from_fd);
    else if (errno != EAGAIN)
        run_abort_for_errno(child->stage->run, "cannot read from a filter");
    return MAX(got, 0);
}

/* ---- Ending ---- */

static void fail_for_counts(struct child *child)
{
    const struct dialogue *dialogue = &child->dialogue;
    struct outcome outcome =
        outcome_of(SHMQ_EFAILED,
                   "it was given %" PRIu64 " record%s and answered %" PRIu64
                   "%s, but a filter answers each with exactly one",
                   dialogue->given, dialogue->given == 1 ? "" : "s", dialogue->answered,
                   dialogue->answered == dialogue->given ? " (some before reading them)" : "");
    outcome.worker = child->outcome.worker;
    run_abort_for(child->stage->run,
                  &(struct incident){.stage = child->stage, .outcome = &outcome});
}

static void give_back_tasks(struct child *child)
{
    for (struct task *task; (task = child_take(child));)
        settle_later(task, 0);
}

static void refuse_overflow(struct child *child)
{
    struct outcome outcome = child_bad_result(child, RECORD_TOO_BIG);
    struct task *task = take_front(child, 1);
    if (task)
        settle_refusal(task, &outcome);
    give_back_tasks(child);
}

/* Even if it has read records, as the first command of a shell pipeline does. */
static bool is_missing(const struct child *child)
{
    return child_not_found(child) && !child->stage->is_proven;
}

static void note_false_start(struct child *child)
{
    give_back_tasks(child);
    if (++child->false_starts >= FALSE_STARTS_MAX || is_missing(child))
        child_abort_for_start(child, child->false_starts);
    child_back_off(child);
}

static void recover(struct child *child)
{
    struct stage *stage = child->stage;
    const struct dialogue *dialogue = &child->dialogue;
    bool read_nothing = fd_unread(child->stdin_fd) + child->unwritten == dialogue->given_bytes;
    stage->run->report.restarts++;
    if ((read_nothing || is_missing(child)) && !run_has(stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR)) {
        note_false_start(child);
        return;
    }
    struct task *task = child_take(child);
    if (!task->was_tried && !run_has(stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR))
        child_warn(child, "%s after answering %" PRIu64 " of %" PRIu64 " records; restarting it",
                   child->outcome.reason, dialogue->answered, dialogue->given);
    settle_failure(task, &child->outcome, TAILQ_EMPTY(&child->tasks));
    give_back_tasks(child);
}

static void filter_ended(struct child *child)
{
    struct dialogue *dialogue = &child->dialogue;
    bool succeeded = child_succeeded(child);
    if (succeeded && !dialogue->overflowed) {
        dialogue->answers.ended = true;
        match_answers(child);
    }

    bool has_tasks = !TAILQ_EMPTY(&child->tasks);
    if (dialogue->overflowed && has_tasks && !dialogue->has_surplus)
        refuse_overflow(child);
    else if (dialogue->has_surplus || dialogue->overflowed || (succeeded && has_tasks))
        fail_for_counts(child);
    else if (has_tasks)
        recover(child);
    else if (!succeeded)
        child_judge_last_exit(child);
    bytes_free(&dialogue->answers.bytes);
    *dialogue = (struct dialogue){0};
}

const struct stage_type filter_type = {
    .pump = pump_filter, .listens = filter_listens, .read = read_answers, .ended = filter_ended};
