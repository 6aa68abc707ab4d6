/*
 * The life of a call that may wait:
 *
 *     rc = wait_begin(m, &wait, timeout_ns);
 *     while (rc == SHMQ_OK && (rc = attempt(m, &wait)) == BLOCKED)
 *         rc = wait_step(m, &wait);
 *     return wait_end(m, &wait, rc);
 *
 * An attempt takes and releases its own lock, and says through blocked() what stopped it.
 */
#ifndef SHMQ_CHANNEL_WAIT_H
#define SHMQ_CHANNEL_WAIT_H

#include "channel/end.h"
#include "channel/member.h"
#include "channel/reap.h"
#include "os/cancel.h"

#define SPIN_MAX_NS (50 * NS_PER_US) /* a little more than it takes to wake a sleeper */
#define PACE_INIT   ((struct pace){.spin_ns = SPIN_MAX_NS})

struct blocker {
    shmq_waiting why;
    const _Atomic uint64_t *word; /* worth spinning on until it is not `seen`; or NULL */
    uint64_t seen;
    int64_t due_ns;  /* when time alone will end it, or NEVER */
    int64_t rest_ns; /* the attempt was costly, and the next should not come sooner than this */
    bool watch_only; /* it could not use the next message, so must leave the wake-up to others */
};

struct wait {
    struct deadline deadline;
    int64_t now_ns;   /* coarse, for stamps; renewed after a sleep or a wait for a lock */
    int64_t began_ns; /* when it was first blocked, or 0; until then the rest is unset */
    struct blocker blocker;
    struct cond_ticket ticket; /* armed before the latest attempt, unless its word is NULL */
    struct cond *slept_on;     /* the latest, or NULL */
    bool saw_stranded;
    bool parked; /* the handle's descriptor has taken the wait over */
};

enum {
    CLOSE_MESSAGES = 96, /* two streaming sides nearer than this take cache lines from each other */
    STREAK_STREAMING = 16,
};

/* The peer is only a little way off. If both are streaming, the next call will let it get away. */
HOT_INLINE void pace_too_close(struct member *m)
{
    m->pace.close =
        m->pace.streak >= STREAK_STREAMING && m->ch.config.capacity >= 4 * CLOSE_MESSAGES;
}

void pace_fall_behind(struct member *m, int64_t timeout_ns);

HOT_INLINE int wait_begin(struct member *m, struct wait *wait, int64_t timeout_ns)
{
    const struct channel *ch = &m->ch;
    if (unlikely(m->pace.close))
        pace_fall_behind(m, timeout_ns);
    wait->deadline = (struct deadline){timeout_ns, 0, m->cancel, &ch->shared->status.aborted};
    wait->now_ns = clock_coarse_ns();
    wait->began_ns = 0;
    if (unlikely(m->cancel) && shmq_cancel_fired(m->cancel))
        return cancel_error();
    patrol_if_due(ch, wait->now_ns);
    return SHMQ_OK;
}

/*
 * Most sends and receives wait for nothing, and setting up a wait would be a fifth of their cost.
 * So they first try this. True means that wait_begin() had nothing to do, and the lock is held.
 */
HOT_INLINE bool begin_at_once(struct member *m, struct lock *lock, int64_t *now_ns)
{
    const struct channel *ch = &m->ch;
    if (unlikely(presence_forked(&ch->segment) || m->pace.close || m->pollable) ||
        (m->cancel && shmq_cancel_fired(m->cancel)))
        return false;
    *now_ns = clock_coarse_ns();
    return likely(!patrol_is_due(ch, *now_ns) && !channel_aborted(ch)) &&
           lock_at_once(lock, &ch->segment);
}

static inline int blocked(struct wait *wait, shmq_waiting why, const _Atomic uint64_t *word,
                          uint64_t seen)
{
    wait->blocker = (struct blocker){why, word, seen, NEVER, 0, false};
    return BLOCKED;
}

/* Spin, arm or sleep, whichever is next. SHMQ_OK means attempt again. */
int wait_step(struct member *m, struct wait *wait);

void wait_tidy(struct member *m, struct wait *wait, int rc);

HOT_INLINE int wait_end(struct member *m, struct wait *wait, int rc)
{
    if (unlikely(wait->began_ns || m->pollable))
        wait_tidy(m, wait, rc);
    return rc;
}

/* Between two parts of one call: the next wait starts afresh, within the same timeout. */
HOT_INLINE void wait_again(struct member *m, struct wait *wait, int rc)
{
    if (wait->began_ns && rc == SHMQ_OK) {
        wait_tidy(m, wait, rc);
        wait->began_ns = 0;
    }
}

int member_lock_slowly(struct member *m, struct lock *lock, int tried, struct wait *wait);

/* Take one of the locks within the call's timeout, and show in the row while that takes time. */
HOT_INLINE int member_lock(struct member *m, struct lock *lock, struct wait *wait)
{
    int tried = lock_try(lock, &m->ch.segment);
    if (likely(tried == 0 && !load_relaxed(&lock->dirty)))
        return SHMQ_OK;
    return member_lock_slowly(m, lock, tried, wait);
}

/* For those that do their own sleeping. */

struct cond *wait_cond(const struct channel *ch, shmq_waiting why);

/* Stay awake a little, as the pace advises. True if one of the blockers' words has changed. */
bool pace_spin(struct pace *pace, const struct blocker *blockers, size_t count, int64_t began_ns,
               int64_t now_ns, int64_t end_ns);

/* After a sleep: decide whether the next wait spins first. */
void pace_learn(struct pace *pace, const struct cond *slept_on, int64_t waited_ns);

/* Show in the row what the handle is waiting for. */
void wait_announce(struct member *m, shmq_waiting why);

/* When a sleep that starts now must end, at the latest. */
int64_t wait_slice_end(const struct channel *ch, int64_t now_ns);

/* What a sleeper owes the channel each time it wakes. Safe from a descriptor's thread. */
void wait_after_sleep(struct member *m, shmq_waiting why, int64_t now_ns);

/* Whether the name is gone and nothing could end this wait. Safe from a descriptor's thread. */
bool wait_is_stranded(const struct member *m, const struct blocker *blocker);

#endif
