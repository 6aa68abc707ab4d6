/* The end of a channel: complete, fail, abort, wait, and completion after N writers. */
#include "support/peers.h"

#include <stdatomic.h>
#include <string.h>

static int try_receive(shmq_reader *r)
{
    shmq_msg msg;
    return shmq_recv(r, &msg, SHMQ_NOWAIT);
}

static void readers_get_all_that_was_admitted_and_then_the_end(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b");
    assert_ok(shmq_complete(c.name, NULL));
    assert_rc(SHMQ_ECLOSED, shmq_send(c.w, "c", 1, SHMQ_FOREVER));
    assert_int_equal(status_of(c.name)->state, SHMQ_STATE_DRAINING);
    assert_delivers(c.r, "a b");
    assert_rc(SHMQ_ECLOSED, try_receive(c.r));
    assert_rc(SHMQ_ECLOSED, try_receive(open_reader(c.name)));
    assert_int_equal(status_of(c.name)->state, SHMQ_STATE_DONE);
}

static void an_error_comes_after_the_messages_and_carries_its_text(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    assert_ok(shmq_writer_complete(c.w, "disk on fire %s"));
    assert_rc(SHMQ_EFAILED, shmq_send(c.w, "b", 1, SHMQ_FOREVER));
    assert_rc(SHMQ_ETIMEDOUT, shmq_wait(c.name, NULL, SHMQ_NOWAIT));
    assert_delivers(c.r, "a");
    assert_rc(SHMQ_EFAILED, try_receive(c.r));
    assert_contains(shmq_last_error(), "disk on fire %s");
    assert_rc(SHMQ_EFAILED, shmq_wait(c.name, NULL, SHMQ_NOWAIT));
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->state, SHMQ_STATE_FAILED);
    assert_false(status->aborted);
    assert_string_equal(status->error, "disk on fire %s");
}

static void an_empty_error_is_still_an_error_and_a_long_one_is_cut(void **state)
{
    struct ends c = open_ends(NULL);
    assert_ok(shmq_complete(c.name, ""));
    assert_rc(SHMQ_EFAILED, try_receive(c.r));

    char error[1000] = "";
    memset(error, 'e', sizeof error - 1);
    const char *name = new_channel(NULL);
    assert_ok(shmq_complete(name, error));
    assert_int_equal(strlen(status_of(name)->error), SHMQ_ERROR_MAX);
}

static void the_first_completion_wins(void **state)
{
    struct ends c = open_ends(NULL);
    assert_ok(shmq_complete(c.name, NULL));
    assert_ok(shmq_complete(c.name, "late"));
    assert_rc(SHMQ_ECLOSED, try_receive(c.r));
    assert_string_equal(status_of(c.name)->error, "");

    const char *name = new_channel(NULL);
    assert_ok(shmq_complete(name, "first"));
    assert_ok(shmq_complete(name, "second"));
    assert_ok(shmq_complete(name, NULL));
    assert_string_equal(status_of(name)->error, "first");
}

static void completion_turns_blocked_writers_away(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    send_words(c.w, "a");
    pid_t writer = blocked_writer(c.name, 1, SHMQ_WAITING_CAPACITY, SHMQ_ECLOSED);
    assert_ok(shmq_complete(c.name, NULL));
    child_join(writer);
    assert_delivers(c.r, "a");
}

static void readers_that_hold_leases_do_not_wait_for_each_other(void **state)
{
    struct ends c = open_ends(NULL);
    shmq_reader *other = open_reader(c.name);
    send_words(c.w, "a b");
    shmq_msg a = take(c.r, "a");
    shmq_msg b = take(other, "b");
    assert_ok(shmq_complete(c.name, NULL));
    assert_rc(SHMQ_ECLOSED, try_receive(c.r));
    assert_rc(SHMQ_ECLOSED, try_receive(other));

    assert_ok(shmq_ack(c.r, &a));
    assert_rc(SHMQ_ETIMEDOUT, try_receive(c.r));
    assert_ok(shmq_nack(other, &b, 0, NULL));
    assert_delivers(c.r, "b");
    assert_rc(SHMQ_ECLOSED, try_receive(c.r));
}

static void an_empty_handed_reader_stays_for_a_lease_that_comes_back(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    pid_t holder = child_start_holding(hold_one, c.name);
    assert_ok(shmq_complete(c.name, NULL));
    pid_t reader = blocked_reader(c.name, SHMQ_WAITING_END, SHMQ_OK);
    child_kill(holder);
    child_join(reader);
    assert_ok(shmq_wait(c.name, NULL, SHMQ_NOWAIT));
}

static void the_end_waits_for_a_delayed_message_but_not_for_a_dead_letter(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    assert_ok(shmq_complete(c.name, NULL));
    shmq_msg msg = take(c.r, "a");
    assert_ok(shmq_nack(c.r, &msg, SHMQ_MS(30), NULL));
    msg = take(c.r, "a");
    assert_ok(shmq_dead_letter(c.r, &msg, NULL));
    assert_rc(SHMQ_ECLOSED, try_receive(c.r));
    assert_ok(shmq_wait(c.name, NULL, SHMQ_NOWAIT));
}

