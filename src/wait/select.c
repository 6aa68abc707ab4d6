/*
 * Waiting for any of several handles: a short spin on all of their words, then sleep on all of
 * their condvars at once. It only ever watches, so it takes no wake-up from those that receive.
 */
#include "wait/select.h"

#include "os/cancel.h"
#include "wait/pollable.h"

/* A case that has a handle. */
struct candidate {
    const struct select_case *c;
    struct waiter *waiter;
    struct blocker *blocker; /* what its latest probe found */
};

struct selection {
    struct select_probe probe; /* filled in again for each case */
    struct candidate candidates[SHMQ_SELECT_MAX];
    struct blocker blockers[SHMQ_SELECT_MAX];
    struct cond_ticket tickets[SHMQ_SELECT_MAX]; /* each armed before its latest probe, or NULL */
    size_t count;
    struct deadline deadline;
    int64_t began_ns; /* when it first found nothing ready, or 0 */
    bool announced;
};

#define FOR_EACH_CANDIDATE(k, s)                                                                   \
    for (struct candidate *k = (s)->candidates; k < (s)->candidates + (s)->count; k++)

HOT_INLINE bool is_ready(struct selection *s, struct candidate *k, bool waits_for_lock)
{
    s->probe.chosen = k->c;
    s->probe.waits_for_lock = waits_for_lock;
    s->probe.stranded = !waits_for_lock && atomic_load(&k->waiter->stranded);
    s->probe.blocker = k->blocker;
    return k->c->is_ready(&s->probe);
}

/* Does not wait for a lock, so that a stopped process on one object cannot slow the others. */
static bool probe(struct selection *s, struct candidate *k, int64_t coarse_ns)
{
    if (!k->waiter->table || check_is_due(k->waiter->table, coarse_ns))
        k->waiter->ops->check(k->waiter, coarse_ns);
    return is_ready(s, k, false);
}

/* With nothing else ready, the locks that were passed over are given their time. */
static struct candidate *wait_for_locks(struct selection *s)
{
    FOR_EACH_CANDIDATE (k, s) {
        if (k->blocker->why != SHMQ_WAITING_LOCK)
            continue;
        int64_t end_ns = deadline_at(&s->deadline, clock_now_ns());
        if (is_ready(s, k, true))
            return k;
        if (k->blocker->why == SHMQ_WAITING_LOCK &&
            (clock_now_ns() >= end_ns || shmq_cancel_fired(s->deadline.cancel)))
            break;
    }
    return NULL;
}

/* The ready case that was chosen longest ago, or NULL. */
static struct candidate *find_ready(struct selection *s)
{
    int64_t coarse_ns = clock_coarse_ns();
    struct candidate *best = NULL;
    FOR_EACH_CANDIDATE (k, s)
        if ((!best || k->waiter->selected < best->waiter->selected) && probe(s, k, coarse_ns))
            best = k;
    return best ? best : wait_for_locks(s);
}

/* Just after a spin, only the cases whose words have changed are worth a probe. */
static struct candidate *find_stirred(struct selection *s)
{
    struct candidate *best = NULL;
    FOR_EACH_CANDIDATE (k, s) {
        const struct blocker *b = k->blocker;
        if (b->word && load_relaxed(b->word) != b->seen &&
            (!best || k->waiter->selected < best->waiter->selected) && is_ready(s, k, false))
            best = k;
    }
    return best;
}

static void send_to_the_back(struct selection *s, struct waiter *chosen)
{
    uint64_t latest = 0;
    FOR_EACH_CANDIDATE (k, s)
        latest = MAX(latest, k->waiter->selected);
    chosen->selected = latest + 1;
}

static struct cond *cond_of(const struct candidate *k)
{
    return waiter_cond(k->waiter, k->blocker);
}

/* Arm whatever is not armed. Returns whether all already was, before the latest probes. */
static bool arm(struct selection *s)
{
    bool was_armed = true;
    s->announced = true;
    FOR_EACH_CANDIDATE (k, s) {
        struct cond_ticket *ticket = &s->tickets[k - s->candidates];
        struct cond *cond = cond_of(k);
        k->waiter->ops->announce(k->waiter, k->blocker->why);
        if (ticket->word != &cond->words[COND_WATCHER] || cond_signalled(*ticket)) {
            *ticket = cond_arm(cond, COND_WATCHER);
            was_armed = false;
        }
    }
    return was_armed;
}

