/* A reader killed or stopped at every point of taking a lease, and of each way of ending one. */
#include "crash/channel/scenario.h"

#define LEASE SHMQ_MS(400)

static void queue_retries(void)
{
    put_some(3);
    assert_ok(get_batch(3, SHMQ_NOWAIT));
    for (int i = 0; i < 3; i++)
        nack(0);
}

static void queue_last(void)
{
    queue_one();
    assert_ok(complete(NULL));
}

static void hold_two(void)
{
    put_some(2);
    assert_ok(get_batch(2, SHMQ_NOWAIT));
}

static void arm_reader(void)
{
    assert_ok(attach_reader());
    victim_arm();
}

static void arm_holding_one(void)
{
    assert_ok(get(SHMQ_NOWAIT));
    victim_arm();
}

static void receive_one(void)
{
    arm_reader();
    get(SHMQ_NOWAIT);
}

static void take_three(void)
{
    arm_reader();
    get_batch(3, SHMQ_NOWAIT);
}

static void take_patiently(void)
{
    arm_reader();
    get(SHMQ_MS(10));
}

static void select_patiently(void)
{
    shmq_case cases[] = {{.reader = my_reader()}};
    size_t ready;
    victim_arm();
    choose(cases, COUNT_OF(cases), &ready, SHMQ_MS(10));
}

static void ack_one(void)
{
    arm_holding_one();
    ack();
}

static void ack_three(void)
{
    assert_ok(get_batch(3, SHMQ_NOWAIT));
    victim_arm();
    ack_all();
}

static void nack_now(void)
{
    arm_holding_one();
    nack(0);
}

static void nack_for_later(void)
{
    arm_holding_one();
    nack(SHMQ_MS(10));
}

static void suspect_one(void)
{
    arm_holding_one();
    suspect();
}

static void bury_one(void)
{
    arm_holding_one();
    dead_letter();
}

static void release_one(void)
{
    arm_holding_one();
    release();
}

static void renew_one(void)
{
    arm_holding_one();
    renew();
}

static void annotate_one(void)
{
    arm_holding_one();
    annotate();
}

/* Any call takes back the leases that have run out. */
static void call_after_lease(void)
{
    my_writer();
    simtime_pass(2 * LEASE);
    victim_arm();
    flush(SHMQ_NOWAIT);
}

static void outstay_lease(void)
{
    assert_ok(get(SHMQ_NOWAIT));
    simtime_pass(2 * LEASE);
    flush(SHMQ_NOWAIT);
    detach_writer();
}

static void ack_after_lease(void)
{
    outstay_lease();
    victim_arm();
    ack();
}

static void ack_earlier_hold(void)
{
    outstay_lease();
    arm_holding_one();
    ack();
}

static void check_each_expiry_was_told(void)
{
    assert_int_equal(status_of(book->name)->expired, book->stale_leases);
}

static void receive(void **state)
{
    SCENARIO(.set_up = fill_queue, .victim = receive_one, .blocked = FOR_PLACE, .undone = true,
             .outcomes = {"1 2 3 sent=3 crashes=1", "L1' 2 3 sent=3 crashes=1"});
}

static void receive_batch(void **state)
{
    SCENARIO(.set_up = fill_queue, .victim = take_three,
             .outcomes = {"1 2 3 sent=3 crashes=1", "L1' 2 3 sent=3 crashes=1",
                          "L1' L2' 3 sent=3 crashes=1", "L1' L2' L3' sent=3 crashes=1"});
}

static void receive_again(void **state)
{
    SCENARIO(.set_up = queue_retries, .victim = receive_one,
             .outcomes = {"1' 2' 3' sent=3 crashes=1", "L1'' 2' 3' sent=3 again=1 crashes=1"});
}

static void receive_waiting(void **state)
{
    SCENARIO(.victim = take_patiently, .cue = queue_one,
             .outcomes = {"crashes=1", "1 sent=1 crashes=1", "L1' sent=1 crashes=1"});
}

static void select_waiting(void **state)
{
    SCENARIO(.victim = select_patiently, .cue = queue_one,
             .outcomes = {"crashes=1", "1 sent=1 crashes=1"});
}

/* There is an offer only while the survivor is blocked in its send. */
static void receive_offer(void **state)
{
    SCENARIO(.config = TINY(.capacity = 0), .victim = receive_one, .blocked = FOR_PLACE,
             .outcomes = {"crashes=1"});
}

