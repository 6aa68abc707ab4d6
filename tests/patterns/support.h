/* Short ways to make and check limiters and topics. Each fails the test if its call does. */
#ifndef SHMQ_TESTS_PATTERNS_SUPPORT_H
#define SHMQ_TESTS_PATTERNS_SUPPORT_H

#include "support/channel.h"

#include <shmq/limit.h>
#include <shmq/topic.h>

#define LIMITER(...)                                                                               \
    (&(shmq_limiter_config){.struct_size = sizeof(shmq_limiter_config),                            \
                            .mode = 0600,                                                          \
                            .group = SHMQ_OWN_GROUP,                                               \
                            __VA_ARGS__})

#define SUBSCRIPTION(...)                                                                          \
    (&(shmq_subscribe_options){.struct_size = sizeof(shmq_subscribe_options), __VA_ARGS__})

/* What these return is removed, closed or freed when the test ends. */
const char *new_limiter(const shmq_limiter_config *config);
shmq_limiter *open_limiter(const char *name, shmq_cancel *cancel);
const char *new_topic(void);
shmq_topic *open_topic(const char *name, shmq_cancel *cancel);

/* Subscribe a new small channel, durably. */
const char *new_subscription(shmq_topic *t, shmq_slow_policy slow, uint64_t capacity);

/* Valid until the next call. */
const shmq_topic_status *topic_status(const char *name);
const shmq_limiter_status *limiter_status(const char *name);

/* Damage the segment /PREFIXNAME. */
void overwrite_word(const char *prefix, const char *name, off_t offset, uint64_t word);

/* For child bodies. */
struct claim {
    const char *name;
    uint64_t weight;
};
void acquire_and_leave(const void *claim);
void acquire_and_hold(const void *claim);

/* Start acquire_and_leave(), and return once it waits. */
pid_t start_waiter(const char *name, uint64_t weight);

#endif
