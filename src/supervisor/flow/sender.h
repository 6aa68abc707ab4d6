/* The supervisor's writing end of a wire, which sends in batches and never waits. */
#ifndef SHMQ_SUPERVISOR_SENDER_H
#define SHMQ_SUPERVISOR_SENDER_H

#include "supervisor/state/wire.h"

struct sender {
    struct wire *wire;
    shmq_writer *writer;
    int fd; /* to poll while congested, or -1 if only the supervisor can make room */
    size_t next, count;
    shmq_item items[BATCH];
};

/* Returns an SHMQ_E* code. Close *out whatever that is. */
int sender_open(const struct run *run, struct wire *wire, struct sender **out);

/* Send the items. True once none is left. */
bool sender_flush(struct run *run, struct sender *sender);

/* finished: it counts as one of the channel's writers having finished. NULL is ignored. */
void sender_close(struct sender *sender, bool finished);

#endif
