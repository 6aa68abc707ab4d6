/* Durable and temporary subscriptions: positions, repeats, standbys and seeking. */
#include "stream/support.h"

#include <stdio.h>
#include <string.h>

static void a_durable_subscription_holds_writers_back_with_no_reader(void **state)
{
    const char *name = new_stream(STREAM(.capacity = 4));
    shmq_stream_writer *w = stream_writer(name);
    send_numbers(w, 1, 10);
    assert_ok(shmq_stream_subscribe(name, "main", NULL));
    send_numbers(w, 11, 14);
    assert_rc(SHMQ_ETIMEDOUT, send_number(w, 15, 64, SHMQ_MS(120)));
    assert_ok(shmq_stream_unsubscribe(name, "main"));
    assert_rc(SHMQ_ENOENT, shmq_stream_unsubscribe(name, "main"));
    send_numbers(w, 15, 30);
}

static void subscribing_again_changes_nothing(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    send_numbers(s.w, 1, 2);
    assert_ok(shmq_stream_subscribe(s.name, "main", SUBSCRIBE(.from = 99)));
    assert_rc(SHMQ_EEXIST,
              shmq_stream_subscribe(s.name, "main", SUBSCRIBE(.slow = SHMQ_STREAM_SKIP)));
    assert_int_equal(stream_status(s.name)->subscription_count, 1);
    consume_numbers(s.r, 1, 2);
}

static void subscription_names_are_checked(void **state)
{
    const char *name = new_stream(NULL);
    char longest[SHMQ_STREAM_SUBSCRIPTION_MAX + 2] = {0};
    shmq_stream_reader *r;
    memset(longest, 'a', SHMQ_STREAM_SUBSCRIPTION_MAX);
    assert_ok(shmq_stream_subscribe(name, longest, NULL));
    assert_non_null(subscription_status(name, longest));
    longest[SHMQ_STREAM_SUBSCRIPTION_MAX] = 'a';
    const char *bad[] = {longest, "", "-a", "a b", "a\n"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_rc(SHMQ_EINVAL, shmq_stream_subscribe(name, bad[i], NULL));
        assert_rc(SHMQ_EINVAL, shmq_stream_reader_open(name, bad[i], NULL, &r));
    }
    assert_rc(SHMQ_EINVAL, shmq_stream_subscribe(name, "a", SUBSCRIBE(.slow = 3)));
    assert_rc(SHMQ_ENOENT, shmq_stream_reader_open(name, "a", NULL, &r));
    assert_contains(shmq_last_error(), "no subscription \"a\"");
}

static void subscribe_to_main(const void *name)
{
    assert_ok(shmq_stream_subscribe(name, "main", NULL));
}

static void racing_subscribers_make_one_subscription(void **state)
{
    const char *name = new_stream(NULL);
    pid_t rivals[8];
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        rivals[i] = child_start(subscribe_to_main, name);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        child_join(rivals[i]);
    assert_int_equal(stream_status(name)->subscription_count, 1);
}

static void the_next_reader_resumes_and_sees_the_repeats(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    send_numbers(s.w, 1, 2);
    consume_numbers(s.r, 1, 1);
    close_stream_reader(s.r);
    child_crash(hold_main_unacked, s.name);
    send_numbers(s.w, 3, 3);
    child_crash(hold_main_unacked, s.name);
    send_numbers(s.w, 4, 4);

    shmq_stream_reader *r = stream_reader_with(s.name, "main", NULL);
    assert_int_equal(expect_number(r, 2).deliveries, 3);
    shmq_msg msgs[4];
    size_t count;
    assert_ok(shmq_stream_recv_batch(r, msgs, 4, &count, SHMQ_NOWAIT));
    assert_int_equal(count, 2);
    assert_int_equal(msgs[0].deliveries, 2);
    assert_int_equal(msgs[1].deliveries, 1);
}

static void an_operator_can_seek_past_a_message_that_kills_its_readers(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    close_stream_reader(s.r);
    send_numbers(s.w, 1, 2);
    for (uint32_t round = 1; round < 2 * SHMQ_STREAM_DELIVERIES_MAX; round++) {
        shmq_stream_reader *r = stream_reader_with(s.name, "main", NULL);
        assert_int_equal(expect_number(r, 1).deliveries,
                         round < SHMQ_STREAM_DELIVERIES_MAX ? round : SHMQ_STREAM_DELIVERIES_MAX);
        assert_rc(SHMQ_EBUSY, shmq_stream_seek(s.name, "main", 2));
        close_stream_reader(r);
    }
    assert_ok(shmq_stream_seek(s.name, "main", 2));
    assert_int_equal(expect_number(stream_reader_with(s.name, "main", NULL), 2).deliveries, 1);
}

static void stand_by_for_first(const void *name)
{
    shmq_stream_reader *r = stream_reader_with(name, "main", READING(.standby_ns = PATIENCE));
    assert_int_equal(expect_number(r, 1).deliveries, 2);
}

static void a_standby_takes_over_at_a_close_or_a_death(void **state)
{
    for (int dies = 0; dies <= 1; dies++) {
        struct stream_ends s = open_stream_ends(NULL);
        close_stream_reader(s.r);
        send_numbers(s.w, 1, 1);
        pid_t first = child_start_holding(hold_main_unacked, s.name);
        char pid[32];
        snprintf(pid, sizeof pid, "pid %d", first);
        assert_rc(SHMQ_EBUSY, shmq_stream_reader_open(s.name, "main", NULL, &s.r));
        assert_contains(shmq_last_error(), pid);
        assert_rc(SHMQ_ETIMEDOUT,
                  shmq_stream_reader_open(s.name, "main", READING(.standby_ns = SHMQ_MS(1)), &s.r));

        pid_t standby = child_start(stand_by_for_first, s.name);
        WAIT_UNTIL(stream_waiters(s.name, SHMQ_WAITING_READER) == 1);
        (dies ? child_kill : child_continue)(first);
        child_join(standby);
    }
}

