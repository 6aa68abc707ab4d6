/* Waiting on several channels: shmq_select() and the pollable descriptors. */
#include "support/peers.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static size_t select_one(const shmq_case *cases, size_t count)
{
    size_t ready = SIZE_MAX;
    assert_ok(shmq_select(cases, count, &ready, NULL, PATIENCE));
    return ready;
}

static bool is_ready(shmq_case only)
{
    size_t ready;
    int rc = shmq_select(&only, 1, &ready, NULL, SHMQ_NOWAIT);
    assert_true(rc == SHMQ_OK || rc == SHMQ_ETIMEDOUT);
    return rc == SHMQ_OK;
}

static void send_once_parent_sleeps(const void *name)
{
    shmq_writer *w = open_writer(name);
    await_sleep(getppid());
    assert_ok(shmq_send(w, "a", 1, PATIENCE));
}

static void take_once_parent_sleeps(const void *name)
{
    shmq_reader *r = open_reader(name);
    await_sleep(getppid());
    shmq_msg msg = take(r, "a");
    assert_ok(shmq_ack(r, &msg));
}

static void select_wakes_for_the_one_ready_case_among_the_most_it_takes(void **state)
{
    shmq_case cases[SHMQ_SELECT_MAX + 1] = {0};
    const char *name = NULL;
    for (size_t i = 0; i < SHMQ_SELECT_MAX; i++) {
        name = new_channel(CONFIG(.capacity = 1, .spare_slots = 1, .max_size = 64, .memory = 64));
        cases[i].reader = open_reader(name);
    }
    child_start(send_once_parent_sleeps, name);
    assert_int_equal(select_one(cases, SHMQ_SELECT_MAX), SHMQ_SELECT_MAX - 1);
    assert_delivers(cases[SHMQ_SELECT_MAX - 1].reader, "a");
    size_t ready;
    assert_rc(SHMQ_EINVAL, shmq_select(cases, COUNT_OF(cases), &ready, NULL, SHMQ_NOWAIT));
}

static void select_wakes_a_writer_when_there_is_room_and_skips_empty_cases(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    send_words(c.w, "a");
    shmq_case cases[] = {{0}, {.reader = open_reader(new_channel(NULL))}, {.writer = c.w}};
    child_start(take_once_parent_sleeps, c.name);
    assert_int_equal(select_one(cases, COUNT_OF(cases)), 2);
    send_words(c.w, "b");
}

static void a_case_with_both_handles_is_refused(void **state)
{
    struct ends c = open_ends(NULL);
    size_t ready;
    assert_rc(SHMQ_EINVAL, shmq_select(&(shmq_case){c.r, c.w, 0}, 1, &ready, NULL, SHMQ_NOWAIT));
}

static void a_writer_is_ready_by_the_size_that_it_asks_about(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 4096, .memory = 4096));
    assert_ok(send_pattern(c.w, 2048, 0, SHMQ_NOWAIT));
    assert_true(is_ready((shmq_case){.writer = c.w, .size = 2048}));
    assert_false(is_ready((shmq_case){.writer = c.w, .size = 2049}));
    assert_true(is_ready((shmq_case){.writer = c.w, .size = 4097}));
    assert_int_equal(status_of(c.name)->memory_used, 2048);
}

static void a_dropping_writer_is_always_ready(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1, .full_mode = SHMQ_FULL_DROP_OLDEST));
    send_words(c.w, "a");
    assert_true(is_ready((shmq_case){.writer = c.w}));
    assert_delivers(c.r, "a");
}

static void an_end_counts_as_ready(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    send_words(c.w, "a");
    assert_ok(shmq_complete(c.name, NULL));
    assert_true(is_ready((shmq_case){.writer = c.w}));
    shmq_reader *holder = open_reader(c.name);
    shmq_msg msg = take(holder, "a");
    assert_true(is_ready((shmq_case){.reader = holder}));
    assert_false(is_ready((shmq_case){.reader = c.r}));
    assert_ok(shmq_ack(holder, &msg));
    assert_true(is_ready((shmq_case){.reader = c.r}));
}

