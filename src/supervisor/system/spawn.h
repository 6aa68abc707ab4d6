/* Starting processes in groups that die with the supervisor, and finding out that they are gone. */
#ifndef SHMQ_SUPERVISOR_SPAWN_H
#define SHMQ_SUPERVISOR_SPAWN_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* What all of a run's children start from. */
struct spawner {
    sigset_t caller_mask;
    sigset_t handled; /* signals that a child must set back to their default */
    char *stack;
    int null_fd;
};

/* The leader of a process group. Descriptors are -1 while closed. */
struct process {
    pid_t pid;
    int pidfd; /* readable once it has ended */
    int tripwire[2];
};

struct command {
    const char *text;
    const char *argument; /* $1, or NULL */
    char *const *environment;
    int stdin_fd, stdout_fd; /* -1: the supervisor's own */
};

/* Here, false or -1 is a failure that errno explains. */

/* Between these two, SIGPIPE is blocked in this thread. Always call the second after the first. */
bool spawner_begin(struct spawner *spawner);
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

/* Whether any process of a reaped leader's group still runs. */
bool process_group_lives(const struct process *process);

/* In the supervisor this kills what is left of the group. In a forked child it does not. */
void process_close(struct process *process);

#endif
