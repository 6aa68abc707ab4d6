/* Fills an empty /dev/shm with the objects that generate.sh keeps as fixtures. */
#include "generating.h"

#include <shmq/limit.h>
#include <shmq/shmq.h>
#include <shmq/topic.h>
#include <string.h>
#include <sys/mman.h>

#define YEAR_NS SHMQ_MS(365LL * 24 * 3600 * 1000)

static shmq_config small_config(void)
{
    shmq_config config = SHMQ_CONFIG_INIT;

    config.capacity = 12;
    config.max_size = 1000;
    config.memory = 4096;
    config.spare_slots = 4;
    config.max_participants = 8;
    return config;
}

static shmq_writer *writer_of(const char *name, const shmq_config *create)
{
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    shmq_writer *w = NULL;

    options.create = create;
    check(shmq_writer_open(name, &options, &w));
    return w;
}

static shmq_reader *reader_of(const char *name)
{
    shmq_reader *r = NULL;

    check(shmq_reader_open(name, NULL, &r));
    return r;
}

/* The tag of message n is 1000 + n. */
static void send_numbered(shmq_writer *w, int n, size_t size)
{
    unsigned char data[1000];

    fill_numbered(data, size, n);
    check(shmq_send_tagged(w, data, size, 1000 + n, SHMQ_NOWAIT));
}

static shmq_msg take(shmq_reader *r)
{
    shmq_msg msg;

    check(shmq_recv(r, &msg, SHMQ_NOWAIT));
    return msg;
}

static void attach_a_reader(void)
{
    reader_of("mixed");
}

/* Settles 1 to 5, and keeps 6, 7 and a reservation. */
static void use_every_state(void)
{
    shmq_writer *w = writer_of("mixed", NULL);
    shmq_reader *r = reader_of("mixed");
    shmq_msg msgs[8];
    shmq_buffer buffer;

    for (int n = 1; n <= 7; n++)
        msgs[n] = take(r);
    check(shmq_ack(r, &msgs[1]));
    check(shmq_dead_letter(r, &msgs[2], "bad header"));
    check(shmq_dead_letter(r, &msgs[3], "bad body"));
    check(shmq_nack(r, &msgs[4], 0, "try again"));
    check(shmq_nack(r, &msgs[5], 20 * YEAR_NS, "much later"));
    check(shmq_annotate(r, &msgs[6], "working"));
    check(shmq_reserve(w, 500, &buffer, SHMQ_NOWAIT));
}

static void make_mixed(void)
{
    const size_t sizes[] = {10, 20, 300, 40, 50, 60, 700, 0, 128, 129, 1000};
    shmq_config config = small_config();

    config.max_deliveries = 3;
    config.lease_ns = 20 * YEAR_NS;

    shmq_writer *w = writer_of("mixed", &config);
    for (int n = 1; n <= 11; n++)
        send_numbered(w, n, sizes[n - 1]);
    shmq_writer_close(w);
    crash_after(attach_a_reader);
    crash_after(use_every_state);
}

/* A small payload is copied under the writers' lock. */
static void die_in_a_lock(const char *name, uint32_t flags)
{
    shmq_config config = small_config();

    config.flags = flags;

    shmq_writer *w = writer_of(name, &config);
    send_numbered(w, 1, 10);
    send_numbered(w, 2, 200);
    signal(SIGSEGV, die);
    shmq_send(w, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, SHMQ_NOWAIT);
}

static void die_in_a_mutex(void)
{
    die_in_a_lock("mutex-held", SHMQ_SINGLE_WRITER);
}

static void die_in_a_token_lock(void)
{
    die_in_a_lock("token-held", SHMQ_CONTAINERS);
}

static void make_ended(void)
{
    shmq_config config = small_config();

    config.capacity = 2;
    config.full_mode = SHMQ_FULL_DROP_OLDEST;

    shmq_writer *w = writer_of("failed", &config);
    for (int n = 1; n <= 3; n++)
        send_numbered(w, n, 10);
    check(shmq_writer_complete(w, "out of input"));
    shmq_writer_close(w);

    config = small_config();
    config.capacity = 0;
    config.writers = 2;
    check(shmq_create("aborted", &config));
    check(shmq_abort("aborted", "called off"));
}

