/* Turns the signals that ask a tool to stop into a cancel token. */
#ifndef TOOLS_SIGNALS_H
#define TOOLS_SIGNALS_H

#include <shmq/shmq.h>

/*
 * From now on SIGINT, SIGTERM and (unless it is ignored, as under nohup) SIGHUP fire the returned
 * token, which lasts until exit. After one has come, every system call that blocks ends with EINTR
 * within 50 ms. SIGPIPE and SIGXFSZ become write errors; after an exec, all are fatal again.
 */
shmq_cancel *catch_stop_signals(void);

/* What those signals do, for a handler that has taken their place. */
void stop_for_signal(int number);

/* The first such signal to have come, or 0. */
int stop_signal(void);

/* What is left of a timeout, which may be SHMQ_FOREVER, that began at this time. */
int64_t time_left_ns(int64_t timeout_ns, int64_t began_ns);

/*
 * Repeat a call that takes no timeout while it gives SHMQ_EBUSY, as it does beside a process that
 * is stopped in a lock. A stop signal makes that SHMQ_ECANCELED, and the timeout SHMQ_ETIMEDOUT.
 */
int retry_while_busy(int (*call)(void *handle), void *handle, int64_t timeout_ns);

#endif
