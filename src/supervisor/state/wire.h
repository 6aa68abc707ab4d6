/* A wire: one of the channels that a run uses. */
#ifndef SHMQ_SUPERVISOR_WIRE_H
#define SHMQ_SUPERVISOR_WIRE_H

#include "channel/inspect/observer.h"
#include "supervisor/state/run.h"

enum wire_phase {
    WIRE_ABSENT, /* an own one that has yet to be created */
    WIRE_OPEN,
    WIRE_COMPLETED, /* by the supervisor */
};

struct wire {
    char name[SHMQ_NAME_MAX + 1];
    enum wire_phase phase;
    bool is_own;       /* the run creates, completes and removes it */
    bool is_congested; /* the supervisor's latest send found no room */
    struct stage *from, *to;
    struct observer *observer;
    shmq_claim *claim; /* on a temporary one */
};

/* Opening a handle on a wire waits this long for a lock, and then asks wire_opens_again(). */
#define WIRE_LOCK_WAIT_NS (100 * NS_PER_MS)

/* Whether an open that returned *rc met a stopped process. If the run is stopped, it is canceled.
 */
bool wire_opens_again(const struct run *run, int *rc);

/* Fail or abort the run if the channel has failed or been aborted. Returns how it has ended. */
enum observed_end wire_heed_end(struct run *run, const struct wire *wire);

/* Declare the end of an own channel, with the run's failure if there is one. */
void wire_complete(struct run *run, struct wire *wire);

/* End every wait on an own channel. */
void wire_abort(const struct run *run, const struct wire *wire);

#endif
