/*
 * A limiter's segment, and one process's view of it.
 *
 * Nothing in it is derived: the weight in use and the order of the waiters are read off the seats
 * each time. Every change is one store, so a death leaves nothing to repair, and the lock's dirty
 * flag is never looked at.
 */
#ifndef SHMQ_PATTERNS_LIMITER_H
#define SHMQ_PATTERNS_LIMITER_H

#include "os/minmax.h"
#include "patterns/object.h"

#include <shmq/limit.h>

struct limiter_settings {
    uint64_t slots;
    double rate;
    uint64_t burst;
    uint32_t flags;
    uint32_t max_participants;
    uint64_t reserved[4];
};

/* One handle. Its owner alone writes it, but for the condvar and for freeing it after a death. */
struct seat {
    _Atomic uint64_t serial;    /* the owner's presence. 0: free, and the rest means nothing */
    _Atomic uint64_t held;      /* raised under the lock, lowered without it */
    _Atomic uint64_t wanted;    /* set under the lock, cleared without it. 0: not waiting */
    _Atomic uint64_t place;     /* of its wait, in the order of arrival */
    _Atomic int64_t renewed_ns; /* when the waiter last showed that it runs */
    _Atomic int64_t held_since_ns;
    struct cond turn;
    _Atomic int64_t waiting_since_ns;
    _Atomic int32_t pid;
    uint32_t unused;
    char command[32];
    uint64_t reserved[2];
};

struct limiter_shared {
    struct segment_header header;
    struct limiter_settings settings; /* fixed */
    struct lock lock;
    /* Written under the lock. */
    _Atomic int64_t full_at_ns; /* a bucket's whole state: when it is full if nobody takes more */
    _Atomic uint64_t places;
    _Atomic uint64_t acquired;
    _Atomic uint32_t seats_used; /* none beyond has ever been taken */
    /* Written by anybody. */
    _Atomic uint32_t removed;
    _Atomic int64_t patrolled_ns;
    _Atomic uint64_t crashes;
    uint64_t reserved[34];
    struct seat seats[];
};
static_assert(sizeof(struct seat) == 128, "layout changed: raise the format version");
static_assert(offsetof(struct limiter_shared, lock) == 128, "layout changed: raise the version");
static_assert(offsetof(struct limiter_shared, seats) == 512, "layout changed: raise the version");

struct shmq_limiter {
    struct segment segment; /* first, for object_check() */
    struct limiter_shared *shared;
    struct seat *seat; /* NULL for an onlooker */
    uint64_t held;
    shmq_cancel *cancel;
    shmq_limiter_config config; /* checked and private, so damage cannot move a bound */
    char name[SHMQ_NAME_MAX + 1];
};

/* Map and check it, without taking a seat. Undone by segment_close(). */
int limiter_map(const char *name, enum segment_access access, shmq_limiter *l);

/* Free the seats of the dead. Takes no lock. */
void limiter_patrol(const shmq_limiter *l);

/* Have the first waiter look again, after a change that may let it in. Takes no lock. */
void limiter_wake_first(const shmq_limiter *l);

/* State the cause and return SHMQ_EFAILED. */
int limiter_removed_error(void);

static inline struct seat *seats_end(const shmq_limiter *l)
{
    uint32_t used = load_acquire(&l->shared->seats_used);
    return l->shared->seats + MIN(used, l->config.max_participants);
}

#define FOR_EACH_SEAT(s, l)                                                                        \
    for (struct seat *s = (l)->shared->seats, *end_ = seats_end(l); s < end_; s++)

#endif
