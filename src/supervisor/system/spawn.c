/*
 * Starting processes in groups that die with the supervisor.
 *
 * The tripwire. For each child the supervisor holds both ends of a pipe that is never used. Both
 * are O_ASYNC, with the child's group as their owner and SIGKILL as their signal. However the
 * supervisor dies, the kernel closes one end first, and tells the other end's owner: so the whole
 * group is killed, with no watchdog process that could itself have been killed. The child sets the
 * owner while it still has copies of both ends, so it never runs unguarded. The kernel holds the
 * group by reference, so a reused pid is never hit.
 *
 * Descriptors. A child would copy the supervisor's whole table and close each entry at exec, which
 * with a thousand jobs costs more than the job. So in a large run it starts on the shared table,
 * puts its three descriptors in low places that are kept for them, and copies only the low end.
 */
#include "supervisor/system/spawn.h"

#include "supervisor/system/fd.h"
#include "supervisor/system/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_BYTES = ARGUMENTS_MAX_BYTES + (64 << 10), /* execvpe() may copy argv there */
    LARGE_RUN_PROCESSES = 32,
    EXIT_NOT_STARTED = 127,
};

/* Shared with a child until it has called exec. */
struct launch {
    const struct spawner *spawner;
    const struct command *command;
    const struct process *process;
    int error;
};

static sigset_t only(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

/* From <linux/close_range.h>, which came with Linux 5.9. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define UNSHARE_TABLE (1U << 1)

/* Without close_range() or /proc, children copy the whole table. */
static void prepare_staging(struct spawner *spawner)
{
    if (syscall(SYS_close_range, ~0U, ~0U, 0) < 0)
        return;
    for (int i = 0; i < 3; i++)
        if ((spawner->staging[i] = fcntl(spawner->null_fd, F_DUPFD_CLOEXEC, 3)) < 0)
            return;
    spawner->inherited_end = proc_descriptors_end();
}

bool spawner_begin(struct spawner *spawner, size_t processes)
{
    *spawner = (struct spawner){.staging = {-1, -1, -1}};
    spawner->handled = only(SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &spawner->handled, &spawner->caller_mask);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN)
            sigaddset(&spawner->handled, signal);
    }
    spawner->stack = malloc(STACK_BYTES);
    spawner->null_fd = open(_PATH_DEVNULL, O_RDONLY | O_CLOEXEC);
    if (processes >= LARGE_RUN_PROCESSES)
        prepare_staging(spawner);
    return spawner->stack && spawner->null_fd >= 0;
}

void spawner_end(struct spawner *spawner)
{
    sigset_t pipe_signal = only(SIGPIPE);
    if (!sigismember(&spawner->caller_mask, SIGPIPE)) {
        while (sigtimedwait(&pipe_signal, NULL, &(struct timespec){0}) > 0)
            continue;
        pthread_sigmask(SIG_UNBLOCK, &pipe_signal, NULL);
    }
    free(spawner->stack);
    fd_close(&spawner->null_fd);
    for (int i = 0; i < 3; i++)
        fd_close(&spawner->staging[i]);
}

static bool lay_tripwire(struct process *process)
{
    if (process->tripwire[0] >= 0)
        return true;
    if (pipe2(process->tripwire, O_CLOEXEC) < 0)
        return false;
    for (int end = 0; end < 2; end++) {
        if (fcntl(process->tripwire[end], F_SETSIG, SIGKILL) < 0 ||
            fcntl(process->tripwire[end], F_SETFL, O_ASYNC) < 0) {
            process_close(process);
            return false;
        }
    }
    return true;
}

/* What runs on the borrowed stack never returns, so it must leave no sanitizer marks there. */
#define IN_CHILD __attribute__((no_sanitize_address)) static

IN_CHILD bool lead_group(const struct spawner *spawner, const struct process *process)
{
    static const struct sigaction by_default = {.sa_handler = SIG_DFL};
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&spawner->handled, signal) == 1)
            sigaction(signal, &by_default, NULL);
    pid_t group = -getpid();
    return setpgid(0, 0) == 0 && fcntl(process->tripwire[0], F_SETOWN, group) == 0 &&
           fcntl(process->tripwire[1], F_SETOWN, group) == 0;
}

