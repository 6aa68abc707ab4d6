/* A numbered stream between two children, each of which checks its own half. */
#ifndef SHMQ_TESTS_TRAFFIC_H
#define SHMQ_TESTS_TRAFFIC_H

#include "support/peers.h"

#include <stdatomic.h>

/* In shared memory. */
struct traffic {
    const char *name;
    uint64_t first_tag;
    _Atomic bool stop; /* set it to have the writer complete the channel */
    _Atomic uint64_t sent, received;
    _Atomic int writer_rc, reader_rc; /* what ended each */
};

struct traffic *new_traffic(const char *name);

/* Child bodies, given a struct traffic. The reader fails unless all comes whole and in order. */
void traffic_write(const void *traffic);
void traffic_read(const void *traffic);

/* Wait until some hundreds more have been received. */
void await_progress(const struct traffic *t);

/* Stop the stream, and check that it ended normally with all received. */
void finish_traffic(struct traffic *t, pid_t writer, pid_t reader);

#endif
