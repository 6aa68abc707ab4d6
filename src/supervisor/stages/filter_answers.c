/*
 * Matches a filter's answers to its records, by counting, and judges the filter when it ends.
 *
 * The answered start of a task is split off and finished at once, so after a crash exactly the
 * unanswered records are left.
 */
#include "supervisor/stages/filter_answers.h"

#include "supervisor/flow/settle.h"
#include "supervisor/stages/exits.h"

#include <errno.h>
#include <inttypes.h>

#define FALSE_STARTS_MAX  8
#define LEAST_PATIENCE_NS (10 * NS_PER_MS)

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
        child_close_stdin(child);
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

size_t filter_read_answers(struct child *child)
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

void filter_ended(struct child *child)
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
