/* The options of shmq-run and shmq-work that describe stages, and the stages that they make. */
#ifndef TOOLS_STAGES_H
#define TOOLS_STAGES_H

#include <shmq/pipeline.h>

#include "common/verb.h"

struct stage_list {
    shmq_stage *stages;
    size_t count;
};

/* What the command line has given so far. */
extern struct stage_list stages, producers;

extern const struct verb_option stage_options[]; /* -j, --each, --pipe, --filter, ... */

/* The setter for --producer. */
const char *add_producer(const struct verb_option *option, const char *command);

/* Add the words after "--", which end with NULL, as the last stage, if there are any. */
void add_program(char *const *words);

bool runs_jobs(const shmq_stage *stage);

/* Apply the options that may follow their stages. Reports a mistake, and returns the exit code. */
int complete_stages(void);

#endif
