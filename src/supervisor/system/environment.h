/* A child's environment: the supervisor's, with a few variables set or taken out. */
#ifndef SHMQ_SUPERVISOR_ENVIRONMENT_H
#define SHMQ_SUPERVISOR_ENVIRONMENT_H

#include <shmq/shmq.h>

enum {
    VARIABLES_MAX = 6,
};

/* Start from zero. */
struct variables {
    size_t count;
    char entries[VARIABLES_MAX][sizeof "SHMQ_OUT=" + SHMQ_NAME_MAX];
};

/* "NAME=VALUE" sets a variable, and "NAME" takes it out. */
__attribute__((format(printf, 2, 3))) void variables_add(struct variables *variables,
                                                         const char *format, ...);

/* It points into variables, and is freed with one call. NULL if memory ran out. */
char **environment_make(struct variables *variables);

#endif
