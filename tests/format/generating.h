/* What the programs that make fixtures share. */
#ifndef SHMQ_TESTS_GENERATING_H
#define SHMQ_TESTS_GENERATING_H

#include <err.h>
#include <shmq/shmq.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static inline void check(int rc)
{
    if (rc != SHMQ_OK)
        errx(1, "%s", shmq_last_error());
}

static inline void die(int signal)
{
    raise(SIGKILL);
    _exit(signal);
}

/* Run act in a child, which is then killed with all that it holds. */
static inline void crash_after(void (*act)(void))
{
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        act();
        die(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != SIGKILL)
        errx(1, "a child did not end as it should");
}

/* Byte i of message n is n + i. */
static inline void fill_numbered(unsigned char *data, size_t size, int n)
{
    for (size_t i = 0; i < size; i++)
        data[i] = (unsigned char)(n + i);
}

#endif
