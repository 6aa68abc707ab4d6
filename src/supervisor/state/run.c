/* The changes of a run's phase. */
#include "supervisor/state/run.h"

#include "supervisor/state/stage.h"

void run_drain(struct run *run)
{
    run->phase = MAX(run->phase, RUN_DRAINING);
    run->moved = true;
    /* What another's channel still holds is not this run's to finish. */
    if (!run->first->in->is_own)
        run->first->phase = MAX(run->first->phase, STAGE_FINISHING);
}

void run_abort(struct run *run, int verdict)
{
    if (!run_is_aborting(run) && !run->report.failure)
        run->verdict = verdict;
    run->phase = RUN_ABORTING;
}
