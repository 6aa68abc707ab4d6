/* The condition variable's system calls. cond.h argues the protocol. */
#include "os/cond.h"

#include "os/cancel.h"
#include "os/clock.h"
#include "os/minmax.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From the kernel's ABI, since the headers of Linux 5.15 and older lack them. */
enum {
    WAITV_SYSCALL = 449,
    WAITV_32_BIT = 2,
};

struct waitv_entry {
    uint64_t value;
    uint64_t address;
    uint32_t flags;
    uint32_t reserved;
};

static _Atomic bool waitv_missing;

static void sleep_on_one(struct cond_ticket ticket, int64_t until_ns)
{
    struct timespec until = clock_timespec(until_ns);
    syscall(SYS_futex, ticket.word, FUTEX_WAIT_BITSET, ticket.value, &until, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

/* False if the kernel lacks the call or a seccomp filter refuses it, which may be with any errno.
 */
static bool sleep_on_many(const struct cond_ticket *tickets, size_t count, int64_t until_ns,
                          const shmq_cancel *cancel)
{
    struct waitv_entry entries[COND_SLEEP_MAX + 1];
    for (size_t i = 0; i < count; i++)
        entries[i] =
            (struct waitv_entry){tickets[i].value, (uintptr_t)tickets[i].word, WAITV_32_BIT, 0};
    if (cancel) {
        entries[count++] =
            (struct waitv_entry){atomic_load(&cancel_epoch), (uintptr_t)&cancel_epoch,
                                 WAITV_32_BIT | FUTEX_PRIVATE_FLAG, 0};
        if (shmq_cancel_fired(cancel))
            return true;
    }
    struct timespec until = clock_timespec(until_ns);
    return syscall(WAITV_SYSCALL, entries, count, 0, &until, CLOCK_MONOTONIC) >= 0 ||
           errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR;
}

void cond_sleep(const struct cond_ticket *tickets, size_t count, int64_t until_ns,
                const shmq_cancel *cancel)
{
    _Atomic uint32_t nobody_signals = 0;
    struct cond_ticket first = count ? tickets[0] : (struct cond_ticket){&nobody_signals, 0};
    if (count > 1 || cancel) {
        if (!load_relaxed(&waitv_missing) && sleep_on_many(tickets, count, until_ns, cancel))
            return;
        store_relaxed(&waitv_missing, true);
        int64_t limit_ns = clock_now_ns() + (count > 1 ? 1 : 10) * NS_PER_MS;
        until_ns = MIN(until_ns, limit_ns);
    }
    sleep_on_one(first, until_ns);
}

bool cond_fence_signaller(const struct cond *cond)
{
    return !load_acquire(&cond->unfenced) ||
           syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) == 0;
}

static void wake(_Atomic uint32_t *word, int sleepers)
{
    syscall(SYS_futex, word, FUTEX_WAKE, sleepers, NULL, NULL, 0);
}

/* Adding one to an armed word clears the bit and advances the sequence. Whoever does so wakes. */
static void wake_if_armed(_Atomic uint32_t *word, int sleepers)
{
    uint32_t value = load_relaxed(word);
    if ((value & COND_ARMED) && atomic_compare_exchange_strong(word, &value, value + 1))
        wake(word, sleepers);
}

void cond_wake_armed(struct cond *cond)
{
    store_relaxed(&cond->waker_cpu, sched_getcpu());
    wake_if_armed(&cond->words[COND_TAKER], 1);
    wake_if_armed(&cond->words[COND_WATCHER], INT_MAX);
}

void cond_broadcast(struct cond *cond)
{
    for (int role = COND_TAKER; role <= COND_WATCHER; role++) {
        atomic_fetch_add(&cond->words[role], 2 * COND_ARMED);
        wake(&cond->words[role], INT_MAX);
    }
}
