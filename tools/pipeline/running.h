/* Running the stages that the command line gave, for shmq-run and shmq-work. */
#ifndef TOOLS_RUNNING_H
#define TOOLS_RUNNING_H

#include <shmq/pipeline.h>

#include "common/verb.h"

extern const struct verb_option supervision_options[]; /* --on-error, --job-timeout, ... */

/* Complete the options from the command line and check them. Returns the exit code. */
int prepare_stages(shmq_pipeline_options *options);

/* After that: run, and report. Returns the exit code. */
int run_stages(shmq_pipeline_options *options);

#endif
