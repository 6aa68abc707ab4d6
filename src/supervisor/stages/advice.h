/* Warnings of mistakes that would otherwise do their harm with exit status 0. */
#ifndef SHMQ_SUPERVISOR_ADVICE_H
#define SHMQ_SUPERVISOR_ADVICE_H

#include "supervisor/stages/child.h"

/* Before the stage runs. */
void advise_on_command(const struct stage *stage);

/* Before a job takes this message as an argument. */
void advise_on_argument(struct stage *stage, const struct task *task, size_t index);

/* After a job that had the task has ended, and before its pipes are closed. */
void advise_on_stdin(struct child *child, const struct task *task);

#endif
