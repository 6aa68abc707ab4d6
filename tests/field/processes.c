/* Who is alive: hosts of crashes, reused pids, zombies, forks, threads, and jobs that run long. */
#include "support/peers.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void die_holding(const void *name)
{
    shmq_msg msg;
    shmq_buffer buffer;
    shmq_reader *r = open_reader(name);
    assert_ok(shmq_reserve(open_writer(name), 1024, &buffer, SHMQ_NOWAIT));
    assert_ok(shmq_recv(r, &msg, SHMQ_NOWAIT));
    _exit(0);
}

static void a_table_of_two_rows_outlasts_a_thousand_crashes(void **state)
{
    enum {
        DEATHS = 250
    };
    for (uint32_t flags = 0; flags <= SHMQ_CONTAINERS; flags += SHMQ_CONTAINERS) {
        const char *name =
            new_channel(CONFIG(.capacity = 1, .spare_slots = 1, .max_size = 1024, .memory = 1024,
                               .max_participants = 2, .max_deliveries = 0, .flags = flags));
        shmq_writer *w = open_writer(name);
        send_words(w, "a");
        close_writer(w);
        for (int i = 0; i < DEATHS; i++)
            child_join(child_start(die_holding, name));
        assert_int_equal(take(open_reader(name), "a").deliveries, DEATHS + 1);
        assert_int_equal(status_of(name)->crashes, 2 * DEATHS);
        assert_ok(send_pattern(open_writer(name), 1024, 0, SHMQ_NOWAIT));
    }
}

/* ---- Reused pids, in a namespace where the test chooses them ---- */

static bool choose_next_pid(pid_t pid)
{
    int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);
    bool chosen = fd >= 0 && dprintf(fd, "%d", pid - 1) > 0;
    close(fd);
    return chosen;
}

static void be_a_stranger(const void *unused)
{
    child_hold();
}

static void keep_locking(const void *name)
{
    shmq_reader *r = open_reader(name);
    child_hold();
    for (shmq_msg msg;;)
        shmq_recv(r, &msg, SHMQ_NOWAIT);
}

static bool dies_with_lock_and_lease(const char *name, pid_t *pid)
{
    *pid = child_start_holding(keep_locking, name);
    child_continue(*pid);
    sleep_ns(SHMQ_MS(1));
    child_kill(*pid);
    return status_of(name)->needs_repair && status_of(name)->orphaned;
}

static pid_t die_with_the_lock(const char *name)
{
    pid_t pid;
    WAIT_UNTIL(dies_with_lock_and_lease(name, &pid));
    return pid;
}

static const char *reused_channel;

static void reuse_pids(const void *possible)
{
    *(bool *)possible = choose_next_pid(100);
    if (!*(bool *)possible)
        return;
    const char *name = reused_channel;
    shmq_reader *r = open_reader(name);
    send_words(open_writer(name), "a");
    pid_t dead = die_with_the_lock(name);
    assert_true(choose_next_pid(dead));
    assert_int_equal(child_start_holding(be_a_stranger, NULL), dead);
    assert_false(participant_of(name, dead)->alive);
    shmq_msg msg = take(r, "a");
    assert_ok(shmq_release(r, &msg));

    /* A successor that attaches under the same pid inherits neither the lease nor the blame. */
    child_kill(dead);
    dead = die_with_the_lock(name);
    assert_true(choose_next_pid(dead));
    assert_int_equal(child_start_holding(hold_one, name), dead);
    assert_int_equal(drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_DISCARD)).freed, 0);
    assert_true(participant_of(name, dead)->alive);
    assert_int_equal(participant_of(name, dead)->holding, 1);
}

static void a_reused_pid_keeps_neither_a_lease_nor_a_lock_alive(void **state)
{
    bool *possible = shared_memory(sizeof *possible);
    reused_channel = new_channel(CONFIG(.max_deliveries = 0));
    child_join(child_start_contained(reuse_pids, possible));
    if (!*possible)
        skip_because("/proc/sys/kernel/ns_last_pid cannot be written");
}

/* ---- Zombies ---- */

