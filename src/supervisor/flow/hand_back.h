/* Handing a task's leases back to their channel, also while a stopped process holds its lock. */
#ifndef SHMQ_SUPERVISOR_HAND_BACK_H
#define SHMQ_SUPERVISOR_HAND_BACK_H

#include "supervisor/flow/task.h"

enum hand_back_way {
    HAND_BACK_NACK,
    HAND_BACK_DEAD_LETTER,
    HAND_BACK_RELEASE,
};

/* The task is left with no leases. The stage owes those that the channel cannot take now. */
void hand_back(struct task *task, enum hand_back_way way, int64_t delay_ns, const char *reason);

/* Try again with what the stage owes. */
void hand_back_owed(struct stage *stage);

#endif
