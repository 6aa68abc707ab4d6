/* The policy of spinning, on a model of a machine: no clock is read, so every run is the same. */
#include "wait/spin_budget.h"
#include "os/minmax.h"
#include "support/fixture.h"
#include "support/random.h"

#include <math.h>

#define US            NS_PER_US
#define START_NS      (1000 * NS_PER_S)
#define RUN_NS        (2 * NS_PER_S)
#define SLEEP_COST_NS (8 * US) /* of the processor */
#define HANDLING_NS   100      /* of one message */
#define SLICE_NS      (3 * NS_PER_MS)

struct side {
    struct spin_budget budget;
    bool never_spins;
    int64_t began_ns, limit_ns; /* of its present wait */
    int64_t cpu_ns;
    uint64_t messages;
};

static struct side new_side(bool never_spins)
{
    struct side side = {.never_spins = never_spins};
    spin_budget_init(&side.budget);
    return side;
}

static void begin_wait(struct side *side, int64_t now_ns)
{
    side->began_ns = now_ns;
    side->limit_ns = side->never_spins ? 0 : spin_budget_limit_ns(&side->budget, now_ns);
}

static bool is_spinning(const struct side *side, int64_t at_ns)
{
    return at_ns < side->began_ns + side->limit_ns;
}

/* Returns when the side has the message that was sent at sent_ns. */
static int64_t end_wait(struct side *side, int64_t sent_ns, int64_t waking_ns)
{
    bool found = is_spinning(side, sent_ns);
    int64_t spun_ns = found ? sent_ns - side->began_ns : side->limit_ns;
    int64_t stopped_ns = side->began_ns + spun_ns, woke_ns = sent_ns + waking_ns;
    side->cpu_ns += spun_ns;
    if (side->limit_ns)
        spin_budget_spun(&side->budget, spun_ns, found, stopped_ns);
    if (found)
        return sent_ns;
    side->cpu_ns += SLEEP_COST_NS;
    spin_budget_slept(&side->budget, woke_ns - stopped_ns, side->messages, woke_ns);
    return woke_ns;
}

/* ---- Traffic that does not wait for its reader ---- */

enum pattern {
    EVEN,
    AT_RANDOM,
    IN_FIVES,
    STALLING, /* even, but the writer loses a time slice now and then */
};

static int64_t next_gap_ns(enum pattern pattern, int64_t mean_ns, uint64_t number, uint64_t *seed)
{
    switch (pattern) {
    case AT_RANDOM:
        return (int64_t)(-log((double)(1 + random_next(seed) % 10000) / 10000) * (double)mean_ns);
    case IN_FIVES:
        return number % 5 ? 2 * HANDLING_NS : 5 * mean_ns;
    case STALLING:
        return random_next(seed) % 500 ? mean_ns : SLICE_NS;
    default:
        return mean_ns;
    }
}

/* Returns the reader's processor time. */
static int64_t read_traffic(struct side *reader, int64_t *now_ns, enum pattern pattern,
                            int64_t rate, int64_t waking_ns)
{
    uint64_t seed = 1;
    reader->cpu_ns = 0;
    for (int64_t sent_ns = *now_ns, end_ns = *now_ns + RUN_NS; sent_ns < end_ns;) {
        sent_ns += next_gap_ns(pattern, NS_PER_S / rate, reader->messages++, &seed);
        if (sent_ns > *now_ns) {
            begin_wait(reader, *now_ns);
            *now_ns = end_wait(reader, sent_ns, waking_ns);
        }
        *now_ns += HANDLING_NS;
        reader->cpu_ns += HANDLING_NS;
    }
    return reader->cpu_ns;
}

static void assert_thrifty(struct side reader, int64_t now_ns, enum pattern pattern, int64_t rate,
                           int64_t waking_ns, int64_t extra_ns)
{
    struct side sleeper = new_side(true);
    int64_t start_ns = now_ns;
    int64_t least_ns = read_traffic(&sleeper, &start_ns, pattern, rate, waking_ns);
    int64_t used_ns = read_traffic(&reader, &now_ns, pattern, rate, waking_ns);
    if (used_ns - extra_ns > least_ns * 5 / 4)
        fail_msg("pattern %d at %lld a second, woken in %lld ns: %.2f times a sleeper's time",
                 pattern, (long long)rate, (long long)waking_ns,
                 (double)used_ns / (double)least_ns);
}

