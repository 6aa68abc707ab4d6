/*
 * Waiting: a short spin, then sleep in slices.
 *
 * What ends a wait whose peer is dead? Each slice ends in a patrol, which recovers what the dead
 * held, and in another attempt, which finds what was committed with no wake-up sent.
 */
#include "channel/wait.h"

#include "channel/audit.h"
#include "channel/pollable.h"
#include "channel/ready.h"
#include "os/minmax.h"

#include <sched.h>
#include <sys/param.h>

enum {
    POLLS_PER_CLOCK = 16,
    STREAK_TO_LAG = 4,
    SLEEPS_PER_SPIN = 16,
    AUDITS_PER_SLICE = 256, /* slots */
};

/* A lag is this long for each message of the streak, and of the capacity, up to the most. */
#define LAG_PER_STREAK_NS   128
#define LAG_PER_CAPACITY_NS 8
#define LAG_TRIAL_NS        800 /* a peer that does nothing in this time is not streaming */
#define LAG_MAX_NS          (16 * NS_PER_US)

#define SPIN_BEFORE_YIELD_NS (2 * NS_PER_US)
#define YIELD_UNHEEDED_NS    (2 * NS_PER_US) /* nobody else ran in so short a time */
#define YIELD_LOST_NS        NS_PER_MS

struct cond *wait_cond(const struct channel *ch, shmq_waiting why)
{
    switch (why) {
    case SHMQ_WAITING_MESSAGE:
    case SHMQ_WAITING_END:
        return &ch->shared->message;
    case SHMQ_WAITING_CAPACITY:
    case SHMQ_WAITING_READER:
        return &ch->shared->room;
    default:
        return &ch->shared->settled;
    }
}

/* Only a waiter that can use whatever it is woken for may take the one wake-up. */
static enum cond_role role_in(const struct member *m, const struct wait *wait)
{
    shmq_waiting why = wait->blocker.why;
    bool takes =
        why == SHMQ_WAITING_MESSAGE || why == SHMQ_WAITING_END || why == SHMQ_WAITING_CAPACITY;
    return takes && !wait->blocker.watch_only && !m->pollable ? COND_TAKER : COND_WATCHER;
}

void wait_announce(struct member *m, shmq_waiting why)
{
    if (load_relaxed(&m->row->waiting) == why)
        return;
    store_relaxed(&m->row->waiting, why);
    if (m->ch.config.capacity == 0 && why == SHMQ_WAITING_MESSAGE) {
        cpu_fence();
        cond_signal(&m->ch.shared->room); /* at capacity 0, a waiting reader is the room */
    }
}

int64_t wait_slice_end(const struct channel *ch, int64_t now_ns)
{
    return now_ns + 2 * ch->patrol_ns;
}

/* Whether anybody attached could end this wait. The dead count, until they are reaped. */
static bool has_company(const struct member *m, shmq_waiting why)
{
    const struct channel *ch = &m->ch;
    if (why == SHMQ_WAITING_END)
        return true; /* a lease is out, and its holder gets the end without waiting */
    for (const struct row *row = ch->rows; row < ch->rows + rows_used(ch); row++) {
        uint64_t word = load_acquire(&row->word);
        if (!word || row == m->row)
            continue;
        uint32_t waiting = load_relaxed(&row->waiting);
        bool at_work = waiting == SHMQ_WAITING_NOT || waiting == SHMQ_WAITING_LOCK;
        if (row_role(word) != m->role || (at_work && load_relaxed(&row->holding)))
            return true;
    }
    return false;
}

/* Company can come back: a peer that held nothing at the last look may hold a message now. */
bool wait_is_stranded(const struct member *m, const struct blocker *blocker)
{
    return atomic_load(&m->stranded) && blocker->due_ns == NEVER && !has_company(m, blocker->why);
}

void wait_after_sleep(struct member *m, shmq_waiting why, int64_t now_ns)
{
    patrol_if_due(&m->ch, clock_coarse_ns());
    /* By the clock, since signals or an old kernel may cut every sleep short of a slice. */
    if (now_ns < load_relaxed(&m->next_look_ns))
        return;
    store_relaxed(&m->next_look_ns, wait_slice_end(&m->ch, now_ns));
    audit(&m->ch, atomic_fetch_add(&m->audited, AUDITS_PER_SLICE), AUDITS_PER_SLICE);
    /* In this order: with the name gone, nobody new can come. */
    if (segment_unlinked(&m->ch.segment) && !has_company(m, why))
        atomic_store(&m->stranded, true);
}

