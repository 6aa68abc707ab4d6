/* The monotonic clock, in nanoseconds. Reading it makes no system call. */
#ifndef SHMQ_OS_CLOCK_H
#define SHMQ_OS_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US ((int64_t)1000)
#define NS_PER_MS ((int64_t)1000000)
#define NS_PER_S  ((int64_t)1000000000)
#define NEVER     INT64_MAX

static inline int64_t clock_read_ns(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* at_ns + span_ns, or NEVER where that overflows. */
static inline int64_t clock_after(int64_t at_ns, int64_t span_ns)
{
    int64_t sum;
    return __builtin_add_overflow(at_ns, span_ns, &sum) ? NEVER : sum;
}

/* How long after from_ns to_ns is; 0 if it is not. Either may come from damaged shared memory. */
static inline int64_t clock_span(int64_t from_ns, int64_t to_ns)
{
    return from_ns >= 0 && to_ns > from_ns ? to_ns - from_ns : 0;
}

static inline struct timespec clock_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
}

#endif
