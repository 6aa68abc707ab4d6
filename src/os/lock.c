/* The lock's slow paths: contention, dead holders and damage. */
#include "os/lock.h"

#include "os/cancel.h"
#include "os/descriptor.h"
#include "os/error.h"
#include "os/minmax.h"
#include "os/presence.h"

#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    SPINS = 8, /* each twice as long as the last: some microseconds in all */
};

/* A sleeper that is woken and then stopped strands the next one, so nobody sleeps for long. */
#define SLICE_NS (10 * NS_PER_MS)
/* A long wait's slices grow to this, or a thousand waiters would keep the holder from its core. */
#define SLICE_MAX_NS (80 * NS_PER_MS)

int lock_init(struct lock *lock, const struct segment *segment)
{
    if (segment->containers)
        return SHMQ_OK;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    errno = pthread_mutex_init(&lock->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    if (errno)
        return error_from_errno("making a robust mutex");
    if (lock->mutex.__data.__kind != LOCK_MUTEX_KIND)
        return error_set(SHMQ_EVERSION, "this libc's mutexes are not laid out as glibc's are");
    return SHMQ_OK;
}

/* The kernel's robust-futex word: a thread id, FUTEX_OWNER_DIED and FUTEX_WAITERS. */
static uint32_t futex_word(const struct lock *lock)
{
    return (uint32_t)__atomic_load_n(&lock->mutex.__data.__lock, __ATOMIC_RELAXED);
}

uint64_t lock_holder(const struct lock *lock, const struct segment *segment)
{
    return segment->containers ? load_relaxed(&lock->holder) : futex_word(lock) & FUTEX_TID_MASK;
}

bool lock_needs_repair(const struct lock *lock, const struct segment *segment)
{
    if (load_relaxed(&lock->dirty))
        return true;
    if (!segment->containers)
        return futex_word(lock) & FUTEX_OWNER_DIED;
    uint64_t holder = lock_holder(lock, segment);
    return holder && !presence_alive(segment, holder) && lock_holder(lock, segment) == holder;
}

/*
 * The kernel clears a dying holder's id. So one that stays, and names this thread or none of any
 * attached process, was never a holder's. A holder that detached during the look and is back has
 * drawn a new serial, so the look counts only if nobody has.
 */
static bool holder_is_made_up(const struct lock *lock, const struct segment *segment)
{
    uint64_t serials = atomic_load(&segment->header->serials);
    uint32_t word = futex_word(lock);
    pid_t thread = (pid_t)(word & FUTEX_TID_MASK);
    if (segment->containers || word == 0 || (word & FUTEX_OWNER_DIED))
        return false;
    return thread == 0 || thread == gettid() ||
           (!presence_has_thread(segment, thread) && futex_word(lock) == word &&
            atomic_load(&segment->header->serials) == serials);
}

static int sleep_on_mutex(struct lock *lock, int64_t until_ns)
{
    struct timespec until = clock_timespec(until_ns);
    int result = pthread_mutex_clocklock(&lock->mutex, CLOCK_MONOTONIC, &until);
    return result == ETIMEDOUT ? EBUSY : result;
}

static int sleep_on_token(struct lock *lock, const struct segment *segment, int64_t until_ns)
{
    struct cond_ticket ticket = cond_arm(&lock->released, COND_TAKER);
    uint64_t holder = load_relaxed(&lock->holder);
    if (holder && !presence_alive(segment, holder))
        return atomic_compare_exchange_strong(&lock->holder, &holder, segment->serial) ? EOWNERDEAD
                                                                                       : EBUSY;
    if (holder) {
        cond_sleep(&ticket, 1, until_ns, NULL);
        cond_arm(&lock->released, COND_TAKER); /* so that our release wakes the next */
    }
    return lock_try(lock, segment);
}

static int spin(struct lock *lock, const struct segment *segment)
{
    int result = EBUSY;
    for (int round = 0; round < SPINS && result == EBUSY; round++) {
        for (int i = 0; i < 1 << round; i++)
            cpu_relax();
        if (!lock_holder(lock, segment))
            result = lock_try(lock, segment);
    }
    return result;
}

static int outcome(struct lock *lock, const struct segment *segment, int result)
{
    if (result == EOWNERDEAD) {
        store_release(&lock->dirty, 1);
        if (!segment->containers)
            pthread_mutex_consistent(&lock->mutex);
    } else if (result != 0) {
        return error_set(SHMQ_ECORRUPT, "it is damaged: a lock makes no sense");
    }
    return SHMQ_OK;
}

void lock_pass_up(struct lock *lock, const struct segment *segment, int tried)
{
    if (tried == 0 || tried == EOWNERDEAD) {
        outcome(lock, segment, tried);
        lock_release(lock, segment);
    }
}

/* Among a thousand busy processes, one that was preempted in a lock may wait seconds to run again.
 */
static bool holder_is_runnable(const struct lock *lock, const struct segment *segment)
{
    char path[32];
    char line[128];
    if (segment->containers)
        return false; /* its holder may be in a PID namespace that we cannot see */
    snprintf(path, sizeof path, "/proc/%d/stat", (int)lock_holder(lock, segment));
    const char *name_end = read_short_file(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    return name_end && strncmp(name_end, ") R", 3) == 0;
}

int lock_wait(struct lock *lock, const struct segment *segment, int tried,
              struct deadline *deadline)
{
    int result = tried == EBUSY ? spin(lock, segment) : tried;
    if (result != EBUSY)
        return outcome(lock, segment, result);

    int64_t now_ns = clock_now_ns();
    int64_t began_ns = now_ns;
    int64_t end_ns = deadline_at(deadline, now_ns);
    end_ns = MAX(end_ns, now_ns + LOCK_GRACE_NS);
    /* Asking about the holder is dear among many processes, so only a long wait or its end does. */
    int64_t doubt_ns = MIN(end_ns, now_ns + LOCK_PATIENCE_NS);
    uint64_t holder = lock_holder(lock, segment);
    bool changed_hands = false;
    while (now_ns < end_ns) {
        if (shmq_cancel_fired(deadline->cancel))
            return cancel_error();
        if (deadline->stop && load_acquire(deadline->stop))
            return error_set(SHMQ_EFAILED, "it was aborted");

        int64_t slice_ns = MIN(MAX((now_ns - began_ns) / 4, SLICE_NS), SLICE_MAX_NS);
        int64_t until_ns = MIN(end_ns, now_ns + slice_ns);
        result = segment->containers ? sleep_on_token(lock, segment, until_ns)
                                     : sleep_on_mutex(lock, until_ns);
        if (result == EBUSY)
            result = spin(lock, segment);
        if (result != EBUSY)
            return outcome(lock, segment, result);

        now_ns = clock_now_ns();
        changed_hands |= lock_holder(lock, segment) != holder;
        if (now_ns >= end_ns && deadline->extensions &&
            (changed_hands || holder_is_runnable(lock, segment))) {
            deadline->extensions--;
            deadline->at_ns = end_ns = now_ns + LOCK_PATIENCE_NS;
            holder = lock_holder(lock, segment);
            changed_hands = false;
        }
        if (now_ns >= doubt_ns) {
            if (holder_is_made_up(lock, segment))
                return outcome(lock, segment, EINVAL);
            doubt_ns = MIN(end_ns, now_ns + LOCK_PATIENCE_NS);
        }
    }
    return error_set(SHMQ_ETIMEDOUT, "another process holds one of its locks, and may be stopped");
}
