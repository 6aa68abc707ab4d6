/* The weighted semaphore, and what it shares with the bucket: seats, the line and removal. */
#include "patterns/support.h"

#include <bsd/stdlib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static void weights_add_up_to_the_limit(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 5));
    shmq_limiter *a = open_limiter(name, NULL);
    shmq_limiter *b = open_limiter(name, NULL);
    assert_ok(shmq_limiter_acquire(a, 2, SHMQ_NOWAIT));
    assert_ok(shmq_limiter_acquire(a, 1, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_limiter_acquire(b, 3, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_limiter_acquire(b, 3, SHMQ_MS(5)));
    assert_ok(shmq_limiter_release(a, 1));
    assert_ok(shmq_limiter_acquire(b, 3, SHMQ_NOWAIT));

    const shmq_limiter_status *status = limiter_status(name);
    assert_int_equal(status->in_use, 5);
    assert_int_equal(status->available, 0);
    assert_int_equal(status->acquired, 6);
    assert_int_equal(status->participant_count, 2);
    assert_int_equal(status->participants[1].holding, 3);
    assert_int_equal(status->participants[1].pid, getpid());
}

static void weights_that_can_never_be_had_are_refused(void **state)
{
    shmq_limiter *l = open_limiter(new_limiter(LIMITER(.slots = 3)), NULL);
    assert_rc(SHMQ_EINVAL, shmq_limiter_acquire(l, 0, SHMQ_FOREVER));
    assert_rc(SHMQ_EINVAL, shmq_limiter_acquire(l, 4, SHMQ_FOREVER));
    assert_contains(shmq_last_error(), "must be 1 to 3");
    assert_ok(shmq_limiter_acquire(l, 2, SHMQ_NOWAIT));
    assert_rc(SHMQ_EINVAL, shmq_limiter_acquire(l, 2, SHMQ_FOREVER));
    assert_rc(SHMQ_EINVAL, shmq_limiter_release(l, 3));
    assert_rc(SHMQ_EINVAL, shmq_limiter_release(l, 0));
    assert_rc(SHMQ_EINVAL, shmq_limiter_delay(l, 1, &(int64_t){0}));
    assert_rc(SHMQ_EINVAL, shmq_limiter_acquire(NULL, 1, SHMQ_NOWAIT));
}

static void settings_that_make_no_sense_are_refused(void **state)
{
    const shmq_limiter_config *bad[] = {
        NULL,
        LIMITER(.slots = 1, .rate = 1),
        LIMITER(.slots = 1, .burst = 1),
        LIMITER(.slots = UINT64_MAX),
        LIMITER(.rate = -1),
        LIMITER(.rate = __builtin_nan("")),
        LIMITER(.rate = __builtin_inf()),
        LIMITER(.rate = 1e-12),
        LIMITER(.slots = 1, .max_participants = 4097),
        LIMITER(.slots = 1, .flags = SHMQ_SINGLE_READER),
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_rc(SHMQ_EINVAL, shmq_limiter_create(unique_name(), bad[i]));
}

static void light_requests_wait_behind_a_heavy_one(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 4));
    shmq_limiter *l = open_limiter(name, NULL);
    assert_ok(shmq_limiter_acquire(l, 1, SHMQ_NOWAIT));
    pid_t heavy = start_waiter(name, 4);
    assert_rc(SHMQ_ETIMEDOUT, shmq_limiter_acquire(l, 1, SHMQ_NOWAIT));
    pid_t light = start_waiter(name, 1);
    assert_ok(shmq_limiter_release(l, 1));
    child_join(heavy);
    child_join(light);
}

static void a_killed_or_stopped_waiter_holds_nobody_up(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 2));
    shmq_limiter *l = open_limiter(name, NULL);
    shmq_limiter *other = open_limiter(name, NULL);
    assert_ok(shmq_limiter_acquire(l, 1, SHMQ_NOWAIT));
    child_kill(start_waiter(name, 2));
    assert_ok(shmq_limiter_acquire(other, 1, PATIENCE));
    assert_ok(shmq_limiter_release(other, 1));

    pid_t stopped = start_waiter(name, 2);
    child_stop(stopped);
    /* It may have been stopped inside the lock, where it does hold everybody up. */
    while (shmq_limiter_acquire(other, 1, SHMQ_MS(2000)) != SHMQ_OK) {
        assert_contains(shmq_last_error(), "may be stopped");
        child_continue(stopped);
        sleep_ns(SHMQ_MS(1));
        child_stop(stopped);
    }
    assert_ok(shmq_limiter_release(other, 1));
    assert_ok(shmq_limiter_release(l, 1));
    child_continue(stopped);
    child_join(stopped);
}

struct waiting_thread {
    shmq_limiter *l;
    int rc;
};

