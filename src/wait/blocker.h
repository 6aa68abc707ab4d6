/* What stopped an attempt, and how a waiter can tell that another is worth making. */
#ifndef SHMQ_WAIT_BLOCKER_H
#define SHMQ_WAIT_BLOCKER_H

#include "object/object.h"

struct blocker {
    shmq_waiting why;
    const _Atomic uint64_t *word; /* worth spinning on until it is not `seen`; or NULL */
    uint64_t seen;
    int64_t due_ns;    /* when time alone will end it, or NEVER */
    int64_t rest_ns;   /* the attempt was costly, and the next should not come sooner than this */
    bool watch_only;   /* it could not use the next message, so must leave the wake-up to others */
    struct cond *cond; /* announces its end, if the one that goes with `why` does not */
};

static inline struct blocker blocker_on(shmq_waiting why, const _Atomic uint64_t *word,
                                        uint64_t seen)
{
    return (struct blocker){why, word, seen, NEVER, 0, false, NULL};
}

#endif
