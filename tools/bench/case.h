/*
 * What a benchmark case is. To add one, write a struct bench_case in a file under cases/, and name
 * it in cases/all.c. trial.h and process.h have what its measuring functions need.
 */
#ifndef BENCH_CASE_H
#define BENCH_CASE_H

#include <stdbool.h>

enum {
    CONTENDERS_MAX = 13,
    TARGETS_MAX = 3
};

struct contender {
    const char *name;
    /* Take one measurement, in the case's unit. It runs in a trial of its own: see trial.h. */
    double (*measure)(const void *argument);
    const void *argument;
};

enum comparison {
    AT_LEAST = 1,
    AT_MOST,
};

/* A bound on the median of the case's first contender. */
struct target {
    enum comparison comparison;
    double bound;
    /* The bound is on the ratio to the best of these. With none, it is on the figure itself. */
    const char *against[CONTENDERS_MAX];
    const char *detail; /* judge this trial_detail() in place of the measurement */
    bool worst_round;   /* judge the worst round in place of the median */
};

/* Both lists end at their first empty entry. */
struct bench_case {
    const char *name;
    const char *title;
    const char *unit;
    /* The first contender calls libshmq only through library.h, so --baseline can be set beside it.
     * The first target's comparison says which way is better. */
    bool takes_baseline;
    struct target targets[TARGETS_MAX];
    struct contender contenders[CONTENDERS_MAX];
};

/* In the order they run, ended by NULL. */
extern const struct bench_case *const all_cases[];

#endif
