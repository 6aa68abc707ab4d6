/* Driving a forked child with ptrace, on x86-64. Addresses in it are the same as in its parent. */
#ifndef SHMQ_TESTS_TRACEE_H
#define SHMQ_TESTS_TRACEE_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A tracee raises this to have its tracer call `cue`. Once it is no longer traced, it is ignored.
 */
#define CUE_SIGNAL SIGURG

struct tracee {
    pid_t pid;
    void (*cue)(void); /* or NULL */
};

/* Where a tracee is. */
struct place {
    uintptr_t pc;
    uintptr_t sp;
};

bool tracing_is_allowed(void);

/* In the child, and then in the parent. The child is left halted. */
void tracee_submit(void);
void tracee_adopt(const struct tracee *t);

struct place tracee_place(const struct tracee *t);
uint64_t tracee_peek(const struct tracee *t, uintptr_t address);
bool tracee_is_at_syscall(const struct tracee *t, uintptr_t pc);

/* Run the one instruction at pc. Returns 0, or the address at which it faulted instead. */
uintptr_t tracee_step(const struct tracee *t, uintptr_t pc);

/* Run at full speed until it comes to pc for the nth time. False if it ends first. */
bool tracee_run_to(const struct tracee *t, uintptr_t pc, unsigned nth);

/* Have it call mprotect(), and put it back where it was. */
void tracee_protect(const struct tracee *t, uintptr_t from, uintptr_t to, int protection);

/* Stop tracing it, and leave it stopped by a real SIGSTOP. */
void tracee_leave_stopped(const struct tracee *t);

#endif
