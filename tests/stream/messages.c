/* Sending and receiving: order, sizes, the ring's end, batches and acks. */
#include "stream/support.h"
#include "support/random.h"

enum {
    WRITERS = 3,
    EACH = 20000,
};

static void every_subscription_reads_the_one_copy_in_order(void **state)
{
    FOR_EACH_LOCKING (flags) {
        struct stream_ends s = open_stream_ends(STREAM(.flags = flags));
        shmq_stream_reader *other = stream_reader_with(s.name, NULL, NULL);
        send_numbers(s.w, 1, 3);
        consume_numbers(s.r, 1, 3);
        consume_numbers(other, 1, 3);
        assert_rc(SHMQ_ETIMEDOUT, receive_result(s.r));
        assert_int_equal(stream_status(s.name)->memory_used, 3 * 64);
    }
}

static void a_message_is_stamped_when_it_is_sent(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.flags = SHMQ_SINGLE_WRITER));
    send_numbers(s.w, 1, 1);
    sleep_ns(SHMQ_MS(50));
    send_numbers(s.w, 2, 2);
    shmq_msg first = expect_number(s.r, 1);
    shmq_msg second = expect_number(s.r, 2);
    assert_in_range(second.sent_ns, first.sent_ns + SHMQ_MS(30), now_ns());
    assert_int_equal(second.deliveries, 1);
}

static void every_size_arrives_whole(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.memory = 1024, .max_size = 1024));
    for (size_t size = 0; size <= 1024; size++) {
        assert_ok(send_number(s.w, size + 1, size, SHMQ_NOWAIT));
        shmq_msg msg = expect_number(s.r, size + 1);
        assert_int_equal(msg.size, size);
        assert_ok(shmq_stream_ack(s.r, &msg));
    }
    assert_rc(SHMQ_ETOOBIG, send_number(s.w, 0, 1025, SHMQ_FOREVER));
    assert_rc(SHMQ_ETOOBIG, shmq_stream_send(s.w, "", SIZE_MAX, SHMQ_FOREVER));
    assert_ok(shmq_stream_send(s.w, NULL, 0, SHMQ_NOWAIT));
}

static void all_the_memory_and_capacity_can_be_used(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.memory = 4096));
    for (uint64_t number = 1; number <= 4; number++)
        assert_ok(send_number(s.w, number, 1024, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, send_number(s.w, 5, 0, SHMQ_NOWAIT));
    assert_contains(shmq_last_error(), "\"main\"");
    consume_numbers(s.r, 1, 1);
    assert_ok(send_number(s.w, 5, 1024, SHMQ_NOWAIT));

    for (uint64_t capacity = 1; capacity <= 5; capacity++) {
        s = open_stream_ends(STREAM(.capacity = capacity));
        for (uint64_t first = 1; first < 20; first += capacity) {
            send_numbers(s.w, first, first + capacity - 1);
            assert_rc(SHMQ_ETIMEDOUT, send_number(s.w, 0, 0, SHMQ_NOWAIT));
            consume_numbers(s.r, first, first + capacity - 1);
        }
    }
}

/* Two writers take turns, so that each must find where the other left off. */
static void unacked_bytes_are_never_reused(void **state)
{
    const char *name = new_stream(STREAM(.memory = 2048, .max_size = 2048, .capacity = 13));
    shmq_stream_writer *writers[] = {stream_writer(name), stream_writer(name)};
    shmq_stream_reader *r = stream_reader_with(name, NULL, NULL);
    shmq_msg held[16];
    uint64_t random = 1, acked = 0;
    for (uint64_t next = 1; next < 50000;) {
        size_t size = random_next(&random) % (next % 7 ? 300 : 2049);
        int rc = send_number(writers[random_next(&random) % 2], next, size, SHMQ_NOWAIT);
        if (rc == SHMQ_OK) {
            held[next % 16] = expect_number(r, next);
            next++;
            continue;
        }
        assert_rc(SHMQ_ETIMEDOUT, rc);
        assert_in_range(next - acked - 1, 1, 13);
        for (uint64_t id = acked + 1; id < next; id++)
            assert_true(has_pattern(held[id % 16].data, held[id % 16].size, id));
        acked += 1 + random_next(&random) % (next - acked - 1);
        assert_ok(shmq_stream_ack(r, &held[acked % 16]));
    }
}

static void an_ack_covers_all_before_it(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    shmq_stream_reader *other = stream_reader_with(s.name, NULL, NULL);
    send_numbers(s.w, 1, 3);
    shmq_msg first = expect_number(s.r, 1);
    shmq_msg second = expect_number(s.r, 2);
    assert_rc(SHMQ_EINVAL, shmq_stream_ack(other, &second));
    assert_ok(shmq_stream_ack(s.r, &second));
    assert_rc(SHMQ_ESTALE, shmq_stream_ack(s.r, &first));
    assert_rc(SHMQ_ESTALE, shmq_stream_ack(s.r, &second));
    second.id = 3; /* not received yet */
    assert_rc(SHMQ_ESTALE, shmq_stream_ack(s.r, &second));
    assert_int_equal(subscription_status(s.name, "main")->position, 3);
}

