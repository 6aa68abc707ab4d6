/*
 * The library's memory orderings, as ThreadSanitizer sees them. Threads stand in for processes, and
 * share nothing but the segment: only the library orders their plain accesses to its bytes.
 */
#include "support/channel.h"
#include "support/random.h"
#include "threads/require.h"

#include <pthread.h>
#include <shmq/limit.h>

enum {
    ROUNDS = 3000, /* of each writer */
    BATCH = 4,
    SIZE_MOST = 9000, /* past what is copied under the lock */
    THREADS_MAX = 8,
};

#define SMALL(...)                                                                                 \
    CONFIG(.capacity = 8, .spare_slots = 12, .max_size = SIZE_MOST, .memory = 1 << 16, __VA_ARGS__)

struct part {
    pthread_t thread;
    const char *name;
    uint64_t random;
    uint64_t count; /* of the messages that it sent, or acked */
    bool nacks;
};

static size_t random_size(struct part *part)
{
    static const size_t most[] = {64, 128, 600, SIZE_MOST};
    return random_next(&part->random) % most[random_next(&part->random) % COUNT_OF(most)];
}

static void check_dropped(void *context, const shmq_msg *msg)
{
    require(has_pattern(msg->data, msg->size, msg->tag));
}

static void send_reserved(struct part *part, shmq_writer *w)
{
    shmq_buffer buffer;
    require(shmq_reserve(w, random_size(part), &buffer, PATIENCE) == SHMQ_OK);
    buffer.tag = random_next(&part->random);
    fill_pattern(buffer.data, buffer.size, buffer.tag);
    bool commits = buffer.tag % 4;
    require((commits ? shmq_commit(w, &buffer, PATIENCE) : shmq_unreserve(w, &buffer)) == SHMQ_OK);
    part->count += commits;
}

static void send_copies(struct part *part, shmq_writer *w)
{
    unsigned char bytes[BATCH][SIZE_MOST];
    shmq_item items[BATCH];
    size_t count = 1 + random_next(&part->random) % BATCH;
    for (size_t i = 0; i < count; i++) {
        items[i] = (shmq_item){bytes[i], random_size(part), random_next(&part->random), 0};
        fill_pattern(bytes[i], items[i].size, items[i].tag);
    }
    require(shmq_send_batch(w, items, count, NULL, PATIENCE) == SHMQ_OK);
    part->count += count;
}

static void *write_all(void *argument)
{
    struct part *part = argument;
    shmq_writer *w;
    require(shmq_writer_open(part->name, WRITER_OPTIONS(.on_drop = check_dropped), &w) == SHMQ_OK);
    for (int round = 0; round < ROUNDS; round++)
        (round % 3 ? send_copies : send_reserved)(part, w);
    shmq_writer_close(w);
    return NULL;
}

static void settle(struct part *part, shmq_reader *r, const shmq_msg *msg)
{
    require(has_pattern(msg->data, msg->size, msg->tag));
    bool acks = !part->nacks || random_next(&part->random) % 8;
    int rc = acks ? shmq_ack(r, msg) : shmq_nack(r, msg, 0, "again");
    require(rc == SHMQ_OK || rc == SHMQ_ESTALE);
    part->count += acks && rc == SHMQ_OK;
}

static void *read_all(void *argument)
{
    struct part *part = argument;
    shmq_reader *r;
    require(shmq_reader_open(part->name, NULL, &r) == SHMQ_OK);
    shmq_msg msgs[BATCH];
    size_t count;
    int rc;
    while ((rc = shmq_recv_batch(r, msgs, 1 + part->count % BATCH, &count, PATIENCE)) == SHMQ_OK)
        for (size_t i = 0; i < count; i++)
            settle(part, r, &msgs[i]);
    require(rc == SHMQ_ECLOSED);
    shmq_reader_close(r);
    return NULL;
}