/* A new handle's first trials may take 2 ms more. */
static void steady_traffic_costs_little_more_than_sleeping(void **state)
{
    for (enum pattern pattern = EVEN; pattern <= STALLING; pattern++)
        for (int64_t rate = 1000; rate <= 100000; rate += rate / 3)
            for (int64_t waking_ns = 10 * US; waking_ns <= 90 * US; waking_ns *= 3)
                assert_thrifty(new_side(false), START_NS, pattern, rate, waking_ns, 2 * NS_PER_MS);
}

static void a_reader_that_is_seldom_woken_spins_only_once(void **state)
{
    struct side reader = new_side(false);
    int64_t now_ns = START_NS;
    int64_t used_ns = read_traffic(&reader, &now_ns, EVEN, 100, 30 * US);
    assert_int_equal(used_ns, SPIN_USUAL_NS + reader.messages * (SLEEP_COST_NS + HANDLING_NS));
}

static void dense_traffic_rests_only_for_a_moment(void **state)
{
    struct side reader = new_side(false), sleeper = new_side(true);
    int64_t now_ns = START_NS;
    assert_true(read_traffic(&reader, &now_ns, STALLING, 300000, 30 * US) >
                read_traffic(&sleeper, &now_ns, STALLING, 300000, 30 * US) * 3 / 2);
}

/* ---- Two peers that answer each other ---- */

struct machine {
    int64_t waking_ns;
    bool stacks_cores; /* a woken core runs only once the waker's stops, or has had its slice */
    int64_t stall_every_ns;
};

struct rally {
    struct side sides[2];
    int64_t now_ns;
};

static struct rally new_rally(void)
{
    return (struct rally){{new_side(false), new_side(false)}, START_NS};
}

/* Returns the percentage of the time that went to answers that needed no wake-up. */
static int64_t play(struct rally *rally, struct machine machine, int64_t work_ns, int64_t for_ns)
{
    int64_t *now_ns = &rally->now_ns, awake_ns = 0, start_ns = *now_ns, stalled_ns = *now_ns;
    begin_wait(&rally->sides[1], *now_ns);
    for (unsigned turn = 0; *now_ns < start_ns + for_ns; turn ^= 1) {
        struct side *sender = &rally->sides[turn], *receiver = &rally->sides[turn ^ 1];
        if (machine.stall_every_ns && *now_ns > stalled_ns + machine.stall_every_ns)
            stalled_ns = *now_ns += SLICE_NS;
        *now_ns += work_ns;
        begin_wait(sender, *now_ns);
        receiver->messages++;
        awake_ns += is_spinning(receiver, *now_ns) ? work_ns : 0;
        int64_t held_off_ns = machine.stacks_cores ? MIN(sender->limit_ns, SLICE_NS) : 0;
        *now_ns = end_wait(receiver, *now_ns, held_off_ns + machine.waking_ns);
    }
    return 100 * awake_ns / (*now_ns - start_ns);
}

/* Each has been reading steady traffic, and so is resting, and they are out of step. */
static struct rally resting_rally(void)
{
    struct rally rally = new_rally();
    read_traffic(&rally.sides[0], &rally.now_ns, EVEN, 20000, 30 * US);
    read_traffic(&rally.sides[1], &rally.now_ns, AT_RANDOM, 7000, 30 * US);
    return rally;
}

static void assert_awake_working(struct rally rally, struct machine machine, int64_t work_ns,
                                 int64_t percent)
{
    assert_in_range(play(&rally, machine, work_ns, RUN_NS), percent, 100);
}

static void assert_awake(struct rally rally, struct machine machine, int64_t percent)
{
    static const int64_t works_ns[] = {150, 1 * US, 5 * US, 10 * US};
    for (size_t i = 0; i < COUNT_OF(works_ns); i++)
        assert_awake_working(rally, machine, works_ns[i], percent);
}

static void quick_answers_never_sleep(void **state)
{
    struct rally rally = new_rally();
    assert_int_equal(play(&rally, (struct machine){.waking_ns = 30 * US}, 150, RUN_NS), 100);
}

static void answering_peers_stay_awake(void **state)
{
    assert_awake(new_rally(), (struct machine){.waking_ns = 30 * US}, 97);
}

static void they_climb_out_of_a_rest(void **state)
{
    assert_awake(resting_rally(), (struct machine){.waking_ns = 30 * US}, 90);
}

static void they_do_so_when_waking_takes_longer_than_the_usual_spin(void **state)
{
    for (int64_t waking_ns = 60 * US; waking_ns <= 240 * US; waking_ns *= 2) {
        struct machine slow = {.waking_ns = waking_ns};
        assert_awake_working(resting_rally(), slow, 1 * US, 85);
        /* Slower answers must rest now and then, to be measured. Nine in ten still need no wake-up.
         */
        assert_awake_working(resting_rally(), slow, 5 * US, 33);
    }
}

