/* Who may attach: single ends, the participant table, forks, threads and PID namespaces. */
#include "support/peers.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void a_second_live_writer_or_reader_is_refused_and_told_who_is_there(void **state)
{
    struct ends c = open_ends(CONFIG(.flags = SHMQ_SINGLE_WRITER | SHMQ_SINGLE_READER));
    char pid[16];
    snprintf(pid, sizeof pid, "pid %d", getpid());
    assert_rc(SHMQ_EBUSY, shmq_writer_open(c.name, NULL, &c.w));
    assert_contains(shmq_last_error(), pid);
    assert_rc(SHMQ_EBUSY, shmq_reader_open(c.name, NULL, &c.r));
    assert_contains(shmq_last_error(), pid);
    close_writer(c.w);
    close_reader(c.r);
    send_words(open_writer(c.name), "a");
    assert_delivers(open_reader(c.name), "a");
}

static void each_single_flag_limits_its_own_end_alone(void **state)
{
    const char *one_writer = open_ends(CONFIG(.flags = SHMQ_SINGLE_WRITER)).name;
    const char *one_reader = open_ends(CONFIG(.flags = SHMQ_SINGLE_READER)).name;
    assert_non_null(open_reader(one_writer));
    assert_non_null(open_writer(one_reader));
}

static void a_stopped_predecessor_keeps_its_place_and_a_dead_one_is_replaced_at_once(void **state)
{
    const char *name = new_channel(CONFIG(.flags = SHMQ_SINGLE_WRITER | SHMQ_SINGLE_READER));
    pid_t writer = child_start_holding(hold_reservation, name);
    shmq_writer *w;
    assert_rc(SHMQ_EBUSY, shmq_writer_open(name, NULL, &w));
    child_kill(writer);
    send_words(open_writer(name), "a b");

    pid_t reader = child_start_holding(hold_one, name);
    shmq_reader *r;
    assert_rc(SHMQ_EBUSY, shmq_reader_open(name, NULL, &r));
    child_kill(reader);
    assert_delivers(open_reader(name), "a b");
}

static void a_full_participant_table_refuses_until_one_closes_or_dies(void **state)
{
    struct ends c = open_ends(CONFIG(.max_participants = 3));
    pid_t third = child_start_holding(hold_reservation, c.name);
    shmq_reader *r;
    assert_rc(SHMQ_EBUSY, shmq_reader_open(c.name, NULL, &r));
    drain(c.name, NULL);
    assert_ok(shmq_complete(c.name, NULL));
    child_kill(third);
    for (int i = 0; i < 300; i++)
        close_reader(open_reader(c.name));
    assert_int_equal(status_of(c.name)->participant_count, 2);
    assert_int_equal(status_of(c.name)->crashes, 1);
}

struct inherited {
    struct ends c;
    shmq_msg msg;
    shmq_buffer buffer;
};

static void use_inherited_handles(const void *argument)
{
    struct inherited in = *(const struct inherited *)argument;
    int fd;
    assert_rc(SHMQ_EFORKED, shmq_send(in.c.w, "x", 1, SHMQ_NOWAIT));
    assert_rc(SHMQ_EFORKED, shmq_commit(in.c.w, &in.buffer, SHMQ_NOWAIT));
    assert_rc(SHMQ_EFORKED, shmq_unreserve(in.c.w, &in.buffer));
    assert_rc(SHMQ_EFORKED, shmq_reserve(in.c.w, 1, &in.buffer, SHMQ_NOWAIT));
    assert_rc(SHMQ_EFORKED, shmq_flush(in.c.w, SHMQ_NOWAIT));
    assert_rc(SHMQ_EFORKED, shmq_writer_complete(in.c.w, NULL));
    assert_rc(SHMQ_EFORKED, shmq_ack(in.c.r, &in.msg));
    assert_rc(SHMQ_EFORKED, shmq_nack(in.c.r, &in.msg, 0, NULL));
    assert_rc(SHMQ_EFORKED, shmq_renew(in.c.r, &in.msg));
    assert_rc(SHMQ_EFORKED, shmq_recv(in.c.r, &in.msg, SHMQ_NOWAIT));
    assert_rc(SHMQ_EFORKED, shmq_reader_fd(in.c.r, &fd));
    shmq_writer_close(in.c.w);
    shmq_reader_close(in.c.r);
}

static void a_forked_child_can_neither_use_nor_harm_its_parents_handles(void **state)
{
    struct inherited in = {.c = open_ends(CONFIG(.writers = 1))};
    send_words(in.c.w, "a");
    in.msg = take(in.c.r, "a");
    assert_ok(shmq_reserve(in.c.w, 1, &in.buffer, SHMQ_NOWAIT));
    child_join(child_start(use_inherited_handles, &in));
    assert_int_equal(drain(in.c.name, NULL).crashed, 0);
    assert_ok(shmq_ack(in.c.r, &in.msg));
    assert_ok(shmq_commit(in.c.w, &in.buffer, SHMQ_NOWAIT));
}

