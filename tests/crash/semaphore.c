/* A process killed or stopped at every point of each use of a weighted semaphore. */
#include "crash/engine/sweep.h"
#include "patterns/support.h"

enum {
    SLOTS = 4,
    SURVIVOR = 0,
    VICTIM = 1,
};

struct operation {
    void (*set_up)(void); /* by the survivor, which holds 1 */
    void (*victim)(void);
    void (*cue)(void);      /* by the survivor, if the operation goes to sleep */
    uint64_t before, after; /* the victim's weight */
};

static const char *name;
static const struct operation *operation;

/* In a trial. Each process counts a weight from after its acquire until before its release. */
static uint64_t *held; /* by SURVIVOR and VICTIM; shared */
static int me;
static shmq_limiter *handle;
static pid_t victim_pid;
static int64_t struck_ns;
static bool victim_had_returned;

static void attach(void)
{
    int rc;
    STEPPED(rc = shmq_limiter_open(name, NULL, &handle));
    assert_ok(rc);
}

static void detach(void)
{
    held[me] = 0;
    STEPPED(shmq_limiter_close(handle));
    handle = NULL;
}

static bool acquire(uint64_t weight, int64_t timeout_ns)
{
    int rc;
    int64_t began_ns = now_ns();
    STEPPED(rc = shmq_limiter_acquire(handle, weight, timeout_ns));
    assert_true(me == VICTIM || now_ns() - began_ns < timeout_ns + OVERRUN_MAX);
    if (rc == SHMQ_ETIMEDOUT)
        return false;
    assert_ok(rc);
    held[me] += weight;
    assert_in_range(held[SURVIVOR] + held[VICTIM], 1, SLOTS);
    return true;
}

static void release(uint64_t weight)
{
    int rc;
    held[me] -= weight;
    STEPPED(rc = shmq_limiter_release(handle, weight));
    assert_ok(rc);
}

static void acquire_all_there_is(void)
{
    while (held[me] < SLOTS && acquire(1, SHMQ_NOWAIT))
        continue;
}

/* ---- The trials ---- */

static void act_and_leave(const void *unused)
{
    me = VICTIM;
    handle = NULL;
    if (operation->before) {
        attach();
        assert_true(acquire(operation->before, SHMQ_NOWAIT));
    }
    operation->victim();
    detach();
}

static void begin(void)
{
    held = shared_memory(2 * sizeof *held);
    shmq_limiter_unlink(name);
    assert_ok(shmq_limiter_create(
        name, LIMITER(.slots = SLOTS, .flags = way.flags, .max_participants = 2)));
    attach();
    assert_true(acquire(1, SHMQ_NOWAIT));
    if (operation->set_up)
        operation->set_up();
    victim_pid = victim_start(act_and_leave, NULL);
}

static void strike(void)
{
    victim_had_returned = victim_strike(way.signal);
    struck_ns = now_ns();
    if (way.signal == SIGKILL)
        held[VICTIM] = 0;
}

static uint64_t victims_weight(void)
{
    const shmq_limiter_status *s = limiter_status(name);
    for (size_t i = 0; i < s->participant_count; i++)
        if (s->participants[i].pid == victim_pid)
            return s->participants[i].holding;
    return 0;
}

/* Every slot and every seat comes back. */
static void finish(void)
{
    if (way.signal == SIGSTOP)
        victim_resume();
    simtime_pass(struck_ns + RECOVERY_MAX - now_ns());
    if (held[SURVIVOR])
        release(1);
    acquire_all_there_is();
    assert_int_equal(held[SURVIVOR], SLOTS);
    const shmq_limiter_status *s = limiter_status(name);
    assert_int_equal(s->in_use, SLOTS);
    assert_int_equal(s->participant_count, 1);
    assert_int_equal(s->waiting, 0);
}

static void greedy_trial(const void *unused)
{
    begin();
    victim_on_sleep(operation->cue);
    strike();
    uint64_t weight = victims_weight();
    assert_true(weight == operation->after ||
                (weight == operation->before && !victim_had_returned));
    acquire_all_there_is();
    if (way.signal == SIGSTOP) {
        simtime_pass(SHMQ_MS(1500)); /* so that a stopped waiter is passed over */
        acquire_all_there_is();
    }
    finish();
}

static void blocked_trial(const void *unused)
{
    begin();
    simtime_during_next_sleep(strike);
    bool granted = acquire(SLOTS - 1, 2 * RECOVERY_MAX);
    assert_int_not_equal(struck_ns, 0);
    assert_int_equal(granted, way.signal == SIGKILL || victims_weight() == 0);
    assert_true(!granted || now_ns() - struck_ns <= RECOVERY_MAX);
    if (victim_had_returned && !simtime_sleep_was_signalled())
        fail_msg("the operation sent no wake-up");
    finish();
}

#define OPERATION(...) run(__func__, &(struct operation){__VA_ARGS__})

static void run(const char *title, const struct operation *given)
{
    name = unique_name();
    operation = given;
    sweep_each_way(title, "a rival takes all", greedy_trial, NULL);
    if (operation->before && !operation->after)
        sweep_each_way(title, "a peer is blocked", blocked_trial, NULL);
}

/* ---- The operations ---- */

static void hold_three(const void *unused)
{
    attach();
    assert_ok(shmq_limiter_acquire(handle, 3, SHMQ_NOWAIT));
}

static void leave_dead_holder(void)
{
    crash_after(hold_three, NULL);
}

static void release_one(void)
{
    release(1);
}

static void open_it(void)
{
    victim_arm();
    attach();
}

static void acquire_two(void)
{
    victim_arm();
    acquire(2, SHMQ_NOWAIT);
}

static void acquire_three_patiently(void)
{
    victim_arm();
    acquire(3, SHMQ_MS(10));
}

static void release_two(void)
{
    victim_arm();
    release(2);
}

static void close_it(void)
{
    victim_arm();
    detach();
}

static void take_dead_holders_seat(void **state)
{
    OPERATION(.set_up = leave_dead_holder, .victim = open_it);
}

static void acquire_slots(void **state)
{
    OPERATION(.victim = acquire_two, .before = 1, .after = 3);
}

static void acquire_slots_waiting(void **state)
{
    OPERATION(.victim = acquire_three_patiently, .cue = release_one, .before = 1, .after = 4);
}

static void release_slots(void **state)
{
    OPERATION(.victim = release_two, .before = 2);
}

static void close_holding_slots(void **state)
{
    OPERATION(.victim = close_it, .before = 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(take_dead_holders_seat), TEST(acquire_slots),       TEST(acquire_slots_waiting),
        TEST(release_slots),          TEST(close_holding_slots),
    };
    return RUN_SWEEPS(tests);
}