/* One durable subscription, which has dropped an event, and one tied to this process. */
static void subscribe_and_publish(void)
{
    shmq_topic_config config = SHMQ_TOPIC_CONFIG_INIT;
    shmq_topic_options options = SHMQ_TOPIC_OPTIONS_INIT;
    shmq_subscribe_options subscription = SHMQ_SUBSCRIBE_OPTIONS_INIT;
    shmq_config channel = small_config();
    shmq_topic *t = NULL;

    config.max_subscriptions = 4;
    options.create = &config;
    check(shmq_topic_open("news", &options, &t));
    channel.capacity = 1;
    subscription.create = &channel;
    subscription.slow = SHMQ_SLOW_DROP;
    check(shmq_subscribe(t, "durable-subscriber", &subscription));
    check(shmq_publish(t, "one", 3, NULL, SHMQ_NOWAIT));
    check(shmq_publish(t, "two", 3, NULL, SHMQ_NOWAIT));
    subscription.slow = SHMQ_SLOW_BLOCK;
    subscription.lifetime = SHMQ_TIED;
    check(shmq_subscribe(t, "transient-subscriber", &subscription));
}

static void acquire_two(const char *name, shmq_limiter_config config)
{
    shmq_limiter_options options = SHMQ_LIMITER_OPTIONS_INIT;
    shmq_limiter *l = NULL;

    config.max_participants = 4;
    options.create = &config;
    check(shmq_limiter_open(name, &options, &l));
    check(shmq_limiter_acquire(l, 2, SHMQ_NOWAIT));
}

static void use_limiters(void)
{
    shmq_limiter_config semaphore = SHMQ_LIMITER_CONFIG_INIT;
    shmq_limiter_config bucket = SHMQ_LIMITER_CONFIG_INIT;

    semaphore.slots = 3;
    bucket.rate = 2.5;
    bucket.burst = 4;
    acquire_two("semaphore", semaphore);
    acquire_two("bucket", bucket);
}

static void send_scheduled(shmq_writer *w, int n, shmq_send_options options)
{
    unsigned char data[200];

    options.struct_size = sizeof options;
    fill_numbered(data, sizeof data, n);
    check(shmq_send_with(w, data, sizeof data, &options, SHMQ_NOWAIT));
}

/* What format 2 added. 1 is released, and 5 is forwarded past a reader that then dies with it. */
static void schedule_and_forward(void)
{
    shmq_config config = small_config();
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    shmq_drain_options take_back = SHMQ_DRAIN_OPTIONS_INIT;
    shmq_writer *w = NULL;

    config.retry_delay_ns = SHMQ_MS(1);
    config.retry_delay_max_ns = SHMQ_MS(8);
    options.create = &config;
    options.producer = "importer";
    check(shmq_writer_open("scheduled", &options, &w));
    send_numbered(w, 1, 200);
    shmq_reader *r = reader_of("scheduled");
    shmq_msg msg = take(r);
    check(shmq_release(r, &msg));
    send_scheduled(w, 2, (shmq_send_options){.delay_ns = 20 * YEAR_NS});
    send_scheduled(w, 3, (shmq_send_options){.ttl_ns = 20 * YEAR_NS});
    send_scheduled(w, 4, (shmq_send_options){.priority = 9});

    send_numbered(writer_of("source", &config), 5, 200);
    take(reader_of("source"));
    take_back.flags = SHMQ_DRAIN_REQUEUE;
    take_back.id = 1;
    check(shmq_drain("source", &take_back, NULL));
    r = reader_of("source");
    msg = take(r);
    check(shmq_forward(r, &msg, w, msg.data, msg.size, SHMQ_NOWAIT));
}

int main(void)
{
    make_mixed();
    crash_after(die_in_a_mutex);
    crash_after(die_in_a_token_lock);
    make_ended();
    crash_after(subscribe_and_publish);
    crash_after(use_limiters);
    crash_after(schedule_and_forward);
    return 0;
}
