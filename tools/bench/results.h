/* Measure a case, and describe it and the machine in the JSON that docs/performance.md lays out. */
#ifndef BENCH_RESULTS_H
#define BENCH_RESULTS_H

#include "case.h"

#include <jansson.h>
#include <stdint.h>

struct plan {
    uint64_t rounds;
    int64_t duration_ns;
    uint64_t depth;
    const char *peers;    /* names between commas, to run beside each case's first. NULL: all */
    const char *baseline; /* the path of another build of libshmq, or NULL */
};

/* The contender that is a case's first one again, on the plan's baseline. */
#define BASELINE_NAME "baseline"

/* Whether name is among the names between the commas of list. */
bool listed(const char *list, const char *name);

/* Sets *failed if a trial did. */
json_t *run_case(const struct bench_case *bench_case, const struct plan *plan, bool *failed);

json_t *describe_machine(void);

/* The same JSON as a table on stdout. */
void print_heading(json_t *report);
void print_case(json_t *result);
void print_tally(json_t *report);

#endif