static void ready_cases_take_turns(void **state)
{
    shmq_case cases[3];
    size_t turns[3] = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cases[i] = (shmq_case){.writer = open_writer(new_channel(NULL))};
    for (int i = 0; i < 300; i++)
        turns[select_one(cases, COUNT_OF(cases))]++;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_in_range(turns[i], 50, 150);
}

static void select_sees_a_delay_end_and_a_crash(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_crash(hold_one, c.name);
    for (int i = 0; i < 2; i++) {
        shmq_msg msg;
        select_one(&(shmq_case){.reader = c.r}, 1);
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_ok(shmq_nack(c.r, &msg, SHMQ_MS(30), NULL));
    }
}

static void select_works_on_both_ends_of_a_rendezvous(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 0));
    assert_false(is_ready((shmq_case){.writer = c.w}));
    pid_t writer = child_start(send_once_parent_sleeps, c.name);
    select_one(&(shmq_case){.reader = c.r}, 1);
    assert_delivers(c.r, "a");
    child_join(writer);

    child_start(take_once_parent_sleeps, c.name);
    select_one(&(shmq_case){.writer = c.w}, 1);
    assert_ok(shmq_send(c.w, "a", 1, PATIENCE));
}

static bool readable(int fd, int64_t timeout_ns)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ns / SHMQ_MS(1)) == 1;
}

/* An event loop's receive. */
static int receive_by_poll(shmq_reader *r, shmq_msg *msg)
{
    int fd;
    assert_ok(shmq_reader_fd(r, &fd));
    int rc;
    while ((rc = shmq_recv(r, msg, SHMQ_NOWAIT)) == SHMQ_ETIMEDOUT)
        assert_true(readable(fd, PATIENCE));
    return rc;
}

static void a_selection_does_not_meet_itself_at_a_rendezvous(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 0));
    shmq_case both[] = {{.reader = c.r}, {.writer = c.w}};
    size_t ready;
    assert_rc(SHMQ_ETIMEDOUT, shmq_select(both, COUNT_OF(both), &ready, NULL, SHMQ_MS(30)));
    child_start(take_once_parent_sleeps, c.name);
    assert_int_equal(select_one(both, COUNT_OF(both)), 1);
    assert_ok(shmq_send(c.w, "a", 1, PATIENCE));
}

static void a_readers_descriptor_is_quiet_exactly_while_there_is_nothing(void **state)
{
    struct ends c = open_ends(NULL);
    int fd;
    int again;
    assert_ok(shmq_reader_fd(c.r, &fd));
    assert_ok(shmq_reader_fd(c.r, &again));
    assert_int_equal(again, fd);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_true(readable(fd, SHMQ_NOWAIT));
    assert_delivers(c.r, "");
    assert_false(readable(fd, SHMQ_MS(150)));
    send_words(c.w, "a b");
    assert_true(readable(fd, PATIENCE));
    take(c.r, "a");
    assert_true(readable(fd, SHMQ_NOWAIT));
    assert_delivers(c.r, "b");
    assert_false(readable(fd, SHMQ_NOWAIT));
    close_reader(c.r);
    assert_int_equal(fcntl(fd, F_GETFD), -1);
}

static void a_select_hands_the_wait_back_to_the_descriptor(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 0));
    int fd;
    size_t ready;
    assert_ok(shmq_reader_fd(c.r, &fd));
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &(shmq_msg){0}, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT,
              shmq_select(&(shmq_case){.reader = c.r}, 1, &ready, NULL, SHMQ_MS(5)));
    assert_true(readable(fd, 0));
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &(shmq_msg){0}, SHMQ_NOWAIT));
    assert_true(is_ready((shmq_case){.writer = c.w}));
}

