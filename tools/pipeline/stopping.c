/* What signals do to a running pipeline. */
#include "pipeline/stopping.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/signals.h"
#include "os/clock.h"

/* timeout(1) signals its command and then its group, which is one request and not two. */
#define ECHO_NS SHMQ_MS(5)

static shmq_cancel *stop, *cancel;
static int64_t grace_ns;
static volatile sig_atomic_t first_signal;

static void on_signal(int number)
{
    static int64_t first_ns;
    int saved_errno = errno;
    int64_t now_ns = clock_now_ns();

    if (first_signal == 0) {
        first_signal = number;
        first_ns = now_ns;
    }
    bool drains = (number == SIGINT || number == SIGTERM) && number == first_signal &&
                  now_ns - first_ns < ECHO_NS;
    shmq_cancel_fire(drains ? stop : cancel);
    /* The supervisor cannot see the tokens, or the end of the grace, from a write that blocks. */
    if (drains)
        alarm((unsigned)MIN(grace_ns / SHMQ_MS(1000) + 1, INT_MAX));
    else
        stop_for_signal(number);
    errno = saved_errno;
}

int stopping_begin(shmq_pipeline_options *options)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU};
    shmq_cancel *earlier = catch_stop_signals();
    struct sigaction action = {.sa_handler = on_signal}, before;
    int rc = shmq_cancel_create(&earlier, 1, &stop);

    if (rc == SHMQ_OK)
        rc = shmq_cancel_create(NULL, 0, &cancel);
    options->stop = stop;
    options->cancel = cancel;
    grace_ns = options->grace_ns;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers && rc == SHMQ_OK; i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    return rc;
}

int stopping_signal(void)
{
    return first_signal != 0 ? first_signal : stop_signal();
}
