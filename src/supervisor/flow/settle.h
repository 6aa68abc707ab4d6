/* What becomes of a task after an attempt. Each call that is given a task takes it over. */
#ifndef SHMQ_SUPERVISOR_SETTLE_H
#define SHMQ_SUPERVISOR_SETTLE_H

#include "supervisor/flow/task.h"
#include "supervisor/state/failure.h"

/* How long a message waits after this many failed attempts. */
int64_t settle_delay_ns(const struct stage *stage, uint32_t attempts);

void settle_success(struct task *task);

/* alone: the process had no other record that might have caused the failure. */
void settle_failure(struct task *task, const struct outcome *outcome, bool alone);

/* A failure that no retry can cure. */
void settle_refusal(struct task *task, const struct outcome *outcome);

/* The same for a job's result, once halving has found the record that it comes from. */
void settle_bad_result(struct task *task, const struct outcome *outcome);

/*
 * Refuse the first record if it holds this byte, and put off a later one that does, with all that
 * follow it. Returns the task with the records before that one, or NULL. It stays the caller's.
 */
struct task *settle_records_with(struct task *task, char byte, const char *reason);

/* The start of the task that may run as one, or NULL if that was a request that nobody wants. */
struct task *settle_requests_apart(struct task *task);

/* Run it again, unblamed. */
void settle_later(struct task *task, int64_t delay_ns);

/* The oldest retry that is due, or NULL. take_retry also takes it off the queue. */
struct task *settle_due_retry(struct stage *stage, bool suspects_too);
struct task *settle_take_retry(struct stage *stage, bool suspects_too);

/* Take a task off the finished queue. */
void settle_pop_finished(struct task *task);

#endif