static void a_writer_short_of_memory_is_told_to_try_again_once_a_slice(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 4096, .memory = 4096));
    int fd;
    shmq_msg msg;
    assert_ok(shmq_writer_fd(c.w, &fd));
    assert_true(readable(fd, SHMQ_NOWAIT));
    assert_ok(send_pattern(c.w, 2048, 0, SHMQ_NOWAIT));
    assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
    int64_t began_ns = now_ns();
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, 4096, 0, SHMQ_NOWAIT));
    assert_true(readable(fd, PATIENCE));
    assert_true(now_ns() - began_ns > SHMQ_MS(80));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, 4096, 0, SHMQ_NOWAIT));
    assert_ok(shmq_ack(c.r, &msg));
    assert_true(readable(fd, PATIENCE));
    assert_ok(send_pattern(c.w, 4096, 0, SHMQ_NOWAIT));
}

static void a_writers_descriptor_is_quiet_while_the_queue_is_full(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    int fd;
    assert_ok(shmq_writer_fd(c.w, &fd));
    send_words(c.w, "a");
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(c.w, "b", 1, SHMQ_NOWAIT));
    assert_false(readable(fd, SHMQ_MS(250)));
    take(c.r, "a");
    assert_true(readable(fd, PATIENCE));
}

static void a_descriptor_reports_a_crash_a_delay_and_the_end(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_crash(hold_one, c.name);
    shmq_msg msg;
    assert_ok(receive_by_poll(c.r, &msg));
    assert_ok(shmq_nack(c.r, &msg, SHMQ_MS(30), NULL));
    assert_ok(receive_by_poll(c.r, &msg));
    assert_ok(shmq_ack(c.r, &msg));

    int fd;
    assert_ok(shmq_reader_fd(c.r, &fd));
    assert_delivers(c.r, "");
    assert_ok(shmq_complete(c.name, NULL));
    assert_true(readable(fd, PATIENCE));
}

enum {
    STREAM = 5000
};

static void send_by_poll(const void *name)
{
    shmq_writer *w = open_writer(name);
    int fd;
    assert_ok(shmq_writer_fd(w, &fd));
    for (uint64_t n = 0; n < STREAM; n++)
        while (send_pattern(w, n % 300, n, SHMQ_NOWAIT) == SHMQ_ETIMEDOUT)
            assert_true(readable(fd, PATIENCE));
    close_writer(w);
}

static void two_event_loops_pass_a_stream_through_a_small_channel(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = 8, .writers = 1));
    pid_t writer = child_start(send_by_poll, name);
    shmq_reader *r = open_reader(name);
    shmq_msg msg;
    for (uint64_t n = 0; n < STREAM; n++) {
        assert_ok(receive_by_poll(r, &msg));
        assert_int_equal(msg.tag, n);
        assert_ok(shmq_ack(r, &msg));
    }
    assert_rc(SHMQ_ECLOSED, receive_by_poll(r, &msg));
    child_join(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(select_wakes_for_the_one_ready_case_among_the_most_it_takes),
        TEST(select_wakes_a_writer_when_there_is_room_and_skips_empty_cases),
        TEST(a_case_with_both_handles_is_refused),
        TEST(a_writer_is_ready_by_the_size_that_it_asks_about),
        TEST(a_dropping_writer_is_always_ready),
        TEST(an_end_counts_as_ready),
        TEST(ready_cases_take_turns),
        TEST(select_sees_a_delay_end_and_a_crash),
        TEST(select_works_on_both_ends_of_a_rendezvous),
        TEST(a_selection_does_not_meet_itself_at_a_rendezvous),
        TEST(a_readers_descriptor_is_quiet_exactly_while_there_is_nothing),
        TEST(a_select_hands_the_wait_back_to_the_descriptor),
        TEST(a_writer_short_of_memory_is_told_to_try_again_once_a_slice),
        TEST(a_writers_descriptor_is_quiet_while_the_queue_is_full),
        TEST(a_descriptor_reports_a_crash_a_delay_and_the_end),
        TEST(two_event_loops_pass_a_stream_through_a_small_channel),
    };
    return RUN_TESTS(tests);
}
