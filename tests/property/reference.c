/* The reference queue. */
#include "property/reference.h"

#include <sys/param.h>

enum {
    FREE_BYTES = 128, /* a payload up to this size takes nothing of the budget */
    STEP_BYTES = 64,
};

static size_t memory_for(size_t size)
{
    return size > FREE_BYTES ? roundup(size, STEP_BYTES) : 0;
}

static bool has_storage(const struct message *m)
{
    return m->state != GONE || m->readers;
}

size_t reference_count(struct reference *q, enum state state)
{
    size_t count = 0;
    EACH_MESSAGE (m, q)
        count += m->state == state;
    return count;
}

size_t reference_queued(struct reference *q)
{
    return reference_count(q, FRESH) + reference_count(q, RETRY);
}

bool reference_is_due(const struct reference *q, const struct message *m)
{
    return m->due <= q->period;
}

static bool is_plain(const struct message *m)
{
    return m->state == FRESH && !m->priority && !m->sent_delayed;
}

size_t reference_placed_for_good(struct reference *q)
{
    size_t count = 0;
    EACH_MESSAGE (m, q)
        count += !m->sent_delayed && (m->state == RETRY ? q->config.full_mode == SHMQ_FULL_WAIT
                                                        : m->state == FRESH && m->priority);
    return count;
}

size_t reference_placed(struct reference *q)
{
    size_t count = reference_placed_for_good(q);
    EACH_MESSAGE (m, q)
        count += is_plain(m);
    return count;
}

static bool lacks_place(struct reference *q, struct need need)
{
    return need.place && reference_placed(q) >= q->config.capacity;
}

/* Whether all the slots that this need may use are in use, or all hold dead letters. */
static bool slots_are_full(struct reference *q, struct need need, bool of_dead)
{
    size_t used = 0;
    EACH_MESSAGE (m, q)
        used += m->sent_delayed == need.delayed && (of_dead ? m->state == DEAD : has_storage(m));
    return need.storage && used == (need.delayed ? q->config.max_delayed
                                                 : q->config.capacity + q->config.spare_slots);
}

static bool lacks_slot(struct reference *q, struct need need)
{
    return slots_are_full(q, need, false);
}

/* Those not yet due may take half of the memory, after any that is kept for the largest message. */
static enum room delayed_room(struct reference *q, struct need need)
{
    size_t early = 0;
    EACH_MESSAGE (m, q)
        early += m->state == FRESH && !reference_is_due(q, m) ? m->memory : 0;
    size_t wanted = need.delayed ? memory_for(need.size) : 0;
    size_t steps = q->config.memory / STEP_BYTES;
    size_t largest = howmany(q->config.max_size, STEP_BYTES);
    size_t most = (steps >= 3 * largest ? steps - largest : steps) / 2;
    return wanted && early && early + wanted > most * STEP_BYTES ? NO_ROOM : ROOM;
}

/* With all messages in the way, or the dead letters alone. */
static enum room memory_room(struct reference *q, struct need need, bool only_dead)
{
    size_t left = q->config.memory;
    size_t gaps = 1;
    EACH_MESSAGE (m, q) {
        if (has_storage(m) && m->memory && (!only_dead || m->state == DEAD)) {
            left -= m->memory;
            gaps++;
        }
    }
    size_t wanted = need.storage ? memory_for(need.size) : 0;
    if (wanted > left)
        return NO_ROOM;
    return wanted * gaps <= left ? ROOM : MAYBE_ROOM;
}

enum room reference_room(struct reference *q, struct need need)
{
    return lacks_place(q, need) || lacks_slot(q, need)
               ? NO_ROOM
               : MAX(memory_room(q, need, false), delayed_room(q, need));
}

bool reference_may_refuse(struct reference *q, struct need need, int rc)
{
    if (lacks_place(q, need))
        return rc == SHMQ_ETIMEDOUT;
    if (rc == SHMQ_ETIMEDOUT && delayed_room(q, need) != ROOM)
        return true;
    if (lacks_slot(q, need))
        return rc == (slots_are_full(q, need, true) ? SHMQ_EDEADFULL : SHMQ_ETIMEDOUT);
    if (rc == SHMQ_EDEADFULL)
        return memory_room(q, need, true) != ROOM;
    return rc == SHMQ_ETIMEDOUT && memory_room(q, need, false) != ROOM &&
           memory_room(q, need, true) != NO_ROOM;
}

static struct message *fresh_end(struct reference *q, bool oldest)
{
    struct message *end = NULL;
    EACH_MESSAGE (m, q)
        if (is_plain(m) && (!end || (m->id < end->id) == oldest))
            end = m;
    return end;
}