static void make_zombie(pid_t child)
{
    siginfo_t info;
    kill(child, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT), 0);
}

static void a_zombie_keeps_no_lock_reservation_or_single_end(void **state)
{
    for (uint32_t flags = 0; flags <= SHMQ_CONTAINERS; flags += SHMQ_CONTAINERS) {
        const char *name = new_channel(
            CONFIG(.max_size = 1024, .memory = 1024, .flags = flags | SHMQ_SINGLE_WRITER));
        make_zombie(stopped_with_lock(name, SHMQ_ROLE_WRITER));
        make_zombie(child_start_holding(hold_reservation, name));
        assert_false(status_of(name)->participants[0].alive);
        assert_ok(send_pattern(open_writer(name), 1024, 0, SHMQ_NOWAIT));
    }
}

static struct lease {
    pthread_t first_thread;
    shmq_reader *r;
    shmq_msg msg;
} lease;

static void *ack_after_the_first_thread(void *unused)
{
    pthread_join(lease.first_thread, NULL);
    child_hold();
    assert_ok(shmq_ack(lease.r, &lease.msg));
    _exit(0);
}

static void leave_it_to_a_thread(const void *name)
{
    lease = (struct lease){.first_thread = pthread_self(), .r = open_reader(name)};
    lease.msg = take(lease.r, "a");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, ack_after_the_first_thread, NULL), 0);
    pthread_exit(NULL);
}

/* Such a process shows as a zombie in /proc. */
static void a_process_whose_first_thread_has_exited_is_alive(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    pid_t child = child_start_holding(leave_it_to_a_thread, c.name);
    assert_int_equal(drain(c.name, NULL).crashed, 0);
    child_continue(child);
    child_join(child);
    assert_int_equal(status_of(c.name)->acked, 1);
}

/* ---- Forks ---- */

static int lifeline[2];

static void cut_lifeline(void *unused)
{
    close(lifeline[0]);
    close(lifeline[1]);
}

/* Leave children that outlive this process, and last until the test ends. */
static void *keep_forking(void *done)
{
    for (int i = 0; i < 60; i++) {
        char byte;
        if (fork() == 0)
            _exit(close(lifeline[1]) || read(lifeline[0], &byte, 1));
    }
    *(_Atomic bool *)done = true;
    return NULL;
}

static void open_while_a_thread_forks(const void *name)
{
    _Atomic bool done = false;
    pthread_t thread;
    shmq_reader *r = open_reader(name);
    int fd;
    assert_ok(shmq_reader_fd(r, &fd));
    take(r, "a");
    assert_int_equal(pthread_create(&thread, NULL, keep_forking, &done), 0);
    for (int handles = 0; handles < 200 && !done; handles++)
        open_writer(name);
    pthread_join(thread, NULL);
    child_hold();
}

static void no_child_keeps_its_dead_parent_alive_whenever_it_was_forked(void **state)
{
    assert_int_equal(pipe(lifeline), 0);
    defer(cut_lifeline, lifeline);
    for (int round = 0; round < 3; round++) {
        const char *name = new_channel(NULL);
        shmq_writer *w = open_writer(name);
        send_words(w, "a");
        close_writer(w);
        child_crash(open_while_a_thread_forks, name);
        assert_int_equal(drain(name, NULL).requeued, 1);
        assert_int_equal(status_of(name)->participant_count, 0);
    }
}

static void daemonize_after_opening(const void *name)
{
    shmq_reader *inherited = open_reader(name);
    shmq_msg msg = take(inherited, "a");
    if (fork() != 0)
        return;
    assert_rc(SHMQ_EFORKED, shmq_ack(inherited, &msg));
    shmq_reader *own = open_reader(name);
    close_reader(inherited);
    msg = take(own, "a");
    assert_int_equal(msg.deliveries, 2);
    assert_ok(shmq_ack(own, &msg));
}

static void a_daemon_opens_again_and_gets_what_its_parent_held(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_join(child_start(daemonize_after_opening, c.name));
    assert_ok(shmq_flush(c.w, PATIENCE));
    assert_int_equal(status_of(c.name)->acked, 1);
}

/* ---- Threads ---- */

