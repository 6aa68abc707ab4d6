/* Taking a channel's locks when one is contended, or was left dirty by a death. */
#include "channel/recovery/locks.h"

#include "channel/recovery/repair.h"

static bool is_dirty(const struct channel *ch, enum side side)
{
    return load_relaxed(&lock_of(ch, side)->dirty);
}

static int finish_taking(const struct channel *ch, enum side side, int tried,
                         struct deadline *deadline)
{
    int rc = lock_wait(lock_of(ch, side), &ch->segment, tried, deadline);
    if (rc == SHMQ_OK)
        note_locked(side);
    /* Give a damaged lock the advice that all of a channel's damage has. */
    return rc == SHMQ_ECORRUPT ? channel_damaged("a lock makes no sense") : rc;
}

static int take(const struct channel *ch, enum side side, struct deadline *deadline)
{
    return finish_taking(ch, side, lock_try(lock_of(ch, side), &ch->segment), deadline);
}

static int lock_both_unrepaired(const struct channel *ch, struct deadline *deadline)
{
    for (;;) {
        int rc = take(ch, WRITERS, deadline);
        if (rc != SHMQ_OK)
            return rc;
        rc = take(ch, READERS, &(struct deadline){.timeout_ns = SHMQ_NOWAIT});
        if (rc == SHMQ_OK)
            return rc;
        unlock_side(ch, WRITERS);

        int64_t now_ns = clock_now_ns();
        if (rc != SHMQ_ETIMEDOUT ||
            (now_ns >= deadline_at(deadline, now_ns) && !deadline->extensions))
            return rc;
        /* A reader is stopped in its lock. Wait for it without holding up the writers too. */
        rc = take(ch, READERS, deadline);
        if (rc != SHMQ_OK)
            return rc;
        unlock_side(ch, READERS);
    }
}

int lock_both(const struct channel *ch, struct deadline *deadline)
{
    int rc = lock_both_unrepaired(ch, deadline);
    if (rc != SHMQ_OK)
        return rc;
    if (is_dirty(ch, WRITERS) || is_dirty(ch, READERS))
        rc = repair(ch);
    if (rc != SHMQ_OK)
        unlock_both(ch);
    return rc;
}

int lock_side_slowly(const struct channel *ch, enum side side, int tried, struct deadline *deadline)
{
    int rc = finish_taking(ch, side, tried, deadline);
    if (rc != SHMQ_OK || !is_dirty(ch, side))
        return rc;

    unlock_side(ch, side);
    rc = lock_both(ch, deadline);
    if (rc == SHMQ_OK)
        unlock_side(ch, side == WRITERS ? READERS : WRITERS);
    return rc;
}

int lock_side(const struct channel *ch, enum side side, struct deadline *deadline)
{
    int tried;
    return lock_side_quickly(ch, side, &tried) ? SHMQ_OK
                                               : lock_side_slowly(ch, side, tried, deadline);
}

int lock_side_or_busy(const struct channel *ch, enum side side)
{
    struct deadline deadline = lock_deadline(0, NULL);
    return lock_result(lock_side(ch, side, &deadline), 0);
}

int lock_both_or_busy(const struct channel *ch)
{
    struct deadline deadline = lock_deadline(0, NULL);
    return lock_result(lock_both(ch, &deadline), 0);
}

int lock_both_unrepaired_or_busy(const struct channel *ch)
{
    struct deadline deadline = lock_deadline(0, NULL);
    return lock_result(lock_both_unrepaired(ch, &deadline), 0);
}
