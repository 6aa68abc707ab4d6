/* A process killed or stopped at every point of scheduling a message, and of moving payloads. */
#include "crash/channel/scenario.h"

#define SOON SHMQ_MS(100)

static void send_urgently(void)
{
    my_writer();
    victim_arm();
    put_with(IN_ARENA, *SEND_OPTIONS(.priority = 9));
}

static void send_for_later(void)
{
    my_writer();
    victim_arm();
    put_with(IN_ARENA, *SEND_OPTIONS(.delay_ns = SHMQ_MS(10)));
}

static void send_perishable(void)
{
    my_writer();
    victim_arm();
    put_with(IN_SLOT, *SEND_OPTIONS(.ttl_ns = SOON));
}

static void receive_one(void)
{
    my_reader();
    victim_arm();
    get(SHMQ_NOWAIT);
}

static void send_with_priority(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = send_urgently,
             .outcomes = {"1 sent=1 crashes=1", "1 R sent=1 crashes=1", "1 2 sent=2 crashes=1"});
}

static void send_with_delay(void **state)
{
    SCENARIO(.victim = send_for_later,
             .outcomes = {"crashes=1", "R crashes=1", "1 sent=1 crashes=1"});
}

static void send_with_time_to_live(void **state)
{
    SCENARIO(.victim = send_perishable,
             .outcomes = {"crashes=1", "R crashes=1", "1 sent=1 crashes=1"});
}

/* The second is due, but has yet to move from the delay heap. */
static void queue_one_and_one_due(void)
{
    queue_one();
    assert_ok(put_with(IN_ARENA, *SEND_OPTIONS(.delay_ns = SHMQ_MS(1))));
    simtime_pass(SHMQ_MS(2));
}

static void receive_delayed(void **state)
{
    SCENARIO(.set_up = queue_one_and_one_due, .victim = receive_one,
             .outcomes = {"1 2 sent=2 crashes=1", "1 L2' sent=2 crashes=1"});
}

/* Two such payloads are over the bound, so the writer moves the first out of the delay heap. */
static void send_with_delay_beside_one_that_is_due(void **state)
{
    SCENARIO(.set_up = queue_one_and_one_due, .victim = send_for_later,
             .outcomes = {"1 2 sent=2 crashes=1", "1 2 R sent=2 crashes=1",
                          "1 2 3 sent=3 crashes=1"});
}

static void queue_two_outlived_and_one_not(void)
{
    assert_ok(put_with(IN_ARENA, *SEND_OPTIONS(.ttl_ns = SHMQ_MS(1), .priority = 1)));
    assert_ok(put_with(IN_SLOT, *SEND_OPTIONS(.ttl_ns = SHMQ_MS(1))));
    assert_ok(put_with(IN_SLOT, *SEND_OPTIONS(.ttl_ns = 1000 * SOON)));
    simtime_pass(SHMQ_MS(2));
}

static void receive_past_outlived(void **state)
{
    SCENARIO(.set_up = queue_two_outlived_and_one_not, .victim = receive_one,
             .outcomes = {"1 2 3 sent=3 crashes=1", "2 3 sent=3 crashes=1 outlived=1",
                          "3 sent=3 crashes=1 outlived=2", "L3' sent=3 crashes=1 outlived=2"});
}

/* A delayed retry and a dead letter, three granules each, that leave no gap of ten. */
static void strand_two(void)
{
    for (int i = 0; i < 4; i++) {
        assert_ok(put(192, SHMQ_NOWAIT));
        take_one();
    }
    ack();
    nack(SOON);
    ack();
    dead_letter();
}

static void send_into_the_gaps(void)
{
    my_writer();
    victim_arm();
    put(640, SHMQ_NOWAIT);
}

static void send_after_moving_payloads(void **state)
{
    SCENARIO(.set_up = strand_two, .victim = send_into_the_gaps,
             .outcomes = {"2' D4' sent=4 acked=2 crashes=1", "2' D4' 5 sent=5 acked=2 crashes=1"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(send_with_priority),
        TEST(send_with_delay),
        TEST(send_with_time_to_live),
        TEST(receive_delayed),
        TEST(receive_past_outlived),
        TEST(send_after_moving_payloads),
        TEST(send_with_delay_beside_one_that_is_due),
    };
    return RUN_SWEEPS(tests);
}
