/* Making what a job printed ready to be passed on as results. */
#ifndef SHMQ_SUPERVISOR_JOB_RESULTS_H
#define SHMQ_SUPERVISOR_JOB_RESULTS_H

#include "supervisor/flow/task.h"

/*
 * Seal the task's output. Returns RECORD_END if all of it can be passed on, RECORD_TOO_BIG or
 * RECORD_TRUNCATED if it cannot, and RECORD_MORE for a failure that errno explains.
 */
enum record_result job_results_check(struct task *task);

#endif