static _Atomic uint64_t *admitted;

static void send_until_closed(const void *name)
{
    shmq_writer *w = open_writer(name);
    int rc;
    for (uint64_t n = 0; (rc = send_pattern(w, n % 2 ? 8 : 40000, n, PATIENCE)) == SHMQ_OK; n++)
        ++*admitted;
    assert_rc(SHMQ_ECLOSED, rc);
}

static void no_send_succeeds_after_the_readers_have_ended(void **state)
{
    for (uint64_t round = 1; round <= 40; round++) {
        struct ends c = open_ends(CONFIG(.capacity = 64, .max_size = 40000, .memory = 1 << 20));
        admitted = shared_memory(sizeof *admitted);
        pid_t writers[] = {child_start(send_until_closed, c.name),
                           child_start(send_until_closed, c.name)};
        uint64_t received = 0;
        for (shmq_msg msg; shmq_recv(c.r, &msg, PATIENCE) == SHMQ_OK;) {
            assert_ok(shmq_ack(c.r, &msg));
            if (++received == round * 10)
                assert_ok(shmq_writer_complete(c.w, NULL));
        }
        child_join(writers[0]);
        child_join(writers[1]);
        assert_int_equal(received, *admitted);
        fixture_teardown(NULL);
    }
}

static void abort_stops_everyone_now_and_keeps_what_is_left(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 2));
    send_words(c.w, "a");
    shmq_msg held = take(c.r, "a");
    pid_t flusher = blocked_flusher(c.name, SHMQ_EFAILED);
    send_words(c.w, "b");
    pid_t writer = blocked_writer(c.name, 1, SHMQ_WAITING_CAPACITY, SHMQ_EFAILED);
    assert_ok(shmq_abort(c.name, "wrong input"));
    child_join(writer);
    child_join(flusher);
    assert_rc(SHMQ_EFAILED, try_receive(c.r));
    assert_contains(shmq_last_error(), "wrong input");
    assert_rc(SHMQ_EFAILED, shmq_wait(c.name, NULL, SHMQ_FOREVER));
    assert_ok(shmq_ack(c.r, &held));
    assert_true(status_of(c.name)->aborted);
    assert_int_equal(drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL)).freed, 2);
}

static void abort_applies_to_a_draining_channel_and_needs_no_text(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    assert_ok(shmq_complete(c.name, NULL));
    assert_ok(shmq_abort(c.name, NULL));
    assert_rc(SHMQ_EFAILED, try_receive(c.r));
    assert_int_equal(status_of(c.name)->state, SHMQ_STATE_FAILED);
}

static void the_first_aborts_text_is_kept(void **state)
{
    const char *name = new_channel(NULL);
    assert_ok(shmq_abort(name, "cause"));
    assert_ok(shmq_abort(name, "consequence"));
    assert_ok(shmq_complete(name, "later"));
    assert_string_equal(status_of(name)->error, "cause");
}

static void wait_for_end(const void *name)
{
    assert_ok(shmq_wait(name, NULL, SHMQ_FOREVER));
    assert_int_equal(status_of(name)->state, SHMQ_STATE_DONE);
}

static void wait_ends_when_the_last_lease_is_settled(void **state)
{
    struct ends c = open_ends(NULL);
    pid_t waiter = child_start(wait_for_end, c.name);
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    assert_ok(shmq_complete(c.name, NULL));
    assert_rc(SHMQ_ETIMEDOUT, shmq_wait(c.name, NULL, SHMQ_MS(10)));
    await_sleep(waiter);
    assert_ok(shmq_ack(c.r, &msg));
    child_join(waiter);
}

static void wait_recovers_a_crash_when_nobody_else_is_there(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 1));
    send_words(c.w, "a");
    pid_t holder = child_start_holding(hold_one, c.name);
    assert_ok(shmq_complete(c.name, NULL));
    pid_t waiter = child_start(wait_for_end, c.name);
    await_sleep(waiter);
    child_kill(holder);
    child_join(waiter);
}

static void only_writers_that_close_cleanly_count_towards_completion(void **state)
{
    struct ends c = open_ends(CONFIG(.writers = 2));
    close_writer(open_writer(c.name));
    close_reader(open_reader(c.name));
    child_crash(hold_reservation, c.name);
    shmq_writer *quitter;
    assert_ok(shmq_writer_open(c.name, NULL, &quitter));
    shmq_writer_abandon(quitter);
    assert_int_equal(status_of(c.name)->writers_finished, 1);
    assert_rc(SHMQ_ETIMEDOUT, try_receive(c.r));

    send_words(c.w, "a");
    close_writer(c.w);
    assert_delivers(c.r, "a");
    assert_rc(SHMQ_ECLOSED, try_receive(c.r));
}

