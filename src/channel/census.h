/* Looking at a channel without a lock, for stat and drain. */
#ifndef SHMQ_CHANNEL_CENSUS_H
#define SHMQ_CHANNEL_CENSUS_H

#include "channel/slot.h"

/* Which rows' owners have crashed and are not yet reaped. Only a reaper changes that. */
struct census {
    uint32_t rows;
    uint32_t crashed_count;
    uint64_t words[OWNER_MASK + 1]; /* each row's, as it was seen */
    bool crashed[OWNER_MASK + 1];
    uint64_t serials[OWNER_MASK + 1]; /* of the crashed */
};

void census_take(const struct channel *ch, struct census *census);

/* Whether a crashed process holds the slot that has this word. */
bool census_orphaned(const struct channel *ch, const struct census *census, uint64_t word);

/* Whether a slot's sender has crashed, reaped or not. */
bool census_sender_crashed(const struct census *census, uint64_t sender);

#endif
