/* What ends one call's waiting. */
#ifndef SHMQ_OS_DEADLINE_H
#define SHMQ_OS_DEADLINE_H

#include "os/clock.h"

#include <shmq/shmq.h>
#include <stdatomic.h>

struct deadline {
    int64_t timeout_ns; /* negative: for ever */
    int64_t at_ns;      /* 0 until the call first waits, so that the others never read the clock */
    const shmq_cancel *cancel;    /* or NULL */
    const _Atomic uint32_t *stop; /* or NULL; once nonzero, a wait for a lock gives SHMQ_EFAILED */
    uint32_t
        extensions; /* how often a wait for a lock may start again, if its holder is only slow */
};

/* When the wait ends, counting from now_ns if this is the first to ask. */
static inline int64_t deadline_at(struct deadline *deadline, int64_t now_ns)
{
    if (!deadline->at_ns)
        deadline->at_ns =
            deadline->timeout_ns < 0 ? NEVER : clock_after(now_ns, deadline->timeout_ns);
    return deadline->at_ns;
}

/* A timeout as the lock_wait_ns of a handle's options, in which 0 asks for the default. */
static inline int64_t lock_wait_for(int64_t timeout_ns)
{
    return timeout_ns ? timeout_ns : 1;
}

#endif
