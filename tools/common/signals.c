/*
 * Turns the signals that ask a tool to stop into a cancel token.
 *
 * A signal that lands between a look at stop_signal() and a read or write would leave that call
 * blocked. Rather than poll before each one, the handler starts a timer that keeps interrupting.
 */
#include "common/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/messages.h"
#include "os/clock.h"

static shmq_cancel *token;
static timer_t interrupter;
static volatile sig_atomic_t first_signal;

void stop_for_signal(int number)
{
    static const struct itimerspec often = {{0, SHMQ_MS(50)}, {0, SHMQ_MS(50)}};
    int saved_errno = errno;

    if (first_signal == 0)
        first_signal = number;
    shmq_cancel_fire(token);
    timer_settime(interrupter, 0, &often, NULL);
    errno = saved_errno;
}

/* Unlike SIG_IGN, a handler interrupts system calls and is not passed on through exec. */
static void do_nothing(int number)
{
    (void)number;
}

static void handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};

    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

shmq_cancel *catch_stop_signals(void)
{
    struct sigevent tick = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    struct sigaction hangup;

    if (token != NULL)
        return token;
    if (shmq_cancel_create(NULL, 0, &token) != SHMQ_OK ||
        timer_create(CLOCK_MONOTONIC, &tick, &interrupter) != 0) {
        report("cannot prepare for signals: %s", strerror(errno));
        exit(EXIT_FAILURE);
    }
    handle(SIGRTMIN, do_nothing);
    handle(SIGPIPE, do_nothing);
    handle(SIGXFSZ, do_nothing);
    handle(SIGINT, stop_for_signal);
    handle(SIGTERM, stop_for_signal);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        handle(SIGHUP, stop_for_signal);
    return token;
}

int stop_signal(void)
{
    return first_signal;
}

int64_t time_left_ns(int64_t timeout_ns, int64_t began_ns)
{
    return timeout_ns < 0 ? timeout_ns : clock_span(clock_now_ns() - began_ns, timeout_ns);
}

int retry_while_busy(int (*call)(void *handle), void *handle, int64_t timeout_ns)
{
    int64_t began_ns = clock_now_ns();
    int rc;

    while ((rc = call(handle)) == SHMQ_EBUSY) {
        if (stop_signal() != 0)
            return SHMQ_ECANCELED;
        if (time_left_ns(timeout_ns, began_ns) == 0)
            return SHMQ_ETIMEDOUT;
    }
    return rc;
}
