/* What signals do to a running pipeline: the first SIGINT or SIGTERM drains it, and others abort.
 */
#ifndef TOOLS_STOPPING_H
#define TOOLS_STOPPING_H

#include <shmq/pipeline.h>

/* Set the options' two tokens, once their grace is known. Returns an SHMQ_E* code. */
int stopping_begin(shmq_pipeline_options *options);

/* The first signal to have come, or 0. */
int stopping_signal(void);

#endif
