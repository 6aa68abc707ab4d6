/* Slots under keys to order them by, from which the indexes are rebuilt. */
#ifndef SHMQ_CHANNEL_INDEX_SLOT_LIST_H
#define SHMQ_CHANNEL_INDEX_SLOT_LIST_H

#include "channel/format/channel.h"

struct keyed_slot {
    uint64_t key;
    uint32_t slot;
};

struct slot_list {
    struct keyed_slot *slots; /* with room for all of the channel's */
    size_t count;
};

static inline void slot_list_add(struct slot_list *list, uint64_t key, uint32_t slot)
{
    list->slots[list->count++] = (struct keyed_slot){key, slot};
}

void sort_by_key(struct keyed_slot *slots, size_t count);

#endif
