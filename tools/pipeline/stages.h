/* What shmq-run and shmq-work share: the options that describe stages, and running them. */
#ifndef TOOLS_STAGES_H
#define TOOLS_STAGES_H

#include <shmq/pipeline.h>

#include "common/verb.h"

extern const struct verb_option stage_options[];       /* -j, --each, --pipe, --filter, ... */
extern const struct verb_option supervision_options[]; /* --on-error, --job-timeout, ... */

/* The setter for --producer. */
const char *add_producer(const struct verb_option *option, const char *command);

size_t stages_given(void);

/* Complete the options from the command line, run, and report. Returns the exit code. */
int run_stages(shmq_pipeline_options *options);

#endif
