/* One operation on a channel, swept with SIGKILL and SIGSTOP under several kinds of survivor. */
#ifndef SHMQ_TESTS_SCENARIO_H
#define SHMQ_TESTS_SCENARIO_H

#include "crash/channel/peer.h"
#include "crash/engine/sweep.h"

enum {
    OUTCOMES_MAX = 10,
};

/* A channel so small that it fills, wraps and is repaired in a few steps: 6 slots, 16 granules. */
#define TINY(...)                                                                                  \
    CONFIG(.capacity = 3, .spare_slots = 3, .max_size = 1024, .memory = 1024,                      \
           .max_participants = 12, __VA_ARGS__)

/* All but `victim` may be left out, and `outcomes` only with `twice`. */
struct scenario {
    const shmq_config *config;
    void (*set_up)(void); /* by the survivor, which has a writer and a reader */
    void (*victim)(void); /* calls victim_arm() just before its operation */
    void (*cue)(void);    /* by the survivor, if the operation goes to sleep */
    enum wish blocked; /* what the survivor waits for as the victim is struck, in further sweeps */
    bool undone;       /* recovery takes back what the operation gave to the waiter */
    void (*check)(void); /* by the survivor, at the end */
    bool twice;          /* instead, kill it and then the process that recovers */
    /* All that a kill may leave, as book_describe() puts it. Each must be seen, and an operation
     * that has returned must leave the last. */
    const char *outcomes[OUTCOMES_MAX];
};

/* Sweep it on an ordinary channel and on a SHMQ_CONTAINERS one. */
#define SCENARIO(...) scenario_run(__func__, &(struct scenario){__VA_ARGS__})
void scenario_run(const char *title, const struct scenario *given);

/* For set_up: do this in a process that then dies. */
void crash_doing(void (*deed)(void));

/* For set_up: send this many, by turns in the slot and in the arena. */
void put_some(size_t count);

/* For set_up and cue. None may fail. */
void queue_one(void); /* in the arena */
void fill_queue(void);
void take_one(void);

#endif
