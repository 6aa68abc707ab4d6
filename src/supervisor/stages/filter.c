/*
 * Stages whose command stays running, and answers each record with exactly one.
 *
 * A process is given task after task without waiting for its answers, which filter_answers.c takes.
 * A suspect task gets a process to itself.
 */
#include "supervisor/stages/filter.h"

#include "supervisor/flow/intake.h"
#include "supervisor/flow/settle.h"
#include "supervisor/stages/exits.h"
#include "supervisor/stages/filter_answers.h"

#include <inttypes.h>

#define SLOW_ANSWER_NS     (100 * NS_PER_MS)
#define WARNING_SILENCE_NS (5 * NS_PER_S)

/* How long a filter that holds up everything may be silent before its stdin is closed. */
#define FIRST_PATIENCE_NS (200 * NS_PER_MS)

static uint64_t unanswered(const struct child *child)
{
    return child->dialogue.given - MIN(child->dialogue.answered, child->dialogue.given);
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
        child_close_stdin(running);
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
        child_close_stdin(child);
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
        child_close_stdin(child);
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

const struct stage_type filter_type = {.pump = pump_filter,
                                       .listens = filter_listens,
                                       .read = filter_read_answers,
                                       .ended = filter_ended};
