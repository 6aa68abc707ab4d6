/*
 * clock_coarse_ns() for a path that does little else. libc's wrapper takes a third of that call's
 * time, and a tenth of a stream's send, so this goes straight to the kernel's code in the vDSO.
 */
#ifndef SHMQ_OS_STAMP_H
#define SHMQ_OS_STAMP_H

#include "os/clock.h"

/* The vDSO's clock_gettime(), or else libc's. */
extern int (*stamp_gettime)(clockid_t id, struct timespec *now);

static inline int64_t stamp_now_ns(void)
{
    struct timespec now;
    stamp_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

#endif
