/* A descriptor that is readable when a reader's is, and also from a set time on. */
#ifndef SHMQ_PATTERNS_CALL_DESCRIPTOR_H
#define SHMQ_PATTERNS_CALL_DESCRIPTOR_H

#include "os/descriptor.h"

#include <shmq/shmq.h>

/* All zeros is one that is not open. */
struct timed_descriptor {
    bool is_open;
    int64_t due_ns;
    struct descriptor epoll, timer;
};

/* Make it, unless it is open, and set *fd. It starts out readable. */
int timed_descriptor_open(struct timed_descriptor *d, shmq_reader *r, int *fd);

/* due_ns may be past, or NEVER. Does nothing unless it is open. */
void timed_descriptor_set(struct timed_descriptor *d, int64_t due_ns);

void timed_descriptor_close(struct timed_descriptor *d);

#endif
