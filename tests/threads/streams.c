/*
 * A stream's memory orderings, as ThreadSanitizer sees them: see orderings.c. All its readers
 * block, since one that skips races with the writer by design.
 */
#include "stream/support.h"
#include "support/random.h"
#include "threads/require.h"

#include <pthread.h>

enum {
    ROUNDS = 3000, /* of each writer */
    BATCH = 4,
    SIZE_MOST = 600,
    THREADS_MAX = 6,
};

struct part {
    pthread_t thread;
    const char *name;
    const char *subscription; /* NULL: it keeps joining with temporary ones */
    uint64_t random;
    uint64_t count; /* of the messages that it sent, or acked */
};

static void send_reserved(struct part *part, shmq_stream_writer *w)
{
    shmq_buffer buffer;
    require(shmq_stream_reserve(w, random_next(&part->random) % SIZE_MOST, &buffer, PATIENCE) ==
            SHMQ_OK);
    buffer.tag = random_next(&part->random);
    fill_pattern(buffer.data, buffer.size, buffer.tag);
    bool commits = buffer.tag % 4;
    require((commits ? shmq_stream_commit(w, &buffer) : shmq_stream_unreserve(w, &buffer)) ==
            SHMQ_OK);
    part->count += commits;
}

static void send_copies(struct part *part, shmq_stream_writer *w)
{
    unsigned char bytes[BATCH][SIZE_MOST];
    shmq_item items[BATCH];
    size_t count = 1 + random_next(&part->random) % BATCH;
    for (size_t i = 0; i < count; i++) {
        items[i] = (shmq_item){bytes[i], random_next(&part->random) % SIZE_MOST,
                               random_next(&part->random), 0};
        fill_pattern(bytes[i], items[i].size, items[i].tag);
    }
    require((count > 1 ? shmq_stream_send_batch(w, items, count, NULL, PATIENCE)
                       : shmq_stream_send_tagged(w, bytes[0], items->size, items->tag, PATIENCE)) ==
            SHMQ_OK);
    part->count += count;
}

static void *write_all(void *argument)
{
    struct part *part = argument;
    shmq_stream_writer *w;
    require(shmq_stream_writer_open(part->name, NULL, &w) == SHMQ_OK);
    for (int round = 0; round < ROUNDS; round++)
        (round % 3 ? send_copies : send_reserved)(part, w);
    shmq_stream_writer_close(w);
    return NULL;
}

/* Read a few hundred messages, as one of the subscription's readers. False at the end. */
static bool read_some(struct part *part, shmq_stream_reader *r)
{
    for (int round = 0; round < 200; round++) {
        shmq_msg msgs[BATCH];
        size_t count = 1;
        int rc = round % 2 ? shmq_stream_recv(r, msgs, PATIENCE)
                           : shmq_stream_recv_batch(r, msgs, BATCH, &count, PATIENCE);
        if (rc == SHMQ_ECLOSED)
            return false;
        require(rc == SHMQ_OK && !shmq_stream_missed(r));
        for (size_t i = 0; i < count; i++)
            require(has_pattern(msgs[i].data, msgs[i].size, msgs[i].tag));
        require(shmq_stream_ack(r, &msgs[count - 1]) == SHMQ_OK);
        part->count += count;
    }
    return true;
}

static void *read_all(void *argument)
{
    struct part *part = argument;
    const shmq_stream_reader_options *options =
        READING(.subscribe = SUBSCRIBE(.from = SHMQ_STREAM_OLDEST), .standby_ns = PATIENCE);
    for (bool more = true; more;) {
        shmq_stream_reader *r;
        require(shmq_stream_reader_open(part->name, part->subscription, options, &r) == SHMQ_OK);
        more = read_some(part, r);
        shmq_stream_reader_close(r);
    }
    return NULL;
}

static uint64_t join(struct part *parts, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        pthread_join(parts[i].thread, NULL);
        total += parts[i].count;
    }
    return total;
}

/* The first two readers take turns at one subscription, and a third keeps joining. */
static void exchange(uint32_t flags, size_t writers, size_t readers)
{
    const char *name = new_stream(STREAM(.memory = 8192, .flags = flags));
    struct part parts[THREADS_MAX];
    assert_ok(shmq_stream_subscribe(name, "main", NULL));
    for (size_t i = 0; i < writers + readers; i++) {
        parts[i] = (struct part){
            .name = name, .subscription = i < writers + 2 ? "main" : NULL, .random = i + 1};
        require(
            !pthread_create(&parts[i].thread, NULL, i < writers ? write_all : read_all, &parts[i]));
    }
    uint64_t sent = join(parts, writers);
    assert_ok(shmq_stream_complete(name, NULL));
    size_t durable = readers < 2 ? readers : 2;
    uint64_t acked = join(parts + writers, durable);
    join(parts + writers + durable, readers - durable);
    assert_int_equal(acked, sent);
}

static void one_to_one(void **state)
{
    exchange(SHMQ_SINGLE_WRITER, 1, 1);
}

static void standbys_and_joiners(void **state)
{
    exchange(SHMQ_SINGLE_WRITER, 1, 3);
}

static void many_writers(void **state)
{
    exchange(0, 3, 3);
    exchange(SHMQ_CONTAINERS, 3, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_to_one),
        TEST(standbys_and_joiners),
        TEST(many_writers),
    };
    return RUN_TESTS(tests);
}
