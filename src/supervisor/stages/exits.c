/* What the end of a child's process means for the run, where no message is to blame. */
#include "supervisor/stages/exits.h"

#include <inttypes.h>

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
