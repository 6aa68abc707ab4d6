/*
 * Whether the two cores that a trial runs on share a cache. A virtual machine's host moves them
 * from second to second, and every shared-memory figure changes severalfold when it does.
 */
#ifndef BENCH_PLACEMENT_H
#define BENCH_PLACEMENT_H

#include <sched.h>

enum placement {
    PLACEMENT_NEAR,
    PLACEMENT_FAR,
    PLACEMENT_UNKNOWN, /* there is one core, the two were not free at once, or they moved */
};

const char *placement_name(enum placement placement);

/* Time a word's round trips between the first two of these cores, for about a millisecond. */
enum placement placement_probe(const cpu_set_t *cores);

#endif
