/* Tracing messages back to the inputs that they were made from. */
#ifndef SHMQ_SUPERVISOR_PROVENANCE_H
#define SHMQ_SUPERVISOR_PROVENANCE_H

#include "supervisor/flow/task.h"

/* The tag for the task's result with this index, which keeps the task until it is released. */
uint64_t provenance_tag(struct task *task, size_t result);

/* All the task's results have been passed on. */
void provenance_retire(struct task *task);

/* Report the inputs from which the task's records were made. */
void provenance_blame(struct task *task);

/* For a stage that sends to a direct one: these were sent; this one failed; let go of the acked. */
void provenance_hand_over(struct stage *stage, const shmq_item *items, size_t count);
void provenance_blame_handed(struct stage *direct, const shmq_msg *msg);
void provenance_sweep_handed(struct stage *stage);

#endif
