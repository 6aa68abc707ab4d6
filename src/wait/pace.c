/* Spinning, yielding and falling behind: see pace.h. */
#include "wait/pace.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>

enum {
    POLLS_PER_CLOCK = 16,
    STREAK_TO_LAG = 4,
};

/* A lag is this long for each message of the streak, and of the capacity, up to the most. */
#define LAG_PER_STREAK_NS   128
#define LAG_PER_CAPACITY_NS 8
#define LAG_TRIAL_NS        800 /* a peer that does nothing in this time is not streaming */
#define LAG_MAX_NS          (16 * NS_PER_US)

#define SPIN_BEFORE_YIELD_NS (2 * NS_PER_US)
#define YIELD_UNHEEDED_NS    (2 * NS_PER_US) /* nobody else ran in so short a time */
#define YIELD_COST_NS        NS_PER_US       /* our share of a yield during which others ran */
#define BRISK_NS             (200 * NS_PER_US)

void pace_init(struct pace *pace, const _Atomic uint64_t *peer, uint64_t capacity)
{
    *pace = (struct pace){.peer = peer, .capacity = capacity};
    spin_budget_init(&pace->budget);
}

int pace_check_choice(uint32_t spin)
{
    return spin <= SHMQ_SPIN_ALWAYS
               ? SHMQ_OK
               : error_set(SHMQ_EINVAL, "spin is %" PRIu32 ", which is no shmq_spin", spin);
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
    if (!peer || streak < STREAK_TO_LAG || !pace_may_spin(pace) ||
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

struct spin {
    const struct blocker *blockers;
    size_t count;
    int64_t now_ns;   /* the latest reading: there is none once a word has changed, to save time */
    int64_t spent_ns; /* of the processor */
};

static bool spin_alone(struct spin *spin, int64_t until_ns)
{
    while (spin->now_ns < until_ns) {
        for (int i = 0; i < POLLS_PER_CLOCK; i++) {
            if (any_changed(spin->blockers, spin->count))
                return true;
            cpu_relax();
        }
        int64_t before_ns = spin->now_ns;
        spin->now_ns = clock_now_ns();
        spin->spent_ns += MIN(spin->now_ns - before_ns, SPIN_USUAL_NS); /* more is a preemption */
    }
    return false;
}

/*
 * With more busy processes than cores, a spin keeps the core from those that it waits for, and a
 * sleep costs the peer a wake-up every few messages. A yield does neither. But one that goes to a
 * stranger loses a whole time slice, which the budget counts.
 */
static bool spin_by_yielding(struct pace *pace, struct spin *spin, int64_t until_ns)
{
    do {
        uint64_t position = pace_peer_position(pace);
        sched_yield();
        int64_t away_ns = clock_now_ns() - spin->now_ns;
        spin->now_ns += away_ns;
        pace->crowded = away_ns > YIELD_UNHEEDED_NS;
        spin->spent_ns += pace->crowded ? YIELD_COST_NS : away_ns;
        spin_budget_yielded(&pace->budget, away_ns, pace_peer_position(pace) - position,
                            spin->now_ns);
        if (any_changed(spin->blockers, spin->count))
            return true;
    } while (spin->now_ns < until_ns);
    return false;
}

static long preemptions(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* Past the usual time, a spin goes on only while nothing else of this system wants the core. */
static bool spin_while_unwanted(struct spin *spin, int64_t until_ns)
{
    for (long before = preemptions(); spin->now_ns < until_ns;) {
        sched_yield();
        if (preemptions() != before)
            return any_changed(spin->blockers, spin->count);
        if (spin_alone(spin, MIN(until_ns, spin->now_ns + SPIN_USUAL_NS)))
            return true;
    }
    return false;
}

bool pace_spin(struct pace *pace, const struct blocker *blockers, size_t count, int64_t began_ns,
               int64_t now_ns, int64_t end_ns)
{
    int64_t until_ns = MIN(began_ns + spin_budget_limit_ns(&pace->budget, now_ns), end_ns);
    if (pace->choice == SHMQ_SPIN_NEVER || now_ns >= until_ns)
        return false;
    /* A peer on the same core cannot run during a spin, so it gets one yield. */
    int64_t usual_ns = pace->shares_core ? 0 : MIN(until_ns, began_ns + SPIN_USUAL_NS);
    bool yields = pace->brisk && spin_budget_may_yield(&pace->budget, now_ns);
    int64_t alone_ns = usual_ns;
    if (yields)
        alone_ns = pace->crowded ? 0 : MIN(usual_ns, began_ns + SPIN_BEFORE_YIELD_NS);

    struct spin spin = {blockers, count, now_ns, 0};
    bool found = spin_alone(&spin, alone_ns) || (yields && spin_by_yielding(pace, &spin, usual_ns));
    if (!found && !pace->shares_core && spin.now_ns < until_ns)
        found = spin_while_unwanted(&spin, until_ns);
    spin_budget_spun(&pace->budget, spin.spent_ns, found, spin.now_ns);
    return found;
}

/* The yield is for a peer that has come to share the core. */
void pace_stay_awake(const struct blocker *blockers, size_t count, int64_t now_ns, int64_t end_ns)
{
    struct spin spin = {blockers, count, now_ns, 0};
    if (!spin_alone(&spin, MIN(now_ns + SPIN_USUAL_NS, end_ns)))
        sched_yield();
}

void pace_learn(struct pace *pace, const struct cond *slept_on, uint64_t peer_position,
                int64_t slept_ns, int64_t now_ns)
{
    pace->brisk = slept_ns < BRISK_NS;
    pace->shares_core = load_relaxed(&slept_on->waker_cpu) == sched_getcpu();
    spin_budget_slept(&pace->budget, slept_ns, peer_position, now_ns);
}
