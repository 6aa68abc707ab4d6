/* Taking a channel's locks when one is contended, or was left dirty by a death. */
#include "channel/channel.h"

#include "channel/repair.h"

static bool is_dirty(const struct lock *lock)
{
    return load_relaxed(&lock->dirty);
}

/* Give a damaged lock the advice that all of a channel's damage has. */
static int explained(int rc)
{
    return rc == SHMQ_ECORRUPT ? channel_damaged("a lock makes no sense") : rc;
}

static int acquire(const struct channel *ch, struct lock *lock, struct deadline *deadline)
{
    return explained(lock_acquire(lock, &ch->segment, deadline));
}

int lock_both_unrepaired(const struct channel *ch, struct deadline *deadline)
{
    struct lock *readers = &ch->shared->readers.lock;
    for (;;) {
        int rc = acquire(ch, &ch->shared->writers.lock, deadline);
        if (rc != SHMQ_OK)
            return rc;
        rc = acquire(ch, readers, &(struct deadline){.timeout_ns = SHMQ_NOWAIT});
        if (rc == SHMQ_OK)
            return rc;
        unlock_writers(ch);

        int64_t now_ns = clock_now_ns();
        if (rc != SHMQ_ETIMEDOUT || now_ns >= deadline_at(deadline, now_ns))
            return rc;
        /* A reader is stopped in its lock. Wait for it without holding up the writers too. */
        rc = acquire(ch, readers, deadline);
        if (rc != SHMQ_OK)
            return rc;
        unlock_readers(ch);
    }
}

int lock_both(const struct channel *ch, struct deadline *deadline)
{
    int rc = lock_both_unrepaired(ch, deadline);
    if (rc != SHMQ_OK)
        return rc;
    if (is_dirty(&ch->shared->writers.lock) || is_dirty(&ch->shared->readers.lock))
        rc = repair(ch);
    if (rc != SHMQ_OK)
        unlock_both(ch);
    return rc;
}

void unlock_both(const struct channel *ch)
{
    unlock_readers(ch);
    unlock_writers(ch);
}

int lock_side_slowly(const struct channel *ch, struct lock *lock, int tried,
                     struct deadline *deadline)
{
    int rc = explained(lock_wait(lock, &ch->segment, tried, deadline));
    if (rc != SHMQ_OK || !is_dirty(lock))
        return rc;

    lock_release(lock, &ch->segment);
    rc = lock_both(ch, deadline);
    if (rc != SHMQ_OK)
        return rc;
    if (lock == &ch->shared->writers.lock)
        unlock_readers(ch);
    else
        unlock_writers(ch);
    return SHMQ_OK;
}
