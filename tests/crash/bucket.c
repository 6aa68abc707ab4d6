/* A process killed or stopped at every point of taking tokens from a bucket. */
#include "crash/engine/sweep.h"
#include "patterns/support.h"

enum {
    BURST = 4,
    VICTIMS_WEIGHT = 3,
};

#define TOKEN_NS SHMQ_MS(100)

static const char *name;

/* In a trial. */
static shmq_limiter *handle;
static int64_t created_ns;
static uint64_t *granted; /* shared */

static void check_rate(void)
{
    assert_in_range(*granted, 0, BURST + (now_ns() - created_ns) / TOKEN_NS);
}

static bool acquire(uint64_t weight, int64_t timeout_ns)
{
    int rc;
    STEPPED(rc = shmq_limiter_acquire(handle, weight, timeout_ns));
    if (rc == SHMQ_ETIMEDOUT)
        return false;
    assert_ok(rc);
    *granted += weight;
    check_rate();
    return true;
}

static void acquire_all_there_is(void)
{
    int64_t began_ns = now_ns();
    while (acquire(1, SHMQ_NOWAIT))
        continue;
    assert_in_range(now_ns() - began_ns, 0, OVERRUN_MAX);
}

static void take_tokens(const void *timeout_ns)
{
    assert_ok(shmq_limiter_open(name, NULL, &handle));
    victim_arm();
    acquire(VICTIMS_WEIGHT, *(const int64_t *)timeout_ns);
    shmq_limiter_close(handle);
}

static void begin(void)
{
    granted = shared_memory(sizeof *granted);
    created_ns = now_ns();
    shmq_limiter_unlink(name);
    assert_ok(shmq_limiter_create(name, LIMITER(.rate = (double)SHMQ_MS(1000) / TOKEN_NS,
                                                .burst = BURST, .flags = way.flags)));
    handle = open_limiter(name, NULL);
}

/* The victim leaves no debt but its tokens, and no place in the line. */
static void finish(void)
{
    acquire_all_there_is();
    if (way.signal == SIGSTOP)
        victim_resume();
    assert_true(acquire(1, RECOVERY_MAX));
    simtime_pass(BURST * TOKEN_NS);
    assert_true(acquire(BURST, SHMQ_NOWAIT));
    assert_false(acquire(1, SHMQ_NOWAIT));
    assert_int_equal(limiter_status(name)->participant_count, 1);
}

static void full_trial(const void *unused)
{
    begin();
    victim_start(take_tokens, &(int64_t){SHMQ_NOWAIT});
    bool returned = victim_strike(way.signal);
    uint64_t taken = BURST - limiter_status(name)->available;
    assert_true(taken == VICTIMS_WEIGHT || (taken == 0 && !returned));
    if (way.signal == SIGKILL)
        *granted = taken;
    finish();
}

static void waiting_trial(const void *unused)
{
    begin();
    assert_true(acquire(BURST - VICTIMS_WEIGHT + 1, SHMQ_NOWAIT));
    victim_start(take_tokens, &(int64_t){2 * TOKEN_NS});
    if (victim_strike(way.signal) && way.signal == SIGKILL) {
        assert_int_equal(limiter_status(name)->available, 0);
        *granted += VICTIMS_WEIGHT;
    }
    finish();
}

static void acquire_tokens(void **state)
{
    name = unique_name();
    sweep_each_way(__func__, "a rival takes all", full_trial, NULL);
}

static void acquire_tokens_waiting(void **state)
{
    name = unique_name();
    sweep_each_way(__func__, "a rival takes all", waiting_trial, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(acquire_tokens),
        TEST(acquire_tokens_waiting),
    };
    return RUN_SWEEPS(tests);
}
