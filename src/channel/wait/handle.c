/* What waiting means on a channel: the operations that src/wait asks of a handle. */
#include "channel/wait/handle.h"

#include "channel/index/queue.h"
#include "channel/recovery/audit.h"

enum {
    AUDITS_PER_SLICE = 256, /* slots */
};

#define ON(cond) offsetof(struct shared, cond)

static const struct wait_reason reasons[] = {
    [SHMQ_WAITING_NOT] = {ON(settled), false, "it is not completed"},
    [SHMQ_WAITING_MESSAGE] = {ON(message), true, "no message came"},
    [SHMQ_WAITING_END] = {ON(message), true,
                          "it is completed, but other readers still hold messages"},
    [SHMQ_WAITING_CAPACITY] = {ON(room), true, "its queue is full"},
    [SHMQ_WAITING_MEMORY] = {ON(settled), false, "its payload memory is full"},
    [SHMQ_WAITING_SLOT] = {ON(settled), false, "all its slots are in use"},
    [SHMQ_WAITING_READER] = {ON(room), false, "no reader took the message"},
    [SHMQ_WAITING_ACKS] = {ON(settled), false, "messages are still queued or leased"},
    [SHMQ_WAITING_LOCK] = {ON(settled), false, "another process holds one of its locks"},
};

static const struct channel *channel_of(const struct waiter *waiter)
{
    return &((const struct handle *)waiter)->ch;
}

static void announce(struct waiter *waiter, shmq_waiting why)
{
    struct handle *h = (struct handle *)waiter;
    if (load_relaxed(&h->owner.self->waiting) == why)
        return;
    store_relaxed(&h->owner.self->waiting, why);
    if (h->ch.config.capacity == 0 && why == SHMQ_WAITING_MESSAGE) {
        cpu_fence();
        cond_signal(&h->ch.shared->room); /* at capacity 0, a waiting reader is the room */
    }
}

static void check(const struct waiter *waiter, int64_t coarse_ns)
{
    recovery_check_if_due(channel_of(waiter), coarse_ns);
}

static void audit_some(struct waiter *waiter)
{
    struct handle *h = (struct handle *)waiter;
    audit(&h->ch, atomic_fetch_add(&h->audited, AUDITS_PER_SLICE), AUDITS_PER_SLICE);
}

/* The dead count, until they are reaped. */
static bool has_company(const struct waiter *waiter, shmq_waiting why)
{
    const struct handle *h = (const struct handle *)waiter;
    if (why == SHMQ_WAITING_END)
        return true; /* a lease is out, and its holder gets the end without waiting */
    for (uint32_t index = 0, used = participants_used(&h->ch.table); index < used; index++) {
        const struct channel_participant *other = &h->ch.participants[index];
        uint64_t word = load_acquire(&other->word);
        if (!word || other == h->owner.self)
            continue;
        uint32_t waiting = load_relaxed(&other->waiting);
        bool at_work = waiting == SHMQ_WAITING_NOT || waiting == SHMQ_WAITING_LOCK;
        if (participant_role(word) != h->role || (at_work && load_relaxed(&other->holding)))
            return true;
    }
    return false;
}

static bool plainly_blocked(const struct waiter *waiter, const struct blocker *blocker)
{
    const struct channel *ch = channel_of(waiter);
    if (channel_completed(ch))
        return false;
    if (blocker->why == SHMQ_WAITING_CAPACITY)
        return queue_length(ch) >= ch->config.capacity;
    /* The blocker's word tells of a new message in the ring. */
    return blocker->why == SHMQ_WAITING_MESSAGE && !heaps_hold_any(ch) &&
           (ch->config.capacity || !offer_find(ch, &(struct pick){0}));
}

static bool has_more(const struct waiter *waiter, const struct cond *cond)
{
    const struct channel *ch = channel_of(waiter);
    if (cond == &ch->shared->message)
        return anything_queued(ch) || channel_completed(ch) || ch->config.capacity == 0;
    return cond == &ch->shared->room && queue_length(ch) < ch->config.capacity;
}

void handle_leave_line(struct handle *h)
{
    uint64_t ours = h->ch.segment.serial;
    if (!h->in_line_since_ns)
        return;
    h->in_line_since_ns = 0;
    if (!atomic_compare_exchange_strong(&h->ch.shared->writers.claimant, &ours, 0))
        return;
    cpu_fence_after_rmw();
    cond_signal(&h->ch.shared->settled);
}

static void give_up(struct waiter *waiter)
{
    handle_leave_line((struct handle *)waiter);
}

void handle_init_waiter(struct handle *h, shmq_cancel *cancel)
{
    static const struct waiter_ops ops = {
        .reasons = reasons,
        .announce = announce,
        .check = check,
        .audit = audit_some,
        .has_company = has_company,
        .plainly_blocked = plainly_blocked,
        .has_more = has_more,
        .give_up = give_up,
    };
    struct shared *shared = h->ch.shared;
    h->waiter = (struct waiter){
        .cancel = cancel,
        .aborted = &shared->status.aborted,
        .ops = &ops,
        .segment = &h->ch.segment,
        .table = &h->ch.table,
        .slice_ns = 2 * h->ch.table.period_ns,
    };
    pace_init(&h->waiter.pace,
              h->role == SHMQ_ROLE_READER ? &shared->writers.tail : &shared->readers.head,
              h->ch.config.capacity);
}

int handle_open_as_onlooker(struct handle *h, const char *name, shmq_cancel *cancel,
                            struct channel_participant *stand_in)
{
    *h = (struct handle){.owner.self = stand_in};
    int rc = channel_open(name, SEGMENT_WRITE, &h->ch);
    if (rc == SHMQ_OK)
        handle_init_waiter(h, cancel);
    return rc;
}

static int after_lock_wait(struct handle *h, struct wait *wait, int rc)
{
    wait->now_ns = clock_coarse_ns();
    if (rc == SHMQ_ETIMEDOUT)
        wait_timed_out(&h->waiter, wait, SHMQ_WAITING_LOCK);
    return rc == SHMQ_EFAILED ? end_error(&h->ch) : rc;
}

int handle_lock_slowly(struct handle *h, enum side side, int tried, struct wait *wait)
{
    uint32_t before = load_relaxed(&h->owner.self->waiting);
    store_relaxed(&h->owner.self->waiting, SHMQ_WAITING_LOCK);
    int rc = lock_side_slowly(&h->ch, side, tried, &wait->deadline);
    store_relaxed(&h->owner.self->waiting, before);
    return after_lock_wait(h, wait, rc);
}

int handle_lock_both(struct handle *h, struct wait *wait)
{
    return after_lock_wait(h, wait, lock_both(&h->ch, &wait->deadline));
}
