/* Memory for payloads too big for a slot. All of these are called under the writers' lock. */
#ifndef SHMQ_CHANNEL_INDEX_ARENA_H
#define SHMQ_CHANNEL_INDEX_ARENA_H

#include "channel/index/slot_list.h"

/* The map is a ring of extents in address order. This one is empty, and starts and ends it. */
static inline uint32_t anchor(const struct channel *ch)
{
    return ch->slot_count;
}

static inline int map_damaged(void)
{
    return channel_damaged("its map of payload memory makes no sense");
}

static inline uint64_t end_of(const struct extent *extent)
{
    return (uint64_t)extent->start + extent->length;
}

/* Where the gap before an extent ends. */
static inline uint64_t start_of(const struct channel *ch, uint32_t index)
{
    return index == anchor(ch) ? ch->granules : ch->extents[index].start;
}

/* What a search that found nothing ran into. */
struct obstacle {
    uint32_t slot;  /* the first in the way, or slot_count */
    uint32_t steps; /* how many it looked at */
    bool parked;    /* some of them wait in a heap or are dead letters, and so might be moved */
};

/* Granules, from start to before end. */
struct region {
    uint32_t start, end;
};

/*
 * Move the rover to a gap with `granules` outside keep_out, and set *floor to where they may start.
 * Returns SHMQ_OK, or BLOCKED and the obstacle.
 */
int arena_find(const struct channel *ch, uint32_t granules, struct region keep_out, uint32_t *floor,
               struct obstacle *obstacle);

/* Give a slot that has no extent the gap just found. *start is the floor, and becomes the start. */
int arena_take(const struct channel *ch, uint32_t slot, uint32_t granules, uint32_t *start);

/* Forget a reusable slot's extent, if it has one. */
int arena_forget(const struct channel *ch, uint32_t slot);

/* Cut a slot's extent down to `granules`. */
void arena_shrink(const struct channel *ch, uint32_t slot, uint32_t granules);

/* Have the next search start at a slot's extent, if it has one. */
void arena_look_at(const struct channel *ch, uint32_t slot);

/* Start the map of a new channel. */
void arena_init(const struct channel *ch);

/* For repair: make the map afresh from the slots that have extents, keyed by their starts. */
int arena_rebuild(const struct channel *ch, struct slot_list *extents);

#endif
