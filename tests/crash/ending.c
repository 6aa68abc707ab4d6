/* A process killed or stopped at every point of completing or aborting a channel. */
#include "crash/channel/scenario.h"

static void complete_by_name(void)
{
    victim_arm();
    complete(NULL);
}

static void complete_by_writer(void)
{
    my_writer();
    victim_arm();
    complete_as_writer("no more");
}

static void abort_by_name(void)
{
    victim_arm();
    abort_channel("stop");
}

static void complete_channel(void **state)
{
    SCENARIO(.victim = complete_by_name, .blocked = FOR_MESSAGE, .outcomes = {"", "completed"});
}

static void complete_with_error(void **state)
{
    SCENARIO(.set_up = fill_queue, .victim = complete_by_writer, .blocked = FOR_PLACE,
             .outcomes = {"1 2 3 sent=3 crashes=1", "1 2 3 sent=3 crashes=1 completed:no more"});
}

static void complete_while_awaited(void **state)
{
    SCENARIO(.victim = complete_by_writer, .blocked = FOR_END,
             .outcomes = {"crashes=1", "crashes=1 completed:no more"});
}

static void abort_full_channel(void **state)
{
    SCENARIO(.set_up = fill_queue, .victim = abort_by_name, .blocked = FOR_PLACE,
             .outcomes = {"1 2 3 sent=3", "1 2 3 sent=3 aborted:stop"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(complete_channel),
        TEST(complete_with_error),
        TEST(complete_while_awaited),
        TEST(abort_full_channel),
    };
    return RUN_SWEEPS(tests);
}