static void *acquire_two(void *argument)
{
    struct waiting_thread *t = argument;
    t->rc = shmq_limiter_acquire(t->l, 2, PATIENCE);
    return NULL;
}

static void a_canceled_acquire_takes_nothing_and_lets_the_next_in(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 2));
    shmq_cancel *token = new_token();
    shmq_limiter *holder = open_limiter(name, NULL);
    struct waiting_thread waiter = {open_limiter(name, token), 0};
    assert_ok(shmq_limiter_acquire(holder, 1, SHMQ_NOWAIT));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, acquire_two, &waiter), 0);
    WAIT_UNTIL(limiter_status(name)->waiting == 1);
    shmq_cancel_fire(token);
    pthread_join(thread, NULL);

    assert_rc(SHMQ_ECANCELED, waiter.rc);
    assert_rc(SHMQ_ECANCELED, shmq_limiter_acquire(waiter.l, 1, SHMQ_NOWAIT));
    assert_ok(shmq_limiter_acquire(holder, 1, SHMQ_NOWAIT));
    assert_int_equal(limiter_status(name)->acquired, 2);
}

/* The best of several, since a loaded machine can delay any one. */
static void a_killed_holders_weight_returns_within_250_ms(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 3));
    int64_t best_ns = PATIENCE;
    for (uint64_t round = 1; round <= 5 && best_ns > SHMQ_MS(250); round++) {
        pid_t holder = child_start_holding(acquire_and_hold, &(struct claim){name, 2});
        pid_t waiter = start_waiter(name, 3);
        int64_t killed_ns = now_ns();
        child_kill(holder);
        WAIT_UNTIL(limiter_status(name)->acquired == 5 * round);
        best_ns = now_ns() - killed_ns;
        child_join(waiter);
        assert_int_equal(limiter_status(name)->crashes, round);
    }
    assert_in_range(best_ns, 0, SHMQ_MS(250));
}

static void stat_shows_a_crash_and_recovers_nothing(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 3, .max_participants = 1));
    pid_t dead = child_crash(acquire_and_hold, &(struct claim){name, 2});
    for (int look = 0; look < 2; look++) {
        const shmq_limiter_status *status = limiter_status(name);
        assert_int_equal(status->orphaned, 2);
        assert_int_equal(status->crashes, 1);
        assert_int_equal(status->participants[0].pid, dead);
        assert_false(status->participants[0].alive);
    }
    assert_ok(shmq_limiter_acquire(open_limiter(name, NULL), 3, SHMQ_NOWAIT));
    assert_rc(SHMQ_EBUSY, shmq_limiter_open(name, NULL, &(shmq_limiter *){NULL}));
}

enum {
    STORM_SLOTS = 7,
    STORM_WORKERS = 6,
};

/* Byte i of using is worker i's weight, so that one atomic change sees all the others. */
struct storm {
    const char *name;
    _Atomic uint64_t using;
    _Atomic uint64_t rounds;
    _Atomic bool exceeded;
};

struct stormer {
    struct storm *storm;
    int index;
};

static void use_slots_for_ever(const void *argument)
{
    const struct stormer *self = argument;
    struct storm *storm = self->storm;
    shmq_limiter *l = open_limiter(storm->name, NULL);
    for (;;) {
        uint64_t weight = 1 + arc4random_uniform(STORM_SLOTS);
        uint64_t mine = weight << 8 * self->index;
        assert_ok(shmq_limiter_acquire(l, weight, PATIENCE));
        uint64_t all = atomic_fetch_add(&storm->using, mine) + mine;
        if (all % 255 > STORM_SLOTS) /* the sum of its bytes */
            storm->exceeded = true;
        storm->rounds++;
        if (weight == 1)
            sched_yield();
        atomic_fetch_sub(&storm->using, mine);
        assert_ok(shmq_limiter_release(l, weight));
    }
}

static void run_storm(uint32_t flags)
{
    struct storm *storm = shared_memory(sizeof *storm);
    storm->name = new_limiter(LIMITER(.slots = STORM_SLOTS, .flags = flags));
    pid_t workers[STORM_WORKERS];
    for (int i = 0; i < STORM_WORKERS; i++)
        workers[i] = child_start(use_slots_for_ever, &(struct stormer){storm, i});
    for (uint64_t kills = setting("SHMQ_STORM_KILLS", 30); kills > 0; kills--) {
        uint64_t rounds = storm->rounds;
        WAIT_UNTIL(storm->rounds > rounds + 100);
        int i = (int)arc4random_uniform(STORM_WORKERS);
        child_stop(workers[i]); /* so that its weight leaves the record before it is free */
        atomic_fetch_and(&storm->using, ~((uint64_t)0xff << 8 * i));
        child_kill(workers[i]);
        workers[i] = child_start(use_slots_for_ever, &(struct stormer){storm, i});
    }
    for (int i = 0; i < STORM_WORKERS; i++)
        child_stop(workers[i]);
    assert_false(storm->exceeded);
    storm->using = 0;
    for (int i = 0; i < STORM_WORKERS; i++)
        child_kill(workers[i]);
    assert_ok(shmq_limiter_acquire(open_limiter(storm->name, NULL), STORM_SLOTS, PATIENCE));
}

