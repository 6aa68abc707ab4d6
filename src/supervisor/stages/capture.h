/* Reading what a job prints, and tagging it if the stage is to. */
#ifndef SHMQ_SUPERVISOR_CAPTURE_H
#define SHMQ_SUPERVISOR_CAPTURE_H

#include "supervisor/stages/child.h"

/* Each reads once, and returns the number of bytes. */
size_t capture_stdout(struct child *child);
size_t capture_stderr(struct child *child);

/* End the reason of a job that has ended with its last line of stderr, if it wrote any. */
void capture_quote_stderr(struct child *child);

#endif
