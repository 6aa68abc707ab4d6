/*
 * A lock in shared memory that survives its holder.
 *
 * It is a robust, process-shared pthread mutex. In a segment shared between PID namespaces, where
 * thread ids are not unique, it is instead a word that holds its holder's serial (presence.h), and
 * is taken over once that presence is gone.
 *
 * Whoever takes it from a dead holder sets `dirty` before anything else. The flag stays set,
 * through any number of further deaths, until the lock's user has repaired its data and clears it.
 */
#ifndef SHMQ_OS_LOCK_H
#define SHMQ_OS_LOCK_H

#include "os/cond.h"
#include "os/segment.h"

#include <errno.h>
#include <pthread.h>

/* How long a lock is given, however short the timeout. A live holder needs far less. */
#define LOCK_GRACE_NS (20 * NS_PER_MS)
/* How long it is given by a call that takes no timeout. */
#define LOCK_PATIENCE_NS NS_PER_S
/* How many more of those it is given while it changes hands, or its holder is waiting for a core.
 */
#define LOCK_EXTENSIONS 29

struct lock {
    union {
        pthread_mutex_t mutex;
        struct {
            _Atomic uint64_t holder; /* a serial, or 0 */
            struct cond released;
        };
        char room[56];
    };
    _Atomic uint32_t dirty; /* written under the lock */
    uint32_t unused;
};
static_assert(sizeof(struct lock) == 64, "layout changed: raise the format version");

/* glibc's record of robust and process-shared. On other kinds, which damage can fake, it aborts. */
#define LOCK_MUTEX_KIND 0x90

int lock_init(struct lock *lock, const struct segment *segment);

/* One attempt, with the result of a pthread_mutex_trylock(). Give any but 0 to lock_wait(). */
HOT_INLINE int lock_try(struct lock *lock, const struct segment *segment)
{
    if (unlikely(segment->containers)) {
        uint64_t nobody = 0;
        return atomic_compare_exchange_strong(&lock->holder, &nobody, segment->serial) ? 0 : EBUSY;
    }
    if (unlikely(lock->mutex.__data.__kind != LOCK_MUTEX_KIND))
        return EINVAL;
    return pthread_mutex_trylock(&lock->mutex);
}

/* Returns SHMQ_OK, SHMQ_ETIMEDOUT, SHMQ_ECANCELED, SHMQ_EFAILED or SHMQ_ECORRUPT. */
int lock_wait(struct lock *lock, const struct segment *segment, int tried,
              struct deadline *deadline);

/* After SHMQ_OK, look at lock->dirty. */
static inline int lock_acquire(struct lock *lock, const struct segment *segment,
                               struct deadline *deadline)
{
    int tried = lock_try(lock, segment);
    return likely(tried == 0) ? SHMQ_OK : lock_wait(lock, segment, tried, deadline);
}

/* Also a fence, so a cond_signal() may follow. */
HOT_INLINE void lock_release(struct lock *lock, const struct segment *segment)
{
    if (unlikely(segment->containers)) {
        atomic_exchange(&lock->holder, 0);
        cpu_fence_after_rmw();
        cond_signal(&lock->released);
    } else {
        pthread_mutex_unlock(&lock->mutex); /* a robust one is released by an atomic exchange */
        cpu_fence_after_rmw();
    }
}

/* Undo a lock_try() that gave `tried`, leaving a dead holder's lock dirty for the next comer. */
__attribute__((cold)) void lock_pass_up(struct lock *lock, const struct segment *segment,
                                        int tried);

/* Take it only if it is free and clean. */
HOT_INLINE bool lock_at_once(struct lock *lock, const struct segment *segment)
{
    int tried = lock_try(lock, segment);
    if (likely(tried == 0 && !load_relaxed(&lock->dirty)))
        return true;
    lock_pass_up(lock, segment, tried);
    return false;
}

/* Whether it is dirty, or its holder is dead. Writes nothing. */
bool lock_needs_repair(const struct lock *lock, const struct segment *segment);

/* The holder's thread id or, between PID namespaces, its serial; 0 for nobody. Writes nothing. */
uint64_t lock_holder(const struct lock *lock, const struct segment *segment);

#endif
