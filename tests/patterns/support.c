/* Short ways to make and check limiters and topics. */
#include "patterns/support.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

const char *new_limiter(const shmq_limiter_config *config)
{
    const char *name = unique_name();
    assert_ok(shmq_limiter_create(name, config));
    return name;
}

static void close_limiter(void *l)
{
    shmq_limiter_close(l);
}

shmq_limiter *open_limiter(const char *name, shmq_cancel *cancel)
{
    shmq_limiter *l;
    shmq_limiter_options options = {sizeof options, .cancel = cancel};
    assert_ok(shmq_limiter_open(name, &options, &l));
    return defer(close_limiter, l);
}

const shmq_limiter_status *limiter_status(const char *name)
{
    static shmq_limiter_status *status;
    shmq_limiter_status_free(status);
    status = NULL;
    assert_ok(shmq_limiter_stat(name, 0, &status));
    return status;
}

static shmq_limiter *acquire(const struct claim *claim)
{
    shmq_limiter *l;
    assert_ok(shmq_limiter_open(claim->name, NULL, &l));
    assert_ok(shmq_limiter_acquire(l, claim->weight, PATIENCE));
    return l;
}

void acquire_and_leave(const void *claim)
{
    shmq_limiter_close(acquire(claim));
}

void acquire_and_hold(const void *claim)
{
    shmq_limiter *l = acquire(claim);
    child_hold();
    shmq_limiter_close(l);
}

pid_t start_waiter(const char *name, uint64_t weight)
{
    uint64_t before = limiter_status(name)->waiting;
    pid_t child = child_start(acquire_and_leave, &(struct claim){name, weight});
    WAIT_UNTIL(limiter_status(name)->waiting > before);
    return child;
}

const char *new_topic(void)
{
    const char *name = unique_name();
    assert_ok(shmq_topic_create(name, NULL));
    return name;
}

static void close_topic(void *t)
{
    shmq_topic_close(t);
}

shmq_topic *open_topic(const char *name, shmq_cancel *cancel)
{
    shmq_topic *t;
    shmq_topic_options options = {sizeof options, .cancel = cancel};
    assert_ok(shmq_topic_open(name, &options, &t));
    return defer(close_topic, t);
}

const char *new_subscription(shmq_topic *t, shmq_slow_policy slow, uint64_t capacity)
{
    const char *channel = unique_name();
    const shmq_config *config = CONFIG(.capacity = capacity, .max_size = 256, .memory = 4096,
                                       .spare_slots = 8, .max_participants = 8);
    assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(.slow = slow, .create = config)));
    return channel;
}

const shmq_topic_status *topic_status(const char *name)
{
    static shmq_topic_status *status;
    shmq_topic_status_free(status);
    status = NULL;
    assert_ok(shmq_topic_stat(name, 0, &status));
    return status;
}

void overwrite_word(const char *prefix, const char *name, off_t offset, uint64_t word)
{
    char path[300];
    snprintf(path, sizeof path, "/dev/shm/%s%s", prefix, name);
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, &word, sizeof word, offset), sizeof word);
    close(fd);
}
