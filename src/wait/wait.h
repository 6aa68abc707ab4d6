/*
 * The life of a call that may wait:
 *
 *     rc = wait_begin(waiter, &wait, timeout_ns);
 *     while (rc == SHMQ_OK && (rc = attempt(handle, &wait)) == BLOCKED)
 *         rc = wait_step(waiter, &wait);
 *     return wait_end(waiter, &wait, rc);
 *
 * An attempt takes and releases its own lock, and says through blocked() what stopped it.
 */
#ifndef SHMQ_WAIT_WAIT_H
#define SHMQ_WAIT_WAIT_H

#include "os/cancel.h"
#include "wait/waiter.h"

struct wait {
    struct deadline deadline;
    bool for_ever;    /* the caller gave no timeout */
    bool pauses;      /* the deadline is that of a pause, short of the caller's */
    int64_t now_ns;   /* coarse, for stamps; renewed after a sleep or a wait for a lock */
    int64_t began_ns; /* when it was first blocked, or 0; until then the rest is unset */
    struct blocker blocker;
    struct cond_ticket ticket; /* armed before the latest attempt, unless its word is NULL */
    struct cond *slept_on;     /* the latest, or NULL */
    bool saw_stranded;
    bool parked; /* the handle's descriptor has taken the wait over */
};

/* The caller follows it with its object's periodic check, at wait->now_ns. */
HOT_INLINE int wait_begin(struct waiter *waiter, struct wait *wait, int64_t timeout_ns)
{
    if (unlikely(waiter->pace.close))
        pace_fall_behind(&waiter->pace, timeout_ns);
    wait->for_ever = timeout_ns < 0;
    wait->pauses = unlikely(waiter->pause_ns) && (wait->for_ever || timeout_ns > waiter->pause_ns);
    if (wait->pauses)
        timeout_ns = waiter->pause_ns;
    waiter->paused = false;
    wait->deadline = (struct deadline){timeout_ns, 0, waiter->cancel, waiter->aborted, 0};
    wait->now_ns = clock_coarse_ns();
    wait->began_ns = 0;
    return unlikely(waiter->cancel) && shmq_cancel_fired(waiter->cancel) ? cancel_error() : SHMQ_OK;
}

/* Whether a call that is not blocked may leave out wait_begin() and wait_end() altogether. */
HOT_INLINE bool wait_is_needless(const struct waiter *waiter)
{
    return likely(!waiter->pace.close && !waiter->pollable) &&
           !(waiter->cancel && shmq_cancel_fired(waiter->cancel));
}

static inline int blocked(struct wait *wait, shmq_waiting why, const _Atomic uint64_t *word,
                          uint64_t seen)
{
    wait->blocker = blocker_on(why, word, seen);
    return BLOCKED;
}

/* Spin, arm or sleep, whichever is next. SHMQ_OK means attempt again. */
int wait_step(struct waiter *waiter, struct wait *wait);

/* For an attempt that ran out of time by itself, as in a wait for a lock: record what for. */
static inline void wait_timed_out(struct waiter *waiter, const struct wait *wait, shmq_waiting why)
{
    waiter->timed_out_on = why;
    waiter->paused = wait->pauses;
}

/* For a call that works in steps, without waiting: whether it has had its time, and a lock's grace.
 */
static inline bool wait_is_overrun(struct wait *wait)
{
    int64_t now_ns = clock_now_ns();
    return now_ns - LOCK_GRACE_NS >= deadline_at(&wait->deadline, now_ns);
}

void wait_tidy(struct waiter *waiter, struct wait *wait, int rc);

HOT_INLINE int wait_end(struct waiter *waiter, struct wait *wait, int rc)
{
    if (unlikely(wait->began_ns || waiter->pollable))
        wait_tidy(waiter, wait, rc);
    return rc;
}

/* Between two parts of one call: the next wait starts afresh, within the same timeout. */
HOT_INLINE void wait_again(struct waiter *waiter, struct wait *wait, int rc)
{
    if (wait->began_ns && rc == SHMQ_OK) {
        wait_tidy(waiter, wait, rc);
        wait->began_ns = 0;
    }
}

#endif
