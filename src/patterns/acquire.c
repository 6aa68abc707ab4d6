/*
 * Taking slots or tokens, in turn.
 *
 * A request is granted, under the lock, when there is enough for it and for every waiter ahead of
 * it. A waiter takes its own share once it runs, so nothing is ever granted to one that has since
 * died, timed out or been canceled. Outside the lock weight is only given up, which a count under
 * the lock can at worst miss.
 *
 * Each waiter sleeps on its own condvar. Whoever gives up slots or leaves the line wakes the first
 * waiter, which on leaving wakes the next. What ends a wait when one of them is dead? Each slice
 * ends in a check for the dead and another attempt.
 */
#include "patterns/limiter.h"

#include "os/cancel.h"

#include <inttypes.h>

#define SLICE_NS (100 * NS_PER_MS)

#define LAST_PLACE UINT64_MAX

struct request {
    uint64_t weight;
    uint64_t place; /* LAST_PLACE until it joins the line */
    int64_t due_ns; /* when time alone will grant it, or NEVER */
    struct deadline deadline;
};

struct tally {
    uint64_t held;
    uint64_t ahead; /* the weight that the waiters before a place want */
    bool has_line;  /* somebody is waiting, even if passed over */
};

/* Damage can make a participant's figure anything, so each counts for no more than the whole limit.
 */
static struct tally tally(const shmq_limiter *l, uint64_t place, int64_t now_ns)
{
    uint64_t limit = l->config.slots + l->config.burst;
    struct tally sum = {0, 0, false};
    FOR_EACH_LIMITER_PARTICIPANT (participant, l) {
        if (!load_acquire(&participant->serial))
            continue;
        uint64_t held = load_acquire(&participant->held); /* pairs with shmq_limiter_release() */
        uint64_t wanted = wanted_by(participant, now_ns);
        sum.held += MIN(held, limit);
        sum.has_line |= load_relaxed(&participant->wanted) != 0;
        if (wanted && load_relaxed(&participant->place) < place)
            sum.ahead += MIN(wanted, limit);
    }
    return sum;
}

static bool line_is_still_empty(const shmq_limiter *l)
{
    return l->last_look.taken && l->last_look.places == load_relaxed(&l->shared->places);
}

/* Under the lock: tally(), unless the last look shows that the request has its share. */
static struct tally tally_for(shmq_limiter *l, const struct request *request, int64_t now_ns)
{
    struct limiter_shared *shared = l->shared;
    if (unlikely(load_relaxed(&shared->lock.dirty))) {
        atomic_fetch_add(&shared->places,
                         1); /* the dead may have taken weight, and not counted it */
        store_release(&shared->lock.dirty, 0);
    }
    uint64_t acquired = load_relaxed(&shared->acquired);
    uint64_t most_held = l->last_look.others_held + l->held;
    if (line_is_still_empty(l) && l->last_look.acquired == acquired &&
        (!l->config.slots || most_held + request->weight <= l->config.slots))
        return (struct tally){.held = most_held};
    struct tally sum = tally(l, request->place, now_ns);
    l->last_look = (struct last_look){!sum.has_line, load_relaxed(&shared->places), acquired,
                                      sum.held - MIN(sum.held, l->held)};
    return sum;
}

/* The time in which a bucket gains this many tokens: rounded up, so that it never runs fast. */
static int64_t refill_ns(const shmq_limiter *l, uint64_t tokens)
{
    double exact_ns = (double)tokens * (double)NS_PER_S / l->config.rate;
    if (exact_ns >= 0x1p62)
        return NEVER;
    int64_t whole_ns = (int64_t)exact_ns;
    return whole_ns + ((double)whole_ns < exact_ns);
}

/* How long until the bucket will have given this many tokens, if each is taken as it comes. */
static int64_t delay_for(const shmq_limiter *l, uint64_t tokens, int64_t now_ns)
{
    int64_t debt_ns = clock_span(now_ns, load_relaxed(&l->shared->full_at_ns));
    return clock_span(refill_ns(l, l->config.burst), clock_after(debt_ns, refill_ns(l, tokens)));
}

static int take_tokens(shmq_limiter *l, struct request *request, int64_t now_ns)
{
    int64_t full_at_ns = MAX(load_relaxed(&l->shared->full_at_ns), now_ns);
    if (full_at_ns - now_ns > refill_ns(l, l->config.burst))
        return error_set(SHMQ_ECORRUPT, "it is damaged: its bucket is less than empty");
    uint64_t needed = tally_for(l, request, now_ns).ahead + request->weight;
    int64_t delay_ns = delay_for(l, needed, now_ns);
    if (delay_ns > 0) {
        request->due_ns = needed <= l->config.burst ? now_ns + delay_ns : NEVER;
        return BLOCKED;
    }
    store_release(&l->shared->full_at_ns, full_at_ns + refill_ns(l, request->weight)); /* COMMIT */
    return SHMQ_OK;
}

static int take_slots(shmq_limiter *l, const struct request *request, int64_t now_ns)
{
    struct tally sum = tally_for(l, request, now_ns);
    if (sum.held + sum.ahead + request->weight > l->config.slots)
        return BLOCKED;
    if (!l->held)
        store_relaxed(&l->self->held_since_ns, now_ns);
    l->held += request->weight;
    store_release(&l->self->held, l->held); /* COMMIT */
    return SHMQ_OK;
}

