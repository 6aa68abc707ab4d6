/* Totals that stay exact when a process dies between making a change and counting it. */
#ifndef SHMQ_CHANNEL_STATE_TOTALS_H
#define SHMQ_CHANNEL_STATE_TOTALS_H

#include "channel/state/sides.h"

/*
 * Under the readers' lock: if *word is `before`, make it `after` and add one to the total, which
 * may be TOTAL_NONE. Returns whether it was.
 */
bool change_counted(const struct channel *ch, _Atomic uint64_t *word, uint64_t before,
                    uint64_t after, enum total total);

/* A total, with any change that was made and not yet counted. Safe with no lock. */
uint64_t total_read(const struct channel *ch, enum total total);

/* The latest id that was given out. */
static inline uint64_t totals_last_id(const struct channel *ch)
{
    return load_acquire(&ch->shared->writers.admitted) + total_read(ch, TOTAL_HANDED);
}

/*
 * Acks are not counted: they are what nothing else accounts for. Take last_id, then count the
 * messages up to it that are still in a slot, then call this, and it errs only on the low side.
 */
static inline uint64_t totals_acked(const struct channel *ch, uint64_t last_id, uint64_t unfinished)
{
    uint64_t unacked = unfinished + total_read(ch, TOTAL_EVICTED) + total_read(ch, TOTAL_DRAINED) +
                       total_read(ch, TOTAL_OUTLIVED);
    return last_id > unacked ? last_id - unacked : 0;
}

/* Under both locks, after a death and before any word is changed: finish the counting. */
void totals_settle(const struct channel *ch);

#endif
