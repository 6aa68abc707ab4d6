/*
 * Starting processes in groups that die with the supervisor, and finding out that they are gone.
 *
 * The tripwire. For each child the supervisor holds both ends of a pipe that is never used. Both
 * are O_ASYNC, with the child's group as their owner and SIGKILL as their signal. However the
 * supervisor dies, the kernel closes one end first, and tells the other end's owner: so the whole
 * group is killed, with no watchdog process that could itself have been killed. The child sets the
 * owner while it still has copies of both ends, so it never runs unguarded. The kernel holds the
 * group by reference, so a reused pid is never hit.
 */
#include "supervisor/system/spawn.h"

#include "supervisor/system/fd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_BYTES = 64 << 10,
    EXIT_NOT_STARTED = 127,
};

/* Shared with a child until it has called exec. */
struct launch {
    const struct spawner *spawner;
    const struct command *command;
    const struct process *process;
    const char *const *arguments;
    int error;
};

static sigset_t only(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

bool spawner_begin(struct spawner *spawner)
{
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

IN_CHILD bool hand_over(int fd, int as)
{
    return fd < 0 || (fd == as ? fcntl(fd, F_SETFD, 0) : dup2(fd, as)) >= 0;
}

IN_CHILD int exec_shell(void *context)
{
    static const sigset_t none;
    struct launch *launch = context;
    const struct command *command = launch->command;
    if (lead_group(launch->spawner, launch->process) &&
        hand_over(command->stdin_fd, STDIN_FILENO) &&
        hand_over(command->stdout_fd, STDOUT_FILENO) && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(_PATH_BSHELL, (char *const *)launch->arguments, command->environment);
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
    const char *arguments[] = {"sh", "-c", "--", command->text, "sh", command->argument, NULL};
    struct launch launch = {spawner, command, process, arguments, 0};
    if (!lay_tripwire(process))
        return false;

    sigset_t mask = block_signals();
    process->pid = clone(exec_shell, spawner->stack + STACK_BYTES,
                         CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &launch, &process->pidfd);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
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

static bool is_running(pid_t pid)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    fd_close(&fd);
    if (size <= 0)
        return false;
    text[size] = '\0';
    const char *after_name = strrchr(text, ')');
    return after_name && after_name[1] && !strchr("ZX", after_name[2]);
}

/* kill() also finds zombies, which stay for as long as init leaves them, so /proc has the say. */
bool process_group_lives(const struct process *process)
{
    if (kill(-process->pid, 0) < 0)
        return false;
    DIR *all = opendir("/proc");
    if (!all)
        return false;
    bool lives = false;
    for (const struct dirent *entry; !lives && (entry = readdir(all));) {
        pid_t pid = strtol(entry->d_name, NULL, 10);
        lives = pid > 0 && getpgid(pid) == process->pid && kill(pid, 0) == 0 && is_running(pid);
    }
    closedir(all);
    return lives;
}

void process_close(struct process *process)
{
    fd_close(&process->pidfd);
    fd_close(&process->tripwire[0]);
    fd_close(&process->tripwire[1]);
}
