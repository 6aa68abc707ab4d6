/*
 * Who is alive.
 *
 * Each writable mapping of a segment draws a serial number, which is never used again, and holds a
 * file lock on the byte at that offset. The kernel drops the lock when the process dies, after the
 * last store of its last thread. So a pid is never asked about: reuse, zombies and PID namespaces
 * cannot mislead.
 */
#ifndef SHMQ_OS_PRESENCE_H
#define SHMQ_OS_PRESENCE_H

#include "os/error.h"
#include "os/segment.h"

enum {
    SERIAL_BITS = 40,
};

/* How many forks lie between the first process and this one. */
extern unsigned presence_fork_epoch;

/* Set segment->serial. Refuses to join processes of another PID namespace, unless it may. */
int presence_begin(struct segment *segment);
void presence_end(struct segment *segment);

/* One system call if it is alive. A read-only mapping may ask too. In doubt it says yes. */
bool presence_alive(const struct segment *segment, uint64_t serial);

/*
 * Ask before taking a turn at looking for the dead. It replaces a descriptor that the program has
 * closed. If it cannot, all would seem alive, and the turn is better left to another process.
 */
bool presence_can_probe(const struct segment *segment);

/* Whether this mapping's is the only presence. In doubt it says no. */
bool presence_alone(const struct segment *segment);

/* Whether the open file has no presence at all. In doubt it says no. */
bool presence_none_in(int fd);

/* Within one PID namespace: whether a process with a presence has this thread. In doubt, yes. */
bool presence_has_thread(const struct segment *segment, pid_t thread);

/* Whether this is a child's copy of its parent's mapping, with no presence of its own. */
static inline bool presence_forked(const struct segment *segment)
{
    return segment->fork_epoch != presence_fork_epoch;
}

static inline int presence_fork_error(void)
{
    return error_set(SHMQ_EFORKED,
                     "the handle was opened before a fork: open another in the child");
}

#endif
