/* A writer killed or stopped at every point of each way of sending. */
#include "crash/channel/scenario.h"

enum {
    OUTSIDE_LOCK = 8256, /* too large to copy under the lock */
};

static void arm_writer(void)
{
    my_writer();
    victim_arm();
}

/* Leave the arena with a held extent in the middle and freed ones around it. */
static void fragment_arena(void)
{
    assert_ok(put_batch(3, IN_ARENA, SHMQ_NOWAIT));
    assert_ok(get_batch(3, SHMQ_NOWAIT));
    ack();
    release();
    ack();
    assert_ok(get(SHMQ_NOWAIT));
}

static void fill_memory(void)
{
    assert_ok(put_batch(3, IN_ARENA, SHMQ_NOWAIT));
    assert_ok(get_batch(3, SHMQ_NOWAIT));
}

static void pass_through(int count, size_t size)
{
    for (int i = 0; i < count; i++) {
        assert_ok(put(size, SHMQ_NOWAIT));
        take_one();
        ack();
    }
}

/* A batch takes its tight loop only through slots whose last message was small. */
static void use_each_slot(void)
{
    pass_through(6, IN_SLOT);
}

/* Bring the cursor round to a slot that is in use. The one after it has the latest extent. */
static void block_next_slot(void)
{
    put_some(1);
    take_one();
    nack(SHMQ_MS(100));
    pass_through(1, IN_ARENA);
    pass_through(4, IN_SLOT);
}

/* Bring the cursor round to a slot that was once taken from a live reader. */
static void revoke_next_slot(void)
{
    queue_one();
    take_one();
    assert_ok(drain_with(SHMQ_DRAIN_REQUEUE));
    ack();
    take_one();
    ack();
    pass_through(5, IN_SLOT);
}

/* Leave two places to redeliveries, which readers can free while a writer has its lock. */
static void hand_two_back(void)
{
    use_each_slot();
    put_some(2);
    assert_ok(get_batch(2, SHMQ_NOWAIT));
    release();
    release();
}

static void send_small(void)
{
    arm_writer();
    put(IN_SLOT, SHMQ_NOWAIT);
}

static void send_medium(void)
{
    arm_writer();
    put(IN_ARENA, SHMQ_NOWAIT);
}

static void send_large(void)
{
    arm_writer();
    put(OUTSIDE_LOCK, SHMQ_NOWAIT);
}

static void send_small_patiently(void)
{
    arm_writer();
    put(IN_SLOT, SHMQ_MS(10));
}

static void send_medium_patiently(void)
{
    arm_writer();
    put(IN_ARENA, SHMQ_MS(10));
}

static void send_three(void)
{
    arm_writer();
    put_batch(3, IN_ARENA, SHMQ_NOWAIT);
}

static void send_two_small(void)
{
    arm_writer();
    put_batch(2, IN_SLOT, SHMQ_NOWAIT);
}

static void send_three_small(void)
{
    arm_writer();
    put_batch(3, IN_SLOT, SHMQ_NOWAIT);
}

static void reserve_and_commit(void)
{
    arm_writer();
    if (reserve(IN_ARENA) == SHMQ_OK)
        commit(IN_ARENA, SHMQ_NOWAIT);
}

static void commit_less(void)
{
    assert_ok(reserve(1024));
    victim_arm();
    commit(IN_ARENA, SHMQ_NOWAIT);
}

static void commit_with_ticket(void)
{
    assert_ok(reserve(IN_ARENA));
    victim_arm();
    commit_tracked(IN_ARENA);
}

static void give_back(void)
{
    assert_ok(reserve(1024));
    victim_arm();
    unreserve();
}

static void send_in_slot(void **state)
{
    SCENARIO(.victim = send_small, .blocked = FOR_MESSAGE,
             .outcomes = {"crashes=1", "1 sent=1 crashes=1"});
}

static void send_behind_another(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = send_medium,
             .outcomes = {"1 sent=1 crashes=1", "1 2 sent=2 crashes=1"});
}

static void send_in_fragmented_arena(void **state)
{
    SCENARIO(.set_up = fragment_arena, .victim = send_medium, .blocked = FOR_MESSAGE,
             .outcomes = {"L2'' sent=3 acked=2 again=1 crashes=1",
                          "L2'' 4 sent=4 acked=2 again=1 crashes=1"});
}

static void send_past_slot_in_use(void **state)
{
    SCENARIO(.set_up = block_next_slot, .victim = send_small,
             .outcomes = {"1' sent=6 acked=5 crashes=1", "1' 7 sent=7 acked=5 crashes=1"});
}

static void send_in_revoked_slot(void **state)
{
    SCENARIO(.set_up = revoke_next_slot, .victim = send_small,
             .outcomes = {"sent=6 acked=6 again=1 crashes=1",
                          "7 sent=7 acked=6 again=1 crashes=1"});
}

static void send_outside_lock(void **state)
{
    SCENARIO(.config = TINY(.max_size = 9216, .memory = 9216), .victim = send_large,
             .outcomes = {"crashes=1", "R crashes=1", "1 sent=1 crashes=1"});
}