static int lifeline[2];

static void hold_and_leave_an_orphan(const void *name)
{
    take(open_reader(name), "a");
    close(lifeline[1]);
    if (fork() == 0)
        _exit(read(lifeline[0], &(char){0}, 1));
    child_hold();
}

static void close_lifeline(void *ends)
{
    close(lifeline[0]);
    close(lifeline[1]);
}

static void a_surviving_child_does_not_keep_its_dead_parent_attached(void **state)
{
    skip_if_emulated("MADV_DONTFORK");
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    assert_int_equal(pipe(lifeline), 0);
    defer(close_lifeline, lifeline);
    child_crash(hold_and_leave_an_orphan, c.name);
    assert_int_equal(take(c.r, "a").deliveries, 2);
}

static void *open_and_take(void *argument)
{
    struct inherited *in = argument;
    assert_ok(shmq_reader_open(in->c.name, NULL, &in->c.r));
    assert_ok(shmq_recv(in->c.r, &in->msg, SHMQ_NOWAIT));
    return NULL;
}

static void a_handle_outlives_the_thread_that_opened_it(void **state)
{
    struct inherited in = {.c = open_ends(NULL)};
    send_words(in.c.w, "a");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, open_and_take, &in), 0);
    pthread_join(thread, NULL);
    assert_int_equal(drain(in.c.name, NULL).crashed, 0);
    assert_ok(shmq_ack(in.c.r, &in.msg));
    shmq_reader_close(in.c.r);
}

static void be_refused(const void *name)
{
    shmq_writer *w;
    shmq_reader *r;
    assert_rc(SHMQ_ENAMESPACE, shmq_writer_open(name, NULL, &w));
    assert_contains(shmq_last_error(), "PID namespace");
    assert_rc(SHMQ_ENAMESPACE, shmq_reader_open(name, NULL, &r));
    assert_rc(SHMQ_ENAMESPACE, shmq_drain(name, NULL, NULL));
    assert_int_equal(status_of(name)->participant_count, 2);
    assert_true(status_of(name)->participants[0].alive);
}

static void live_processes_of_two_pid_namespaces_are_not_mixed(void **state)
{
    child_join(child_start_contained(be_refused, open_ends(NULL).name));
}

static void send_and_exit_attached(const void *name)
{
    send_words(open_writer(name), "inside");
}

static void another_pid_namespace_may_take_over_once_nobody_is_left(void **state)
{
    const char *name = new_channel(NULL);
    child_crash(hold_reservation, name);
    child_join(child_start_contained(send_and_exit_attached, name));
    assert_delivers(open_reader(name), "inside");
}

static void a_containers_channel_is_shared_between_pid_namespaces(void **state)
{
    struct ends c = open_ends(CONFIG(.flags = SHMQ_CONTAINERS));
    child_join(child_start_contained(send_and_exit_attached, c.name));
    assert_delivers(c.r, "inside");
}

static const char *trouble_of(const char *name, size_t index)
{
    return status_of(name)->participants[index].trouble;
}

static void trouble_lasts_until_it_is_cleared_or_the_handle_goes(void **state)
{
    const char *name = new_channel(NULL);
    shmq_writer *w = open_writer(name);
    shmq_reader *r = open_reader(name);
    assert_ok(shmq_writer_set_trouble(w, "a trouble of more than thirty-one bytes"));
    assert_ok(shmq_reader_set_trouble(r, "no database"));
    assert_string_equal(trouble_of(name, 0), "a trouble of more than thirty-o");
    assert_string_equal(trouble_of(name, 1), "no database");

    assert_ok(shmq_reader_set_trouble(r, NULL));
    assert_string_equal(trouble_of(name, 1), "");
    close_writer(w);
    open_writer(name); /* in the same record */
    assert_string_equal(trouble_of(name, 0), "");
    assert_rc(SHMQ_EINVAL, shmq_writer_set_trouble(NULL, "x"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_second_live_writer_or_reader_is_refused_and_told_who_is_there),
        TEST(each_single_flag_limits_its_own_end_alone),
        TEST(a_stopped_predecessor_keeps_its_place_and_a_dead_one_is_replaced_at_once),
        TEST(a_full_participant_table_refuses_until_one_closes_or_dies),
        TEST(a_forked_child_can_neither_use_nor_harm_its_parents_handles),
        TEST(a_surviving_child_does_not_keep_its_dead_parent_attached),
        TEST(trouble_lasts_until_it_is_cleared_or_the_handle_goes),
        TEST(a_handle_outlives_the_thread_that_opened_it),
        TEST(live_processes_of_two_pid_namespaces_are_not_mixed),
        TEST(another_pid_namespace_may_take_over_once_nobody_is_left),
        TEST(a_containers_channel_is_shared_between_pid_namespaces),
    };
    return RUN_TESTS(tests);
}