IN_CHILD bool take_descriptors(const struct spawner *spawner, const int *fds)
{
    const int *from = fds;
    if (spawner->inherited_end) {
        from = spawner->staging;
        for (int i = 0; i < 3; i++)
            if (fds[i] >= 0 && dup3(fds[i], from[i], O_CLOEXEC) < 0)
                return false;
        if (syscall(SYS_close_range, spawner->inherited_end, ~0U, UNSHARE_TABLE) < 0)
            return false;
    }
    for (int i = 0; i < 3; i++)
        if (fds[i] >= 0 && (from[i] == i ? fcntl(i, F_SETFD, 0) : dup2(from[i], i)) < 0)
            return false;
    return true;
}

IN_CHILD int exec_command(void *context)
{
    static const sigset_t none;
    struct launch *launch = context;
    const struct command *command = launch->command;
    if (lead_group(launch->spawner, launch->process) &&
        take_descriptors(launch->spawner, command->fds) &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvpe(command->path, (char *const *)command->arguments, command->environment);
    launch->error = errno;
    return EXIT_NOT_STARTED;
}

static sigset_t block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static void abandon(struct process *process, int error)
{
    kill(process->pid, SIGKILL);
    process_reap(process, &(siginfo_t){0});
    errno = error;
}

/* posix_spawn() cannot arm the tripwire, and fork() would copy the supervisor's page tables. */
bool spawn_command(const struct spawner *spawner, const struct command *command,
                   struct process *process)
{
    struct launch launch = {spawner, command, process, 0};
    int flags = CLONE_VM | CLONE_VFORK | CLONE_PIDFD | (spawner->inherited_end ? CLONE_FILES : 0);
    if (!lay_tripwire(process))
        return false;

    sigset_t mask = block_signals();
    process->pid = clone(exec_command, spawner->stack + STACK_BYTES, flags | SIGCHLD, &launch,
                         &process->pidfd);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    for (int i = 0; i < 3 && spawner->inherited_end; i++)
        dup3(spawner->null_fd, spawner->staging[i], O_CLOEXEC);
    if (process->pid < 0)
        process->pidfd = -1;
    else if (launch.error)
        abandon(process, launch.error);
    return process->pidfd >= 0;
}

pid_t spawn_fork(const struct spawner *spawner, struct process *process)
{
    if (!lay_tripwire(process))
        return -1;
    fflush(NULL); /* or the child would print what is buffered a second time */

    sigset_t mask = block_signals();
    process->pid = fork();
    if (process->pid == 0) {
        if (!lead_group(spawner, process))
            _exit(EXIT_NOT_STARTED);
        mask = only(SIGTERM);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (process->pid <= 0)
        return process->pid;

    setpgid(process->pid, process->pid); /* so that it can be signalled before it has run */
    process->pidfd = syscall(SYS_pidfd_open, process->pid, 0);
    if (process->pidfd >= 0)
        return process->pid;
    abandon(process, errno);
    return -1;
}

void process_signal_group(const struct process *process, int signal)
{
    kill(-process->pid, signal);
}

/* The kernel sends these to the whole group, so the leader stops for any of its members. */
int process_terminal_signal(const struct process *process)
{
    siginfo_t info = {0};
    if (waitid(P_PID, process->pid, &info, WSTOPPED | WNOHANG) < 0)
        return 0;
    return info.si_status == SIGTTIN || info.si_status == SIGTTOU ? info.si_status : 0;
}

void process_reap(struct process *process, siginfo_t *info)
{
    if (TEMP_FAILURE_RETRY(waitid(P_PID, process->pid, info, WEXITED)) < 0)
        *info = (siginfo_t){.si_code = CLD_KILLED, .si_status = SIGCHLD};
    fd_close(&process->pidfd);
}

void process_close(struct process *process)
{
    fd_close(&process->pidfd);
    fd_close(&process->tripwire[0]);
    fd_close(&process->tripwire[1]);
}
