/* The face that shmq and each of its peers show to the message cases, and the bytes they carry. */
#ifndef BENCH_TRANSPORT_H
#define BENCH_TRANSPORT_H

#include <shmq/shmq.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LINE_SIZE = 64,
    APART = 128, /* what two cores write is this far apart, as lines are prefetched in pairs */
    BATCH_MAX = 64,
    MIXED_SIZE_MAX = 16384,
};

/* The traffic that a contender is measured under. */
struct load {
    const char *transport;
    size_t size;      /* of each message, or the largest if they are mixed: whole lines */
    size_t depth;     /* 0: the trial's */
    size_t batch;     /* messages a call, where the transport has batches. 0: one */
    unsigned writers; /* 0: one */
    unsigned readers; /* 0: one */
    unsigned mix;     /* change the size after this many messages. 0: never */
    unsigned delayed; /* messages that a channel holds throughout, not yet due */
    bool in_place;    /* fill the queue's own memory, where the transport lends it */
    bool one_core;
    bool broadcast;      /* every reader gets every message */
    bool lockstep;       /* each message waits for an answer */
    bool silent;         /* nothing is sent */
    int64_t interval_ns; /* between sends. 0: flat out */
    bool punctual;       /* the writer keeps the interval by spinning, on a core of its own */
    int64_t work_ns;     /* in a round trip, before each send */
    unsigned spin;       /* a shmq_spin, for a channel's handles */
};

struct queue {
    const struct transport *transport;
    struct load load; /* with the defaults worked out; create() lowers a depth it cannot give */
    const char *name;
    void *state; /* the transport's, inherited by each process */
};

/* One process's end of a queue. */
struct __attribute__((aligned(APART))) end {
    const struct queue *queue;
    bool writes;
    unsigned index; /* among the writers, or among the readers */
    void *handle;   /* the transport's */
    char *buffer;   /* private, with room for a batch */
    uint64_t count; /* of messages filled or checked */
    uint64_t digest;
};

/* Nothing is ever closed: see trial.h. */
struct transport {
    void (*create)(struct queue *queue); /* before the forks */
    void (*open)(struct end *end);       /* may be NULL */
    void (*send)(struct end *end);       /* fill and send a batch, waiting for room */
    void (*receive)(struct end *end);    /* wait for a message, and check up to a batch */
};

extern const struct transport channel_transport, pipe_transport, socket_transport, mq_transport,
    textbook_transport, bare_transport, select_transport, foreseen_transport, topic_transport,
    call_transport, stream_transport;

/* What a peer's module exports. */
extern const struct transport module_transport;

/* Create a queue for a load. label tells one trial's queues apart. */
struct queue *queue_create(const struct load *load, const char *label);

/* Attach this process to a queue. */
void queue_open(const struct queue *queue, bool writes, unsigned index, struct end *end);

/* Write every byte of a writer's next message, and return its size. */
size_t payload_fill(struct end *end, void *data);

/* Fill a batch in the writer's own buffer, and return how many items that is. */
size_t payload_fill_batch(struct end *end, shmq_item *items);

/* Read every byte of a message. Fails the trial if it is torn or, one to one, out of turn. */
void payload_check(struct end *end, const void *data, size_t size);

#endif
