/* A process killed or stopped at every point of attaching to a channel, and of leaving it. */
#include "crash/channel/scenario.h"

static void open_as_writer(void)
{
    victim_arm();
    attach_writer();
}

static void open_as_reader(void)
{
    victim_arm();
    attach_reader();
}

static void close_reserving(void)
{
    assert_ok(reserve(1024));
    victim_arm();
    detach_writer();
}

static void close_having_sent(void)
{
    queue_one();
    victim_arm();
    detach_writer();
}

static void close_idle(void)
{
    my_writer();
    victim_arm();
    detach_writer();
}

static void close_holding_two(void)
{
    assert_ok(get_batch(2, SHMQ_NOWAIT));
    victim_arm();
    detach_reader();
}

static void queue_two(void)
{
    put_some(2);
}

/* A writer that got as far as leaving is counted once, and one that did not is a crash. */
static void check_writer_counted_once(void)
{
    const shmq_status *s = status_of(book->name);
    assert_int_equal(s->writers_finished + s->crashes, 1);
    assert_int_equal(s->state == SHMQ_STATE_DONE, s->writers_finished || book->completed);
}

static void attach_as_writer(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = open_as_writer,
             .outcomes = {"1 sent=1", "1 sent=1 crashes=1"});
}

static void attach_as_reader(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = open_as_reader,
             .outcomes = {"1 sent=1", "1 sent=1 crashes=1"});
}

static void close_with_reservation(void **state)
{
    SCENARIO(.victim = close_reserving, .blocked = FOR_MEMORY,
             .outcomes = {"R crashes=1", "R", ""});
}

static void close_with_message_queued(void **state)
{
    SCENARIO(.victim = close_having_sent, .outcomes = {"1 sent=1 crashes=1", "1 sent=1"});
}

static void close_last_writer(void **state)
{
    SCENARIO(.config = TINY(.writers = 1), .victim = close_idle, .blocked = FOR_MESSAGE,
             .check = check_writer_counted_once, .outcomes = {"crashes=1", "", "completed"});
}

static void close_with_leases(void **state)
{
    SCENARIO(.set_up = queue_two, .victim = close_holding_two, .blocked = FOR_MESSAGE,
             .outcomes = {"L1' L2' sent=2 crashes=1", "L1' L2' sent=2", "1' L2' sent=2",
                          "1' 2' sent=2"});
}

static void set_trouble(void)
{
    shmq_reader *r = my_reader();
    victim_arm();
    STEPPED(shmq_reader_set_trouble(r, "no database"));
}

static void check_trouble_is_gone(void)
{
    open_reader(book->name); /* in the victim's record, if that is free */
    const shmq_status *s = status_of(book->name);
    for (size_t i = 0; i < s->participant_count; i++)
        assert_string_equal(s->participants[i].trouble, "");
}

static void report_trouble(void **state)
{
    SCENARIO(.set_up = queue_one, .victim = set_trouble, .check = check_trouble_is_gone,
             .outcomes = {"1 sent=1 crashes=1"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(attach_as_writer),       TEST(attach_as_reader),
        TEST(close_with_reservation), TEST(close_with_message_queued),
        TEST(close_last_writer),      TEST(close_with_leases),
        TEST(report_trouble),
    };
    return RUN_SWEEPS(tests);
}