/* A selection has no handle of its own, so its first case's chooses and learns how to wait. */
static struct pace *pace_of(struct selection *s)
{
    return &s->candidates[0].waiter->pace;
}

static void stay_awake(struct selection *s, int64_t now_ns)
{
    s->announced = true;
    FOR_EACH_CANDIDATE (k, s) {
        k->waiter->ops->announce(k->waiter, k->blocker->why);
        waiter_after_sleep(k->waiter, k->blocker->why, now_ns);
    }
    pace_stay_awake(s->blockers, s->count, now_ns, s->deadline.at_ns);
}

static bool spin(struct selection *s, int64_t now_ns)
{
    return s->count && !s->announced &&
           pace_spin(pace_of(s), s->blockers, s->count, s->began_ns, now_ns, s->deadline.at_ns);
}

static void sleep_on_all(struct selection *s, int64_t now_ns)
{
    int64_t until_ns = s->deadline.at_ns;
    FOR_EACH_CANDIDATE (k, s)
        until_ns = MIN(until_ns, MIN(k->blocker->due_ns, waiter_slice_end(k->waiter, now_ns)));
    cond_sleep(s->tickets, s->count, until_ns, s->deadline.cancel);

    int64_t woke_ns = clock_now_ns();
    const struct cond *woken_by = NULL;
    uint64_t peer_position = 0;
    FOR_EACH_CANDIDATE (k, s) {
        if (!woken_by || cond_signalled(s->tickets[k - s->candidates]))
            woken_by = cond_of(k);
        peer_position += pace_peer_position(&k->waiter->pace);
        waiter_after_sleep(k->waiter, k->blocker->why, woke_ns);
    }
    if (woken_by)
        pace_learn(pace_of(s), woken_by, peer_position, woke_ns - now_ns, woke_ns);
}

static int select_ready(struct selection *s, size_t *ready)
{
    for (bool stirred = false;;) {
        if (shmq_cancel_fired(s->deadline.cancel))
            return cancel_error();
        struct candidate *found = stirred ? find_stirred(s) : NULL;
        if (!found)
            found = find_ready(s);
        if (found) {
            send_to_the_back(s, found->waiter);
            *ready = (size_t)(found->c - s->probe.cases);
            return SHMQ_OK;
        }
        int64_t now_ns = clock_now_ns();
        if (now_ns >= deadline_at(&s->deadline, now_ns))
            return error_set(SHMQ_ETIMEDOUT, "cannot select: no case became ready");
        if (!s->began_ns)
            s->began_ns = now_ns;
        if (s->count && pace_of(s)->choice == SHMQ_SPIN_ALWAYS)
            stay_awake(s, now_ns);
        else if (!(stirred = spin(s, now_ns)) && arm(s))
            sleep_on_all(s, now_ns);
    }
}

/* A descriptor's wait was shown in the same place, so its owner must call again to show it. */
static void stop_waiting(struct waiter *waiter)
{
    waiter->ops->announce(waiter, SHMQ_WAITING_NOT);
    if (waiter->pollable)
        pollable_raise(waiter->pollable);
}

int select_check_arguments(const void *cases, size_t count, const size_t *ready)
{
    if (!ready || (count && !cases))
        return error_set(SHMQ_EINVAL, "cannot select: an argument is NULL");
    if (count > SHMQ_SELECT_MAX)
        return error_set(SHMQ_EINVAL, "cannot select: there are %zu cases, and the most is %d",
                         count, SHMQ_SELECT_MAX);
    return SHMQ_OK;
}

int select_wait(const struct select_case *cases, size_t count, size_t *ready,
                const shmq_cancel *cancel, int64_t timeout_ns)
{
    struct selection s; /* large, so only what is used is set */
    s.probe.cases = cases;
    s.probe.count = count;
    s.count = 0;
    s.deadline = (struct deadline){.timeout_ns = timeout_ns, .cancel = cancel};
    s.began_ns = 0;
    s.announced = false;
    for (const struct select_case *c = cases; c < cases + count; c++) {
        if (!c->waiter)
            continue;
        s.tickets[s.count].word = NULL;
        s.candidates[s.count] = (struct candidate){c, c->waiter, &s.blockers[s.count]};
        s.count++;
    }
    int rc = select_ready(&s, ready);
    if (s.announced)
        FOR_EACH_CANDIDATE (k, &s)
            stop_waiting(k->waiter);
    return rc;
}
