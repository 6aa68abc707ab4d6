/* Sending, receiving and acking: sizes, order, ids, tags and batches. */
#include "support/peers.h"

#include <string.h>
#include <time.h>

static void assert_round_trip(struct ends c, size_t size)
{
    shmq_msg msg;
    assert_ok(send_pattern(c.w, size, size, SHMQ_NOWAIT));
    assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
    assert_int_equal(msg.size, size);
    assert_int_equal((uintptr_t)msg.data % 64, 0);
    assert_true(has_pattern(msg.data, size, size));
    assert_ok(shmq_ack(c.r, &msg));
}

static void every_size_up_to_max_size_arrives_whole_and_aligned(void **state)
{
    enum {
        MAX_SIZE = 9001
    };
    struct ends c = open_ends(CONFIG(.max_size = MAX_SIZE, .memory = MAX_SIZE));
    for (size_t size = 0; size <= MAX_SIZE; size++)
        assert_round_trip(c, size);
}

static void large_messages_arrive_whole(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 16 << 20, .memory = 16 << 20));
    for (size_t size = 1 << 14; size <= 16 << 20; size *= 4) {
        assert_round_trip(c, size - 1);
        assert_round_trip(c, size);
    }
}

static void a_message_over_max_size_is_refused_and_named(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 100));
    assert_rc(SHMQ_ETOOBIG, send_pattern(c.w, 101, 0, SHMQ_FOREVER));
    assert_contains(shmq_last_error(), c.name);
    assert_contains(shmq_last_error(), "101");
    assert_contains(shmq_last_error(), "100");
    assert_rc(SHMQ_ETOOBIG, shmq_send(c.w, "", SIZE_MAX, SHMQ_FOREVER));
    assert_int_equal(status_of(c.name)->sent, 0);
}

static void an_empty_message_needs_no_data(void **state)
{
    struct ends c = open_ends(NULL);
    assert_ok(shmq_send(c.w, NULL, 0, SHMQ_NOWAIT));
    assert_non_null(take(c.r, "").data);
}

static void ids_count_up_across_writers_in_the_order_of_admission(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 7, .spare_slots = 2));
    shmq_writer *writers[] = {c.w, open_writer(c.name)};
    shmq_reader *readers[] = {c.r, open_reader(c.name), open_reader(c.name)};
    uint64_t sent = 0;
    for (uint64_t id = 1; id <= 5000; id++) {
        while (shmq_send_tagged(writers[sent % 2], "", 0, ~sent, SHMQ_NOWAIT) == SHMQ_OK)
            sent++;
        assert_int_equal(sent, id + 6);
        shmq_msg msg;
        assert_ok(shmq_recv(readers[id % 3], &msg, SHMQ_NOWAIT));
        assert_int_equal(msg.id, id);
        assert_int_equal(msg.tag, ~(id - 1));
        assert_int_equal(msg.deliveries, 1);
        assert_ok(shmq_ack(readers[id % 3], &msg));
    }
}

static void a_reused_slot_keeps_no_tag(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1, .spare_slots = 1));
    for (int i = 0; i < 20; i++) {
        assert_ok(i < 10 ? shmq_send_tagged(c.w, "a", 1, 7, 0) : shmq_send(c.w, "a", 1, 0));
        shmq_msg msg = take(c.r, "a");
        assert_int_equal(msg.tag, i < 10 ? 7 : 0);
        assert_ok(shmq_ack(c.r, &msg));
    }
}

static void a_message_carries_the_time_it_was_sent(void **state)
{
    struct ends c = open_ends(NULL);
    struct timespec before;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &before);
    send_words(c.w, "a");
    int64_t after_ns = now_ns();
    assert_in_range(take(c.r, "a").sent_ns, SHMQ_MS(before.tv_sec * 1000) + before.tv_nsec,
                    after_ns);
}

static void messages_outlive_every_handle(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b");
    close_writer(c.w);
    close_reader(c.r);
    assert_delivers(open_reader(c.name), "a b");
}

