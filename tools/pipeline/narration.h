/* What shmq-run and shmq-work say while a pipeline runs: failures, failed inputs and progress. */
#ifndef TOOLS_NARRATION_H
#define TOOLS_NARRATION_H

#include <shmq/pipeline.h>

#include "pipeline/failed.h"

/* Set the first two fields and zero the rest. */
struct narration {
    struct failed_file failed; /* only its path; NULL: stderr */
    bool shows_progress;

    const shmq_pipeline_options *options;
    struct record_writer results, errors;
    bool failed_is_short; /* an input could not be saved */
    bool on_terminal;     /* stderr is one */
    bool line_is_shown;
    bool is_mid_line; /* the last output of a job that was shown had no newline at its end */
    bool told_of_stop, told_of_terminator;
    const char *last_hint;
    int64_t began_ns, shown_ns;
};

/* Set the options' callbacks. Both arguments must outlast the run. */
void narration_attach(struct narration *narration, shmq_pipeline_options *options);

/* Open the file for failed inputs. Reports a failure, and returns the exit code. */
int narration_begin(struct narration *narration);

/*
 * Say how the run ended, if it ran. rc is what shmq_pipeline_run() returned. Returns false if the
 * file for failed inputs could not be brought up to date.
 */
bool narration_end(struct narration *narration, int rc, const shmq_pipeline_report *outcome);

#endif
