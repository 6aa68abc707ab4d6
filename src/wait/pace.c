/* Spinning, yielding and falling behind: see pace.h. */
#include "wait/pace.h"

#include <sched.h>

enum {
    POLLS_PER_CLOCK = 16,
    STREAK_TO_LAG = 4,
    SLEEPS_PER_SPIN = 16,
};

#define SPIN_MAX_NS (50 * NS_PER_US) /* a little more than it takes to wake a sleeper */

/* A lag is this long for each message of the streak, and of the capacity, up to the most. */
#define LAG_PER_STREAK_NS   128
#define LAG_PER_CAPACITY_NS 8
#define LAG_TRIAL_NS        800 /* a peer that does nothing in this time is not streaming */
#define LAG_MAX_NS          (16 * NS_PER_US)

#define SPIN_BEFORE_YIELD_NS (2 * NS_PER_US)
#define YIELD_UNHEEDED_NS    (2 * NS_PER_US) /* nobody else ran in so short a time */
#define YIELD_LOST_NS        NS_PER_MS

void pace_init(struct pace *pace, const _Atomic uint64_t *peer, uint64_t capacity)
{
    *pace = (struct pace){.peer = peer, .capacity = capacity, .spin_ns = SPIN_MAX_NS};
}

static void pause_until(int64_t until_ns)
{
    while (clock_now_ns() < until_ns)
        cpu_relax();
}

/*
 * Each look at the peer's progress takes a cache line that it is about to write, and a side that
 * follows closely can slow a stream tenfold. So after a streak it lets a peer that is moving get
 * ahead, for a time in proportion to the streak. One that answers message by message never lags.
 */
void pace_fall_behind(struct pace *pace, int64_t timeout_ns)
{
    const _Atomic uint64_t *peer = pace->peer;
    int64_t streak = pace->streak;
    pace->streak = 0;
    pace->close = false;
    if (!peer || streak < STREAK_TO_LAG || !pace->spin_ns ||
        (timeout_ns >= 0 && timeout_ns <= LAG_MAX_NS))
        return;
    uint64_t position = load_relaxed(peer);
    if (position == pace->peer_idle_at)
        return;

    int64_t now_ns = clock_now_ns();
    int64_t lag_ns = MIN(streak * LAG_PER_STREAK_NS, (int64_t)pace->capacity * LAG_PER_CAPACITY_NS);
    pause_until(now_ns + MIN(lag_ns, LAG_TRIAL_NS));
    if (load_relaxed(peer) == position)
        pace->peer_idle_at = position;
    else
        pause_until(now_ns + MIN(lag_ns, LAG_MAX_NS));
}

static bool any_changed(const struct blocker *blockers, size_t count)
{
    for (const struct blocker *b = blockers; b < blockers + count; b++)
        if (b->word && !b->rest_ns && load_relaxed(b->word) != b->seen)
            return true;
    return false;
}

static bool spin(const struct blocker *blockers, size_t count, int64_t until_ns)
{
    do {
        for (int i = 0; i < POLLS_PER_CLOCK; i++) {
            if (any_changed(blockers, count))
                return true;
            cpu_relax();
        }
    } while (clock_now_ns() < until_ns);
    return false;
}

/*
 * With more busy processes than cores, a spin keeps the core from those that it waits for, and a
 * sleep costs the peer a wake-up every few messages. A yield does neither. But one that goes to a
 * stranger loses a whole time slice, so after that there is none for a hundred times as long.
 */
static bool spin_by_yielding(struct pace *pace, const struct blocker *blockers, size_t count,
                             int64_t until_ns)
{
    int64_t now_ns = clock_now_ns();
    do {
        int64_t before_ns = now_ns;
        sched_yield();
        now_ns = clock_now_ns();
        pace->crowded = now_ns - before_ns > YIELD_UNHEEDED_NS;
        if (now_ns - before_ns > YIELD_LOST_NS)
            pace->yield_after_ns = now_ns + MIN(100 * (now_ns - before_ns), NS_PER_S);
        if (any_changed(blockers, count))
            return true;
    } while (now_ns < until_ns);
    return false;
}

bool pace_spin(struct pace *pace, const struct blocker *blockers, size_t count, int64_t began_ns,
               int64_t now_ns, int64_t end_ns)
{
    int64_t until_ns = MIN(began_ns + pace->spin_ns, end_ns);
    bool yields = pace->brisk && now_ns >= pace->yield_after_ns && now_ns < end_ns &&
                  now_ns < began_ns + SPIN_MAX_NS;
    int64_t alone_until_ns = until_ns;
    if (yields)
        alone_until_ns = pace->crowded ? 0 : MIN(until_ns, began_ns + SPIN_BEFORE_YIELD_NS);
    if ((now_ns < alone_until_ns && spin(blockers, count, alone_until_ns)) ||
        (yields && spin_by_yielding(pace, blockers, count, until_ns))) {
        pace->sleeps = 0;
        return true;
    }
    return false;
}

/*
 * Spinning pays only if the peer has a core of its own, and answers about as fast as it can be
 * woken. After a sleep we know both. Even then a hypervisor may be running both cores on one, so
 * while spins keep failing they are tried ever less often.
 */
void pace_learn(struct pace *pace, const struct cond *slept_on, int64_t waited_ns)
{
    uint32_t sleeps = ++pace->sleeps;
    pace->brisk = waited_ns < 4 * SPIN_MAX_NS;
    bool promising = pace->brisk && load_relaxed(&slept_on->waker_cpu) != sched_getcpu();
    bool due = powerof2(sleeps) || sleeps % SLEEPS_PER_SPIN == 0;
    pace->spin_ns = promising && due ? SPIN_MAX_NS : 0;
}