static int timed_out(const struct blocker *blocker)
{
    static const char *const causes[] = {
        [SHMQ_WAITING_NOT] = "it is not completed",
        [SHMQ_WAITING_MESSAGE] = "no message came",
        [SHMQ_WAITING_END] = "it is completed, but other readers still hold messages",
        [SHMQ_WAITING_CAPACITY] = "its queue is full",
        [SHMQ_WAITING_MEMORY] = "its payload memory is full",
        [SHMQ_WAITING_SLOT] = "all its slots are in use",
        [SHMQ_WAITING_READER] = "no reader took the message",
        [SHMQ_WAITING_ACKS] = "messages are still queued or leased",
    };
    return error_set(SHMQ_ETIMEDOUT, "%s", causes[blocker->why]);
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
void pace_fall_behind(struct member *m, int64_t timeout_ns)
{
    struct shared *shared = m->ch.shared;
    const _Atomic uint64_t *peer =
        m->role == SHMQ_ROLE_READER ? &shared->writers.tail : &shared->readers.head;
    int64_t streak = m->pace.streak;
    m->pace.streak = 0;
    m->pace.close = false;
    if (streak < STREAK_TO_LAG || !m->pace.spin_ns || (timeout_ns >= 0 && timeout_ns <= LAG_MAX_NS))
        return;
    uint64_t position = load_relaxed(peer);
    if (position == m->pace.peer_idle_at)
        return;

    int64_t now_ns = clock_now_ns();
    int64_t lag_ns =
        MIN(streak * LAG_PER_STREAK_NS, (int64_t)m->ch.config.capacity * LAG_PER_CAPACITY_NS);
    pause_until(now_ns + MIN(lag_ns, LAG_TRIAL_NS));
    if (load_relaxed(peer) == position)
        m->pace.peer_idle_at = position;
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

static void sleep_once(struct member *m, struct wait *wait, struct cond *cond, int64_t now_ns)
{
    int64_t slice_end_ns = wait_slice_end(&m->ch, now_ns);
    int64_t until_ns = MIN(MIN(slice_end_ns, wait->deadline.at_ns), wait->blocker.due_ns);
    int64_t rested_ns = MIN(until_ns, now_ns + wait->blocker.rest_ns);
    if (rested_ns > now_ns)
        cond_sleep(NULL, 0, rested_ns, m->cancel);
    cond_sleep(&wait->ticket, 1, until_ns, m->cancel);

    now_ns = clock_now_ns();
    wait->slept_on = cond;
    wait->ticket = cond_arm(cond, role_in(m, wait));
    pace_learn(&m->pace, cond, now_ns - wait->began_ns);
    wait_after_sleep(m, wait->blocker.why, now_ns);
    wait->now_ns = clock_coarse_ns();
}

static void first_blocked(struct member *m, struct wait *wait, int64_t now_ns)
{
    wait->began_ns = now_ns;
    wait->ticket.word = NULL;
    wait->slept_on = NULL;
    wait->saw_stranded = false;
    wait->parked = false;
    deadline_at(&wait->deadline, now_ns);
    pace_fall_behind(m, wait->blocker.word ? wait->deadline.timeout_ns : SHMQ_NOWAIT);
}

/* A taker that slept may have had the wake-up for several messages, or places. Pass it on. */
static void pass_on(const struct channel *ch, struct cond *cond)
{
    const struct shared *shared = ch->shared;
    bool more = false;
    cpu_fence();
    if (cond == &shared->message)
        more = anything_queued(ch) || channel_completed(ch) || ch->config.capacity == 0;
    else if (cond == &shared->room)
        more = load_relaxed(&shared->writers.tail) - load_relaxed(&shared->readers.head) <
               ch->config.capacity;
    if (more)
        cond_signal(cond);
}

int wait_step(struct member *m, struct wait *wait)
{
    const struct blocker *blocker = &wait->blocker;
    bool nowait = wait->deadline.timeout_ns == SHMQ_NOWAIT;
    int64_t now_ns = clock_now_ns();
    if (!wait->began_ns)
        first_blocked(m, wait, now_ns);
    if (shmq_cancel_fired(m->cancel))
        return cancel_error();
    if (wait_is_stranded(m, blocker)) {
        if (wait->saw_stranded)
            return error_set(SHMQ_ENOENT, "it was unlinked, and no process that could end this "
                                          "wait is still attached");
        wait->saw_stranded = true; /* one more attempt finds what the last of them left */
        return SHMQ_OK;
    }
    wait->saw_stranded = false;
    if (now_ns >= wait->deadline.at_ns && !(nowait && m->pollable))
        return timed_out(blocker);

    wait_announce(m, blocker->why);
    if (blocker->word && !blocker->rest_ns && !wait->ticket.word &&
        pace_spin(&m->pace, blocker, 1, wait->began_ns, now_ns, wait->deadline.at_ns))
        return SHMQ_OK;

    struct cond *cond = wait_cond(&m->ch, blocker->why);
    enum cond_role role = role_in(m, wait);
    if (wait->ticket.word != &cond->words[role]) {
        if (wait->slept_on)
            pass_on(&m->ch, wait->slept_on); /* it cannot use what it may have been woken for */
        wait->ticket = cond_arm(cond, role);
    } else if (nowait) {
        pollable_park(m->pollable, wait->ticket, blocker);
        wait->parked = true;
        return timed_out(blocker);
    } else {
        sleep_once(m, wait, cond, now_ns);
    }
    return SHMQ_OK;
}

void wait_tidy(struct member *m, struct wait *wait, int rc)
{
    if (wait->began_ns && wait->parked)
        return;
    store_relaxed(&m->row->waiting, SHMQ_WAITING_NOT);
    if (wait->began_ns && wait->slept_on)
        pass_on(&m->ch, wait->slept_on);
    /* While its waits end well, neither damage nor an unlinking can be holding it up. */
    if (wait->began_ns && wait->slept_on && rc == SHMQ_OK)
        store_relaxed(&m->next_look_ns, wait_slice_end(&m->ch, wait->now_ns));
    if (m->pollable && rc == SHMQ_ETIMEDOUT)
        pollable_raise(m->pollable); /* nothing is watching on its behalf: have it ask again */
}

int member_lock_slowly(struct member *m, struct lock *lock, int tried, struct wait *wait)
{
    uint32_t before = load_relaxed(&m->row->waiting);
    store_relaxed(&m->row->waiting, SHMQ_WAITING_LOCK);
    int rc = lock_side_slowly(&m->ch, lock, tried, &wait->deadline);
    store_relaxed(&m->row->waiting, before);
    wait->now_ns = clock_coarse_ns();
    return rc == SHMQ_EFAILED ? end_error(&m->ch) : rc;
}
