/* The token bucket. */
#include "patterns/support.h"

#define ONE_AN_HOUR (1 / 3600.0)

static void a_bucket_starts_with_its_burst(void **state)
{
    const char *name = new_limiter(LIMITER(.rate = ONE_AN_HOUR, .burst = 5));
    shmq_limiter *l = open_limiter(name, NULL);
    assert_int_equal(limiter_status(name)->available, 5);
    assert_ok(shmq_limiter_acquire(l, 3, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_limiter_acquire(l, 3, SHMQ_MS(5)));
    assert_int_equal(limiter_status(name)->available, 2);
    assert_ok(shmq_limiter_acquire(l, 2, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_limiter_acquire(l, 1, SHMQ_NOWAIT));
    assert_rc(SHMQ_EINVAL, shmq_limiter_acquire(l, 6, SHMQ_FOREVER));
    assert_rc(SHMQ_EINVAL, shmq_limiter_release(l, 1));
}

static void an_idle_bucket_saves_no_more_than_its_burst(void **state)
{
    const char *name = new_limiter(LIMITER(.rate = 1000, .burst = 2));
    shmq_limiter *l = open_limiter(name, NULL);
    sleep_ns(SHMQ_MS(30));
    int64_t began_ns = now_ns();
    for (int i = 0; i < 22; i++)
        assert_ok(shmq_limiter_acquire(l, 1, PATIENCE));
    assert_true(now_ns() - began_ns >= SHMQ_MS(20));
}

static void the_delay_counts_the_waiters_and_a_killed_one_takes_nothing(void **state)
{
    const int64_t hour_ns = SHMQ_MS(3600 * 1000LL);
    const char *name = new_limiter(LIMITER(.rate = ONE_AN_HOUR, .burst = 3));
    shmq_limiter *l = open_limiter(name, NULL);
    int64_t delay_ns;
    assert_ok(shmq_limiter_acquire(l, 2, SHMQ_NOWAIT));
    assert_ok(shmq_limiter_delay(l, 1, &delay_ns));
    assert_int_equal(delay_ns, 0);

    pid_t heavy = start_waiter(name, 3);
    assert_rc(SHMQ_ETIMEDOUT, shmq_limiter_acquire(l, 1, SHMQ_NOWAIT));
    assert_ok(shmq_limiter_delay(l, 1, &delay_ns));
    assert_in_range(delay_ns, 3 * hour_ns - 2 * PATIENCE, 3 * hour_ns + 2);
    child_kill(heavy);
    assert_ok(shmq_limiter_acquire(l, 1, PATIENCE));
}

enum {
    TAKERS = 8,
    GRANTS = 250, /* each */
    RATE = 5000,
    BURST = 20,
};

/* A grant was made at some moment between its two times. */
struct grant {
    int64_t asked_ns, got_ns;
    uint64_t weight;
};

struct taker {
    const char *name;
    struct grant *grants;
    uint64_t weight;
};

static void take_tokens(const void *argument)
{
    const struct taker *taker = argument;
    shmq_limiter *l = open_limiter(taker->name, NULL);
    for (struct grant *grant = taker->grants; grant < taker->grants + GRANTS; grant++) {
        grant->asked_ns = now_ns();
        assert_ok(shmq_limiter_acquire(l, taker->weight, PATIENCE));
        grant->got_ns = now_ns();
        grant->weight = taker->weight;
    }
}

static void check_span(const struct grant *grants, int64_t from_ns, int64_t to_ns)
{
    uint64_t given = 0;
    for (const struct grant *grant = grants; grant < grants + TAKERS * GRANTS; grant++)
        if (grant->asked_ns >= from_ns && grant->got_ns <= to_ns)
            given += grant->weight;
    assert_in_range(given, 0, BURST + RATE * (to_ns - from_ns) / SHMQ_MS(1000));
}

static void eight_processes_never_exceed_burst_plus_rate_times_time(void **state)
{
    const char *name = new_limiter(LIMITER(.rate = RATE, .burst = BURST));
    struct grant *grants = shared_memory(sizeof *grants * TAKERS * GRANTS);
    pid_t takers[TAKERS];
    int64_t began_ns = now_ns();
    for (int i = 0; i < TAKERS; i++)
        takers[i] = child_start(take_tokens, &(struct taker){name, grants + i * GRANTS, 1 + i % 2});
    for (int i = 0; i < TAKERS; i++)
        child_join(takers[i]);

    assert_int_equal(limiter_status(name)->acquired, TAKERS * GRANTS * 3 / 2);
    for (int i = 0; i < TAKERS * GRANTS; i++) {
        check_span(grants, began_ns, grants[i].got_ns);
        check_span(grants, grants[i].asked_ns, grants[i].asked_ns + SHMQ_MS(20));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_bucket_starts_with_its_burst),
        TEST(an_idle_bucket_saves_no_more_than_its_burst),
        TEST(the_delay_counts_the_waiters_and_a_killed_one_takes_nothing),
        TEST(eight_processes_never_exceed_burst_plus_rate_times_time),
    };
    return RUN_TESTS(tests);
}