static void ack_message(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = ack_one, .blocked = FOR_MEMORY,
             .outcomes = {"L1' sent=1 crashes=1", "sent=1 acked=1 crashes=1"});
}

static void ack_last_message(void **state)
{
    SCENARIO(.set_up = queue_last, .victim = ack_one, .blocked = FOR_MESSAGE,
             .outcomes = {"L1' sent=1 crashes=1 completed", "sent=1 acked=1 crashes=1 completed"});
}

static void ack_batch(void **state)
{
    SCENARIO(.set_up = fill_queue, .victim = ack_three, .blocked = FOR_ACKS,
             .outcomes = {"L1' L2' L3' sent=3 crashes=1", "L2' L3' sent=3 acked=1 crashes=1",
                          "L3' sent=3 acked=2 crashes=1", "sent=3 acked=3 crashes=1"});
}

static void ack_racing_expiry(void **state)
{
    SCENARIO(.config = TINY(.lease_ns = LEASE), .set_up = queue_one, .victim = ack_one,
             .outcomes = {"L1' sent=1 crashes=1", "sent=1 acked=1 crashes=1"});
}

static void ack_lost_lease(void **state)
{
    SCENARIO(.config = TINY(.lease_ns = LEASE), .set_up = queue_one, .victim = ack_after_lease,
             .outcomes = {"1' sent=1 expired=1 crashes=1"});
}

static void ack_lost_lease_held_again(void **state)
{
    SCENARIO(.config = TINY(.lease_ns = LEASE), .set_up = queue_one, .victim = ack_earlier_hold,
             .outcomes = {"L1'' sent=1 again=1 expired=1 crashes=1"});
}

static void nack_message(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = nack_now, .blocked = FOR_MESSAGE,
             .outcomes = {"L1' sent=1 crashes=1", "1' sent=1 crashes=1"});
}

static void nack_with_delay(void **state)
{
    SCENARIO(.set_up = queue_retries, .victim = nack_for_later,
             .outcomes = {"L1'' 2' 3' sent=3 again=1 crashes=1",
                          "1'' 2' 3' sent=3 again=1 crashes=1"});
}

static void nack_last_delivery(void **state)
{
    SCENARIO(.config = TINY(.max_deliveries = 1), .set_up = queue_one, .victim = nack_now,
             .blocked = FOR_ACKS, .outcomes = {"L1' sent=1 crashes=1", "D1' sent=1 crashes=1"});
}

static void suspect_message(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = suspect_one, .blocked = FOR_MESSAGE,
             .outcomes = {"L1' sent=1 crashes=1", "1' sent=1 crashes=1"});
}

static void dead_letter_message(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = bury_one,
             .outcomes = {"L1' sent=1 crashes=1", "D1' sent=1 crashes=1"});
}

static void release_message(void **state)
{
    SCENARIO(.config = TINY(.lease_ns = LEASE), .set_up = queue_one, .victim = release_one,
             .outcomes = {"L1' sent=1 crashes=1", "1' sent=1 crashes=1"});
}

static void renew_lease(void **state)
{
    SCENARIO(.config = TINY(.lease_ns = LEASE), .set_up = queue_one, .victim = renew_one,
             .outcomes = {"L1' sent=1 crashes=1"});
}

static void annotate_lease(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = annotate_one, .outcomes = {"L1' sent=1 crashes=1"});
}

static void expire_leases(void **state)
{
    SCENARIO(.config = TINY(.lease_ns = LEASE), .set_up = hold_two, .victim = call_after_lease,
             .check = check_each_expiry_was_told,
             .outcomes = {"L1' L2' sent=2 crashes=1", "1' L2' sent=2 expired=1 crashes=1",
                          "1' 2' sent=2 expired=2 crashes=1"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(receive),           TEST(receive_batch),       TEST(receive_again),
        TEST(receive_waiting),   TEST(select_waiting),      TEST(receive_offer),
        TEST(ack_message),       TEST(ack_last_message),    TEST(ack_batch),
        TEST(ack_racing_expiry), TEST(ack_lost_lease),      TEST(ack_lost_lease_held_again),
        TEST(nack_message),      TEST(nack_with_delay),     TEST(nack_last_delivery),
        TEST(suspect_message),   TEST(dead_letter_message), TEST(release_message),
        TEST(renew_lease),       TEST(annotate_lease),      TEST(expire_leases),
    };
    return RUN_SWEEPS(tests);
}
