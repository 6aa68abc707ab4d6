/*
 * Tuning: how long a handle spins before it sleeps, and how far it keeps from a streaming peer.
 * No promise rests on anything here.
 */
#ifndef SHMQ_WAIT_PACE_H
#define SHMQ_WAIT_PACE_H

#include "wait/blocker.h"

enum {
    CLOSE_MESSAGES = 96, /* two streaming sides nearer than this take cache lines from each other */
    STREAK_STREAMING = 16,
};

/* What a handle has learnt about how to wait. */
struct pace {
    const _Atomic uint64_t *peer; /* a count that moves as the other side works, or NULL */
    uint64_t capacity;            /* how many messages the two sides can be apart */
    int64_t spin_ns;
    uint32_t sleeps;        /* since a spin last paid */
    uint32_t streak;        /* messages since it last waited or fell behind */
    uint64_t peer_idle_at;  /* where the peer stood when a lag last proved useless */
    int64_t yield_after_ns; /* a yield went to a stranger: no more until then */
    bool brisk;             /* its latest sleep was short */
    bool crowded;           /* its latest yield found another process waiting for the core */
    bool close;             /* it is on its peer's heels */
};

void pace_init(struct pace *pace, const _Atomic uint64_t *peer, uint64_t capacity);

/* The peer is only a little way off. If both are streaming, the next call will let it get away. */
HOT_INLINE void pace_too_close(struct pace *pace)
{
    pace->close = pace->streak >= STREAK_STREAMING && pace->capacity >= 4 * CLOSE_MESSAGES;
}

void pace_fall_behind(struct pace *pace, int64_t timeout_ns);

/* Stay awake a little, as the pace advises. True if one of the blockers' words has changed. */
bool pace_spin(struct pace *pace, const struct blocker *blockers, size_t count, int64_t began_ns,
               int64_t now_ns, int64_t end_ns);

/* After a sleep: decide whether the next wait spins first. */
void pace_learn(struct pace *pace, const struct cond *slept_on, int64_t waited_ns);

#endif
