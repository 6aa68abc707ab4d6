/*
 * Requests (shmq/call.h) among a stage's messages. Each is a task of its own, whose output goes to
 * its caller and nowhere else.
 */
#ifndef SHMQ_SUPERVISOR_REQUESTS_H
#define SHMQ_SUPERVISOR_REQUESTS_H

#include "supervisor/flow/task.h"

/* Settle the requests in msgs[0..count) that are not to be started. Returns how many are left. */
size_t requests_admit(struct stage *stage, shmq_msg *msgs, size_t count);

/* How many of the task's first records may run together: all, unless one is a request. */
size_t requests_run_together(const struct task *task);

bool task_has_request(const struct task *task);

/* Whether the task is one request, and that is still to be settled. */
bool task_is_request(const struct task *task);

/* Whether it is a request that nobody waits for any more. If so, it is acked. */
bool requests_skip(struct task *task);

/* Reply with the task's output. That takes over its lease. False if the run has been aborted. */
bool requests_answer(struct task *task);

/* Once a pass: send the replies that found no room, and tidy up after callers that have gone. */
void requests_pump(struct stage *stage);

/* Before the stage's reader is closed. */
void requests_close(struct stage *stage);

#endif
