/* Memory for payloads too big for a slot. All of these are called under the writers' lock. */
#ifndef SHMQ_CHANNEL_INDEX_ARENA_H
#define SHMQ_CHANNEL_INDEX_ARENA_H

#include "channel/index/slot_list.h"

/* What a search that found nothing ran into. */
struct obstacle {
    uint32_t slot;  /* the first in the way, or slot_count */
    uint32_t steps; /* how many it looked at */
};

/* Move the rover to a gap of `granules`. Returns SHMQ_OK, or BLOCKED and the obstacle. */
int arena_find(const struct channel *ch, uint32_t granules, struct obstacle *obstacle);

/* Give a slot that has no extent the start of the gap just found. */
int arena_take(const struct channel *ch, uint32_t slot, uint32_t granules, uint32_t *start);

/* Forget a reusable slot's extent, if it has one. */
int arena_forget(const struct channel *ch, uint32_t slot);

/* Cut a slot's extent down to `granules`. */
void arena_shrink(const struct channel *ch, uint32_t slot, uint32_t granules);

/* Have the next search start at a slot's extent, if it has one. */
void arena_look_at(const struct channel *ch, uint32_t slot);

/* Whether there would be a gap of `granules` if the slots in `states` were free too. */
bool arena_would_fit(const struct channel *ch, uint32_t granules, unsigned states);

/* Start the map of a new channel. */
void arena_init(const struct channel *ch);

/* For repair: make the map afresh from the slots that have extents, keyed by their starts. */
int arena_rebuild(const struct channel *ch, struct slot_list *extents);

#endif
