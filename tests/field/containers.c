/* Channels and PID namespaces. Each contained child is pid 1, so all their pids are equal. */
#include "field/traffic.h"
#include "patterns/support.h"

#include <unistd.h>

#define SHARED(...) CONFIG(.flags = SHMQ_CONTAINERS, __VA_ARGS__)

/* A namespace's pid 1 cannot stop itself, so these children wait to be killed instead. */
static _Atomic bool *ready;

static void stay(void)
{
    assert_int_equal(getpid(), 1);
    *ready = true;
    for (;;)
        pause();
}

static pid_t start_container(child_body *body, const void *argument)
{
    ready = shared_memory(sizeof *ready);
    pid_t child = child_start_contained(body, argument);
    WAIT_UNTIL(*ready);
    return child;
}

static void lease_one(const void *name)
{
    shmq_msg msg;
    assert_ok(shmq_recv(open_reader(name), &msg, PATIENCE));
    stay();
}

static void a_stream_passes_between_equal_pids(void **state)
{
    for (uint64_t capacity = 0; capacity <= 64; capacity += 64) {
        struct traffic *t = new_traffic(new_channel(SHARED(.capacity = capacity)));
        pid_t reader = child_start_contained(traffic_read, t);
        pid_t writer = child_start_contained(traffic_write, t);
        await_progress(t);
        const shmq_status *status = status_of(t->name);
        assert_int_equal(status->participant_count, 2);
        for (size_t i = 0; i < 2; i++)
            assert_true(status->participants[i].alive && status->participants[i].pid == 1);
        finish_traffic(t, writer, reader);
    }
}

static void of_equal_pids_only_the_dead_one_loses_its_lease(void **state)
{
    struct ends c = open_ends(SHARED());
    send_words(c.w, "a b c");
    start_container(lease_one, c.name);
    pid_t middle = start_container(lease_one, c.name);
    start_container(lease_one, c.name);
    child_kill(middle);
    assert_int_equal(status_of(c.name)->orphaned, 1);
    assert_int_equal(take(c.r, "b").deliveries, 2);
    assert_int_equal(drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL)).freed, 0);
    assert_int_equal(status_of(c.name)->leased, 3);
    assert_int_equal(status_of(c.name)->crashes, 1);
}

static void keep_reserving(const void *name)
{
    shmq_writer *w = open_writer(name);
    *ready = true;
    for (shmq_buffer buffer;;) {
        assert_ok(shmq_reserve(w, 1024, &buffer, SHMQ_FOREVER));
        assert_ok(shmq_unreserve(w, &buffer));
    }
}

static bool stops_with_the_lock(const char *name, pid_t child, size_t row)
{
    child_continue(child);
    sleep_ns(100000);
    child_stop(child);
    return status_of(name)->participants[row].holds_lock;
}

/* With a robust mutex, the kernel takes a dying waiter for the holder if their ids are equal. */
static void a_waiters_death_does_not_free_the_lock_of_an_equal_pid(void **state)
{
    const char *name = new_channel(SHARED());
    shmq_writer *w = open_writer(name);
    pid_t holder = start_container(keep_reserving, name);
    pid_t waiter = start_container(keep_reserving, name);
    child_stop(waiter);
    WAIT_UNTIL(!stops_with_the_lock(name, waiter, 2));
    child_stop(holder);
    WAIT_UNTIL(stops_with_the_lock(name, holder, 1));
    child_continue(waiter);
    await_sleep(waiter);
    child_kill(waiter);
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(w, "a", 1, SHMQ_MS(100)));

    child_kill(holder);
    assert_true(status_of(name)->needs_repair);
    assert_ok(shmq_send(w, "a", 1, PATIENCE));
    assert_delivers(open_reader(name), "a");
    assert_int_equal(status_of(name)->reserved, 0);
}

static void be_a_second_reader(const void *name)
{
    shmq_reader *r;
    assert_rc(SHMQ_EBUSY, shmq_reader_open(name, NULL, &r));
}

static void a_single_end_is_not_shared_with_an_equal_pid(void **state)
{
    const char *name = new_channel(CONFIG(.flags = SHMQ_CONTAINERS | SHMQ_SINGLE_READER));
    send_words(open_writer(name), "a");
    pid_t first = start_container(lease_one, name);
    child_join(child_start_contained(be_a_second_reader, name));
    child_kill(first);
    start_container(lease_one, name);
}

static void assert_refused(int rc)
{
    assert_rc(SHMQ_ENAMESPACE, rc);
    assert_contains(shmq_last_error(), "--containers");
}

static void be_refused(const void *name)
{
    shmq_writer *w;
    shmq_reader *r;
    assert_refused(shmq_writer_open(name, WRITER_OPTIONS(.create = SHARED()), &w));
    assert_refused(shmq_reader_open(name, NULL, &r));
    assert_refused(shmq_complete(name, NULL));
    assert_refused(shmq_wait(name, NULL, SHMQ_NOWAIT));
    assert_refused(shmq_drain(name, NULL, NULL));
    assert_refused(shmq_remove(name, 0));
}