static void *take_leases_back(void *argument)
{
    const struct part *part = argument;
    const shmq_drain_options *all = DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE, .older_than_ns = 0);
    while (shmq_wait(part->name, NULL, SHMQ_MS(1)) == SHMQ_ETIMEDOUT)
        require(shmq_drain(part->name, all, NULL) == SHMQ_OK);
    return NULL;
}

static void start(struct part *part, void *(*body)(void *), struct part settings)
{
    *part = settings;
    assert_int_equal(pthread_create(&part->thread, NULL, body, part), 0);
}

static uint64_t join(struct part *parts, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(pthread_join(parts[i].thread, NULL), 0);
        total += parts[i].count;
    }
    return total;
}

/* As many readers as config->writers. */
static const shmq_status *exchange(const shmq_config *config, bool revoking)
{
    const char *name = new_channel(config);
    struct part writers[THREADS_MAX];
    struct part readers[THREADS_MAX];
    struct part operator;
    for (size_t i = 0; i < config->writers; i++) {
        start(&writers[i], write_all, (struct part){.name = name, .random = 2 * i});
        start(&readers[i], read_all,
              (struct part){.name = name, .random = 2 * i + 1, .nacks = config->writers > 1});
    }
    if (revoking)
        start(&operator, take_leases_back, (struct part){.name = name});
    uint64_t sent = join(writers, config->writers);
    uint64_t acked = join(readers, config->writers);
    join(&operator, revoking);

    const shmq_status *status = status_of(name);
    assert_int_equal(status->sent, sent);
    assert_int_equal(status->acked, acked);
    assert_int_equal(acked + status->dropped, sent);
    return status;
}

/* No lock is taken by both, so this one rests on the release and acquire pairs alone. */
static void one_to_one(void **state)
{
    exchange(SMALL(.writers = 1), false);
}

static void many_to_many(void **state)
{
    assert_true(exchange(SMALL(.writers = 3, .max_deliveries = 0), false)->redelivered);
}

static void with_the_lock_for_containers(void **state)
{
    exchange(SMALL(.writers = 3, .max_deliveries = 0, .flags = SHMQ_CONTAINERS), false);
}

static void at_capacity_zero(void **state)
{
    exchange(SMALL(.writers = 2, .max_deliveries = 0, .capacity = 0), false);
}

static void dropping(void **state)
{
    for (shmq_full_mode mode = SHMQ_FULL_DROP_WRITE; mode <= SHMQ_FULL_DROP_OLDEST; mode++)
        exchange(SMALL(.writers = 2, .max_deliveries = 0, .full_mode = mode), false);
}

static void with_leases_taken_back(void **state)
{
    exchange(SMALL(.writers = 2, .max_deliveries = 0), true);
}

static uint64_t guarded; /* by the semaphore alone */

static void *count_under_semaphore(void *argument)
{
    struct part *part = argument;
    shmq_limiter *l;
    require(shmq_limiter_open(part->name, NULL, &l) == SHMQ_OK);
    for (; part->count < ROUNDS; part->count++) {
        require(shmq_limiter_acquire(l, 2, PATIENCE) == SHMQ_OK);
        guarded++;
        require(shmq_limiter_release(l, 2) == SHMQ_OK);
    }
    shmq_limiter_close(l);
    return NULL;
}

static void a_semaphore_orders_its_holders(void **state)
{
    const char *name = unique_name();
    shmq_limiter_config config = SHMQ_LIMITER_CONFIG_INIT;
    config.slots = 3;
    assert_ok(shmq_limiter_create(name, &config));
    struct part parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        start(&parts[i], count_under_semaphore, (struct part){.name = name});
    uint64_t rounds = join(parts, COUNT_OF(parts));
    assert_int_equal(guarded, rounds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_to_one),
        TEST(many_to_many),
        TEST(with_the_lock_for_containers),
        TEST(at_capacity_zero),
        TEST(dropping),
        TEST(with_leases_taken_back),
        TEST(a_semaphore_orders_its_holders),
    };
    return RUN_TESTS(tests);
}
