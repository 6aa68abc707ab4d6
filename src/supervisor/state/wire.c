/* A wire: one of the channels that a run uses. */
#include "supervisor/state/wire.h"

#include "supervisor/state/failure.h"

static const char *error_text(const struct run *run)
{
    return run->report.failure ? run->report.failure->text : NULL;
}

void wire_complete(struct run *run, struct wire *wire)
{
    if (!wire->is_own || wire->phase != WIRE_OPEN || run_is_aborting(run))
        return;
    int rc = shmq_complete(wire->name, error_text(run));
    if (rc != SHMQ_OK && rc != SHMQ_EBUSY)
        run_abort_for_call(run, rc);
    if (rc == SHMQ_OK)
        wire->phase = WIRE_COMPLETED;
    wire->is_congested = false;
    run->moved = true;
}

void wire_abort(const struct run *run, const struct wire *wire)
{
    if (wire->is_own)
        shmq_abort(wire->name, error_text(run) ?: "the pipeline was stopped");
}
