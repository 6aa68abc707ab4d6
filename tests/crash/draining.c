/* An operator killed or stopped at every point of each kind of drain, and of a purge. */
#include "crash/channel/scenario.h"

static void hold_and_reserve(void)
{
    take_one();
    queue_one();
    assert_ok(reserve(IN_SLOT));
}

static void leave_wreckage(void)
{
    queue_one();
    crash_doing(hold_and_reserve);
}

static void bury_tracked(void)
{
    assert_ok(reserve(IN_ARENA));
    assert_ok(commit_tracked(IN_ARENA));
    take_one();
    dead_letter();
}

static void fill_behind_dead_letter(void)
{
    bury_tracked();
    fill_queue();
}

/* So that the next send takes the dead letter's slot as soon as it is free. */
static void bury_and_go_round(void)
{
    bury_tracked();
    for (int slot = 1; slot < 6; slot++) {
        queue_one();
        take_one();
        ack();
    }
}

static void hold_message(void)
{
    queue_one();
    take_one();
}

static void drain_as(unsigned flags)
{
    victim_arm();
    drain_with(flags);
}

static void discard(void)
{
    drain_as(SHMQ_DRAIN_DISCARD | SHMQ_DRAIN_FROM_CRASHED);
}

static void free_all(void)
{
    drain_as(SHMQ_DRAIN_ALL);
}

static void revive(void)
{
    drain_as(SHMQ_DRAIN_REQUEUE_DEAD);
}

static void take_back(void)
{
    drain_as(SHMQ_DRAIN_REQUEUE);
}

static void purge_by_ticket(void)
{
    my_writer();
    victim_arm();
    purge();
}

static void check_never_called_acked(void)
{
    shmq_outcome outcome;
    assert_ok(shmq_track(my_writer(), &book->ticket, &outcome));
    assert_true(outcome.fate == SHMQ_FATE_DRAINED || outcome.fate == SHMQ_FATE_UNKNOWN);
}

static void drain_crashed(void **state)
{
    SCENARIO(.set_up = leave_wreckage, .victim = discard,
             .outcomes = {"L1' 2 R sent=2 crashes=2", "2 R sent=2 drained=1 crashes=2",
                          "R sent=2 drained=2 crashes=2", "sent=2 drained=2 crashes=2"});
}

static void drain_all(void **state)
{
    SCENARIO(.set_up = fill_behind_dead_letter, .victim = free_all, .blocked = FOR_PLACE,
             .check = check_never_called_acked,
             .outcomes = {"D1' 2 3 4 sent=4", "2 3 4 sent=4 drained=1", "3 4 sent=4 drained=2",
                          "4 sent=4 drained=3", "sent=4 drained=4"});
}

static void requeue_dead_letter(void **state)
{
    SCENARIO(.set_up = bury_tracked, .victim = revive, .blocked = FOR_MESSAGE,
             .outcomes = {"D1' sent=1", "1 sent=1"});
}

static void requeue_live_lease(void **state)
{
    SCENARIO(.set_up = hold_message, .victim = take_back, .outcomes = {"L1' sent=1", "1' sent=1"});
}

static void purge_dead_letter(void **state)
{
    SCENARIO(.set_up = bury_and_go_round, .victim = purge_by_ticket,
             .check = check_never_called_acked,
             .outcomes = {"D1' sent=6 acked=5 crashes=1", "sent=6 acked=5 drained=1 crashes=1"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(drain_crashed),      TEST(drain_all),         TEST(requeue_dead_letter),
        TEST(requeue_live_lease), TEST(purge_dead_letter),
    };
    return RUN_SWEEPS(tests);
}
