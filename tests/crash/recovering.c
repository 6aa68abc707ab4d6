/* A process killed or stopped at every point of recovering from another's death. */
#include "crash/channel/scenario.h"

static void hold_two_and_reserve(void)
{
    assert_ok(get_batch(2, SHMQ_NOWAIT));
    assert_ok(reserve(IN_ARENA));
}

static void leave_wreckage(void)
{
    put_some(2);
    crash_doing(hold_two_and_reserve);
}

static void leave_poison(void)
{
    queue_one();
    crash_doing(take_one);
}

static void queue_retry_and_fresh(void)
{
    put_some(2);
    take_one();
    nack(0);
}

static void attach(void)
{
    victim_arm();
    attach_writer();
}

static void send_one(void)
{
    my_writer();
    victim_arm();
    put(IN_ARENA, SHMQ_NOWAIT);
}

static void receive_two(void)
{
    my_reader();
    victim_arm();
    get_batch(2, SHMQ_NOWAIT);
}

static void reap_holdings(void **state)
{
    SCENARIO(.set_up = leave_wreckage, .victim = attach,
             .outcomes = {"L1' L2' R sent=2 crashes=2", "1' L2' R sent=2 crashes=2",
                          "1' 2' R sent=2 crashes=2", "1' 2' sent=2 crashes=2",
                          "1' 2' sent=2 crashes=3"});
}

static void reap_last_delivery(void **state)
{
    SCENARIO(.config = TINY(.max_deliveries = 1), .set_up = leave_poison, .victim = attach,
             .outcomes = {"L1' sent=1 crashes=1", "D1' sent=1 crashes=1", "D1' sent=1 crashes=2"});
}

static void repair_after_send(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = send_one, .twice = true);
}

static void repair_after_receive(void **state)
{
    SCENARIO(.set_up = queue_retry_and_fresh, .victim = receive_two, .twice = true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reap_holdings),
        TEST(reap_last_delivery),
        TEST(repair_after_send),
        TEST(repair_after_receive),
    };
    return RUN_SWEEPS(tests);
}
