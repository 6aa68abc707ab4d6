/* Starting processes in groups that die with the supervisor. */
#ifndef SHMQ_SUPERVISOR_SPAWN_H
#define SHMQ_SUPERVISOR_SPAWN_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* The most that the arguments of a command may take, with a pointer to each. */
#define ARGUMENTS_MAX_BYTES ((size_t)2 << 20)

/* What all of a run's children start from. */
struct spawner {
    sigset_t caller_mask;
    sigset_t handled; /* signals that a child must set back to their default */
    char *stack;
    int null_fd;
    /* For a run with many descriptors: see spawn.c. */
    unsigned inherited_end; /* a child needs none from here on; 0 in a small run */
    int staging[3];
};

/* The leader of a process group. Descriptors are -1 while closed. */
struct process {
    pid_t pid;
    int pidfd; /* readable once it has ended */
    int tripwire[2];
};

struct command {
    const char *path;
    const char *const *arguments;
    char *const *environment;
    int fds[3]; /* its stdin, stdout and stderr. -1: the supervisor's own */
};

/* Here, false or -1 is a failure that errno explains. */

/* Between these two, SIGPIPE is blocked in this thread. Always call the second after the first. */
bool spawner_begin(struct spawner *spawner, size_t processes);
void spawner_end(struct spawner *spawner);

bool spawn_command(const struct spawner *spawner, const struct command *command,
                   struct process *process);

/* As fork(). In the child, SIGTERM stays blocked until it is ready for that signal. */
pid_t spawn_fork(const struct spawner *spawner, struct process *process);

void process_signal_group(const struct process *process, int signal);

/* SIGTTIN or SIGTTOU if the leader has newly been stopped for using the terminal, or else 0. */
int process_terminal_signal(const struct process *process);

/* Reap a leader that has ended. */
void process_reap(struct process *process, siginfo_t *info);

/* In the supervisor this kills what is left of the group. In a forked child it does not. */
void process_close(struct process *process);

#endif
