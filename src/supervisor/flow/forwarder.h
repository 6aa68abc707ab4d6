/* Sending a task's results and acking its inputs as one step, between two channels of others. */
#ifndef SHMQ_SUPERVISOR_FORWARDER_H
#define SHMQ_SUPERVISOR_FORWARDER_H

#include "supervisor/flow/task.h"

enum forwarded {
    FORWARDED,
    FORWARD_BLOCKED,    /* call again when there may be room */
    FORWARD_IMPOSSIBLE, /* nothing was sent: send the results, and then ack */
};

/* For the first of a stage's finished tasks. */
enum forwarded forwarder_pass_on(struct task *task);

#endif