static void attached_processes_go_on_after_an_unlink(void **state)
{
    struct ends c = open_ends(NULL);
    pid_t reader = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
    assert_ok(shmq_unlink(c.name));
    assert_ok(shmq_create(c.name, NULL));
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &msg, SHMQ_MS(200)));
    send_words(c.w, "a");
    child_join(reader);
    assert_ok(shmq_writer_complete(c.w, NULL));
    assert_rc(SHMQ_ECLOSED, try_receive(c.r));
    assert_int_equal(status_of(c.name)->state, SHMQ_STATE_OPEN);
}

static void after_an_unlink_a_reader_with_no_writer_left_gets_an_error(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    assert_ok(shmq_unlink(c.name));
    close_writer(c.w);
    assert_delivers(c.r, "a");
    shmq_msg msg;
    assert_rc(SHMQ_ENOENT, shmq_recv(c.r, &msg, PATIENCE));
}

static void after_an_unlink_a_reader_waits_again_once_another_holds_a_message(void **state)
{
    struct ends c = open_ends(NULL);
    shmq_reader *other = open_reader(c.name);
    send_words(c.w, "a");
    assert_ok(shmq_unlink(c.name));
    close_writer(c.w);
    shmq_msg held = take(c.r, "a");
    shmq_msg msg;
    assert_rc(SHMQ_ENOENT, shmq_recv(c.r, &msg, PATIENCE));
    assert_ok(shmq_release(c.r, &held));

    held = take(other, "a");
    size_t ready;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &msg, SHMQ_MS(10)));
    assert_rc(SHMQ_ETIMEDOUT, shmq_select(&(shmq_case){.reader = c.r}, 1, &ready, NULL, 1));
    assert_ok(shmq_ack(other, &held));
    assert_rc(SHMQ_ENOENT, shmq_recv(c.r, &msg, PATIENCE));
}

static void after_an_unlink_every_reader_of_a_completed_channel_gets_the_end(void **state)
{
    struct ends c = open_ends(CONFIG(.writers = 1));
    shmq_reader *other = open_reader(c.name);
    send_words(c.w, "a");
    assert_ok(shmq_unlink(c.name));
    close_writer(c.w);
    shmq_msg held = take(other, "a");
    assert_ok(shmq_nack(other, &held, SHMQ_MS(100), NULL));
    size_t ready; /* it sleeps while no writer is left and nobody holds anything */
    assert_ok(shmq_select(&(shmq_case){.reader = c.r}, 1, &ready, NULL, PATIENCE));

    held = take(other, "a");
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &msg, SHMQ_MS(10)));
    assert_ok(shmq_ack(other, &held));
    assert_rc(SHMQ_ECLOSED, shmq_recv(c.r, &msg, PATIENCE));
}

static void after_an_unlink_writers_with_no_reader_left_get_an_error(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = 1));
    pid_t flusher = blocked_flusher(name, SHMQ_ENOENT);
    pid_t writer = blocked_writer(name, 1, SHMQ_WAITING_CAPACITY, SHMQ_ENOENT);
    assert_ok(shmq_unlink(name));
    child_join(writer);
    child_join(flusher);
}

static void wait_in_vain(const void *name)
{
    assert_rc(SHMQ_ENOENT, shmq_wait(name, NULL, SHMQ_FOREVER));
}

static void after_an_unlink_a_wait_for_the_end_gets_an_error(void **state)
{
    const char *name = new_channel(NULL);
    pid_t waiter = child_start(wait_in_vain, name);
    await_sleep(waiter);
    assert_ok(shmq_unlink(name));
    child_join(waiter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(readers_get_all_that_was_admitted_and_then_the_end),
        TEST(an_error_comes_after_the_messages_and_carries_its_text),
        TEST(an_empty_error_is_still_an_error_and_a_long_one_is_cut),
        TEST(the_first_completion_wins),
        TEST(completion_turns_blocked_writers_away),
        TEST(readers_that_hold_leases_do_not_wait_for_each_other),
        TEST(an_empty_handed_reader_stays_for_a_lease_that_comes_back),
        TEST(the_end_waits_for_a_delayed_message_but_not_for_a_dead_letter),
        TEST(no_send_succeeds_after_the_readers_have_ended),
        TEST(abort_stops_everyone_now_and_keeps_what_is_left),
        TEST(abort_applies_to_a_draining_channel_and_needs_no_text),
        TEST(the_first_aborts_text_is_kept),
        TEST(wait_ends_when_the_last_lease_is_settled),
        TEST(wait_recovers_a_crash_when_nobody_else_is_there),
        TEST(only_writers_that_close_cleanly_count_towards_completion),
        TEST(attached_processes_go_on_after_an_unlink),
        TEST(after_an_unlink_a_reader_with_no_writer_left_gets_an_error),
        TEST(after_an_unlink_a_reader_waits_again_once_another_holds_a_message),
        TEST(after_an_unlink_every_reader_of_a_completed_channel_gets_the_end),
        TEST(after_an_unlink_writers_with_no_reader_left_get_an_error),
        TEST(after_an_unlink_a_wait_for_the_end_gets_an_error),
    };
    return RUN_TESTS(tests);
}
