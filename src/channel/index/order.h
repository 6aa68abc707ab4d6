/*
 * The order ring: the QUEUED slots, oldest first, at positions readers.head to writers.tail.
 *
 * An entry holds a slot's index and the low half of its position. So a reader tells from the entry
 * alone whether its position is filled, and never touches the writers' cache lines.
 */
#ifndef SHMQ_CHANNEL_INDEX_ORDER_H
#define SHMQ_CHANNEL_INDEX_ORDER_H

#include "channel/index/slot_list.h"

#define ENTRIES_PER_LINE (CACHE_LINE / sizeof(uint64_t))

static inline _Atomic uint64_t *order_entry(const struct channel *ch, uint64_t position)
{
    return &ch->ring[position & ch->ring_mask];
}

static inline bool entry_is_for(uint64_t entry, uint64_t position)
{
    return entry >> 32 == (uint32_t)position;
}

static inline bool order_filled(const struct channel *ch, uint64_t position)
{
    return entry_is_for(load_acquire(order_entry(ch, position)), position);
}

static inline uint32_t entry_slot(uint64_t entry)
{
    return (uint32_t)entry;
}

/* Pairs with the reader's acquire of the entry, after which it may read the slot. */
static inline void order_fill(const struct channel *ch, uint64_t position, uint32_t slot)
{
    store_release(order_entry(ch, position), position << 32 | slot);
}

/* Under both locks. The entry is left as the lap before would have left it. */
static inline void order_empty(const struct channel *ch, uint64_t position)
{
    order_fill(ch, position - ch->ring_mask - 1, 0);
}

/* Positions start at 1, so that a ring of zeros has none filled. */
static inline void order_init(const struct channel *ch)
{
    store_relaxed(&ch->shared->readers.head, 1);
    store_relaxed(&ch->shared->writers.tail, 1);
    ch->shared->writers.head_seen = 1;
}

/* Under the writers' lock: how many the ring holds, learning afresh what readers have taken. */
static inline uint64_t order_length(const struct channel *ch)
{
    struct writer_side *writers = &ch->shared->writers;
    writers->head_seen = load_acquire(&ch->shared->readers.head);
    return load_relaxed(&writers->tail) - writers->head_seen;
}

/* Under both locks, for repair: fill the ring afresh with the QUEUED slots, keyed by id. */
void order_rebuild(const struct channel *ch, struct slot_list *queued);

/* Whether the cursors and the entries disagree. With no lock, traffic may mislead it. */
bool order_length_is_wrong(const struct channel *ch, uint64_t head);

#endif
