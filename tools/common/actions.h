/* Verbs whose first operand is an action, as in "shmq-topic create NAME". */
#ifndef TOOLS_ACTIONS_H
#define TOOLS_ACTIONS_H

#include "common/verb.h"

/* Tables end with {0}. Each action has a line in its verb's usage, in the same order. */
struct action {
    const char *name;
    int min_operands, max_operands; /* after the action's name */
    const char *options;            /* those that it takes, with a space on each side of each */
    int (*run)(char **operands);    /* they end with NULL. Returns the exit code */
};

/* Find the action, check that the operands and options suit it, and run it. */
int run_action(const struct verb *verb, const struct action *actions,
               const struct operands *operands);

#endif