static void capacity_bounds_queued_messages_only(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 2));
    send_words(c.w, "a b");
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(c.w, "c", 1, SHMQ_NOWAIT));
    take(c.r, "a");
    take(c.r, "b");
    send_words(c.w, "c d");
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(c.w, "e", 1, SHMQ_NOWAIT));
}

static void a_slow_reader_holds_up_one_slot_and_not_the_channel(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 4, .spare_slots = 1));
    send_words(c.w, "slow");
    shmq_msg slow = take(open_reader(c.name), "slow");
    for (int lap = 0; lap < 200; lap++) {
        send_words(c.w, "a b c d");
        assert_delivers(c.r, "a b c d");
    }
    assert_memory_equal(slow.data, "slow", 4);
}

static void a_second_ack_is_stale_even_once_the_slot_is_reused(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1, .spare_slots = 1));
    send_words(c.w, "a");
    shmq_msg old = take(c.r, "a");
    assert_ok(shmq_ack(c.r, &old));
    for (int lap = 0; lap < 300; lap++) {
        send_words(c.w, "b");
        shmq_msg msg = take(c.r, "b");
        assert_rc(SHMQ_ESTALE, shmq_ack(c.r, &old));
        assert_ok(shmq_ack(c.r, &msg));
    }
}

static void a_reader_cannot_settle_another_readers_lease(void **state)
{
    struct ends c = open_ends(NULL);
    shmq_reader *other = open_reader(c.name);
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    assert_rc(SHMQ_EINVAL, shmq_ack(other, &msg));
    assert_rc(SHMQ_EINVAL, shmq_nack(other, &msg, 0, NULL));
    assert_ok(shmq_ack(c.r, &msg));
}

static void a_batch_keeps_its_order_tags_and_sizes(void **state)
{
    enum {
        COUNT = 300,
        STEP = 37
    };
    struct ends c = open_ends(NULL);
    char *data = shared_memory(COUNT * STEP);
    fill_pattern(data, COUNT * STEP, 1);
    shmq_item items[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        items[i] = (shmq_item){.data = data, .size = i % 3 ? i : i * STEP, .tag = i};
    assert_ok(shmq_send_batch(c.w, items, COUNT, NULL, SHMQ_NOWAIT));

    shmq_msg msgs[COUNT + 1];
    size_t count;
    assert_ok(shmq_recv_batch(c.r, msgs, 10, &count, SHMQ_NOWAIT));
    assert_int_equal(count, 10);
    assert_ok(shmq_recv_batch(c.r, msgs + 10, COUNT - 9, &count, SHMQ_FOREVER));
    assert_int_equal(count, COUNT - 10);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(items[i].id, i + 1);
        assert_int_equal(msgs[i].id, i + 1);
        assert_int_equal(msgs[i].tag, i);
        assert_int_equal(msgs[i].size, items[i].size);
        assert_true(has_pattern(msgs[i].data, msgs[i].size, 1));
    }
    assert_ok(shmq_ack_batch(c.r, msgs, COUNT));
    assert_int_equal(status_of(c.name)->acked, COUNT);
}

static void a_failed_batch_reports_the_prefix_it_sent(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 3, .max_size = 2));
    shmq_item items[] = {{.data = "a", .size = 1},
                         {.data = "b", .size = 1},
                         {.data = "big", .size = 3},
                         {.data = "c", .size = 1}};
    size_t sent;
    assert_rc(SHMQ_ETOOBIG, shmq_send_batch(c.w, items, 4, &sent, SHMQ_NOWAIT));
    assert_int_equal(sent, 2);
    assert_rc(SHMQ_ETIMEDOUT, shmq_send_batch(c.w, items, 2, &sent, SHMQ_MS(5)));
    assert_int_equal(sent, 1);
    assert_delivers(c.r, "a b a");
    assert_ok(shmq_complete(c.name, NULL));
    assert_rc(SHMQ_ECLOSED, shmq_send_batch(c.w, items, 2, &sent, SHMQ_NOWAIT));
    assert_int_equal(sent, 0);
}

