/*
 * Forked children. They may use cmocka's assertions: a failure ends the child and fails the test.
 * Those still running when the test or its process ends are killed.
 */
#ifndef SHMQ_TESTS_CHILD_H
#define SHMQ_TESTS_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

typedef void child_body(const void *argument);

/* Run body(argument) in a new process, which exits with 0 when it returns. */
pid_t child_start(child_body *body, const void *argument);

/* The same, as pid 1 of a PID namespace of its own. Skips the test where that is not allowed. */
pid_t child_start_contained(child_body *body, const void *argument);

/* Wait for the child to return from its body, and fail if it ends in any other way. */
void child_join(pid_t child);

/* SIGKILL the child and wait until it is gone. Fails if it had already ended. */
void child_kill(pid_t child);

/* SIGSTOP the child, and wait until it has stopped. */
void child_stop(pid_t child);
void child_continue(pid_t child);

/* Start a child and wait until it calls child_hold(). */
pid_t child_start_holding(child_body *body, const void *argument);

/* In a child: stop here, alive and keeping all that it holds, until child_continue(). */
void child_hold(void);

/* In a child: end the main thread, and then run body(argument) in another. */
_Noreturn void child_exit_main_thread(child_body *body, const void *argument);

/* Start a child, and SIGKILL it once it calls child_hold(). Returns the pid that it had. */
pid_t child_crash(child_body *body, const void *argument);

/* In a child: have the kernel fail this call from now on. False where seccomp is not allowed. */
bool refuse_system_call(unsigned number, int error);

/* For the fixture: kill the children that are left. False if one had already failed. */
bool children_end(void);

#endif
