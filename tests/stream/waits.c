/* Timeouts, cancel tokens, unlinking, select and descriptors. */
#include "stream/support.h"

#include <poll.h>
#include <pthread.h>

enum {
    ROUND_TRIPS = 3000,
};

static void a_wait_lasts_its_timeout(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.capacity = 1));
    shmq_msg msg;
    int64_t began_ns = now_ns();
    assert_rc(SHMQ_ETIMEDOUT, shmq_stream_recv(s.r, &msg, SHMQ_MS(30)));
    assert_contains(shmq_last_error(), "no message came");
    send_numbers(s.w, 1, 1);
    assert_rc(SHMQ_ETIMEDOUT, send_number(s.w, 2, 64, SHMQ_MS(30)));
    assert_true(now_ns() - began_ns >= SHMQ_MS(60));
    assert_int_equal(stream_waiters(s.name, SHMQ_WAITING_NOT), 2);
}

static void echo(const void *argument)
{
    const char *const *names = argument;
    shmq_stream_reader *r = stream_reader_with(names[0], "main", NULL);
    shmq_stream_writer *w = stream_writer(names[1]);
    for (uint64_t number = 1; number <= ROUND_TRIPS; number++) {
        consume_numbers(r, number, number);
        assert_ok(send_number(w, number, 64, PATIENCE));
    }
}

static void sleepers_are_woken_by_sends_and_acks(void **state)
{
    const shmq_stream_config *config = STREAM(.capacity = 1, .flags = SHMQ_SINGLE_WRITER);
    const char *names[] = {new_stream(config), new_stream(config)};
    assert_ok(shmq_stream_subscribe(names[0], "main", NULL));
    shmq_stream_writer *w = stream_writer(names[0]);
    shmq_stream_reader *r = stream_reader_with(names[1], NULL, NULL);
    pid_t peer = child_start(echo, names);
    for (uint64_t number = 1; number <= ROUND_TRIPS; number++) {
        assert_ok(send_number(w, number, 64, PATIENCE));
        consume_numbers(r, number, number);
    }
    child_join(peer);
}

struct canceler {
    const char *name;
    shmq_cancel *token;
};

static void *cancel_the_waiter(void *argument)
{
    const struct canceler *canceler = argument;
    WAIT_UNTIL(stream_waiters(canceler->name, SHMQ_WAITING_MESSAGE));
    shmq_cancel_fire(canceler->token);
    return NULL;
}

static void a_token_ends_waits_and_calls_but_not_acks(void **state)
{
    struct canceler c = {new_stream(STREAM(.flags = SHMQ_SINGLE_WRITER)), new_token()};
    shmq_stream_writer *w = stream_writer_with(c.name, WRITING(.cancel = c.token));
    shmq_stream_reader *r = stream_reader_with(c.name, NULL, READING(.cancel = c.token));
    shmq_stream_reader *behind = stream_reader_with(c.name, NULL, READING(.cancel = c.token));
    shmq_buffer buffer;
    send_numbers(w, 1, 1);
    assert_ok(shmq_stream_reserve(w, 1, &buffer, SHMQ_NOWAIT));
    shmq_msg held = expect_number(r, 1), msg;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_the_waiter, &c), 0);
    assert_rc(SHMQ_ECANCELED, shmq_stream_recv(r, &msg, PATIENCE));
    pthread_join(thread, NULL);
    assert_rc(SHMQ_ECANCELED, receive_result(behind));
    assert_rc(SHMQ_ECANCELED, shmq_stream_commit(w, &buffer));
    assert_rc(SHMQ_ECANCELED, send_number(w, 2, 64, SHMQ_NOWAIT));
    assert_ok(shmq_stream_ack(r, &held));
}

static void after_an_unlink_a_wait_that_nobody_can_end_fails(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    shmq_msg msg;
    assert_ok(shmq_stream_unlink(s.name));
    assert_rc(SHMQ_ETIMEDOUT, shmq_stream_recv(s.r, &msg, SHMQ_MS(250)));
    send_numbers(s.w, 1, 1);
    close_stream_writer(s.w);
    consume_numbers(s.r, 1, 1);
    assert_rc(SHMQ_ENOENT, shmq_stream_recv(s.r, &msg, PATIENCE));

    s = open_stream_ends(STREAM(.capacity = 1));
    stream_reader(s.name, NULL, SHMQ_STREAM_SKIP);
    send_numbers(s.w, 1, 1);
    assert_ok(shmq_stream_unlink(s.name));
    assert_rc(SHMQ_ETIMEDOUT, send_number(s.w, 2, 64, SHMQ_MS(250)));
    close_stream_reader(s.r);
    assert_rc(SHMQ_ENOENT, send_number(s.w, 2, 64, PATIENCE));
}

static void stand_by_for_main(const void *name)
{
    stream_reader_with(name, "main", READING(.standby_ns = PATIENCE));
}

