/* What a process's end or failure to start means for the run, where no message is to blame. */
#include "supervisor/stages/exits.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define START_AGAIN_NS (100 * NS_PER_MS)

struct outcome child_bad_result(const struct child *child, enum record_result why)
{
    struct outcome outcome =
        why == RECORD_TOO_BIG
            ? outcome_of(SHMQ_ETOOBIG, "a result is over the maximum size of %zu bytes",
                         child->stage->result_limit)
            : outcome_of(SHMQ_ECORRUPT, "its output ends inside a record");
    outcome.worker = child->outcome.worker;
    return outcome;
}

bool child_may_start(const struct child *child)
{
    return child->state == CHILD_IDLE &&
           child->stage->run->now_ns >= child->stage->run->next_start_ns;
}

/* Whether the stage gets on with fewer processes, or some job will make room by ending. */
static bool can_do_without(const struct stage *stage)
{
    const struct run *run = stage->run;
    for (const struct stage *other = run->stages; other < run->stages + run->stage_count; other++)
        if ((other == stage || other->type->runs_jobs) &&
            child_any_live(other->children, other->plan.workers))
            return true;
    return false;
}

/* For a program that exists, exec's ENOENT is about the interpreter that the program names. */
static const char *why_not_started(const struct stage *stage, int error)
{
    if (error == ENOENT && stage->program && access(stage->program, F_OK) == 0)
        return "its interpreter is missing, or its #! line ends with CRLF";
    return error == EAGAIN ? "the limit on processes leaves no room" : strerror(error);
}

void child_cannot_start(struct child *child)
{
    struct stage *stage = child->stage;
    struct run *run = stage->run;
    int error = errno;
    if (!stage->starved_ns || can_do_without(stage))
        stage->starved_ns = run->now_ns;
    if (error != EAGAIN || run->now_ns - stage->starved_ns > run->options.grace_ns) {
        struct outcome outcome =
            outcome_of(SHMQ_ESYSTEM, "cannot start: %s", why_not_started(stage, error));
        run_abort_for(run, &(struct incident){.stage = stage, .outcome = &outcome});
        return;
    }
    run->next_start_ns = run->now_ns + START_AGAIN_NS;
    if (stage_first_warns(stage, WARNING_PROCESS_LIMIT))
        stage_warn(stage, 0, "the limit on processes is reached, so fewer run at once");
}

void child_abort_for_start(struct child *child, uint32_t tries)
{
    const struct outcome *last = &child->outcome;
    struct outcome outcome;
    if (child_not_found(child))
        outcome = outcome_of(last->code, "cannot start: %s (%s)",
                             last->exit_status == 127 ? "command not found" : "not executable",
                             last->reason);
    else
        outcome = outcome_of(
            last->code, "cannot start: it ended %" PRIu32 " times in a row with no work done (%s)",
            tries, last->reason);
    outcome.exit_status = last->exit_status;
    outcome.signal = last->signal;
    outcome.worker = last->worker;
    run_abort_for(child->stage->run,
                  &(struct incident){.stage = child->stage, .outcome = &outcome});
}

/* A kill then costs nothing. An exit status is the command's own word that something is wrong. */
void child_judge_last_exit(struct child *child)
{
    struct run *run = child->stage->run;
    int status = child->outcome.exit_status;
    bool was_killed = status < 0 || status > 128; /* which is how a shell passes a kill on */
    if (child_not_found(child))
        child_abort_for_start(child, 1);
    else if (was_killed && !run_has(run, SHMQ_PIPELINE_ABORT_ON_ERROR))
        child_warn(child, "%s, with no work left undone", child->outcome.reason);
    else
        run_fail(run, &(struct incident){.stage = child->stage, .outcome = &child->outcome});
}
