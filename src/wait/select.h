/* Waiting for any of several handles, of any kinds. */
#ifndef SHMQ_WAIT_SELECT_H
#define SHMQ_WAIT_SELECT_H

#include "wait/waiter.h"

struct select_case;

/* What a probe is asked. */
struct select_probe {
    const struct select_case *chosen;
    const struct select_case *cases; /* all of the selection's */
    size_t count;
    bool waits_for_lock;
    bool stranded;           /* waiter->stranded, as it was before the probe */
    struct blocker *blocker; /* for the answer, if the case is not ready */
};

struct select_case {
    struct waiter *waiter; /* NULL: the case is skipped */
    size_t size;
    /*
     * Whether the handle's next call would return without waiting, if only with an error. It takes
     * nothing. A lock that stays held is a blocker of SHMQ_WAITING_LOCK, due at once.
     */
    bool (*is_ready)(const struct select_probe *probe);
};

/* Refuse what shmq_select() refuses of these arguments. */
int select_check_arguments(const void *cases, size_t count, const size_t *ready);

/* As shmq_select(), for checked arguments and handles. */
int select_wait(const struct select_case *cases, size_t count, size_t *ready,
                const shmq_cancel *cancel, int64_t timeout_ns);

#endif
