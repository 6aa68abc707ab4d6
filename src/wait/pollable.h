/* A handle's descriptor for event loops. */
#ifndef SHMQ_WAIT_POLLABLE_H
#define SHMQ_WAIT_POLLABLE_H

#include "wait/waiter.h"

/* Make the handle's descriptor, unless it has one. */
int pollable_open(struct waiter *waiter, int *fd);

/* Clear the descriptor, and raise it again when this wait would have ended. */
void pollable_park(struct pollable *p, struct cond_ticket ticket, const struct blocker *blocker);

void pollable_raise(struct pollable *p);

/* p may be NULL. In a forked child there is no thread to stop. */
void pollable_close(struct pollable *p, bool forked);

#endif
