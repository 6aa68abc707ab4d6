/* The retry heap, of messages that have come back. All of these are called under the readers' lock.
 */
#ifndef SHMQ_CHANNEL_INDEX_RETRY_H
#define SHMQ_CHANNEL_INDEX_RETRY_H

#include "channel/format/channel.h"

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

/* Whether the heap's length takes in a slot that is not in it. */
bool retry_heap_is_too_long(const struct channel *ch);

#endif
