/* A wire: one of the channels that a run uses. */
#include "supervisor/state/wire.h"

#include "os/error.h"
#include "supervisor/state/failure.h"

bool wire_opens_again(const struct run *run, int *rc)
{
    if (*rc == SHMQ_ETIMEDOUT &&
        (shmq_cancel_fired(run->options.stop) || shmq_cancel_fired(run->options.cancel)))
        *rc = error_set(SHMQ_ECANCELED, "the pipeline was stopped before it started");
    return *rc == SHMQ_ETIMEDOUT;
}

enum observed_end wire_heed_end(struct run *run, const struct wire *wire)
{
    char error[SHMQ_ERROR_MAX + 1];
    enum observed_end end = observer_end(wire->observer, error);
    if (end < OBSERVED_FAILED)
        return end;
    struct outcome outcome =
        outcome_of(SHMQ_EFAILED, "\"%s\" was %s: %s", wire->name,
                   end == OBSERVED_ABORTED ? "aborted" : "completed with an error", error);
    struct incident incident = {.outcome = &outcome};
    if (end == OBSERVED_ABORTED)
        run_abort_for(run, &incident);
    else if (!wire->is_own)
        run_keep_failure(run, &incident); /* what it still holds is to be worked off */
    else if (wire->phase != WIRE_COMPLETED)
        run_fail(run, &incident);
    return end;
}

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
