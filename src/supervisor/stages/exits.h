/* What a process's end, or its failure to start, means for the run, where no message is to blame.
 */
#ifndef SHMQ_SUPERVISOR_EXITS_H
#define SHMQ_SUPERVISOR_EXITS_H

#include "supervisor/stages/child.h"

/* For RECORD_TOO_BIG or RECORD_TRUNCATED in a child's output. */
struct outcome child_bad_result(const struct child *child, enum record_result why);

/* Whether to try to start a process now. */
bool child_may_start(const struct child *child);

/* After a start that failed with errno: wait if the process limit is the cause, or else abort. */
void child_cannot_start(struct child *child);

/* Abort because the child's command does not get as far as doing any work. */
void child_abort_for_start(struct child *child, uint32_t tries);

/* A process has failed with no message left to blame or to retry. */
void child_judge_last_exit(struct child *child);

#endif
