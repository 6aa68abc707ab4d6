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

static bool lacks_place(struct reference *q, struct need need)
{
    return need.place && reference_queued(q) >= q->config.capacity;
}

static bool lacks_slot(struct reference *q, struct need need)
{
    size_t used = 0;
    EACH_MESSAGE (m, q)
        used += has_storage(m);
    return need.storage && used == q->config.capacity + q->config.spare_slots;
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
    return lacks_place(q, need) || lacks_slot(q, need) ? NO_ROOM : memory_room(q, need, false);
}

bool reference_may_refuse(struct reference *q, struct need need, int rc)
{
    if (lacks_place(q, need))
        return rc == SHMQ_ETIMEDOUT;
    if (lacks_slot(q, need)) {
        bool all_dead = reference_count(q, DEAD) == q->config.capacity + q->config.spare_slots;
        return rc == (all_dead ? SHMQ_EDEADFULL : SHMQ_ETIMEDOUT);
    }
    if (rc == SHMQ_EDEADFULL)
        return memory_room(q, need, true) != ROOM;
    return rc == SHMQ_ETIMEDOUT && memory_room(q, need, false) != ROOM &&
           memory_room(q, need, true) != NO_ROOM;
}

static struct message *fresh_end(struct reference *q, bool oldest)
{
    struct message *end = NULL;
    EACH_MESSAGE (m, q)
        if (m->state == FRESH && (!end || (m->id < end->id) == oldest))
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

bool reference_is_last_try(const struct reference *q, const struct message *m)
{
    return m->suspect && q->config.max_deliveries && m->deliveries >= q->config.max_deliveries;
}

static bool retried_sooner(const struct message *a, const struct message *b)
{
    return a->due_order != b->due_order ? a->due_order < b->due_order : a->id < b->id;
}

struct message *reference_next(struct reference *q, bool holding)
{
    struct message *retry = NULL;
    EACH_MESSAGE (m, q)
        if (m->state == RETRY && reference_is_due(q, m) && (!retry || retried_sooner(m, retry)))
            retry = m;
    if (retry && !(holding && reference_is_last_try(q, retry)))
        return retry;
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
    m->due = q->period + LEASE_PERIODS;
}

int reference_idle(struct reference *q, bool holding)
{
    bool over = q->end && !reference_queued(q) && (holding || !reference_count(q, LEASED));
    return over ? q->end : SHMQ_ETIMEDOUT;
}

void reference_return(struct reference *q, struct message *m, enum ending ending, bool alone)
{
    bool spent = q->config.max_deliveries && m->deliveries >= q->config.max_deliveries;
    bool sudden = ending == CRASHED || ending == EXPIRED;
    bool fatal = ending == HOPELESS || (spent && ending != RELEASED && (alone || !sudden));
    m->state = fatal ? DEAD : RETRY;
    m->suspect = sudden || (m->suspect && ending == RELEASED);
    m->holder_crashed = ending == CRASHED;
    m->due = ending == DELAYED ? q->period + DELAY_PERIODS : 0;
    m->due_order = ending == DELAYED ? ++q->delays : 0;
    q->expired += ending == EXPIRED;
}

void reference_complete(struct reference *q, int end)
{
    if (!q->end && !q->aborted)
        q->end = end;
}
