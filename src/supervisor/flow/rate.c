/* A run's rate: a token bucket that only the supervisor uses, with a token for each input. */
#include "supervisor/flow/rate.h"

#include "supervisor/state/failure.h"

#include <bsd/stdlib.h>
#include <stdio.h>
#include <unistd.h>

/* The burst is this many seconds' worth and one, so that late wake-ups do not lower the rate. */
#define SLACK_SECONDS 0.01

/* What a bucket can be. Beyond these a rate is as good as none, or as one input for all time. */
#define RATE_LEAST 1e-8
#define RATE_MOST  1e12

int rate_open(struct run *run)
{
    if (run->options.rate == 0)
        return SHMQ_OK;
    shmq_limiter_config config = SHMQ_LIMITER_CONFIG_INIT;
    config.rate = MIN(MAX(run->options.rate, RATE_LEAST), RATE_MOST);
    config.burst = 1 + (uint64_t)(config.rate * SLACK_SECONDS);
    config.max_participants = 1;
    shmq_limiter_options options = {sizeof options, .create = &config};

    char name[32];
    snprintf(name, sizeof name, "run-%d-%08x", getpid(), arc4random());
    int rc = shmq_limiter_open(name, &options, &run->bucket);
    return rc == SHMQ_OK ? shmq_limiter_unlink(name) : rc; /* so that a death leaves nothing */
}

size_t rate_room(struct run *run, size_t max)
{
    size_t room = 0;
    int64_t delay_ns = 0;
    max = MIN(max, shmq_limiter_settings(run->bucket)->burst);
    while (room < max && delay_ns == 0) {
        size_t more = MIN(2 * room + 1, max);
        shmq_limiter_delay(run->bucket, more, &delay_ns);
        room = delay_ns == 0 ? more : room;
    }
    if (room == 0 && delay_ns > 0)
        run_wake_at(run, clock_after(clock_now_ns(), delay_ns));
    return room;
}

void rate_spend(struct run *run, size_t count)
{
    /* Tokens only grow, so those that rate_room() saw are there. */
    int rc = count ? shmq_limiter_acquire(run->bucket, count, SHMQ_NOWAIT) : SHMQ_OK;
    if (rc != SHMQ_OK)
        run_abort_for_call(run, rc);
}
