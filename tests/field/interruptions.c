/*
 * Waits whose sleeps are cut short: by a storm of signals, and on a kernel without futex_waitv.
 * Every test runs each kind of wait under each condition, side by side in children.
 */
#include "support/peers.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum {
    WAITV_SYSCALL = 449,
};

#define TIMEOUT SHMQ_MS(300)

/* ---- Conditions ---- */

static _Atomic unsigned signals_caught;

static void count_signal(int number)
{
    signals_caught++;
}

static void start_signals(int flags)
{
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = flags};
    assert_int_equal(sigaction(SIGALRM, &action, NULL), 0);
    assert_int_equal(setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL), 0);
    WAIT_UNTIL(signals_caught > 0);
}

/* As an old kernel does with ENOSYS, and a container's filter with whatever it is set to. */
static bool refuse_waitv(int error)
{
    return refuse_system_call(WAITV_SYSCALL, error) &&
           syscall(WAITV_SYSCALL, NULL, 0, 0, NULL, 0) == -1 && errno == error;
}

static const struct condition {
    bool signals;
    int signal_flags;
    int waitv_error;
} conditions[] = {
    {.signals = true},       {.signals = true, .signal_flags = SA_RESTART},
    {.waitv_error = ENOSYS}, {.waitv_error = EPERM},
    {.waitv_error = EACCES}, {.signals = true, .waitv_error = ENOSYS},
};

static void try_filter(const void *works)
{
    *(bool *)works = refuse_waitv(ENOSYS);
}

static bool filters_work(void)
{
    bool *works = shared_memory(sizeof *works);
    child_join(child_start(try_filter, works));
    if (!*works)
        print_message("no seccomp filters here, so futex_waitv cannot be taken away\n");
    return *works;
}

/* ---- Waits: on an empty channel for a reader, and on a full one for a writer ---- */

static const char *quiet_channel;

typedef int wait_call(const char *name, shmq_cancel *token, int64_t timeout_ns);

static int in_recv(const char *name, shmq_cancel *token, int64_t timeout_ns)
{
    shmq_msg msg;
    return shmq_recv(open_reader_with(name, READER_OPTIONS(.cancel = token)), &msg, timeout_ns);
}

static int in_send(const char *name, shmq_cancel *token, int64_t timeout_ns)
{
    return shmq_send(open_writer_with(name, WRITER_OPTIONS(.cancel = token)), "b", 1, timeout_ns);
}

static int in_flush(const char *name, shmq_cancel *token, int64_t timeout_ns)
{
    shmq_writer *w = open_writer_with(name, WRITER_OPTIONS(.cancel = token));
    send_words(w, "a");
    return shmq_flush(w, timeout_ns);
}

/* The case that matters is the second: without futex_waitv, nothing sleeps on its word. */
static int in_select(const char *name, shmq_cancel *token, int64_t timeout_ns)
{
    shmq_case cases[] = {{.reader = open_reader(quiet_channel)}, {.reader = open_reader(name)}};
    size_t ready;
    int rc = shmq_select(cases, COUNT_OF(cases), &ready, token, timeout_ns);
    shmq_msg msg;
    return rc == SHMQ_OK ? shmq_recv(cases[ready].reader, &msg, SHMQ_NOWAIT) : rc;
}

static int in_poll(const char *name, shmq_cancel *token, int64_t timeout_ns)
{
    shmq_reader *r = open_reader_with(name, READER_OPTIONS(.cancel = token));
    struct pollfd watched = {.events = POLLIN};
    assert_ok(shmq_reader_fd(r, &watched.fd));
    int64_t end_ns = timeout_ns < 0 ? INT64_MAX : now_ns() + timeout_ns;
    int rc = SHMQ_ETIMEDOUT;
    for (shmq_msg msg; rc == SHMQ_ETIMEDOUT && now_ns() < end_ns;)
        if (poll(&watched, 1, 100) == 1)
            rc = shmq_recv(r, &msg, SHMQ_NOWAIT);
    return rc;
}

static const struct wait {
    wait_call *call;
    uint64_t capacity;
    bool full;
    shmq_waiting why;
} waits[] = {
    {in_recv, 1, false, SHMQ_WAITING_MESSAGE}, {in_select, 1, false, SHMQ_WAITING_MESSAGE},
    {in_poll, 1, false, SHMQ_WAITING_MESSAGE}, {in_send, 1, true, SHMQ_WAITING_CAPACITY},
    {in_send, 0, false, SHMQ_WAITING_READER},  {in_flush, 1, false, SHMQ_WAITING_ACKS},
};

/* ---- Running them ---- */

struct waiter {
    const char *name;
    const struct wait *wait;
    const struct condition *condition;
    int64_t timeout_ns;
    int rc;
    pid_t pid;
};

static shmq_cancel *token;

static void fire_token(int number)
{
    shmq_cancel_fire(token);
}

static void *catch_cancel(void *unused)
{
    for (;;)
        pause();
    return NULL;
}