static void send_batch(void **state)
{
    SCENARIO(.victim = send_three, .blocked = FOR_MESSAGE,
             .outcomes = {"crashes=1", "1 sent=1 crashes=1", "1 2 sent=2 crashes=1",
                          "1 2 3 sent=3 crashes=1"});
}

static void send_batch_in_slots(void **state)
{
    SCENARIO(.set_up = use_each_slot, .victim = send_three_small, .blocked = FOR_MESSAGE,
             .outcomes = {"sent=6 acked=6 crashes=1", "7 sent=7 acked=6 crashes=1",
                          "7 8 sent=8 acked=6 crashes=1", "7 8 9 sent=9 acked=6 crashes=1"});
}

static void send_batch_as_places_come_free(void **state)
{
    SCENARIO(.set_up = hand_two_back, .victim = send_two_small,
             .outcomes = {"7' 8' sent=8 acked=6 crashes=1", "7' 8' 9 sent=9 acked=6 crashes=1"});
}

static void send_waiting_for_place(void **state)
{
    SCENARIO(.set_up = fill_queue, .victim = send_small_patiently, .cue = take_one,
             .outcomes = {"1 2 3 sent=3 crashes=1", "L1' 2 3 sent=3 crashes=1",
                          "L1' 2 3 4 sent=4 crashes=1"});
}

static void send_waiting_for_memory(void **state)
{
    SCENARIO(.set_up = fill_memory, .victim = send_medium_patiently, .cue = ack,
             .outcomes = {"L1' L2' L3' sent=3 crashes=1", "L2' L3' sent=3 acked=1 crashes=1",
                          "L2' L3' 4 sent=4 acked=1 crashes=1"});
}

static void reserve_memory(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = reserve_and_commit,
             .outcomes = {"1 sent=1 crashes=1", "1 R sent=1 crashes=1"});
}

static void commit_reservation(void **state)
{
    SCENARIO(.victim = commit_less, .blocked = FOR_MESSAGE,
             .outcomes = {"R crashes=1", "1 sent=1 crashes=1"});
}

static void commit_tracked_reservation(void **state)
{
    SCENARIO(.victim = commit_with_ticket, .outcomes = {"R crashes=1", "1 sent=1 crashes=1"});
}

static void unreserve_memory(void **state)
{
    SCENARIO(.victim = give_back, .blocked = FOR_MEMORY, .outcomes = {"R crashes=1", "crashes=1"});
}

static void drop_write(void **state)
{
    SCENARIO(.config = TINY(.full_mode = SHMQ_FULL_DROP_WRITE), .set_up = fill_queue,
             .victim = send_small,
             .outcomes = {"1 2 3 sent=3 crashes=1", "1 2 3 sent=4 dropped=1 crashes=1"});
}

static void drop_newest(void **state)
{
    SCENARIO(.config = TINY(.full_mode = SHMQ_FULL_DROP_NEWEST), .set_up = fill_queue,
             .victim = send_small,
             .outcomes = {"1 2 3 sent=3 crashes=1", "1 2 R sent=3 dropped=1 crashes=1",
                          "1 2 sent=3 dropped=1 crashes=1", "1 2 4 sent=4 dropped=1 crashes=1"});
}

static void drop_oldest(void **state)
{
    SCENARIO(.config = TINY(.full_mode = SHMQ_FULL_DROP_OLDEST), .set_up = fill_queue,
             .victim = send_medium,
             .outcomes = {"1 2 3 sent=3 crashes=1", "2 3 R sent=3 dropped=1 crashes=1",
                          "2 3 sent=3 dropped=1 crashes=1", "2 3 4 sent=4 dropped=1 crashes=1"});
}

static void offer_taken(void **state)
{
    SCENARIO(.config = TINY(.capacity = 0), .victim = send_medium_patiently, .cue = take_one,
             .outcomes = {"crashes=1", "R crashes=1", "L1' sent=1 crashes=1"});
}

static void offer_withdrawn(void **state)
{
    SCENARIO(.config = TINY(.capacity = 0), .victim = send_small_patiently, .blocked = FOR_MESSAGE,
             .undone = true, .outcomes = {"R crashes=1", "crashes=1"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(send_in_slot),
        TEST(send_behind_another),
        TEST(send_in_fragmented_arena),
        TEST(send_past_slot_in_use),
        TEST(send_in_revoked_slot),
        TEST(send_outside_lock),
        TEST(send_batch),
        TEST(send_batch_in_slots),
        TEST(send_batch_as_places_come_free),
        TEST(send_waiting_for_place),
        TEST(send_waiting_for_memory),
        TEST(reserve_memory),
        TEST(commit_reservation),
        TEST(commit_tracked_reservation),
        TEST(unreserve_memory),
        TEST(drop_write),
        TEST(drop_newest),
        TEST(drop_oldest),
        TEST(offer_taken),
        TEST(offer_withdrawn),
    };
    return RUN_SWEEPS(tests);
}
