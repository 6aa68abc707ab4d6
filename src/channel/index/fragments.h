/*
 * What to do when the arena has the memory for a message, but not in one piece. All of these are
 * called under the writers' lock.
 *
 * A parked payload (slot_is_parked()) that nobody is reading can slide down, if the gap below it
 * holds it whole: the old copy then stays good until the new one is. So each can strand less than
 * its own size. A held payload cannot move, and a large message has to wait for it.
 */
#ifndef SHMQ_CHANNEL_INDEX_FRAGMENTS_H
#define SHMQ_CHANNEL_INDEX_FRAGMENTS_H

#include "channel/index/arena.h"

/* Which of the messages that are there now should be thought of as gone. */
struct outlook {
    bool ring;             /* those in the order ring */
    bool heaps;            /* those in the heaps */
    int64_t held_since_ns; /* those that were leased or reserved after this */
};

#define AS_IT_IS     ((struct outlook){false, false, NEVER})
#define AFTER_DROPS  ((struct outlook){true, false, NEVER})
#define BUT_THE_DEAD ((struct outlook){true, true, INT64_MIN})

/* Whether there would be a gap of `granules`, once the parked payloads that can slide have. */
bool arena_would_fit(const struct channel *ch, uint32_t granules, struct outlook outlook);

/* Under both locks: slide payloads towards such a gap, for some milliseconds at the most. */
int arena_compact(const struct channel *ch, uint32_t granules);

/*
 * The region of `granules` that has the fewest immovable messages in it, and the lowest of those.
 * Sets *oldest_held to the slot in it that has been held longest, or to slot_count.
 */
struct region arena_emptiest(const struct channel *ch, uint32_t granules, uint32_t *oldest_held);

#endif
