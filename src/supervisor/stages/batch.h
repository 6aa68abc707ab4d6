/* How many messages make one job: one, a block of --pipe, or a program's batch of arguments. */
#ifndef SHMQ_SUPERVISOR_BATCH_H
#define SHMQ_SUPERVISOR_BATCH_H

#include "supervisor/flow/task.h"

/* The next job's task, or NULL if there is none yet. */
struct task *batch_next(struct stage *stage);

#endif
