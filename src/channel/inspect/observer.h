/*
 * An observer: a lasting, read-only view of a channel, for a supervisor that asks the same few
 * questions often. It takes no lock, is no participant, and keeps to its channel whatever becomes
 * of the name.
 */
#ifndef SHMQ_CHANNEL_INSPECT_OBSERVER_H
#define SHMQ_CHANNEL_INSPECT_OBSERVER_H

#include <shmq/shmq.h>

struct observer;

int observer_open(const char *name, struct observer **out);

/* NULL is ignored. */
void observer_close(struct observer *observer);

const shmq_config *observer_config(const struct observer *observer);

/* ---- In constant time ---- */

enum observed_end {
    OBSERVED_OPEN,
    OBSERVED_COMPLETED,
    OBSERVED_FAILED, /* completed with an error */
    OBSERVED_ABORTED,
};

enum observed_end observer_end(const struct observer *observer, char error[SHMQ_ERROR_MAX + 1]);

uint64_t observer_admitted(const struct observer *observer);

/* ---- By a look at each participant ---- */

/* What live writers are waiting for: a bit for each shmq_waiting but SHMQ_WAITING_NOT. */
unsigned observer_writers_waiting(const struct observer *observer);

/* ---- By a look at each slot ---- */

/* A message that was admitted and is still there. */
struct observed_message {
    uint64_t id;
    shmq_message_state state;
    uint32_t deliveries; /* also those that were handed back unblamed */
    bool is_delayed;     /* queued, and not yet due */
    bool holder_crashed; /* its latest holder, once that has been recovered from */
    int32_t holder_pid;  /* if it is leased */
    int64_t age_ns;      /* since it was leased, or else since it was sent */
};

struct observed_tally {
    uint64_t reserved, queued, leased, dead;
    uint64_t acked, drained;
};

/* visit may be NULL. It sees messages in no order. */
struct observed_tally observer_tally(const struct observer *observer,
                                     void (*visit)(void *context, const struct observed_message *),
                                     void *context);

#endif