static void they_do_so_when_the_spin_itself_keeps_the_peer_from_running(void **state)
{
    assert_awake(resting_rally(), (struct machine){.waking_ns = 30 * US, .stacks_cores = true}, 90);
}

/* The stalls and the spins that end them take up to a fifth of the time. */
static void they_do_so_after_every_stall(void **state)
{
    assert_awake(new_rally(), (struct machine){30 * US, false, 30 * NS_PER_MS}, 85);
    assert_awake_working(new_rally(), (struct machine){30 * US, true, 30 * NS_PER_MS}, 150, 75);
    assert_awake_working(new_rally(), (struct machine){30 * US, true, 30 * NS_PER_MS}, 5 * US, 45);
}

static void what_answers_earned_is_soon_forgotten(void **state)
{
    struct rally rally = new_rally();
    play(&rally, (struct machine){.waking_ns = 30 * US}, 5 * US, RUN_NS);
    for (int64_t rate = 25000; rate <= 100000; rate *= 2)
        assert_thrifty(rally.sides[0], rally.now_ns, EVEN, rate, 30 * US, 100 * NS_PER_MS);
}

/* ---- Yielding the core ---- */

struct turn {
    int64_t takes_ns;
    uint64_t messages;
};

/* Returns the thousandths of the time that went to yields. */
static int64_t yielding_share(struct turn turn, int64_t stall_every_ns)
{
    struct side side = new_side(false);
    int64_t now_ns = START_NS, stalled_ns = START_NS, yielded_ns = 0;
    while (now_ns < START_NS + 10 * RUN_NS) {
        int64_t away_ns = turn.takes_ns;
        if (stall_every_ns && now_ns > stalled_ns + stall_every_ns) {
            stalled_ns = now_ns;
            away_ns += SLICE_NS;
        }
        bool yields = spin_budget_may_yield(&side.budget, now_ns);
        now_ns += away_ns;
        if (yields) {
            spin_budget_yielded(&side.budget, away_ns, turn.messages, now_ns);
            yielded_ns += away_ns;
        }
    }
    return 1000 * yielded_ns / (now_ns - START_NS);
}

/* A publisher and its subscribers take over a millisecond to fill and empty default channels. */
static void long_yields_to_busy_peers_never_pause(void **state)
{
    assert_int_equal(yielding_share((struct turn){1500 * US, 1024}, 0), 1000);
    assert_int_equal(yielding_share((struct turn){4 * SLICE_NS, 65536}, 0), 1000);
}

static void nor_does_the_odd_stall_make_them(void **state)
{
    assert_int_equal(yielding_share((struct turn){500 * US, 1024}, 400 * NS_PER_MS), 1000);
}

static void strangers_are_given_about_a_hundredth_of_the_time(void **state)
{
    assert_in_range(yielding_share((struct turn){SLICE_NS, 1}, 0), 9, 11);
    assert_in_range(yielding_share((struct turn){SLICE_NS, 1024}, 0), 9, 16);
}

static void a_long_stop_pauses_yielding_for_at_most_a_second(void **state)
{
    struct side side = new_side(false);
    spin_budget_yielded(&side.budget, 60 * NS_PER_S, 0, START_NS);
    spin_budget_yielded(&side.budget, SLICE_NS, 0, START_NS + SLICE_NS);
    assert_false(spin_budget_may_yield(&side.budget, START_NS + SLICE_NS));
    assert_true(spin_budget_may_yield(&side.budget, START_NS + NS_PER_S));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(steady_traffic_costs_little_more_than_sleeping),
        TEST(a_reader_that_is_seldom_woken_spins_only_once),
        TEST(dense_traffic_rests_only_for_a_moment),
        TEST(quick_answers_never_sleep),
        TEST(answering_peers_stay_awake),
        TEST(they_climb_out_of_a_rest),
        TEST(they_do_so_when_waking_takes_longer_than_the_usual_spin),
        TEST(they_do_so_when_the_spin_itself_keeps_the_peer_from_running),
        TEST(they_do_so_after_every_stall),
        TEST(what_answers_earned_is_soon_forgotten),
        TEST(long_yields_to_busy_peers_never_pause),
        TEST(nor_does_the_odd_stall_make_them),
        TEST(strangers_are_given_about_a_hundredth_of_the_time),
        TEST(a_long_stop_pauses_yielding_for_at_most_a_second),
    };
    return RUN_TESTS(tests);
}