static void stand_in_line(shmq_limiter *l, struct request *request, int64_t now_ns)
{
    store_relaxed(&l->self->renewed_ns, now_ns);
    if (request->place != LAST_PLACE)
        return;
    request->place = atomic_fetch_add(&l->shared->places, 1) % LAST_PLACE;
    store_relaxed(&l->self->place, request->place);
    store_relaxed(&l->self->waiting_since_ns, now_ns);
    store_release(&l->self->wanted, request->weight);
}

static int attempt(shmq_limiter *l, struct request *request)
{
    struct limiter_shared *shared = l->shared;
    if (shmq_cancel_fired(l->cancel))
        return cancel_error();
    int rc = load_acquire(&shared->removed)
                 ? SHMQ_EFAILED
                 : lock_acquire(&shared->lock, &l->segment, &request->deadline);
    if (rc != SHMQ_OK)
        return rc == SHMQ_EFAILED ? limiter_removed_error() : rc;

    /* Read under the lock, so that the times of a bucket's grants are in order. */
    int64_t now_ns = l->config.slots ? clock_coarse_ns() : clock_now_ns();
    rc = l->config.slots ? take_slots(l, request, now_ns) : take_tokens(l, request, now_ns);
    if (rc == SHMQ_OK) {
        store_relaxed(&l->self->wanted, 0);
        store_relaxed(&shared->acquired, load_relaxed(&shared->acquired) + request->weight);
        l->last_look.acquired += request->weight;
    } else if (rc == BLOCKED && request->deadline.timeout_ns != SHMQ_NOWAIT) {
        stand_in_line(l, request, now_ns);
    }
    lock_release(&shared->lock, &l->segment);
    return rc;
}

static int acquire(shmq_limiter *l, struct request *request)
{
    struct cond_ticket ticket = {NULL, 0};
    for (;;) {
        limiter_check_if_due(l);
        int rc = attempt(l, request);
        if (rc != BLOCKED)
            return rc;
        int64_t now_ns = clock_now_ns();
        int64_t end_ns = deadline_at(&request->deadline, now_ns);
        if (now_ns >= end_ns)
            return error_set(SHMQ_ETIMEDOUT, l->config.slots ? "too few of its slots are free"
                                                             : "it has too few tokens");
        if (ticket.word)
            cond_sleep(&ticket, 1, MIN(MIN(end_ns, request->due_ns), now_ns + SLICE_NS), l->cancel);
        ticket = cond_arm(&l->self->turn, COND_TAKER);
    }
}

static int check_weight(const shmq_limiter *l, uint64_t weight)
{
    uint64_t limit = l->config.slots + l->config.burst;
    if (weight < 1 || weight > limit)
        return error_set(SHMQ_EINVAL,
                         "the weight is %" PRIu64 ", and must be 1 to %" PRIu64 " (%s)", weight,
                         limit, l->config.slots ? "its slots" : "its burst");
    if (weight > limit - l->held)
        return error_set(SHMQ_EINVAL,
                         "this handle holds %" PRIu64 " of its %" PRIu64 " slots, so %" PRIu64
                         " more can never come",
                         l->held, limit, weight);
    return SHMQ_OK;
}

int shmq_limiter_acquire(shmq_limiter *l, uint64_t weight, int64_t timeout_ns)
{
    int rc = object_check((struct segment *)l);
    if (rc == SHMQ_OK)
        rc = check_weight(l, weight);
    if (rc == SHMQ_OK) {
        struct deadline deadline = {timeout_ns, 0, l->cancel, &l->shared->removed, 0};
        struct request request = {weight, LAST_PLACE, NEVER, deadline};
        rc = acquire(l, &request);
        if (request.place != LAST_PLACE) {
            store_release(&l->self->wanted, 0);
            limiter_wake_first(l);
        }
    }
    return error_context(rc, "acquire from", l ? l->name : NULL);
}

static int release(shmq_limiter *l, uint64_t weight)
{
    if (!l->config.slots)
        return error_set(SHMQ_EINVAL, "it is a bucket, whose tokens are spent and not held");
    if (weight < 1 || weight > l->held)
        return error_set(SHMQ_EINVAL, "the weight is %" PRIu64 ", and this handle holds %" PRIu64,
                         weight, l->held);
    l->held -= weight;
    store_release(&l->self->held, l->held); /* COMMIT. Pairs with the acquire in tally(). */
    cpu_fence(); /* a waiter that joins the line after this finds the weight free */
    if (!line_is_still_empty(l))
        limiter_wake_first(l);
    return SHMQ_OK;
}

int shmq_limiter_release(shmq_limiter *l, uint64_t weight)
{
    int rc = object_check((struct segment *)l);
    if (rc == SHMQ_OK)
        rc = release(l, weight);
    return error_context(rc, "release to", l ? l->name : NULL);
}

static int estimate_delay(shmq_limiter *l, uint64_t weight, int64_t *delay_ns)
{
    if (l->config.slots || !delay_ns)
        return error_set(SHMQ_EINVAL, "%s", delay_ns ? "it is no bucket" : "delay_ns is NULL");
    int rc = check_weight(l, weight);
    if (rc != SHMQ_OK)
        return rc;
    limiter_check_if_due(l);
    int64_t now_ns = clock_now_ns();
    *delay_ns = delay_for(l, tally(l, LAST_PLACE, now_ns).ahead + weight, now_ns);
    return SHMQ_OK;
}

int shmq_limiter_delay(shmq_limiter *l, uint64_t weight, int64_t *delay_ns)
{
    int rc = object_check((struct segment *)l);
    if (rc == SHMQ_OK)
        rc = estimate_delay(l, weight, delay_ns);
    return error_context(rc, "find the delay of", l ? l->name : NULL);
}
