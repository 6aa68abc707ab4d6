/* Single-stepping an operation once, to list its instructions and what the world can see of each.
 */
#ifndef SHMQ_TESTS_SURVEY_H
#define SHMQ_TESTS_SURVEY_H

#include "crash/engine/tracee.h"

enum {
    SURVEY_MAX = 1 << 18,
};

enum effect {
    EFFECT_NONE,
    EFFECT_READS,   /* loads from a shared mapping */
    EFFECT_CHANGES, /* stores to one or to the list of robust mutexes, or makes a system call */
};

struct instruction {
    struct place place;
    enum effect effect;
};

struct survey {
    size_t count; /* the last is the first after the operation, and has not been run */
    struct instruction instructions[SURVEY_MAX];
};

/* Step the tracee until it comes to end_pc. */
void survey_take(struct survey *survey, const struct tracee *t, uintptr_t end_pc);

#endif
