/*
 * The names that runs make up for their channels, and removing those of killed runs.
 *
 * The pid in a name says nothing of life: it may have been reused, or be another container's. So a
 * supervisor attaches to each of its channels. One is left over if it shows that the process with
 * that pid crashed, and that no other is attached.
 */
#include "supervisor/leftovers.h"

#include <bsd/stdlib.h>
#include <stdio.h>
#include <unistd.h>

#define PREFIX "run-"

enum {
    RANDOM_DIGITS = 6,
};

void leftovers_make_name(char name[UNIQUE_NAME_BYTES])
{
    snprintf(name, UNIQUE_NAME_BYTES, PREFIX "%d-%0*x", getpid(), RANDOM_DIGITS,
             arc4random_uniform(1 << 4 * RANDOM_DIGITS));
}

int leftovers_claim(struct wire *wire)
{
    return shmq_writer_open(wire->name, NULL, &wire->claim);
}

/* The pid in a channel's name that leftovers_make_name() began, or 0. */
static long supervisor_of(const char *name)
{
    char *rest;
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return 0;
    long pid = strtol(name + strlen(PREFIX), &rest, 10);
    return *rest == '-' && strspn(rest + 1, "0123456789abcdef") == RANDOM_DIGITS &&
                   rest[1 + RANDOM_DIGITS] == '.'
               ? pid
               : 0;
}

static bool is_left_over(const shmq_status *status, long supervisor)
{
    bool has_crashed = false;
    for (size_t i = 0; i < status->participant_count; i++) {
        if (status->participants[i].alive)
            return false;
        has_crashed |= status->participants[i].pid == supervisor;
    }
    for (size_t i = 0; i < status->crash_count; i++)
        has_crashed |= status->recent_crashes[i].pid == supervisor;
    return has_crashed && status->owner_uid == geteuid();
}

static int remove_if_left_over(void *context, const char *name)
{
    long supervisor = supervisor_of(name);
    shmq_status *status = NULL;
    (void)context;
    if (supervisor > 0 && shmq_stat(name, 0, &status) == SHMQ_OK &&
        is_left_over(status, supervisor))
        shmq_remove(name, SHMQ_REMOVE_FORCE);
    shmq_status_free(status);
    return 0;
}

void leftovers_remove(void)
{
    shmq_list(remove_if_left_over, NULL);
}
