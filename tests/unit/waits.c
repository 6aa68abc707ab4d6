/* Waiting: timeouts, signals, stopped lock holders, prompt wake-ups and idle cost. */
#include "support/peers.h"

#include <signal.h>
#include <sys/time.h>
#include <time.h>

#define TIMEOUT SHMQ_MS(30)
/* How late a loaded machine may be. Under the second that a call with no timeout gives a lock. */
#define SLACK SHMQ_MS(800)

#define assert_gives_up(rc, after_ns, call)                                                        \
    do {                                                                                           \
        int64_t start_ns = now_ns();                                                               \
        assert_rc(rc, call);                                                                       \
        assert_in_range(now_ns() - start_ns, after_ns, (after_ns) + SLACK);                        \
    } while (0)

static void assert_every_wait_times_out(void)
{
    struct ends c = open_ends(CONFIG(.capacity = 1, .max_size = 1024, .memory = 1024));
    shmq_msg msg;
    shmq_buffer buffer;
    size_t ready;
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_recv(c.r, &msg, TIMEOUT));
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT,
                    shmq_select(&(shmq_case){.reader = c.r}, 1, &ready, NULL, TIMEOUT));
    assert_ok(shmq_reserve(c.w, 1024, &buffer, SHMQ_NOWAIT));
    send_words(c.w, "a");
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_send(c.w, "b", 1, TIMEOUT));
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_commit(c.w, &buffer, TIMEOUT));
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_reserve(c.w, 1024, &buffer, TIMEOUT));
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_flush(c.w, TIMEOUT));
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_wait(c.name, NULL, TIMEOUT));
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT,
                    shmq_reader_open(unique_name(), READER_OPTIONS(.wait_ns = TIMEOUT), &c.r));
}

static void every_wait_ends_at_its_timeout_and_not_before(void **state)
{
    assert_every_wait_times_out();
}

static void ignore(int signal_number)
{
}

static void wait_under_signals(const void *unused)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    assert_every_wait_times_out();
    fixture_teardown(NULL);
}

static void signals_neither_end_nor_stretch_a_wait(void **state)
{
    child_join(child_start(wait_under_signals, NULL));
}

static void receive_with_longest_timeout(const void *name)
{
    shmq_msg msg;
    assert_ok(shmq_recv(open_reader(name), &msg, INT64_MAX));
}

static void the_longest_timeout_does_not_overflow(void **state)
{
    struct ends c = open_ends(NULL);
    pid_t reader = child_start(receive_with_longest_timeout, c.name);
    WAIT_UNTIL(waiting_for(c.name, SHMQ_WAITING_MESSAGE) == 1);
    send_words(c.w, "a");
    child_join(reader);
}

static void a_stopped_writer_with_the_lock_holds_nobody_past_a_timeout(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    pid_t stopped = stopped_with_lock(c.name, SHMQ_ROLE_WRITER);

    assert_gives_up(SHMQ_ETIMEDOUT, 0, shmq_send(c.w, "b", 1, SHMQ_NOWAIT));
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_send(c.w, "b", 1, TIMEOUT));
    assert_gives_up(SHMQ_OK, 0, shmq_ack(c.r, &msg));
    assert_gives_up(SHMQ_ETIMEDOUT, 4 * TIMEOUT, shmq_recv(c.r, &msg, 4 * TIMEOUT));
    assert_gives_up(SHMQ_EBUSY, SHMQ_MS(990), shmq_drain(c.name, NULL, NULL));

    child_continue(stopped);
    assert_ok(shmq_send(c.w, "b", 1, PATIENCE));
    take(c.r, "b");
}

static void a_stopped_reader_with_the_lock_holds_nobody_past_a_timeout(void **state)
{
    skip_if_emulated("robust futexes");
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b c");
    shmq_msg held = take(c.r, "a");
    pid_t stopped = stopped_with_lock(c.name, SHMQ_ROLE_READER);

    shmq_msg msg;
    assert_gives_up(SHMQ_ETIMEDOUT, TIMEOUT, shmq_recv(c.r, &msg, TIMEOUT));
    assert_gives_up(SHMQ_EBUSY, SHMQ_MS(990), shmq_nack(c.r, &held, 0, NULL));
    assert_gives_up(SHMQ_OK, 0, shmq_ack(c.r, &held));
    child_kill(stopped);
    assert_ok(shmq_recv(c.r, &msg, PATIENCE));
}

static void a_batch_is_acked_whoever_has_the_lock(void **state)
{
    skip_if_emulated("robust futexes");
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b c d e f g h i");
    shmq_msg msgs[8];
    for (size_t i = 0; i < COUNT_OF(msgs); i++)
        assert_ok(shmq_recv(c.r, &msgs[i], SHMQ_NOWAIT));
    pid_t stopped = stopped_with_lock(c.name, SHMQ_ROLE_READER);

    assert_gives_up(SHMQ_OK, 0, shmq_ack_batch(c.r, msgs, 4));
    child_kill(stopped);
    assert_gives_up(SHMQ_OK, 0, shmq_ack_batch(c.r, msgs + 4, 4));
    assert_int_equal(status_of(c.name)->acked, 8);
    assert_true(status_of(c.name)->needs_repair);
}

static void abort_ends_a_wait_for_a_lock_that_a_stopped_process_has(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = 1));
    send_words(open_writer(name), "a");
    pid_t writer = blocked_writer(name, 1, SHMQ_WAITING_CAPACITY, SHMQ_EFAILED);
    stopped_with_lock(name, SHMQ_ROLE_WRITER);
    assert_gives_up(SHMQ_OK, 0, shmq_abort(name, "stuck"));
    child_join(writer);
}

