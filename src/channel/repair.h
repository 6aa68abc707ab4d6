/* Computing a channel's derived data afresh from its slots' words. */
#ifndef SHMQ_CHANNEL_REPAIR_H
#define SHMQ_CHANNEL_REPAIR_H

#include "channel/channel.h"

/*
 * Under both locks, in this order: repair_begin(), any changes to the slots' words, repair().
 * A failure, like a death, leaves the locks dirty for the next holder.
 */
void repair_begin(const struct channel *ch);
int repair(const struct channel *ch);

/* A slot, under a key to order it by. */
struct keyed_slot {
    uint64_t key;
    uint32_t slot;
};

void sort_by_key(struct keyed_slot *slots, size_t count);

#endif
