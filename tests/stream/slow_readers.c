/* Subscriptions that skip, or that take only the latest. */
#include "stream/support.h"

enum {
    RACED = 30000,
};

static void a_skipping_reader_is_told_what_it_missed(void **state)
{
    const char *name = new_stream(STREAM(.capacity = 4));
    shmq_stream_writer *w = stream_writer(name);
    shmq_stream_reader *r = stream_reader(name, "skipper", SHMQ_STREAM_SKIP);
    send_numbers(w, 1, 2);
    shmq_msg first = expect_number(r, 1);
    assert_int_equal(shmq_stream_missed(r), 0);
    send_numbers(w, 3, 10);
    assert_true(has_pattern(first.data, first.size, 1));
    expect_number(r, 7);
    assert_int_equal(shmq_stream_missed(r), 5);
    assert_ok(shmq_stream_ack(r, &first));
    consume_numbers(r, 8, 10);
    assert_int_equal(shmq_stream_missed(r), 0);
    assert_int_equal(subscription_status(name, "skipper")->missed, 5);
}

static void a_durable_one_resumes_at_what_is_still_kept(void **state)
{
    const char *name = new_stream(STREAM(.capacity = 4));
    shmq_stream_writer *w = stream_writer(name);
    assert_ok(shmq_stream_subscribe(name, "main", SUBSCRIBE(.slow = SHMQ_STREAM_SKIP)));
    send_numbers(w, 1, 6);
    child_crash(hold_main_unacked, name);
    send_numbers(w, 7, 7);
    shmq_stream_reader *r = stream_reader_with(name, "main", NULL);
    assert_int_equal(expect_number(r, 4).deliveries, 2);
    assert_int_equal(shmq_stream_missed(r), 3);
    assert_int_equal(subscription_status(name, "main")->missed, 2); /* 3 was delivered once */
}

static void a_latest_reader_gets_only_the_newest(void **state)
{
    const char *name = new_stream(NULL);
    shmq_stream_writer *w = stream_writer(name);
    shmq_stream_reader *r = stream_reader(name, NULL, SHMQ_STREAM_LATEST);
    assert_rc(SHMQ_ETIMEDOUT, receive_result(r));
    send_numbers(w, 1, 5);
    expect_number(r, 5);
    assert_int_equal(shmq_stream_missed(r), 4);
    assert_rc(SHMQ_ETIMEDOUT, receive_result(r));
    assert_int_equal(shmq_stream_missed(r), 0);

    shmq_msg msgs[4];
    size_t count;
    send_numbers(w, 6, 8);
    assert_ok(shmq_stream_complete(name, NULL));
    assert_ok(shmq_stream_recv_batch(r, msgs, 4, &count, SHMQ_NOWAIT));
    assert_true(count == 1 && msgs[0].id == 8);
    assert_rc(SHMQ_ECLOSED, receive_result(r));
}

static void a_batch_of_copies_is_as_long_as_fits(void **state)
{
    const char *name = new_stream(STREAM(.max_size = 100000));
    shmq_stream_writer *w = stream_writer(name);
    shmq_stream_reader *r = stream_reader(name, NULL, SHMQ_STREAM_SKIP);
    for (uint64_t number = 1; number <= 20; number++)
        assert_ok(send_number(w, number, number * 5000 - 1, SHMQ_NOWAIT));
    shmq_msg msgs[20];
    size_t count, batches = 0;
    for (uint64_t next = 1; next <= 20; batches++) {
        assert_ok(shmq_stream_recv_batch(r, msgs, COUNT_OF(msgs), &count, SHMQ_NOWAIT));
        for (size_t i = 0; i < count; i++, next++)
            assert_true(msgs[i].id == next && (uintptr_t)msgs[i].data % 64 == 0 &&
                        has_pattern(msgs[i].data, next * 5000 - 1, next));
    }
    assert_in_range(batches, 2, 19);
}

static void messages_missed_just_before_the_end_are_told_too(void **state)
{
    const char *name = new_stream(STREAM(.memory = 128, .max_size = 128));
    shmq_stream_writer *w = stream_writer(name);
    shmq_stream_reader *r = stream_reader(name, NULL, SHMQ_STREAM_SKIP);
    shmq_buffer all;
    send_numbers(w, 1, 2);
    assert_ok(shmq_stream_reserve(w, 128, &all, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, receive_result(r));
    assert_ok(shmq_stream_writer_complete(w, NULL));
    assert_rc(SHMQ_ECLOSED, receive_result(r));
    assert_int_equal(shmq_stream_missed(r), 2);
    assert_rc(SHMQ_ECLOSED, receive_result(r));
    assert_int_equal(shmq_stream_missed(r), 0);
}

static void send_without_ever_waiting(const void *name)
{
    shmq_stream_writer *w = stream_writer(name);
    for (uint64_t number = 1; number <= RACED; number++)
        assert_ok(send_number(w, number, number * 977 % 8000, SHMQ_NOWAIT));
    assert_ok(shmq_stream_writer_complete(w, NULL));
}

static void a_lapped_reader_gets_no_torn_bytes_and_an_exact_count(void **state)
{
    for (shmq_stream_slow slow = SHMQ_STREAM_SKIP; slow <= SHMQ_STREAM_LATEST; slow++) {
        const char *name = new_stream(STREAM(.memory = 16384, .max_size = 8192));
        shmq_stream_reader *r = stream_reader(name, NULL, slow);
        pid_t writer = child_start(send_without_ever_waiting, name);
        uint64_t accounted = 0;
        shmq_msg msg;
        int rc;
        while ((rc = shmq_stream_recv(r, &msg, PATIENCE)) == SHMQ_OK) {
            accounted += shmq_stream_missed(r) + 1;
            assert_true(msg.id == accounted && msg.tag == accounted);
            assert_true(has_pattern(msg.data, accounted * 977 % 8000, accounted));
        }
        assert_rc(SHMQ_ECLOSED, rc);
        assert_int_equal(accounted, RACED);
        child_join(writer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_skipping_reader_is_told_what_it_missed),
        TEST(a_durable_one_resumes_at_what_is_still_kept),
        TEST(a_latest_reader_gets_only_the_newest),
        TEST(a_batch_of_copies_is_as_long_as_fits),
        TEST(messages_missed_just_before_the_end_are_told_too),
        TEST(a_lapped_reader_gets_no_torn_bytes_and_an_exact_count),
    };
    return RUN_TESTS(tests);
}
