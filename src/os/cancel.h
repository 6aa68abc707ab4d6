/* What the rest of the library needs of cancel tokens. */
#ifndef SHMQ_OS_CANCEL_H
#define SHMQ_OS_CANCEL_H

#include "os/error.h"

#include <shmq/shmq.h>
#include <stdatomic.h>

/* A private futex word that changes, and is woken, whenever any token in this process fires. */
extern _Atomic uint32_t cancel_epoch;

/* Share a token, which may be NULL, until a matching shmq_cancel_destroy(). */
shmq_cancel *cancel_retain(shmq_cancel *token);

/* Undo the firing of a token that has no links, and that served only to interrupt one call. */
void cancel_rearm(shmq_cancel *token);

static inline int cancel_error(void)
{
    return error_set(SHMQ_ECANCELED, "the call was canceled");
}

#endif