struct message *reference_victim(struct reference *q)
{
    shmq_full_mode mode = q->config.full_mode;
    if (mode == SHMQ_FULL_WAIT || mode == SHMQ_FULL_DROP_WRITE)
        return NULL;
    return fresh_end(q, mode == SHMQ_FULL_DROP_OLDEST);
}

struct message *reference_reserve(struct reference *q, size_t size, unsigned sender)
{
    struct message *m = q->messages;
    while (has_storage(m))
        m++;
    *m = (struct message){
        .state = RESERVED, .size = size, .memory = memory_for(size), .sender = sender};
    return m;
}

void reference_lower(struct message *m, size_t size)
{
    m->size = size;
    if (m->memory)
        m->memory = roundup(MAX(size, 1), STEP_BYTES);
}

void reference_admit(struct reference *q, struct message *m)
{
    m->state = FRESH;
    m->id = ++q->last_id;
    q->sent++;
}

/* In half periods, and then by the order of the calls. */
static uint64_t due_order(struct reference *q, bool delayed)
{
    return (uint64_t)(2 * q->period + (delayed ? 2 * DELAY_PERIODS - 1 : 0)) << 32 | ++q->delays;
}

void reference_schedule(struct reference *q, struct message *m, const shmq_send_options *options)
{
    m->priority = options->priority;
    m->sent_delayed = options->delay_ns;
    m->due = options->delay_ns ? q->period + DELAY_PERIODS : 0;
    m->due_order = due_order(q, options->delay_ns);
    m->outlived = options->ttl_ns ? q->period + TTL_PERIODS : 0;
    m->outlived_order = (uint64_t)(2 * m->outlived - 1) << 32 | q->delays;
}

bool reference_is_outlived(const struct reference *q, const struct message *m)
{
    return m && m->outlived && m->outlived <= q->period;
}

bool reference_is_last_try(const struct reference *q, const struct message *m)
{
    return m->suspect && q->config.max_deliveries && m->attempts >= q->config.max_deliveries;
}

static bool retried_sooner(const struct message *a, const struct message *b)
{
    if (a->priority != b->priority)
        return a->priority > b->priority;
    return a->due_order != b->due_order ? a->due_order < b->due_order : a->id < b->id;
}

/* The first of those that go ahead of the plain queue, or NULL. */
static struct message *first_ahead(struct reference *q, bool holding)
{
    struct message *first = NULL;
    EACH_MESSAGE (m, q)
        if ((m->state == RETRY || (m->state == FRESH && !is_plain(m))) && reference_is_due(q, m) &&
            !(holding && reference_is_last_try(q, m)) && (!first || retried_sooner(m, first)))
            first = m;
    return first;
}

void reference_outlive(struct reference *q, bool holding)
{
    for (;; q->outlived++) {
        struct message *m = first_ahead(q, holding);
        if (!reference_is_outlived(q, m) && !reference_is_outlived(q, m = fresh_end(q, true)))
            return;
        m->state = GONE;
    }
}

struct message *reference_next(struct reference *q, bool holding)
{
    struct message *ahead = first_ahead(q, holding);
    if (ahead)
        return ahead;
    EACH_MESSAGE (m, q)
        if (m->state == OFFERED)
            return m;
    return fresh_end(q, true);
}

void reference_lease(struct reference *q, struct message *m, int reader)
{
    if (m->state == OFFERED)
        reference_admit(q, m);
    q->redelivered += m->state == RETRY;
    m->state = LEASED;
    m->holder = reader;
    m->holder_crashed = false;
    m->readers++;
    m->deliveries++;
    m->attempts++;
    m->due = q->period + LEASE_PERIODS;
}

int reference_idle(struct reference *q, bool holding)
{
    bool over = q->end && !reference_queued(q) && (holding || !reference_count(q, LEASED));
    return over ? q->end : SHMQ_ETIMEDOUT;
}

void reference_return(struct reference *q, struct message *m, enum ending ending, bool alone)
{
    bool spent = q->config.max_deliveries && m->attempts >= q->config.max_deliveries;
    bool sudden = ending == CRASHED || ending == EXPIRED;
    bool blameless = ending == RELEASED || ending == REVOKED;
    m->attempts -= ending == RELEASED && q->config.format != 1;
    bool fatal = ending == HOPELESS || (spent && !blameless && (alone || !sudden));
    m->state = fatal ? DEAD : RETRY;
    m->suspect = sudden || (m->suspect && blameless);
    m->holder_crashed = ending == CRASHED;
    m->due = ending == DELAYED ? q->period + DELAY_PERIODS : 0;
    m->due_order = ending == DELAYED ? due_order(q, true) : 0;
    if (m->outlived && m->due_order > m->outlived_order) {
        m->due = m->outlived;
        m->due_order = m->outlived_order;
    }
    q->expired += ending == EXPIRED;
}

void reference_complete(struct reference *q, int end)
{
    if (!q->end && !q->aborted)
        q->end = end;
}
