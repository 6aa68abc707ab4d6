/* Messages that have come back. All of these are called under the readers' lock. */
#ifndef SHMQ_CHANNEL_RETRY_H
#define SHMQ_CHANNEL_RETRY_H

#include "channel/slot.h"

/* Why a lease is ending other than by an ack. */
enum verdict {
    VERDICT_RELEASED, /* handed back, or left at a close */
    VERDICT_NACKED,
    VERDICT_HOPELESS, /* dead-lettered by its reader */
    VERDICT_CRASHED,
    VERDICT_EXPIRED,
    VERDICT_REVOKED, /* by an operator */
};

struct comeback {
    enum verdict verdict;
    bool alone;       /* its holder had nothing else; for CRASHED and EXPIRED */
    int64_t due_ns;   /* 0: at once */
    const char *note; /* or NULL to leave the note as it is */
};

/* Whether a message with this word would become a dead letter. */
bool retry_is_fatal(const struct channel *ch, uint64_t word, const struct comeback *comeback);

/*
 * End the lease whose word is `word`: the message goes to the retry heap or the dead letters.
 * Returns SHMQ_ESTALE, with no sentence, if it was acked first. The caller wakes the waiters.
 */
int retry_return(const struct channel *ch, uint32_t index, uint64_t word,
                 const struct comeback *comeback);

/* Whether a RETRY message has used up its deliveries in company, and must now be tried alone. */
static inline bool retry_is_last_try(const struct channel *ch, uint64_t word)
{
    return (word & FLAG_SUSPECT) && ch->config.max_deliveries &&
           word_deliveries(word) >= ch->config.max_deliveries;
}

/* The heap holds the RETRY slots: the earliest due first, and of those the lowest id. */
int retry_push(const struct channel *ch, uint32_t index);
int retry_peek(const struct channel *ch, uint32_t *index);
void retry_pop(const struct channel *ch);

#endif
