/* Ending a lease other than by an ack. All of these are called under the readers' lock. */
#ifndef SHMQ_CHANNEL_RECOVERY_REQUEUE_H
#define SHMQ_CHANNEL_RECOVERY_REQUEUE_H

#include "channel/format/channel.h"

/* Why a lease is ending other than by an ack. */
enum verdict {
    VERDICT_RELEASED, /* handed back, or left at a close */
    VERDICT_NACKED,
    VERDICT_SUSPECTED, /* its reader failed, but cannot say on which message */
    VERDICT_HOPELESS,  /* dead-lettered by its reader */
    VERDICT_CRASHED,
    VERDICT_EXPIRED,
    VERDICT_REVOKED, /* by an operator */
};

struct requeue_request {
    enum verdict verdict;
    bool alone;       /* its holder had nothing else; for SUSPECTED, CRASHED and EXPIRED */
    int64_t due_ns;   /* 0: after the channel's retry delay, if the verdict calls for it */
    const char *note; /* or NULL to leave the note as it is */
};

/* Whether a message with this word would become a dead letter. */
bool requeue_is_fatal(const struct channel *ch, uint64_t word,
                      const struct requeue_request *request);

/*
 * End the lease whose word is `word`: the message goes to a heap or the dead letters.
 * Returns SHMQ_ESTALE, with no sentence, if it was acked first. The caller wakes the waiters.
 */
int requeue(const struct channel *ch, uint32_t index, uint64_t word,
            const struct requeue_request *request);

#endif