/* Another thread fires the token, so that the signal does not wake the waiter itself. */
static void start_canceller(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    pthread_sigmask(SIG_SETMASK, &set, NULL);
    signal(SIGUSR1, fire_token);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, catch_cancel, NULL), 0);
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &set, NULL);
}

static int64_t cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SHMQ_MS(1000) + used.tv_nsec;
}

static void be_waiter(const void *argument)
{
    const struct waiter *w = argument;
    token = new_token();
    start_canceller();
    if (w->condition->waitv_error)
        assert_true(refuse_waitv(w->condition->waitv_error));
    if (w->condition->signals)
        start_signals(w->condition->signal_flags);

    int64_t began_ns = now_ns();
    int64_t cpu_before_ns = cpu_ns();
    assert_rc(w->rc, w->wait->call(w->name, token, w->timeout_ns));
    assert_true(now_ns() - began_ns >= w->timeout_ns);
    if (w->timeout_ns > 0 && !w->condition->signals)
        assert_in_range(cpu_ns() - cpu_before_ns, 0, w->timeout_ns / 8); /* it slept */
}

static void start_waiter(struct waiter *w)
{
    const shmq_config *small = CONFIG(.capacity = w->wait->capacity, .max_size = 64, .memory = 64,
                                      .spare_slots = 4, .max_participants = 4);
    w->name = new_channel(small);
    quiet_channel = new_channel(small);
    if (w->wait->full) {
        shmq_writer *filler = open_writer(w->name);
        send_words(filler, "a");
        close_writer(filler);
    }
    w->pid = child_start(be_waiter, w);
}

/* Each wait must give rc, once `end`, unless it is NULL, has been done to it. */
static void run_all(int64_t timeout_ns, void (*end)(const struct waiter *), int rc)
{
    bool filters = filters_work();
    for (const struct condition *c = conditions; c < conditions + COUNT_OF(conditions); c++) {
        if (c->waitv_error && !filters)
            continue;
        struct waiter all[COUNT_OF(waits)];
        for (size_t i = 0; i < COUNT_OF(all); i++) {
            all[i] = (struct waiter){
                .wait = &waits[i], .condition = c, .timeout_ns = timeout_ns, .rc = rc};
            start_waiter(&all[i]);
        }
        for (size_t i = 0; end && i < COUNT_OF(all); i++) {
            WAIT_UNTIL(waiting_for(all[i].name, waits[i].why) == 1);
            end(&all[i]);
        }
        for (size_t i = 0; i < COUNT_OF(all); i++)
            child_join(all[i].pid);
    }
}

static void every_wait_sleeps_until_its_timeout(void **state)
{
    run_all(TIMEOUT, NULL, SHMQ_ETIMEDOUT);
}

static void serve(const struct waiter *w)
{
    if (w->wait->why == SHMQ_WAITING_MESSAGE) {
        send_words(open_writer(w->name), "a");
        return;
    }
    shmq_reader *r = open_reader(w->name);
    shmq_msg msg;
    assert_ok(shmq_recv(r, &msg, PATIENCE));
    assert_ok(shmq_ack(r, &msg));
}

static void every_wait_ends_when_its_peer_acts(void **state)
{
    run_all(SHMQ_FOREVER, serve, SHMQ_OK);
}

static void cancel(const struct waiter *w)
{
    kill(w->pid, SIGUSR1);
}

static void every_wait_ends_when_it_is_canceled(void **state)
{
    run_all(SHMQ_FOREVER, cancel, SHMQ_ECANCELED);
}

static void abort_channel(const struct waiter *w)
{
    assert_ok(shmq_abort(w->name, NULL));
}

static void every_wait_ends_at_an_abort(void **state)
{
    run_all(SHMQ_FOREVER, abort_channel, SHMQ_EFAILED);
}

static void unlink_channel(const struct waiter *w)
{
    assert_ok(shmq_unlink(w->name));
}

static void every_wait_ends_when_the_name_is_gone_and_nobody_is_left(void **state)
{
    run_all(SHMQ_FOREVER, unlink_channel, SHMQ_ENOENT);
}

static void create_and_use_under_signals(const void *name)
{
    start_signals(0);
    shmq_reader *r;
    assert_rc(SHMQ_ETIMEDOUT, shmq_reader_open(name, READER_OPTIONS(.wait_ns = TIMEOUT), &r));
    assert_ok(shmq_create(name, CONFIG(.memory = 32 << 20)));
    for (int round = 0; round < 200; round++) {
        shmq_writer *w = open_writer(name);
        send_words(w, "a");
        close_writer(w);
        assert_int_equal(drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL)).freed, 1);
    }
}

static void signals_fail_no_creation_or_attachment(void **state)
{
    child_join(child_start(create_and_use_under_signals, unique_name()));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_wait_sleeps_until_its_timeout),
        TEST(every_wait_ends_when_its_peer_acts),
        TEST(every_wait_ends_when_it_is_canceled),
        TEST(every_wait_ends_at_an_abort),
        TEST(every_wait_ends_when_the_name_is_gone_and_nobody_is_left),
        TEST(signals_fail_no_creation_or_attachment),
    };
    return RUN_TESTS(tests);
}
