/* Riding out outages: back-off, telling of each once, and giving up only after a signal. */
#include "bridge/retry.h"

#include <bsd/stdlib.h>
#include <sys/param.h>

#include "common/signals.h"

#define RECONNECT_MIN_NS SHMQ_MS(20)
#define PAUSE_MIN_NS     (SHMQ_MS(1) / 20)
#define PROBATION_NS     SHMQ_MS(1000) /* so that a Redis that comes and goes is one outage */

static int64_t outage_began_ns; /* 0 while all is well */
static int64_t session_began_ns;
static int64_t reconnect_ns = RECONNECT_MIN_NS;
static void (*on_trouble)(void *context, const char *trouble);
static void *trouble_context;

enum step outage(const char *cause)
{
    char *trouble = text_of("Redis: %s", cause);

    if (on_trouble != NULL)
        on_trouble(trouble_context, trouble);
    free(trouble);
    if (!in_outage()) {
        report("cannot use Redis at %s, and will keep trying: %s", job.address.shown, cause);
        outage_began_ns = clock_now_ns();
    }
    return STEP_OUTAGE;
}

bool in_outage(void)
{
    return outage_began_ns != 0;
}

void session_is_healthy(void)
{
    if (!in_outage() || clock_now_ns() - session_began_ns < PROBATION_NS)
        return;
    if (on_trouble != NULL)
        on_trouble(trouble_context, NULL);
    report("Redis at %s is back after %s", job.address.shown,
           time_text(session_began_ns - outage_began_ns).text);
    outage_began_ns = 0;
    reconnect_ns = RECONNECT_MIN_NS;
}

int run_sessions(enum step (*session)(void *context),
                 void (*set_trouble)(void *context, const char *trouble), void *context)
{
    enum step step;

    on_trouble = set_trouble;
    trouble_context = context;
    do {
        session_began_ns = clock_now_ns();
        step = session(context);
        if (step == STEP_OUTAGE && stop_signal() == 0) {
            /* Uneven, so that the bridges of many machines do not all come back at once. */
            pause_for(reconnect_ns - arc4random_uniform((uint32_t)(reconnect_ns / 2)));
            reconnect_ns = longer_pause(reconnect_ns, RECONNECT_MAX_NS);
        }
    } while (step == STEP_OUTAGE && stop_signal() == 0);

    if (step == STEP_FAILED)
        return EXIT_FAILURE;
    return stop_signal() != 0 ? EXIT_SIGNAL + stop_signal() : EXIT_SUCCESS;
}

bool grace_is_over(void)
{
    static int64_t stopped_ns;

    if (stop_signal() == 0)
        return false;
    if (stopped_ns == 0)
        stopped_ns = clock_now_ns();
    return clock_now_ns() - stopped_ns >= job.grace_ns;
}

int64_t longer_pause(int64_t pause_ns, int64_t most_ns)
{
    return MIN(MAX(2 * pause_ns, PAUSE_MIN_NS), most_ns);
}

void pause_for(int64_t pause_ns)
{
    struct timespec pause = clock_timespec(pause_ns);

    if (pause_ns > 0)
        nanosleep(&pause, NULL);
}
