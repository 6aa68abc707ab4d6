/* Taking messages from a stage's channel, within the limits that keep memory constant. */
#ifndef SHMQ_SUPERVISOR_INTAKE_H
#define SHMQ_SUPERVISOR_INTAKE_H

#include "supervisor/flow/task.h"

void intake_begin(struct stage *stage);

/* Add up to max messages to stage->gathering, if the limits allow. False if none came. */
bool intake_gather(struct stage *stage, size_t max);

/* Detach the first count records of stage->gathering. */
struct task *intake_take(struct stage *stage, size_t count);

/* The two in one: a task of up to max messages, or NULL. */
struct task *intake_next(struct stage *stage, size_t max);

/* Whether nothing more can come in until the stage finishes something that it holds. */
bool intake_is_stalled(const struct stage *stage);

/* Whether that is because an earlier stage keeps too many inputs whose results this one has. */
bool intake_holds_up_source(const struct stage *stage);

bool intake_backlog_is_full(const struct stage *stage);

void intake_keep_leases(struct stage *stage);

#endif
