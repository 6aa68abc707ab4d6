/* The table of kinds. */
#include "field/kinds.h"

#include "stream/support.h"

#include <stdio.h>

static int create_channel(const char *name)
{
    return shmq_create(name, CONFIG(.capacity = 8, .spare_slots = 8, .max_size = 64, .memory = 64));
}

static int open_channel(const char *name, void **handle)
{
    shmq_writer *w = NULL;
    int rc = shmq_writer_open(name, NULL, &w);
    *handle = w;
    return rc;
}

static void close_channel(void *w)
{
    shmq_writer_close(w);
}

static void hold_lease(const void *name)
{
    shmq_writer *w = open_writer(name);
    send_words(w, "held");
    close_writer(w);
    hold_one(name);
}

static void use_channel(void *w)
{
    shmq_buffer buffer;
    assert_ok(shmq_reserve(w, 1, &buffer, PATIENCE));
    assert_ok(shmq_unreserve(w, &buffer));
}

static uint64_t count_leases(const char *name)
{
    return status_of(name)->leased;
}

static int create_topic(const char *name)
{
    return shmq_topic_create(name, NULL);
}

static int open_any_topic(const char *name, void **handle)
{
    shmq_topic *t = NULL;
    int rc = shmq_topic_open(name, NULL, &t);
    *handle = t;
    return rc;
}

static void close_topic(void *t)
{
    shmq_topic_close(t);
}

static void hold_subscription(const void *name)
{
    char channel[SHMQ_NAME_MAX];
    snprintf(channel, sizeof channel, "%s-events", (const char *)name);
    assert_ok(shmq_subscribe(open_topic(name, NULL), channel,
                             SUBSCRIPTION(.slow = SHMQ_SLOW_DROP, .lifetime = SHMQ_TIED,
                                          .create = CONFIG(.max_size = 64, .memory = 64))));
    child_hold();
}

static void use_topic(void *t)
{
    assert_ok(shmq_publish_rest(t, NULL, 0, NULL, PATIENCE));
}

static uint64_t count_subscriptions(const char *name)
{
    return topic_status(name)->subscription_count;
}

static int create_semaphore(const char *name)
{
    return shmq_limiter_create(name, LIMITER(.slots = 8));
}

static int open_semaphore(const char *name, void **handle)
{
    shmq_limiter *l = NULL;
    int rc = shmq_limiter_open(name, NULL, &l);
    *handle = l;
    return rc;
}

static void close_semaphore(void *l)
{
    shmq_limiter_close(l);
}

static void hold_slot(const void *name)
{
    acquire_and_hold(&(struct claim){name, 1});
}

static void use_semaphore(void *l)
{
    assert_ok(shmq_limiter_acquire(l, 1, PATIENCE));
    assert_ok(shmq_limiter_release(l, 1));
}

static uint64_t count_slots(const char *name)
{
    return limiter_status(name)->in_use;
}

static int create_stream(const char *name)
{
    return shmq_stream_create(name, STREAM(.memory = 4096, .max_size = 64));
}

static int open_stream(const char *name, void **handle)
{
    shmq_stream_writer *w = NULL;
    int rc = shmq_stream_writer_open(name, NULL, &w);
    *handle = w;
    return rc;
}

static void close_stream(void *w)
{
    shmq_stream_writer_close(w);
}

/* A stream's writer looks for the dead once a subscription holds it back. */
static void use_stream(void *w)
{
    int rc = shmq_stream_send(w, "a", 1, SHMQ_NOWAIT);
    assert_rc(rc == SHMQ_ETIMEDOUT ? rc : SHMQ_OK, rc);
}

static uint64_t count_stream_subscriptions(const char *name)
{
    return stream_status(name)->subscription_count;
}

const struct kind kinds[4] = {
    {"shmq.", create_channel, open_channel, close_channel, shmq_remove, hold_lease, use_channel,
     count_leases},
    {"shmq-topic.", create_topic, open_any_topic, close_topic, shmq_topic_remove, hold_subscription,
     use_topic, count_subscriptions},
    {"shmq-limit.", create_semaphore, open_semaphore, close_semaphore, shmq_limiter_remove,
     hold_slot, use_semaphore, count_slots},
    {"shmq-stream.", create_stream, open_stream, close_stream, shmq_stream_remove, hold_temporary,
     use_stream, count_stream_subscriptions},
};

const char *new_of_kind(const struct kind *kind)
{
    const char *name = unique_name();
    assert_ok(kind->create(name));
    return name;
}

void *open_of_kind(const struct kind *kind, const char *name)
{
    void *handle;
    assert_ok(kind->open(name, &handle));
    return handle;
}
