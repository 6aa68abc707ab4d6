/* A survivor that waits for something while the victim is struck, in each of the ways to wait. */
#ifndef SHMQ_TESTS_PEER_H
#define SHMQ_TESTS_PEER_H

#include "crash/channel/actor.h"

enum wish {
    FOR_NOTHING,
    FOR_MESSAGE, /* or for the end that a receive gives */
    FOR_PLACE,   /* in the queue */
    FOR_MEMORY,  /* all of it */
    FOR_ACKS,    /* in shmq_flush() */
    FOR_END,     /* in shmq_wait() */
};

/* Make the call that grants the wish. */
int peer_call(enum wish wish, int64_t timeout_ns);

/* Each waits until peer_call() gives something else than SHMQ_ETIMEDOUT, or until the timeout. Each
 * calls `asleep` once, when it has gone to sleep. */
typedef int peer_wait(enum wish wish, void (*asleep)(void), int64_t timeout_ns);
peer_wait peer_block, peer_select, peer_poll;

/* Whether select and the descriptor can tell when the wish is granted. */
bool peer_can_watch(enum wish wish, const shmq_config *config);

#endif
