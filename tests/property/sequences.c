/*
 * Random sequences of calls, on channels with random settings. Every result, and all of stat's
 * figures after every step, must be the reference queue's. A sequence follows from its seed alone.
 */
#include "property/world.h"
#include "support/random.h"
#include "support/simulation.h"

#include <inttypes.h>

enum {
    STEPS = 300,
};

struct world world;

static uint64_t seed;
static int step;

static const struct {
    void (*run)(void);
    size_t weight;
} steps[] = {
    {step_send, 30},
    {step_reserve, 8},
    {step_commit, 10},
    {step_unreserve, 2},
    {step_flush, 2},
    {step_receive, 30},
    {step_ack, 20},
    {step_hand_back, 15},
    {step_renew, 5},
    {step_replace_writer, 2},
    {step_replace_reader, 4},
    {step_pass_time, 8},
    {step_drain, 5},
    {step_repair, 2},
    {step_end, 1},
    {step_send_with_options, 15},
};

size_t below(size_t bound)
{
    return random_next(&world.random) % bound;
}

void assert_is(const shmq_msg *msg, const struct message *m)
{
    assert_int_equal(msg->id, m->id);
    assert_int_equal(msg->tag, m->tag);
    assert_int_equal(msg->size, m->size);
    assert_int_equal((uintptr_t)msg->data % 64, 0);
    assert_true(has_pattern(msg->data, msg->size, m->tag));
}

static shmq_config random_config(shmq_full_mode mode, bool rendezvous)
{
    static const uint64_t max_sizes[] = {100, 320, 1024, LARGEST};
    shmq_config c = SHMQ_CONFIG_INIT;
    c.full_mode = mode;
    c.capacity = rendezvous ? 0 : 1 + below(below(2) ? 4 : 40);
    c.spare_slots = 1 + below(below(2) ? 4 : 20);
    c.max_size = max_sizes[below(COUNT_OF(max_sizes))];
    c.memory = rendezvous || below(2) ? 2 << 20 : (c.max_size / 64 + 1) * 64 * (1 + below(4));
    c.max_deliveries = below(4);
    c.lease_ns = below(2) ? LEASE_PERIODS * PERIOD_NS - PERIOD_NS / 2 : 0;
    c.writers = below(4) ? 0 : 1 + below(4);
    c.flags = below(4) ? 0 : SHMQ_CONTAINERS;
    c.format = below(4) ? 0 : 1;
    c.max_delayed = c.format == 1 || rendezvous ? 0 : 1 + below(10);
    c.max_participants = WRITER_COUNT + READER_COUNT;
    return c;
}

/* Each sequence has weights of its own, so that some channels run full and others empty. */
static void take_steps(void)
{
    size_t ends[COUNT_OF(steps)];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        ends[i] = total += steps[i].weight * (i ? below(5) : 1 + below(4));
    for (step = 1; step <= STEPS; step++) {
        size_t choice = below(total);
        size_t i = 0;
        while (choice >= ends[i])
            i++;
        steps[i].run();
        free_the_outlived();
        compare_status();
    }
    step = 0;
}

static void end_world(void *unused)
{
    if (step)
        print_error("at step %d: SHMQ_SEED=%" PRIu64 " SHMQ_SEQUENCES=1 repeats this\n", step,
                    seed);
    for (size_t i = 0; i < WRITER_COUNT; i++)
        shmq_writer_close(world.writers[i].handle);
    for (size_t i = 0; i < READER_COUNT; i++)
        shmq_reader_close(world.readers[i].handle);
    shmq_unlink(world.name);
    world = (struct world){.name = world.name};
    step = 0;
}

static void run_sequences(shmq_full_mode mode, bool rendezvous)
{
    world.name = unique_name();
    defer(end_world, &world);
    uint64_t first = setting("SHMQ_SEED", 1);
    uint64_t count = setting("SHMQ_SEQUENCES", setting("SHMQ_SOAK", 0) ? 1000 : 100);
    for (seed = first; seed < first + count; seed++) {
        simulate_reboot();
        world.random = seed << 3 | mode << 1 | rendezvous;
        world.q.config = random_config(mode, rendezvous);
        assert_ok(shmq_create(world.name, &world.q.config));
        for (size_t i = 0; i < WRITER_COUNT; i++)
            writer_begin(&world.writers[i]);
        for (size_t i = 0; i < READER_COUNT; i++)
            assert_ok(shmq_reader_open(world.name, NULL, &world.readers[i].handle));
        take_steps();
        end_world(NULL);
    }
    print_message("%" PRIu64 " sequences of %d steps\n", count, STEPS);
}

static void a_waiting_channel_matches_the_reference(void **state)
{
    run_sequences(SHMQ_FULL_WAIT, false);
}

static void so_does_drop_write(void **state)
{
    run_sequences(SHMQ_FULL_DROP_WRITE, false);
}

static void so_does_drop_newest(void **state)
{
    run_sequences(SHMQ_FULL_DROP_NEWEST, false);
}

static void so_does_drop_oldest(void **state)
{
    run_sequences(SHMQ_FULL_DROP_OLDEST, false);
}

static void so_does_a_rendezvous(void **state)
{
    run_sequences(SHMQ_FULL_WAIT, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_waiting_channel_matches_the_reference),
        TEST(so_does_drop_write),
        TEST(so_does_drop_newest),
        TEST(so_does_drop_oldest),
        TEST(so_does_a_rendezvous),
    };
    return RUN_TESTS(tests);
}
