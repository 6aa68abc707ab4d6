/*
 * A limiter's segment, and one process's view of it.
 *
 * Nothing in it is derived: the weight in use and the order of the waiters are read off the
 * participants each time. Every change is one store, so a death leaves nothing to repair. The
 * lock's dirty flag says only that a handle's last look may be out of date.
 */
#ifndef SHMQ_PATTERNS_LIMITER_H
#define SHMQ_PATTERNS_LIMITER_H

#include "object/object.h"
#include "object/participants.h"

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
struct limiter_participant {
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
    char command[COMMAND_BYTES];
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
    _Atomic uint32_t participants_used; /* none beyond has ever been taken */
    /* Written by anybody. */
    _Atomic uint32_t removed;
    _Atomic int64_t checked_ns;
    _Atomic uint64_t crashes;
    _Atomic uint32_t check_cursors;
    uint32_t unused;
    uint64_t reserved[33];
    struct limiter_participant participants[];
};
static_assert(sizeof(struct limiter_participant) == 128,
              "layout changed: raise the format version");
static_assert(offsetof(struct limiter_shared, lock) == 128, "layout changed: raise the version");
static_assert(offsetof(struct limiter_shared, participants) == 512,
              "layout changed: raise the version");

/*
 * What a handle saw when it last went through the table under the lock, if nobody was waiting.
 * Whoever takes weight or joins the line moves one of these two totals, and weight is otherwise
 * only given up. So while they stand still, idle participants need not be gone through again.
 */
struct last_look {
    bool taken;
    uint64_t places, acquired;
    uint64_t others_held;
};

struct shmq_limiter {
    struct segment segment; /* first, for object_check() */
    struct limiter_shared *shared;
    struct limiter_participant *self; /* NULL for an onlooker */
    struct participant_table table;
    uint64_t held;
    struct last_look last_look;
    shmq_cancel *cancel;
    shmq_limiter_config config; /* checked and private, so damage cannot move a bound */
    char name[SHMQ_NAME_MAX + 1];
};

/* Map and check it, without taking part. Undone by segment_close(). */
int limiter_map(const char *name, enum segment_access access, shmq_limiter *l);

/* The periodic check, which frees the records of the dead. Takes no lock. */
void limiter_check_if_due(shmq_limiter *l);

/* Have the first waiter look again, after a change that may let it in. Takes no lock. */
void limiter_wake_first(const shmq_limiter *l);

/* State the cause and return SHMQ_EFAILED. */
int limiter_removed_error(void);

#define LAPSE_NS NS_PER_S /* a waiter that has not run for this long is passed over */

static inline uint64_t wanted_by(const struct limiter_participant *participant, int64_t now_ns)
{
    uint64_t wanted = load_acquire(&participant->wanted);
    return wanted && clock_span(load_relaxed(&participant->renewed_ns), now_ns) < LAPSE_NS ? wanted
                                                                                           : 0;
}

static inline struct limiter_participant *participants_end(const shmq_limiter *l)
{
    return l->shared->participants + participants_used(&l->table);
}

#define FOR_EACH_LIMITER_PARTICIPANT(s, l)                                                         \
    for (struct limiter_participant *s = (l)->shared->participants, *end_ = participants_end(l);   \
         s < end_; s++)

#endif
