/*
 * Do a job for each argument, within two limits that every copy of this program shares: at most
 * 64 bytes of arguments in hand at once, and at most 50 jobs begun a second.
 */
#include <err.h>
#include <shmq/limit.h>
#include <stdio.h>
#include <string.h>

static shmq_limiter *open_limiter(const char *name, const shmq_limiter_config *config)
{
    shmq_limiter_options options = SHMQ_LIMITER_OPTIONS_INIT;
    options.create = config;
    shmq_limiter *limiter;
    if (shmq_limiter_open(name, &options, &limiter) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());
    return limiter;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: limits SEMAPHORE BUCKET [JOB...]");

    shmq_limiter_config memory = SHMQ_LIMITER_CONFIG_INIT;
    memory.slots = 64;
    shmq_limiter_config pace = SHMQ_LIMITER_CONFIG_INIT;
    pace.rate = 50;
    pace.burst = 2;
    shmq_limiter *semaphore = open_limiter(argv[1], &memory);
    shmq_limiter *bucket = open_limiter(argv[2], &pace);

    for (int i = 3; i < argc; i++) {
        /* The token comes last, so that no wait lies between it and the job. */
        uint64_t weight = strlen(argv[i]) + 1;
        if (shmq_limiter_acquire(semaphore, weight, SHMQ_FOREVER) != SHMQ_OK ||
            shmq_limiter_acquire(bucket, 1, SHMQ_FOREVER) != SHMQ_OK)
            errx(1, "%s", shmq_last_error());
        puts(argv[i]);
        shmq_limiter_release(semaphore, weight); /* a death would release it too */
    }
    shmq_limiter_close(bucket);
    shmq_limiter_close(semaphore);
    return 0;
}