static void a_temporary_subscription_ends_with_its_handle_or_its_process(void **state)
{
    const char *name = new_stream(STREAM(.capacity = 2));
    shmq_stream_writer *w = stream_writer(name);
    shmq_stream_reader *r = stream_reader_with(name, NULL, NULL);
    send_numbers(w, 1, 2);
    assert_rc(SHMQ_ETIMEDOUT, send_number(w, 3, 64, SHMQ_NOWAIT));
    close_stream_reader(r);

    pid_t holder = child_start_holding(hold_temporary, name);
    send_numbers(w, 3, 4);
    assert_rc(SHMQ_ETIMEDOUT, send_number(w, 5, 64, SHMQ_MS(120)));
    child_kill(holder);
    WAIT_UNTIL(send_number(w, 5, 64, SHMQ_NOWAIT) == SHMQ_OK);
    assert_int_equal(stream_status(name)->subscription_count, 0);
}

static void history_can_be_read_from_the_oldest_or_from_an_id(void **state)
{
    const char *name = new_stream(STREAM(.capacity = 160));
    shmq_stream_writer *w = stream_writer(name);
    for (uint64_t number = 1; number <= 1000; number++) {
        send_numbers(w, number, number);
        if (number > 160)
            assert_in_range(number + 1 - stream_status(name)->oldest_id, 150, 160);
    }
    uint64_t oldest = stream_status(name)->oldest_id;
    assert_rc(SHMQ_ESTALE, shmq_stream_subscribe(name, "a", SUBSCRIBE(.from = oldest - 1)));
    assert_rc(SHMQ_EINVAL, shmq_stream_subscribe(name, "a", SUBSCRIBE(.from = 1002)));
    assert_int_equal(stream_status(name)->subscription_count, 0);

    const uint64_t starts[][2] = {{SHMQ_STREAM_OLDEST, oldest}, {990, 990}, {1001, 1001}};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        shmq_stream_reader *r =
            stream_reader_with(name, NULL, READING(.subscribe = SUBSCRIBE(.from = starts[i][0])));
        consume_numbers(r, starts[i][1], 1000);
        assert_rc(SHMQ_ETIMEDOUT, receive_result(r));
    }
}

static void a_reader_that_seeks_back_holds_the_writer_there(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.capacity = 64, .flags = SHMQ_SINGLE_WRITER));
    send_numbers(s.w, 1, 60);
    consume_numbers(s.r, 1, 59);
    shmq_msg before = expect_number(s.r, 60);
    assert_ok(shmq_stream_reader_seek(s.r, SHMQ_STREAM_OLDEST));
    send_numbers(s.w, 61, 64);
    assert_rc(SHMQ_ETIMEDOUT, send_number(s.w, 65, 64, SHMQ_NOWAIT));
    for (uint64_t number = 1; number <= 60; number++)
        assert_int_equal(expect_number(s.r, number).deliveries, 1);
    assert_rc(SHMQ_ESTALE, shmq_stream_ack(s.r, &before));

    assert_rc(SHMQ_EINVAL, shmq_stream_reader_seek(s.r, 66));
    expect_number(s.r, 61);
    assert_ok(shmq_stream_reader_seek(s.r, SHMQ_STREAM_NEXT));
    send_numbers(s.w, 65, 128);
    consume_numbers(s.r, 65, 128);
    assert_rc(SHMQ_ESTALE, shmq_stream_reader_seek(s.r, 1));
}

static void send_until_the_end(const void *name)
{
    shmq_stream_writer *w = stream_writer(name);
    int rc = SHMQ_OK;
    for (uint64_t number = 1; rc == SHMQ_OK; number++)
        rc = send_number(w, number, number % 300, PATIENCE);
    assert_rc(SHMQ_ECLOSED, rc);
}

static void joining_a_running_writer_never_starts_on_freed_bytes(void **state)
{
    const char *name = new_stream(STREAM(.memory = 4096, .flags = SHMQ_SINGLE_WRITER));
    pid_t writer = child_start(send_until_the_end, name);
    for (int round = 0; round < 500; round++) {
        uint64_t from = round % 2 ? SHMQ_STREAM_OLDEST : SHMQ_STREAM_NEXT;
        shmq_stream_reader *r =
            stream_reader_with(name, NULL, READING(.subscribe = SUBSCRIBE(.from = from)));
        shmq_msg msg;
        assert_ok(shmq_stream_recv(r, &msg, PATIENCE));
        assert_int_equal(shmq_stream_missed(r), 0);
        shmq_msg later = expect_number(r, msg.id + 1);
        assert_true(has_pattern(msg.data, msg.size, msg.id));
        assert_ok(shmq_stream_ack(r, &later));
        close_stream_reader(r);
    }
    assert_ok(shmq_stream_complete(name, NULL));
    child_join(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_durable_subscription_holds_writers_back_with_no_reader),
        TEST(subscribing_again_changes_nothing),
        TEST(subscription_names_are_checked),
        TEST(racing_subscribers_make_one_subscription),
        TEST(the_next_reader_resumes_and_sees_the_repeats),
        TEST(an_operator_can_seek_past_a_message_that_kills_its_readers),
        TEST(a_standby_takes_over_at_a_close_or_a_death),
        TEST(a_temporary_subscription_ends_with_its_handle_or_its_process),
        TEST(history_can_be_read_from_the_oldest_or_from_an_id),
        TEST(a_reader_that_seeks_back_holds_the_writer_there),
        TEST(joining_a_running_writer_never_starts_on_freed_bytes),
    };
    return RUN_TESTS(tests);
}