static void a_batch_leaves_a_prefix_sent(void **state)
{
    FOR_EACH_LOCKING (flags) {
        struct stream_ends s = open_stream_ends(STREAM(.capacity = 4, .flags = flags));
        shmq_item items[6];
        shmq_msg msgs[8];
        size_t count;
        for (size_t i = 0; i < COUNT_OF(items); i++)
            items[i] = (shmq_item){&"abcdef"[i], 1, 10 + i, 0};
        assert_rc(SHMQ_ETIMEDOUT, shmq_stream_send_batch(s.w, items, 6, &count, SHMQ_MS(1)));
        assert_int_equal(count, 4);
        assert_int_equal(items[3].id, 4);
        assert_ok(shmq_stream_recv_batch(s.r, msgs, 3, &count, SHMQ_NOWAIT));
        assert_int_equal(count, 3);
        assert_memory_equal(msgs[2].data, "c", 1);
        assert_int_equal(msgs[2].tag, 12);
        assert_ok(shmq_stream_ack(s.r, &msgs[2]));

        items[1].size = SIZE_MAX;
        assert_rc(SHMQ_ETOOBIG, shmq_stream_send_batch(s.w, items, 6, &count, SHMQ_NOWAIT));
        assert_int_equal(count, 1);
        assert_ok(shmq_stream_send_batch(s.w, NULL, 0, &count, SHMQ_NOWAIT));
        assert_ok(shmq_stream_recv_batch(s.r, msgs, 8, &count, SHMQ_NOWAIT));
        assert_int_equal(count, 2);
        assert_rc(SHMQ_ETIMEDOUT, shmq_stream_recv_batch(s.r, msgs, 8, &count, SHMQ_NOWAIT));
        assert_int_equal(count, 0);
    }
}

struct sender {
    const char *name;
    uint64_t index;
};

static void send_own_numbers(const void *argument)
{
    const struct sender *sender = argument;
    shmq_stream_writer *w = stream_writer(sender->name);
    for (uint64_t i = 0; i < EACH; i++) {
        uint64_t number = i * WRITERS + sender->index;
        shmq_buffer buffer;
        if (i % 5) {
            assert_ok(send_number(w, number, number % 500, PATIENCE));
            continue;
        }
        assert_ok(shmq_stream_reserve(w, number % 500, &buffer, PATIENCE));
        buffer.tag = number;
        fill_pattern(buffer.data, buffer.size, number);
        assert_ok(shmq_stream_commit(w, &buffer));
    }
}

static void several_writers_make_one_order(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.memory = 1 << 16));
    shmq_stream_reader *other = stream_reader_with(s.name, NULL, NULL);
    pid_t writers[WRITERS];
    uint64_t counts[WRITERS] = {0};
    for (uint64_t i = 0; i < WRITERS; i++)
        writers[i] = child_start(send_own_numbers, &(struct sender){s.name, i});
    for (uint64_t id = 1; id <= WRITERS * EACH; id++) {
        shmq_msg msg, same;
        assert_ok(shmq_stream_recv(s.r, &msg, PATIENCE));
        assert_ok(shmq_stream_recv(other, &same, SHMQ_NOWAIT));
        assert_true(msg.id == id && same.tag == msg.tag);
        assert_int_equal(msg.tag / WRITERS, counts[msg.tag % WRITERS]++);
        assert_true(msg.size == msg.tag % 500 && has_pattern(msg.data, msg.size, msg.tag));
        assert_ok(shmq_stream_ack(s.r, &msg));
        assert_ok(shmq_stream_ack(other, &same));
    }
    for (size_t i = 0; i < WRITERS; i++)
        child_join(writers[i]);
}

static void flush_waits_for_blocking_subscriptions_alone(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    stream_reader(s.name, "skipper", SHMQ_STREAM_SKIP);
    assert_ok(shmq_stream_flush(s.w, SHMQ_NOWAIT));
    child_crash(hold_temporary, s.name);
    send_numbers(s.w, 1, 2);
    consume_numbers(s.r, 1, 1);
    assert_rc(SHMQ_ETIMEDOUT, shmq_stream_flush(s.w, SHMQ_MS(1)));
    consume_numbers(s.r, 2, 2);
    assert_ok(shmq_stream_flush(s.w, PATIENCE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_subscription_reads_the_one_copy_in_order),
        TEST(a_message_is_stamped_when_it_is_sent),
        TEST(every_size_arrives_whole),
        TEST(all_the_memory_and_capacity_can_be_used),
        TEST(unacked_bytes_are_never_reused),
        TEST(an_ack_covers_all_before_it),
        TEST(a_batch_leaves_a_prefix_sent),
        TEST(several_writers_make_one_order),
        TEST(flush_waits_for_blocking_subscriptions_alone),
    };
    return RUN_TESTS(tests);
}
