/* A spool: a buffer that overflows into a file. It is written to its end, and then read. */
#ifndef SHMQ_SUPERVISOR_SPOOL_H
#define SHMQ_SUPERVISOR_SPOOL_H

#include "os/framing.h"

/* The largest record, block or result. */
#define RECORD_MAX ((size_t)1 << 30)

/* Here, false or -1 is a failure that errno explains. */

struct spool {
    struct record_buffer buffer;
    int fd; /* of the nameless file in $TMPDIR, or -1 while all is in memory */
};

/* Read once from fd, first spilling if memory_limit is reached. Returns what read() does. */
ssize_t spool_take(struct spool *spool, int fd, size_t memory_limit);

bool spool_append(struct spool *spool, struct span more, size_t memory_limit);

/* Before the seal: the last few KiB written, or all if there is less. */
struct span spool_tail(const struct spool *spool);

/* End the writing, and rewind. */
bool spool_seal(struct spool *spool);
void spool_rewind(struct spool *spool);

/* After the seal: how much was written. */
size_t spool_size(const struct spool *spool);

/* After the seal: read all of it back into the buffer. */
bool spool_load(struct spool *spool);

/* Leaves it empty, and fit to be written again. */
void spool_clear(struct spool *spool);

#endif
