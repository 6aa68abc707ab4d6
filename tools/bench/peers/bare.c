/*
 * The limit: a one-to-one ring with no lock, no sleep and no safety. Like shmq, it copies a message
 * in unless it is filled in place, and its reader checks the bytes where they lie.
 */
#include "process.h"
#include "transport.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#define CLOSE_BYTES     16384
#define BACK_OFF_NS     5000
#define SPINS_PER_YIELD 10000 /* lets it finish on a machine with one core */

struct side {
    _Alignas(APART) _Atomic size_t position;
    _Alignas(APART) size_t other; /* the other side's position when it was last looked at */
    size_t offset;                /* of the slot at position */
    bool close;                   /* that look found little to do */
};

struct ring {
    struct side sides[2]; /* the reader's, then the writer's */
    _Alignas(4096) char slots[];
};

static void bare_create(struct queue *queue)
{
    queue->state = shared_memory(sizeof(struct ring) + queue->load.depth * queue->load.size);
}

/* Flat out, a side that follows close behind only takes lines away from the other. */
static void back_off(void)
{
    for (int64_t until_ns = clock_now_ns() + BACK_OFF_NS; clock_now_ns() < until_ns;)
        continue;
}

/* Spin until this side has a slot, and return it. */
static char *await_slot(const struct end *end, size_t done)
{
    const struct load *load = &end->queue->load;
    struct ring *ring = end->queue->state;
    struct side *self = &ring->sides[end->writes], *other = &ring->sides[!end->writes];
    size_t stuck = end->writes ? done - load->depth : done; /* the other's position, if we wait */
    for (unsigned spins = 1; self->other == stuck; spins++) {
        if (self->close && !load->lockstep)
            back_off();
        if (spins % SPINS_PER_YIELD == 0)
            sched_yield();
        self->other = atomic_load_explicit(&other->position, memory_order_acquire);
        self->close = (self->other - stuck) * load->size < CLOSE_BYTES;
    }
    return ring->slots + self->offset;
}

static void advance(const struct end *end)
{
    const struct load *load = &end->queue->load;
    struct ring *ring = end->queue->state;
    struct side *self = &ring->sides[end->writes];
    atomic_store_explicit(&self->position, end->count, memory_order_release);
    self->offset += load->size;
    if (self->offset == load->depth * load->size)
        self->offset = 0;
}

/* A constant size is copied inline. libc's wider loads would wait for the stores that filled it. */
static void copy(char *slot, const char *data, size_t size)
{
    if (size == LINE_SIZE)
        memcpy(slot, data, LINE_SIZE);
    else
        memcpy(slot, data, size);
}

static void bare_send(struct end *end)
{
    char *slot = await_slot(end, end->count);
    if (end->queue->load.in_place)
        payload_fill(end, slot);
    else
        copy(slot, end->buffer, payload_fill(end, end->buffer));
    advance(end);
}

static void bare_receive(struct end *end)
{
    payload_check(end, await_slot(end, end->count), end->queue->load.size);
    advance(end);
}

const struct transport bare_transport = {bare_create, NULL, bare_send, bare_receive};
