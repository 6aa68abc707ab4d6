/* Measurements of messages on a transport. Each takes a struct load. */
#ifndef BENCH_TRAFFIC_H
#define BENCH_TRAFFIC_H

#include "transport.h"

/* A contender that is named after its transport, or one of several on shmq. */
#define PEER(name, measure, ...)                                                                   \
    {                                                                                              \
        name, measure, (&(const struct load){.transport = name, __VA_ARGS__})                      \
    }
#define VARIANT(name, measure, ...)                                                                \
    {                                                                                              \
        name, measure, (&(const struct load){.transport = "shmq", __VA_ARGS__})                    \
    }

/* Messages a second. */
double message_rate(const void *load);

/* Nanoseconds a message. */
double message_cost_ns(const void *load);

/* Microseconds of all the readers' CPU time, for each message. */
double reader_cpu_us(const void *load);

/* Percent of a core, for each reader. */
double reader_cpu_percent(const void *load);

/* The median time for a message to go out on one queue and another to come back, in nanoseconds. */
double round_trip_ns(const void *argument);

#endif