static void only_a_standby_of_the_subscription_in_the_way_can_end_it(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.capacity = 1));
    assert_ok(shmq_stream_subscribe(s.name, "unread", NULL));
    pid_t standby = child_start(stand_by_for_main, s.name);
    WAIT_UNTIL(stream_waiters(s.name, SHMQ_WAITING_READER) == 1);
    send_numbers(s.w, 1, 1);
    consume_numbers(s.r, 1, 1);
    assert_ok(shmq_stream_unlink(s.name));
    assert_rc(SHMQ_ENOENT, send_number(s.w, 2, 64, PATIENCE));
    child_kill(standby);

    s = open_stream_ends(STREAM(.capacity = 1));
    standby = child_start(stand_by_for_main, s.name);
    WAIT_UNTIL(stream_waiters(s.name, SHMQ_WAITING_READER) == 1);
    child_stop(standby);
    send_numbers(s.w, 1, 1);
    close_stream_reader(s.r);
    assert_ok(shmq_stream_unlink(s.name));
    assert_rc(SHMQ_ETIMEDOUT, send_number(s.w, 2, 64, SHMQ_MS(250)));
}

static size_t selected(const shmq_stream_case *cases, size_t count)
{
    size_t ready;
    assert_ok(shmq_stream_select(cases, count, &ready, NULL, PATIENCE));
    return ready;
}

static void send_first_to_the_waiter(const void *name)
{
    WAIT_UNTIL(stream_waiters(name, SHMQ_WAITING_MESSAGE));
    send_numbers(stream_writer(name), 1, 1);
}

static void select_waits_on_streams_and_channels_together(void **state)
{
    struct ends channel = open_ends(NULL);
    struct stream_ends in = open_stream_ends(NULL);
    struct stream_ends out = open_stream_ends(STREAM(.capacity = 1));
    const shmq_stream_case cases[] = {
        {.channel_reader = channel.r}, {0}, {.reader = in.r}, {.writer = out.w, .size = 64}};
    size_t ready;
    assert_int_equal(selected(cases, 4), 3);
    send_numbers(out.w, 1, 1);
    assert_rc(SHMQ_ETIMEDOUT, shmq_stream_select(cases, 4, &ready, NULL, SHMQ_MS(5)));

    pid_t sender = child_start(send_first_to_the_waiter, in.name);
    assert_int_equal(selected(cases, 4), 2);
    child_join(sender);
    send_words(channel.w, "a");
    assert_int_equal(selected(cases, 4), 0); /* they take turns */
    assert_int_equal(selected(cases, 4), 2);
    consume_numbers(in.r, 1, 1);
    assert_delivers(channel.r, "a");
    consume_numbers(out.r, 1, 1);
    assert_int_equal(selected(cases, 4), 3);

    assert_ok(shmq_stream_complete(in.name, NULL));
    assert_int_equal(selected(cases, 3), 2);
    assert_rc(SHMQ_EINVAL,
              shmq_stream_select(&(shmq_stream_case){in.r, .channel_writer = channel.w}, 1, &ready,
                                 NULL, SHMQ_NOWAIT));
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

static void descriptors_say_when_a_call_is_worth_repeating(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.capacity = 1, .flags = SHMQ_SINGLE_WRITER));
    int reader_fd, writer_fd;
    assert_ok(shmq_stream_reader_fd(s.r, &reader_fd));
    assert_ok(shmq_stream_writer_fd(s.w, &writer_fd));
    assert_true(is_readable(reader_fd, 0) && is_readable(writer_fd, 0));
    for (uint64_t number = 1; number <= 200; number++) {
        int quiet_ms = number == 1 ? 250 : 0;
        assert_rc(SHMQ_ETIMEDOUT, receive_result(s.r));
        assert_false(is_readable(reader_fd, quiet_ms));
        send_numbers(s.w, number, number);
        assert_true(is_readable(reader_fd, 20000));
        assert_rc(SHMQ_ETIMEDOUT, send_number(s.w, 0, 64, SHMQ_NOWAIT));
        assert_false(is_readable(writer_fd, quiet_ms));
        consume_numbers(s.r, number, number);
        assert_true(is_readable(writer_fd, 20000));
    }
    assert_rc(SHMQ_ETIMEDOUT, receive_result(s.r));
    assert_ok(shmq_stream_reader_seek(s.r, SHMQ_STREAM_OLDEST));
    assert_true(is_readable(reader_fd, 0));
}

static void a_writers_descriptor_notices_a_dead_reader(void **state)
{
    const char *name = new_stream(STREAM(.capacity = 1));
    shmq_stream_writer *w = stream_writer(name);
    pid_t holder = child_start_holding(hold_temporary, name);
    int fd;
    assert_ok(shmq_stream_writer_fd(w, &fd));
    send_numbers(w, 1, 1);
    assert_rc(SHMQ_ETIMEDOUT, send_number(w, 2, 64, SHMQ_NOWAIT));
    child_kill(holder);
    assert_true(is_readable(fd, 20000));
    send_numbers(w, 2, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_wait_lasts_its_timeout),
        TEST(sleepers_are_woken_by_sends_and_acks),
        TEST(a_token_ends_waits_and_calls_but_not_acks),
        TEST(after_an_unlink_a_wait_that_nobody_can_end_fails),
        TEST(only_a_standby_of_the_subscription_in_the_way_can_end_it),
        TEST(select_waits_on_streams_and_channels_together),
        TEST(descriptors_say_when_a_call_is_worth_repeating),
        TEST(a_writers_descriptor_notices_a_dead_reader),
    };
    return RUN_TESTS(tests);
}
