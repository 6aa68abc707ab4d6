/*
 * The monotonic clock at a quarter of the cost, and up to one scheduler tick behind. Every send and
 * receive reads it. libc's wrapper would take a third of that time, so this goes straight to the
 * kernel's code in the vDSO.
 */
#ifndef SHMQ_OS_COARSE_CLOCK_H
#define SHMQ_OS_COARSE_CLOCK_H

#include "os/clock.h"

/* The vDSO's clock_gettime(), or else libc's. */
extern int (*coarse_gettime)(clockid_t id, struct timespec *now);

static inline int64_t clock_coarse_ns(void)
{
    struct timespec now;
    coarse_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

#endif
