/* The first failure of a call that goes on to others, which would overwrite its sentence. */
#ifndef SHMQ_OBJECT_FAILURE_H
#define SHMQ_OBJECT_FAILURE_H

#include "os/cpu.h"
#include "os/error.h"

struct failure {
    int rc;
    char sentence[CAUSE_BYTES]; /* set once rc is */
};

__attribute__((cold)) void failure_keep(struct failure *failure, int rc);

static inline int failure_raise(const struct failure *failure)
{
    return likely(failure->rc == SHMQ_OK) ? SHMQ_OK
                                          : error_set(failure->rc, "%s", failure->sentence);
}

#endif
