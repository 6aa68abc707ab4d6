/*
 * Taking a channel's locks. Each of these returns with the data whole: whoever finds a lock dirty
 * takes both and repairs first. state/sides.h releases them.
 */
#ifndef SHMQ_CHANNEL_RECOVERY_LOCKS_H
#define SHMQ_CHANNEL_RECOVERY_LOCKS_H

#include "channel/state/sides.h"

/* Go on from a lock_try() that gave `tried`, or that found the lock dirty. */
int lock_side_slowly(const struct channel *ch, enum side side, int tried,
                     struct deadline *deadline);

/* One attempt. If it does not give the lock, clean, *tried is for lock_side_slowly(). */
HOT_INLINE bool lock_side_quickly(const struct channel *ch, enum side side, int *tried)
{
    *tried = lock_try(lock_of(ch, side), &ch->segment);
    if (unlikely(*tried != 0 || load_relaxed(&lock_of(ch, side)->dirty)))
        return false;
    note_locked(side);
    return true;
}

int lock_side(const struct channel *ch, enum side side, struct deadline *deadline);
int lock_both(const struct channel *ch, struct deadline *deadline);

/* For calls that take no timeout: these give up after a second, with SHMQ_EBUSY. */
int lock_side_or_busy(const struct channel *ch, enum side side);
int lock_both_or_busy(const struct channel *ch);

/* For a caller that needs no derived data, or calls repair() itself. */
int lock_both_unrepaired_or_busy(const struct channel *ch);

#endif
