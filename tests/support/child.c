/* Starting, stopping and reaping a test's children. */
#include "support/child.h"

#include "support/fixture.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t children[256];
static size_t child_count;

static _Noreturn void run_child(child_body *body, const void *argument, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Inside a new PID namespace the parent's pid reads as 0. */
    if (getppid() != parent && getppid() != 0)
        _exit(1);
    child_count = 0;

    /* Without these, cmocka would go on to run the remaining tests in the child. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    static const int caught[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        signal(caught[i], SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    body(argument);
    fflush(NULL);
    _exit(0);
}

pid_t child_start(child_body *body, const void *argument)
{
    assert_true(child_count < COUNT_OF(children));
    fflush(NULL);
    pid_t parent = getpid();
    pid_t child = fork();
    assert_int_not_equal(child, -1);
    if (child == 0)
        run_child(body, argument, parent);
    children[child_count++] = child;
    return child;
}

pid_t child_start_contained(child_body *body, const void *argument)
{
    int home = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (setns(home, CLONE_NEWPID) != 0 || unshare(CLONE_NEWPID) != 0) {
        close(home);
        skip_because("only root can make PID namespaces");
    }
    pid_t child = child_start(body, argument);
    assert_int_equal(setns(home, CLONE_NEWPID), 0);
    close(home);
    return child;
}

/* The child's next wait status. One that has ended is forgotten, as its pid may be used again. */
static int await_status(pid_t child, int options)
{
    int status = 0;
    WAIT_UNTIL(waitpid(child, &status, options | WNOHANG) == child);
    for (size_t i = 0; i < child_count && !WIFSTOPPED(status); i++)
        if (children[i] == child)
            children[i] = children[--child_count];
    return status;
}

static bool was_killed(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

static void expect(bool as_expected, pid_t child, int status)
{
    if (!as_expected)
        fail_msg("child %d ended with %s %d", child, WIFEXITED(status) ? "exit code" : "signal",
                 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

void child_join(pid_t child)
{
    int status = await_status(child, 0);
    expect(status == 0, child, status);
}

void child_kill(pid_t child)
{
    kill(child, SIGKILL);
    int status = await_status(child, 0);
    expect(was_killed(status), child, status);
}

static void await_stop(pid_t child)
{
    int status = await_status(child, WUNTRACED);
    expect(WIFSTOPPED(status), child, status);
}

void child_stop(pid_t child)
{
    kill(child, SIGSTOP);
    await_stop(child);
}

void child_continue(pid_t child)
{
    kill(child, SIGCONT);
}

pid_t child_start_holding(child_body *body, const void *argument)
{
    pid_t child = child_start(body, argument);
    await_stop(child);
    return child;
}

void child_hold(void)
{
    raise(SIGSTOP);
}

static child_body *last_body;

static void *outlive_main_thread(void *argument)
{
    WAIT_UNTIL(access("/proc/self/exe", F_OK) != 0);
    last_body(argument);
    _exit(0);
}

void child_exit_main_thread(child_body *body, const void *argument)
{
    pthread_t thread;
    last_body = body;
    assert_int_equal(pthread_create(&thread, NULL, outlive_main_thread, (void *)argument), 0);
    pthread_exit(NULL);
}

pid_t child_crash(child_body *body, const void *argument)
{
    pid_t child = child_start_holding(body, argument);
    child_kill(child);
    return child;
}

bool children_end(void)
{
    bool passed = true;
    while (child_count > 0) {
        pid_t child = children[--child_count];
        int status = 0;
        /* A test may have reaped this one itself. */
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended == 0) {
            kill(child, SIGKILL);
            waitpid(child, &status, 0);
        }
        if (status != 0 && !was_killed(status) && !WIFSTOPPED(status)) {
            print_error("child %d failed with wait status %#x\n", child, status);
            passed = false;
        }
    }
    return passed;
}

bool refuse_system_call(unsigned number, int error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(steps), steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}
