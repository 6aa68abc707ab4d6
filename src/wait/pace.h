/*
 * Tuning: how long a handle spins before it sleeps, and how far it keeps from a streaming peer.
 * No promise rests on anything here.
 */
#ifndef SHMQ_WAIT_PACE_H
#define SHMQ_WAIT_PACE_H

#include "wait/blocker.h"
#include "wait/spin_budget.h"

enum {
    CLOSE_MESSAGES = 96, /* two streaming sides nearer than this take cache lines from each other */
    STREAK_STREAMING = 16,
};

/* What a handle has learnt about how to wait. */
struct pace {
    shmq_spin choice;
    struct spin_budget budget;
    const _Atomic uint64_t *peer; /* a count that moves as the other side works, or NULL */
    uint64_t peer_idle_at;        /* where the peer stood when a lag last proved useless */
    uint64_t capacity;            /* how many messages the two sides can be apart */
    uint32_t streak;              /* messages since it last waited or fell behind */
    bool brisk;                   /* its latest sleep was short */
    bool shares_core;             /* its latest wake-up came from its own core */
    bool crowded;                 /* its latest yield found another process waiting for the core */
    bool close;                   /* it is on its peer's heels */
};

/* Its choice starts as SHMQ_SPIN_ADAPT. */
void pace_init(struct pace *pace, const _Atomic uint64_t *peer, uint64_t capacity);

/* Refuse an option's value that is no shmq_spin. */
int pace_check_choice(uint32_t spin);

static inline uint64_t pace_peer_position(const struct pace *pace)
{
    return pace->peer ? load_relaxed(pace->peer) : 0;
}

/* For a caller that would spin for a moment by itself. */
HOT_INLINE bool pace_may_spin(const struct pace *pace)
{
    return pace->choice != SHMQ_SPIN_NEVER && !pace->shares_core &&
           spin_budget_is_open(&pace->budget);
}

/* That moment was enough. It has no clock reading, and so earns the least. */
HOT_INLINE void pace_spun_briefly(struct pace *pace)
{
    spin_budget_spun(&pace->budget, 0, true, NEVER);
}

/* The peer is only a little way off. If both are streaming, the next call will let it get away. */
HOT_INLINE void pace_too_close(struct pace *pace)
{
    pace->close = pace->streak >= STREAK_STREAMING && pace->capacity >= 4 * CLOSE_MESSAGES;
}

void pace_fall_behind(struct pace *pace, int64_t timeout_ns);

/* Stay awake a little, as the pace advises. True if one of the blockers' words has changed. */
bool pace_spin(struct pace *pace, const struct blocker *blockers, size_t count, int64_t began_ns,
               int64_t now_ns, int64_t end_ns);

/* What SHMQ_SPIN_ALWAYS does in place of a sleep: spin until a word changes, or for a while. */
void pace_stay_awake(const struct blocker *blockers, size_t count, int64_t now_ns, int64_t end_ns);

/* After a sleep. peer_position is pace_peer_position(), summed over all that were waited on. */
void pace_learn(struct pace *pace, const struct cond *slept_on, uint64_t peer_position,
                int64_t slept_ns, int64_t now_ns);

#endif