static void a_close_that_cannot_get_the_lock_leaves_its_leases_to_be_reaped(void **state)
{
    skip_if_emulated("robust futexes");
    struct ends c = open_ends(CONFIG(.max_deliveries = 0));
    send_words(c.w, "held other");
    take(c.r, "held");
    pid_t stopped = stopped_with_lock(c.name, SHMQ_ROLE_READER);
    int64_t start_ns = now_ns();
    close_reader(c.r);
    assert_in_range(now_ns() - start_ns, 0, SHMQ_MS(1000) + SLACK);
    child_kill(stopped);
    open_reader(c.name);
    assert_int_equal(status_of(c.name)->queued, 2);
}

enum wake_up {
    BY_SEND,
    BY_RECEIVE,
    BY_RELAY, /* of a writer that is woken for a place, and then lacks memory */
    BY_ACK,
    BY_NACK,
    BY_LAST_ACK,
    BY_FLUSH,
    BY_END,
    BY_ABORT
};

static pid_t start_sleeper(struct ends c, enum wake_up how, shmq_msg *held)
{
    if (how == BY_RELAY || how == BY_ACK || how == BY_NACK || how == BY_LAST_ACK) {
        assert_ok(send_pattern(c.w, 1024, 0, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, held, SHMQ_NOWAIT));
    }
    switch (how) {
    case BY_RECEIVE:
        send_words(c.w, "a");
        return blocked_writer(c.name, 1, SHMQ_WAITING_CAPACITY, SHMQ_OK);
    case BY_RELAY:
        send_words(c.w, "a");
        blocked_writer(c.name, 1024, SHMQ_WAITING_CAPACITY, SHMQ_OK);
        return blocked_writer(c.name, 1, SHMQ_WAITING_CAPACITY, SHMQ_OK);
    case BY_ACK:
        return blocked_writer(c.name, 1024, SHMQ_WAITING_MEMORY, SHMQ_OK);
    case BY_LAST_ACK:
        assert_ok(shmq_complete(c.name, NULL));
        return blocked_reader(c.name, SHMQ_WAITING_END, SHMQ_ECLOSED);
    case BY_FLUSH:
        return blocked_flusher(c.name, SHMQ_OK);
    case BY_END:
        return blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_ECLOSED);
    case BY_ABORT:
        return blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_EFAILED);
    default:
        return blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
    }
}

static int wake_sleeper(struct ends c, enum wake_up how, shmq_msg *held)
{
    switch (how) {
    case BY_SEND:
        return shmq_send(c.w, "a", 1, SHMQ_NOWAIT);
    case BY_RECEIVE:
    case BY_RELAY:
        return shmq_recv(c.r, held, SHMQ_NOWAIT);
    case BY_NACK:
        return shmq_nack(c.r, held, 0, NULL);
    case BY_FLUSH:
        *held = take(c.r, "flushed");
        return shmq_ack(c.r, held);
    case BY_END:
        return shmq_complete(c.name, NULL);
    case BY_ABORT:
        return shmq_abort(c.name, "stop");
    default:
        return shmq_ack(c.r, held);
    }
}

static bool wakes_promptly(enum wake_up how)
{
    struct ends c = open_ends(CONFIG(.capacity = 1, .max_size = 1024, .memory = 1024));
    shmq_msg held;
    pid_t sleeper = start_sleeper(c, how, &held);
    int64_t start_ns = now_ns();
    assert_ok(wake_sleeper(c, how, &held));
    child_join(sleeper);
    return now_ns() - start_ns < SHMQ_MS(15);
}

/* Sleepers look again now and then, which would hide a lost wake-up from every other test. */
static void sleepers_are_woken_and_not_left_to_their_next_look(void **state)
{
    for (enum wake_up how = BY_SEND; how <= BY_ABORT; how++)
        for (int tries = 1; !wakes_promptly(how); tries++)
            if (tries == 20)
                fail_msg("wake-up %d was never prompt", how);
}

static void killed_sleepers_take_no_wake_up_with_them(void **state)
{
    struct ends c = open_ends(NULL);
    for (int round = 0; round < 10; round++) {
        pid_t doomed = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
        pid_t survivor = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
        child_kill(doomed);
        send_words(c.w, "a");
        child_join(survivor);
    }
}

static clock_t cost_of_an_idle_second(shmq_reader *r)
{
    shmq_msg msg;
    clock_t before = clock();
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(r, &msg, SHMQ_MS(1000)));
    return clock() - before;
}

/* An emulator spends the first second's time on translating code, and a hypervisor may steal any.
 */
static void an_idle_reader_uses_under_half_a_percent_of_a_core(void **state)
{
    struct ends c = open_ends(NULL);
    WAIT_UNTIL(cost_of_an_idle_second(c.r) <= CLOCKS_PER_SEC / 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_wait_ends_at_its_timeout_and_not_before),
        TEST(signals_neither_end_nor_stretch_a_wait),
        TEST(the_longest_timeout_does_not_overflow),
        TEST(a_stopped_writer_with_the_lock_holds_nobody_past_a_timeout),
        TEST(a_stopped_reader_with_the_lock_holds_nobody_past_a_timeout),
        TEST(a_batch_is_acked_whoever_has_the_lock),
        TEST(abort_ends_a_wait_for_a_lock_that_a_stopped_process_has),
        TEST(a_close_that_cannot_get_the_lock_leaves_its_leases_to_be_reaped),
        TEST(sleepers_are_woken_and_not_left_to_their_next_look),
        TEST(killed_sleepers_take_no_wake_up_with_them),
        TEST(an_idle_reader_uses_under_half_a_percent_of_a_core),
    };
    return RUN_TESTS(tests);
}