struct relay {
    struct ends c;
    shmq_buffer buffer;
    shmq_msg msg;
    unsigned turn;
};

/* Each call is made by a thread of its own, which then exits. */
static void *make_next_call(void *argument)
{
    struct relay *relay = argument;
    int fd;
    int rc = SHMQ_OK;
    switch (relay->turn++ % 8) {
    case 0:
        rc = shmq_reader_open(relay->c.name, NULL, &relay->c.r);
        break;
    case 1:
        rc = shmq_reader_fd(relay->c.r, &fd);
        break;
    case 2:
        rc = shmq_reserve(relay->c.w, 200, &relay->buffer, PATIENCE);
        break;
    case 3:
        rc = shmq_commit(relay->c.w, &relay->buffer, PATIENCE);
        break;
    case 4:
        rc = shmq_recv(relay->c.r, &relay->msg, PATIENCE);
        break;
    case 5:
        rc = shmq_renew(relay->c.r, &relay->msg);
        break;
    case 6:
        rc = shmq_ack(relay->c.r, &relay->msg);
        break;
    default:
        shmq_reader_close(relay->c.r);
    }
    return (void *)(intptr_t)rc;
}

static void handles_leases_and_reservations_pass_from_thread_to_thread(void **state)
{
    struct relay relay = {.c = open_ends(NULL)};
    while (relay.turn < 8 * 50) {
        pthread_t thread;
        void *rc;
        assert_int_equal(pthread_create(&thread, NULL, make_next_call, &relay), 0);
        pthread_join(thread, &rc);
        assert_ok((int)(intptr_t)rc);
        shmq_drain_report report = drain(relay.c.name, NULL);
        assert_int_equal(report.crashed + report.locks_repaired, 0);
    }
    assert_int_equal(status_of(relay.c.name)->acked, 50);
}

/* ---- Slow jobs ---- */

#define LEASE SHMQ_MS(300)

static void expect_the_neglected_one(const void *name)
{
    shmq_reader *r = open_reader(name);
    shmq_msg msg = take(r, "neglected");
    assert_ok(shmq_ack(r, &msg));
    assert_rc(SHMQ_ECLOSED, shmq_recv(r, &msg, PATIENCE));
}

static void a_slow_job_keeps_the_lease_that_it_renews_and_no_other(void **state)
{
    struct ends c = open_ends(CONFIG(.lease_ns = LEASE));
    send_words(c.w, "slow neglected");
    assert_ok(shmq_writer_complete(c.w, NULL));
    int64_t began_ns = now_ns();
    shmq_msg slow = take(c.r, "slow");
    shmq_msg neglected = take(c.r, "neglected");
    pid_t rival = child_start(expect_the_neglected_one, c.name);
    for (int64_t renewed_ns = began_ns; renewed_ns < began_ns + 5 * LEASE;) {
        sleep_ns(LEASE / 30);
        int64_t asked_ns = now_ns();
        int rc = shmq_renew(c.r, &slow);
        if (rc == SHMQ_ESTALE && now_ns() - renewed_ns >= LEASE)
            skip_because("the machine stalled for a whole lease");
        assert_ok(rc);
        renewed_ns = asked_ns;
    }
    assert_ok(shmq_ack(c.r, &slow));
    assert_rc(SHMQ_ESTALE, shmq_ack(c.r, &neglected));
    child_join(rival);
    assert_int_equal(status_of(c.name)->redelivered, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_table_of_two_rows_outlasts_a_thousand_crashes),
        TEST(a_reused_pid_keeps_neither_a_lease_nor_a_lock_alive),
        TEST(a_zombie_keeps_no_lock_reservation_or_single_end),
        TEST(a_process_whose_first_thread_has_exited_is_alive),
        TEST(no_child_keeps_its_dead_parent_alive_whenever_it_was_forked),
        TEST(a_daemon_opens_again_and_gets_what_its_parent_held),
        TEST(handles_leases_and_reservations_pass_from_thread_to_thread),
        TEST(a_slow_job_keeps_the_lease_that_it_renews_and_no_other),
    };
    return RUN_TESTS(tests);
}
