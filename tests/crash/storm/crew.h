/* What storms share: a channel, worker processes on it, and a killer that strikes them. */
#ifndef SHMQ_TESTS_CREW_H
#define SHMQ_TESTS_CREW_H

#include "crash/chaos.h"
#include "crash/storm/ledger.h"
#include "support/peers.h"

#include <stdatomic.h>

enum {
    WRITERS = 3,
    READERS = 3,
    WORKERS_MAX = WRITERS + READERS + 1, /* in this order, and then perhaps an operator */
    MAX_BATCH = 8,
    LARGEST_SIZE = 64 << 10,
};

struct storm_plan {
    shmq_config config;
    uint64_t kills; /* the most that there will be */
    pid_t (*start)(child_body *, const void *);
    size_t (*size_for)(uint64_t ticket);
    bool schedules; /* some messages get a priority, or a delay, which history.h checks */
    /* The bodies of the readers and, unless NULL, of an operator. They end at readers_stop. */
    void (*read)(void);
    void (*operate)(void);
};

struct worker {
    int index;
    life_id life;
    pid_t pid;
    _Atomic bool attached;
    struct freezer freezer;
};

/* In shared memory. */
extern struct storm {
    struct storm_plan plan;
    const char *name;
    uint64_t seed;
    int worker_count;
    struct worker workers[WORKERS_MAX];
    uint64_t max_tickets;
    _Atomic uint64_t ticket_limit;
    _Atomic bool writers_stop;
    _Atomic bool readers_stop;
    uint64_t kills;
    uint64_t reader_kills;
    uint64_t attached_kills;
} * storm;

/* ---- In the killer ---- */

/* Make the channel and the ledger, and then start the workers. */
void storm_prepare(const struct storm_plan *plan);
void storm_begin(void);

/* Kill a worker at an arbitrary instruction, replace it, and wait until messages flow again. */
void kill_one(void);

/* Stop a worker at an arbitrary instruction for this long, and perhaps kill another meanwhile. */
void stop_one(int64_t duration_ns);

/* Let the writers finish, and the others once every message is acked or drained. */
void storm_end(void);

/* Fail unless every place, every slot and all the memory can be taken. */
void assert_no_room_was_lost(void);

/* ---- In a worker ---- */

extern struct worker *self;

shmq_reader *open_storm_reader(void);

/* Fail unless it has the size and the bytes of its ticket. */
void assert_whole(const shmq_msg *msg);

/* The writers' body: messages by every kind of call, each tagged with its ticket. */
void write_messages(void);

#endif