static void weights_in_use_never_exceed_the_limit_under_a_kill_storm(void **state)
{
    run_storm(0);
    run_storm(SHMQ_CONTAINERS);
}

static void use_parents_handle(const void *l)
{
    assert_rc(SHMQ_EFORKED, shmq_limiter_release((shmq_limiter *)l, 1));
    shmq_limiter_close((shmq_limiter *)l);
}

static void a_forked_child_cannot_release_its_parents_slots(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 1));
    shmq_limiter *l = open_limiter(name, NULL);
    assert_ok(shmq_limiter_acquire(l, 1, SHMQ_NOWAIT));
    child_join(child_start(use_parents_handle, l));
    assert_int_equal(limiter_status(name)->in_use, 1);
}

static void wait_until_removed(const void *name)
{
    assert_rc(SHMQ_EFAILED, shmq_limiter_acquire(open_limiter(name, NULL), 1, PATIENCE));
    assert_contains(shmq_last_error(), "removed");
}

static int is_named(void *name, const char *listed)
{
    return strcmp(name, listed) == 0;
}

static void removal_is_refused_while_in_use_and_forcing_it_ends_waits(void **state)
{
    const char *name = new_limiter(LIMITER(.slots = 1));
    assert_ok(shmq_limiter_acquire(open_limiter(name, NULL), 1, SHMQ_NOWAIT));
    pid_t waiter = child_start(wait_until_removed, name);
    WAIT_UNTIL(limiter_status(name)->waiting == 1);
    assert_rc(SHMQ_EBUSY, shmq_limiter_remove(name, 0));
    assert_int_equal(shmq_limiter_list(is_named, (void *)name), 1);
    assert_ok(shmq_limiter_remove(name, SHMQ_REMOVE_FORCE));
    child_join(waiter);
    assert_int_equal(shmq_limiter_list(is_named, (void *)name), 0);
    assert_rc(SHMQ_ENOENT, shmq_limiter_remove(name, 0));
}

static void use_whatever_it_gives(const char *name)
{
    shmq_limiter_status *status;
    shmq_limiter *l;
    if (shmq_limiter_stat(name, 0, &status) == SHMQ_OK) {
        assert_true(status->in_use <= status->config->slots);
        shmq_limiter_status_free(status);
    }
    if (shmq_limiter_open(name, NULL, &l) == SHMQ_OK) {
        if (shmq_limiter_acquire(l, 1, SHMQ_MS(1)) == SHMQ_OK && shmq_limiter_settings(l)->slots)
            assert_ok(shmq_limiter_release(l, 1));
        shmq_limiter_close(l);
    }
    assert_ok(shmq_limiter_remove(name, SHMQ_REMOVE_FORCE));
}

static void damage_to_any_word_neither_crashes_nor_hangs(void **state)
{
    const shmq_limiter_config *configs[] = {LIMITER(.slots = 2, .max_participants = 2),
                                            LIMITER(.rate = 10, .max_participants = 2)};
    const uint64_t words[] = {UINT64_MAX, INT64_MAX, (uint64_t)INT64_MIN};
    const char *name = unique_name();
    for (size_t trial = 0; trial < COUNT_OF(configs) * COUNT_OF(words); trial++) {
        for (off_t at = 0; at < 512 + 128; at += 8) {
            shmq_limiter *bystander;
            shmq_limiter_options options = {sizeof options, .create = configs[trial % 2]};
            assert_ok(shmq_limiter_open(name, &options, &bystander));
            overwrite_word("shmq-limit.", name, at, words[trial / 2]);
            use_whatever_it_gives(name);
            shmq_limiter_close(bystander);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(weights_add_up_to_the_limit),
        TEST(weights_that_can_never_be_had_are_refused),
        TEST(settings_that_make_no_sense_are_refused),
        TEST(light_requests_wait_behind_a_heavy_one),
        TEST(a_killed_or_stopped_waiter_holds_nobody_up),
        TEST(a_canceled_acquire_takes_nothing_and_lets_the_next_in),
        TEST(a_killed_holders_weight_returns_within_250_ms),
        TEST(stat_shows_a_crash_and_recovers_nothing),
        TEST(weights_in_use_never_exceed_the_limit_under_a_kill_storm),
        TEST(a_forked_child_cannot_release_its_parents_slots),
        TEST(removal_is_refused_while_in_use_and_forcing_it_ends_waits),
        TEST(damage_to_any_word_neither_crashes_nor_hangs),
    };
    return RUN_TESTS(tests);
}