static const char *ordinary_channel_with(const char *words)
{
    const char *name = new_channel(CONFIG(.max_deliveries = 0));
    shmq_writer *w = open_writer(name);
    send_words(w, words);
    close_writer(w);
    return name;
}

static void an_ordinary_channel_refuses_other_containers_and_the_host(void **state)
{
    const char *name = ordinary_channel_with("a");
    child_stop(start_container(lease_one, name));
    child_join(child_start_contained(be_refused, name));
    be_refused(name);
    assert_int_equal(drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_DRY_RUN)).crashed, 0);
    assert_true(status_of(name)->participants[0].alive);
}

static void an_ordinary_channel_accepts_a_restarted_container(void **state)
{
    const char *name = ordinary_channel_with("a");
    for (int restarts = 0; restarts < 20; restarts++)
        child_kill(start_container(lease_one, name));
    assert_int_equal(take(open_reader(name), "a").deliveries, 21);
}

static bool dies_with_a_lock(const char *name)
{
    child_kill(start_container(keep_reserving, name));
    return status_of(name)->needs_repair;
}

static void it_does_so_even_if_the_old_one_died_with_a_lock(void **state)
{
    const char *name = ordinary_channel_with("a");
    WAIT_UNTIL(dies_with_a_lock(name));
    start_container(lease_one, name);
    assert_false(status_of(name)->needs_repair);
    assert_int_equal(status_of(name)->reserved, 0);
}

static void keep_knocking(const void *name)
{
    for (shmq_writer *w;; *ready = true)
        assert_refused(shmq_writer_open(name, NULL, &w));
}

static void a_refused_container_does_not_turn_away_those_who_belong(void **state)
{
    struct ends c = open_ends(NULL);
    start_container(keep_knocking, c.name);
    for (int round = 0; round < 3000; round++)
        close_writer(open_writer(c.name));
}

static _Atomic int *inside;

static void keep_entering(const void *name)
{
    *ready = true;
    for (int entries = 0; entries < 300;) {
        shmq_writer *w;
        int rc = shmq_writer_open(name, NULL, &w);
        if (rc != SHMQ_OK) {
            assert_refused(rc);
            sleep_ns(50000);
            continue;
        }
        assert_int_equal(++*inside, 1);
        sleep_ns(50000);
        --*inside;
        shmq_writer_close(w);
        entries++;
    }
}

static void containers_that_race_for_an_ordinary_channel_are_never_both_in(void **state)
{
    const char *name = new_channel(NULL);
    inside = shared_memory(sizeof *inside);
    pid_t racers[3];
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        racers[i] = start_container(keep_entering, name);
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        child_join(racers[i]);
}

static void receive_until_stopped(const void *name)
{
    shmq_reader *r = open_reader(name);
    shmq_msg msg;
    *ready = true;
    assert_rc(SHMQ_EFAILED, shmq_recv(r, &msg, SHMQ_FOREVER));
}

static void the_host_can_abort_or_remove_a_containers_ordinary_channel(void **state)
{
    for (int removes = 0; removes <= 1; removes++) {
        const char *name = new_channel(NULL);
        pid_t reader = start_container(receive_until_stopped, name);
        assert_ok(removes ? shmq_remove(name, SHMQ_REMOVE_FORCE) : shmq_abort(name, "stop"));
        child_join(reader);
    }
}

static void use_a_topic_and_a_limiter(const void *names)
{
    const char *const *name = names;
    open_topic(name[0], NULL);
    assert_ok(shmq_limiter_acquire(open_limiter(name[1], NULL), 1, SHMQ_NOWAIT));
    shmq_limiter *waiter = open_limiter(name[1], NULL);
    *ready = true;
    assert_rc(SHMQ_EFAILED, shmq_limiter_acquire(waiter, 1, PATIENCE));
}

static void the_host_can_remove_a_containers_limiter_but_not_its_topic(void **state)
{
    const char *names[] = {new_topic(), new_limiter(LIMITER(.slots = 1))};
    pid_t user = start_container(use_a_topic_and_a_limiter, names);
    assert_refused(shmq_topic_remove(names[0], SHMQ_REMOVE_FORCE));
    assert_ok(shmq_limiter_remove(names[1], SHMQ_REMOVE_FORCE));
    child_join(user);
    assert_ok(shmq_topic_remove(names[0], SHMQ_REMOVE_FORCE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stream_passes_between_equal_pids),
        TEST(of_equal_pids_only_the_dead_one_loses_its_lease),
        TEST(a_waiters_death_does_not_free_the_lock_of_an_equal_pid),
        TEST(a_single_end_is_not_shared_with_an_equal_pid),
        TEST(an_ordinary_channel_refuses_other_containers_and_the_host),
        TEST(an_ordinary_channel_accepts_a_restarted_container),
        TEST(it_does_so_even_if_the_old_one_died_with_a_lock),
        TEST(a_refused_container_does_not_turn_away_those_who_belong),
        TEST(containers_that_race_for_an_ordinary_channel_are_never_both_in),
        TEST(the_host_can_abort_or_remove_a_containers_ordinary_channel),
        TEST(the_host_can_remove_a_containers_limiter_but_not_its_topic),
    };
    return RUN_TESTS(tests);
}
