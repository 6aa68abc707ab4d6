/*
 * A process-shared condition variable that keeps no record of its waiters, so none is left behind
 * when one is killed. (A pthread_cond_t does, and hangs: docs/design.md has the evidence.)
 *
 * A futex word holds a sequence number and an ARMED bit.
 *
 *   waiter:     arm; test the condition; sleep unless the word has changed; arm again; test ...
 *   signaller:  make the condition true; fence; if ARMED, change the word, clearing it, and wake
 *
 * Either the waiter's test sees the change or the signaller sees the bit. While the bit is clear a
 * signal is one load.
 *
 * There are two such words. A signal wakes all the watchers but only one taker, and clears the bit
 * under the takers still asleep. So a taker that slept arms again, and signals in its turn if it
 * leaves the condition true.
 *
 * A signaller or a woken taker may die before doing its part. Nothing here mends that: callers
 * sleep in bounded slices, and test the condition after each.
 */
#ifndef SHMQ_OS_COND_H
#define SHMQ_OS_COND_H

#include "os/cpu.h"

#include <shmq/shmq.h>

enum {
    COND_ARMED = 1,
    COND_SLEEP_MAX = 127, /* tickets in one sleep: the kernel's limit, less one for cancelling */
};

enum cond_role {
    COND_TAKER,   /* uses up what it is woken for */
    COND_WATCHER, /* may not */
};

/* All zeros is a valid one. Anybody writes any field. */
struct cond {
    _Atomic uint32_t words[2]; /* by cond_role */
    _Atomic int32_t waker_cpu; /* a hint: where the latest wake came from */
    _Atomic uint32_t unfenced; /* its only signaller leaves the fence to waiters: signaller.h */
};

/* The right to sleep until the next signal. */
struct cond_ticket {
    _Atomic uint32_t *word;
    uint32_t value;
};

/* After a fence: make one for an unfenced signaller too. False, with errno, if the kernel refuses.
 */
bool cond_fence_signaller(const struct cond *cond);

static inline struct cond_ticket cond_arm(struct cond *cond, enum cond_role role)
{
    _Atomic uint32_t *word = &cond->words[role];
    uint32_t value = atomic_fetch_or(word, COND_ARMED) | COND_ARMED;
    cpu_fence_after_rmw();      /* pairs with the signaller's */
    cond_fence_signaller(cond); /* if that fails, a wake-up may be lost, as it may at a death */
    return (struct cond_ticket){word, value};
}

static inline bool cond_signalled(struct cond_ticket ticket)
{
    return load_acquire(ticket.word) != ticket.value;
}

/*
 * Sleep until a ticket is signalled, until_ns passes or cancel, which may be NULL, fires. It may
 * also return early. Without futex_waitv (Linux 5.16) it can sleep on one word alone, so with
 * several tickets it returns within 1 ms, and with a token within 10 ms.
 */
void cond_sleep(const struct cond_ticket *tickets, size_t count, int64_t until_ns,
                const shmq_cancel *cancel);

void cond_wake_armed(struct cond *cond);

static inline bool cond_is_armed(const struct cond *cond)
{
    return (load_relaxed(&cond->words[COND_TAKER]) | load_relaxed(&cond->words[COND_WATCHER])) &
           COND_ARMED;
}

/* Wake one taker and every watcher. The caller has fenced since changing the condition. */
static inline void cond_signal(struct cond *cond)
{
    if (unlikely(cond_is_armed(cond)))
        cond_wake_armed(cond);
}

/* Wake everybody, whatever the bits say. Always two system calls, so it is for rare events. */
void cond_broadcast(struct cond *cond);

#endif
