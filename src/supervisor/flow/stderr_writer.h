/* Showing what jobs wrote to stderr. Like the supervisor's own messages, this may block. */
#ifndef SHMQ_SUPERVISOR_STDERR_WRITER_H
#define SHMQ_SUPERVISOR_STDERR_WRITER_H

#include "supervisor/flow/task.h"

void stderr_write(const struct run *run, struct span text);

/* Show what the task has kept, and forget it. */
void stderr_show(struct task *task);

/* The same, unless the order is kept and earlier tasks have yet to be passed on. */
void stderr_show_if_due(struct task *task);

/* After an abort: what all the stage's tasks have kept, in input order. */
void stderr_show_rest(struct stage *stage);

#endif
