/*
 * The two locks: one among the writers, and one among the readers. Where both are held, the
 * writers' was taken first. recovery/locks.h takes them.
 */
#ifndef SHMQ_CHANNEL_STATE_SIDES_H
#define SHMQ_CHANNEL_STATE_SIDES_H

#include "channel/format/channel.h"

enum side {
    NO_LOCK,
    WRITERS,
    READERS,
    BOTH = WRITERS | READERS,
};

/* Debug and sanitized builds assert our own logic. Bad shared bytes always get an error code. */
#ifdef SHMQ_ASSERTIONS
#define ASSERTING true
#else
#define ASSERTING false
#endif

#define ASSERT(condition)                                                                          \
    (ASSERTING && !(condition) ? assertion_failed(#condition, __func__) : (void)0)
#define ASSERT_LOCKED(sides) ASSERT((sides_held & (sides)) == (sides))

__attribute__((cold, noreturn)) void assertion_failed(const char *condition, const char *function);

/* The locks that this thread holds. It is kept only for assertions. */
extern _Thread_local unsigned sides_held;

HOT_INLINE struct lock *lock_of(const struct channel *ch, enum side side)
{
    return side == WRITERS ? &ch->shared->writers.lock : &ch->shared->readers.lock;
}

HOT_INLINE void note_locked(enum side side)
{
    ASSERT(!(sides_held & (side | READERS)));
    if (ASSERTING)
        sides_held |= side;
}

/* Take a lock only if it is free and clean. */
HOT_INLINE bool lock_side_at_once(const struct channel *ch, enum side side)
{
    if (unlikely(!lock_at_once(lock_of(ch, side), &ch->segment)))
        return false;
    note_locked(side);
    return true;
}

/* Also a fence, so a cond_signal() may follow. */
HOT_INLINE void unlock_side(const struct channel *ch, enum side side)
{
    ASSERT_LOCKED(side);
    if (ASSERTING)
        sides_held &= ~side;
    lock_release(lock_of(ch, side), &ch->segment);
}

void unlock_both(const struct channel *ch);

/* How many of the two locks are dirty or have a dead holder. Writes nothing. */
unsigned locks_needing_repair(const struct channel *ch);

/* Wake every waiter, after a rare change that may concern any of them. */
void channel_wake_all(const struct channel *ch);

#endif