static void send_long_batch(const void *name)
{
    static char data[3000];
    shmq_item items[500];
    for (size_t i = 0; i < COUNT_OF(items); i++)
        items[i] = (shmq_item){.data = data, .size = i % 2 ? sizeof data : 1, .tag = i};
    assert_ok(shmq_send_batch(open_writer(name), items, COUNT_OF(items), NULL, PATIENCE));
}

static void a_batch_may_be_larger_than_the_channel(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 4, .max_size = 4096, .memory = 4096));
    pid_t writer = child_start(send_long_batch, c.name);
    for (uint64_t i = 0; i < 500; i++) {
        shmq_msg msg;
        assert_ok(shmq_recv(c.r, &msg, PATIENCE));
        assert_int_equal(msg.tag, i);
        assert_ok(shmq_ack(c.r, &msg));
    }
    child_join(writer);
}

static void empty_batches_do_nothing(void **state)
{
    struct ends c = open_ends(NULL);
    size_t count = 9;
    assert_ok(shmq_send_batch(c.w, NULL, 0, &count, SHMQ_NOWAIT));
    assert_int_equal(count, 0);
    assert_ok(shmq_ack_batch(c.r, NULL, 0));
    shmq_msg msg;
    count = 9;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv_batch(c.r, &msg, 1, &count, SHMQ_NOWAIT));
    assert_int_equal(count, 0);
}

static void a_stale_message_does_not_stop_a_batch_ack(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b c");
    shmq_msg msgs[3];
    size_t count;
    assert_ok(shmq_recv_batch(c.r, msgs, 3, &count, SHMQ_NOWAIT));
    assert_ok(shmq_ack(c.r, &msgs[1]));
    assert_rc(SHMQ_ESTALE, shmq_ack_batch(c.r, msgs, 3));
    assert_int_equal(status_of(c.name)->acked, 3);
}

static void flush_waits_for_this_writers_messages_alone(void **state)
{
    struct ends c = open_ends(NULL);
    assert_ok(shmq_flush(c.w, SHMQ_NOWAIT));
    send_words(c.w, "a b");
    send_words(open_writer(c.name), "other");
    assert_rc(SHMQ_ETIMEDOUT, shmq_flush(c.w, SHMQ_NOWAIT));
    shmq_msg a = take(c.r, "a");
    shmq_msg b = take(c.r, "b");
    assert_ok(shmq_ack(c.r, &b));
    assert_rc(SHMQ_ETIMEDOUT, shmq_flush(c.w, SHMQ_MS(5)));
    assert_ok(shmq_dead_letter(c.r, &a, NULL));
    assert_ok(shmq_flush(c.w, SHMQ_NOWAIT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_size_up_to_max_size_arrives_whole_and_aligned),
        TEST(large_messages_arrive_whole),
        TEST(a_message_over_max_size_is_refused_and_named),
        TEST(an_empty_message_needs_no_data),
        TEST(ids_count_up_across_writers_in_the_order_of_admission),
        TEST(a_reused_slot_keeps_no_tag),
        TEST(a_message_carries_the_time_it_was_sent),
        TEST(messages_outlive_every_handle),
        TEST(capacity_bounds_queued_messages_only),
        TEST(a_slow_reader_holds_up_one_slot_and_not_the_channel),
        TEST(a_second_ack_is_stale_even_once_the_slot_is_reused),
        TEST(a_reader_cannot_settle_another_readers_lease),
        TEST(a_batch_keeps_its_order_tags_and_sizes),
        TEST(a_failed_batch_reports_the_prefix_it_sent),
        TEST(a_batch_may_be_larger_than_the_channel),
        TEST(empty_batches_do_nothing),
        TEST(a_stale_message_does_not_stop_a_batch_ack),
        TEST(flush_waits_for_this_writers_messages_alone),
    };
    return RUN_TESTS(tests);
}
