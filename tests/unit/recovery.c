/* What the living do, unaided, when a process dies. */
#include "support/peers.h"

#include <signal.h>
#include <unistd.h>

static void a_killed_readers_message_reaches_a_waiting_reader_within_250_ms(void **state)
{
    for (int round = 0; round < 5; round++) {
        struct ends c = open_ends(CONFIG(.flags = round % 2 ? SHMQ_CONTAINERS : 0));
        send_words(c.w, "a");
        pid_t holder = child_start_holding(hold_one, c.name);
        pid_t waiter = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
        child_kill(holder);
        int64_t start_ns = now_ns();
        child_join(waiter);
        assert_in_range(now_ns() - start_ns, 0, SHMQ_MS(250));
    }
}

static void a_reader_that_never_waits_recovers_too(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_crash(hold_one, c.name);
    shmq_msg msg;
    WAIT_UNTIL(shmq_recv(c.r, &msg, SHMQ_NOWAIT) == SHMQ_OK);
    assert_int_equal(msg.deliveries, 2);
}

static void a_reader_that_is_never_idle_recovers_too(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_crash(hold_one, c.name);
    int64_t start_ns = now_ns();
    for (shmq_msg msg = {0}; msg.id != 1;) {
        assert_true(now_ns() - start_ns < PATIENCE);
        send_words(c.w, "b");
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_ok(shmq_ack(c.r, &msg));
    }
}

static void attaching_recovers_at_once_and_in_order(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b c");
    child_crash(hold_all, c.name);
    send_words(c.w, "d");
    assert_delivers(open_reader(c.name), "a b c d");
    assert_int_equal(status_of(c.name)->redelivered, 3);
}

static void a_zombie_counts_as_dead(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    kill(child_start_holding(hold_one, c.name), SIGKILL);
    assert_int_equal(take(c.r, "a").deliveries, 2);
}

static void take_and_exec(const void *name)
{
    take(open_reader(name), "a");
    child_hold();
    execlp("sleep", "sleep", "100", NULL);
    fail();
}

static void a_process_that_execs_lets_go(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_continue(child_start_holding(take_and_exec, c.name));
    assert_int_equal(take(c.r, "a").deliveries, 2);
}

static void ack_one_and_hold_one(const void *name)
{
    shmq_reader *r = open_reader(name);
    shmq_msg a = take(r, "a");
    take(r, "b");
    assert_ok(shmq_ack(r, &a));
    child_hold();
}

static void what_a_dead_reader_had_acked_stays_acked(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b");
    child_crash(ack_one_and_hold_one, c.name);
    assert_delivers(open_reader(c.name), "b");
}

static void send_then_reserve(const void *name)
{
    shmq_writer *w = open_writer(name);
    shmq_buffer buffer;
    send_words(w, "sent");
    assert_ok(shmq_reserve(w, 4096, &buffer, SHMQ_NOWAIT));
    child_hold();
}

static void
a_dead_writers_messages_arrive_and_its_reservation_goes_to_a_waiting_writer(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 4096, .memory = 4096));
    pid_t doomed = child_start_holding(send_then_reserve, c.name);
    pid_t writer = blocked_writer(c.name, 4096, SHMQ_WAITING_MEMORY, SHMQ_OK);
    child_kill(doomed);
    child_join(writer);
    take(c.r, "sent");
    assert_int_equal(status_of(c.name)->sent, 2);
    assert_int_equal(status_of(c.name)->reserved, 0);
}

static void a_lock_that_its_holder_died_with_is_repaired_by_the_next_to_want_it(void **state)
{
    skip_if_emulated("robust futexes");
    for (int round = 0; round < 20; round++) {
        struct ends c =
            open_ends(CONFIG(.flags = round % 4 < 2 ? 0 : SHMQ_CONTAINERS, .max_deliveries = 0));
        send_words(c.w, "a");
        child_kill(stopped_with_lock(c.name, round % 2 ? SHMQ_ROLE_READER : SHMQ_ROLE_WRITER));
        assert_true(status_of(c.name)->needs_repair);
        assert_ok(shmq_send(c.w, "b", 1, PATIENCE));
        assert_delivers(open_reader(c.name), "a b");
        assert_false(status_of(c.name)->needs_repair);
        fixture_teardown(NULL);
    }
}

static void a_new_occupant_of_a_dead_readers_entry_inherits_nothing(void **state)
{
    const char *name = new_channel(CONFIG(.max_participants = 2, .max_deliveries = 0));
    send_words(open_writer(name), "a");
    for (int i = 0; i < 20; i++)
        child_crash(hold_one, name);
    shmq_reader *r = open_reader(name);
    const shmq_status *status = status_of(name);
    assert_int_equal(status->crashes, 20);
    assert_int_equal(status->participants[0].holding + status->participants[1].holding, 0);
    assert_int_equal(take(r, "a").deliveries, 21);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_killed_readers_message_reaches_a_waiting_reader_within_250_ms),
        TEST(a_reader_that_never_waits_recovers_too),
        TEST(a_reader_that_is_never_idle_recovers_too),
        TEST(attaching_recovers_at_once_and_in_order),
        TEST(a_zombie_counts_as_dead),
        TEST(a_process_that_execs_lets_go),
        TEST(what_a_dead_reader_had_acked_stays_acked),
        TEST(a_dead_writers_messages_arrive_and_its_reservation_goes_to_a_waiting_writer),
        TEST(a_lock_that_its_holder_died_with_is_repaired_by_the_next_to_want_it),
        TEST(a_new_occupant_of_a_dead_readers_entry_inherits_nothing),
    };
    return RUN_TESTS(tests);
}
