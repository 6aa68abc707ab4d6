/* Run a measurement in a process group of its own, and leave nothing of it behind. */
#include "trial.h"

#include "library.h"
#include "process.h"

#include <bsd/string.h>
#include <err.h>
#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not $TMPDIR: socket paths must be short, and iceoryx puts its clients' files here regardless. */
#define FOLDER_PARENT "/tmp/"

#define PATIENCE_NS  (60 * SECOND_NS) /* for a trial, on top of its durations */
#define DURATIONS    100
#define TERMINATE_NS (5 * SECOND_NS) /* for servers to remove their files */

/* Shared between the main process and the trial's. */
struct verdict {
    atomic_flag claimed; /* the first to end the trial writes the outcome's state */
    struct outcome outcome;
};

struct trial trial;
static struct verdict *verdict;
static cpu_set_t cores; /* those that the trial began with */

static bool conclude(enum outcome_state state)
{
    if (atomic_flag_test_and_set(&verdict->claimed))
        return false;
    verdict->outcome.state = state;
    return true;
}

__attribute__((noreturn, format(printf, 2, 0))) static void
give_up(enum outcome_state state, const char *format, va_list args)
{
    if (conclude(state)) {
        vsnprintf(verdict->outcome.reason, sizeof verdict->outcome.reason, format, args);
        kill(getpgrp(), SIGTERM); /* the trial's first process, which the main one waits for */
    }
    for (;;)
        pause();
}

void trial_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    give_up(OUTCOME_FAILED, format, args);
}

void trial_skip(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    give_up(OUTCOME_SKIPPED, format, args);
}

void require(bool ok, const char *action)
{
    if (!ok)
        trial_fail("cannot %s: %s", action, strerror(errno));
}

void trial_end_for_shmq(int code)
{
    if (code == SHMQ_ENOSPC)
        trial_skip("%s", library.last_error());
    trial_fail("%s", library.last_error());
}

void require_shared_room(const char *peer, size_t megabytes)
{
    struct statvfs shm;
    if (statvfs("/dev/shm", &shm) == 0 && shm.f_bavail * shm.f_bsize < megabytes << 20)
        trial_skip("%s needs %zu MiB free in /dev/shm", peer, megabytes);
}

void trial_detail(const char *name, double value)
{
    struct outcome *outcome = &verdict->outcome;
    if (outcome->detail_count == DETAILS_MAX)
        trial_fail("a trial may report only %d details", DETAILS_MAX);
    size_t i = outcome->detail_count++;
    strlcpy(outcome->details[i].name, name, sizeof outcome->details[i].name);
    outcome->details[i].value = value;
}

void trial_note_placement(void)
{
    verdict->outcome.placement = placement_probe(&cores);
}

static void measure(const struct contender *contender)
{
    require(sched_getaffinity(0, sizeof cores, &cores) == 0, "list the cores");
    trial_note_placement();
    verdict->outcome.value = contender->measure(contender->argument);
    if (placement_probe(&cores) != verdict->outcome.placement)
        verdict->outcome.placement = PLACEMENT_UNKNOWN;
}

static pid_t start(const struct contender *contender, const char *library_path)
{
    fflush(NULL);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid != 0) {
        if (pid > 0)
            setpgid(pid, pid);
        return pid;
    }
    setpgid(0, 0);
    process_follow(parent);
    if (library_path != NULL)
        library_replace(library_path);
    measure(contender);
    conclude(OUTCOME_MEASURED);
    _exit(0);
}

/* Returns the signal that came, or 0 at the deadline. */
static int next_signal(const sigset_t *signals, int64_t deadline_ns)
{
    for (int64_t left_ns; (left_ns = deadline_ns - clock_now_ns()) > 0;) {
        struct timespec left = clock_timespec(left_ns);
        int number = sigtimedwait(signals, NULL, &left);
        if (number > 0)
            return number;
    }
    return 0;
}

/* Returns the signal that interrupted the wait, or 0. The process is left unreaped. */
static int await_outcome(pid_t pid, const sigset_t *signals)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS + DURATIONS * trial.duration_ns;
    siginfo_t info = {0};
    int number;
    do {
        number = next_signal(signals, deadline_ns);
        waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT);
    } while (number == SIGCHLD && info.si_pid == 0);

    if (conclude(OUTCOME_FAILED))
        snprintf(verdict->outcome.reason, sizeof verdict->outcome.reason, "the trial %s",
                 info.si_pid != 0 ? "crashed" : "did not finish");
    return number == SIGCHLD ? 0 : number;
}

/* This process is a subreaper, so each member of the group becomes its child in the end. */
static void end_group(pid_t group)
{
    int64_t deadline_ns = clock_now_ns() + TERMINATE_NS;
    kill(-group, SIGTERM);
    for (pid_t pid; (pid = waitpid(-group, NULL, WNOHANG)) >= 0;) {
        if (pid > 0)
            continue;
        if (clock_now_ns() > deadline_ns)
            kill(-group, SIGKILL);
        sleep_ns(MILLISECOND_NS);
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    if (remove(path) != 0)
        warn("cannot remove %s", path);
    return 0;
}

static void remove_named(const char *folder)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*%s*", folder, trial.name);
    glob_t found;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        nftw(found.gl_pathv[i], remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    globfree(&found);
}

/* They stay blocked between trials, and end the benchmark in the next one. */
static sigset_t block_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGQUIT);
    sigaddset(&signals, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    return signals;
}

struct outcome trial_run(const struct contender *contender, const char *library_path,
                         int64_t duration_ns, size_t depth)
{
    sigset_t signals = block_signals();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    verdict =
        mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    static char folder[64];
    strlcpy(folder, FOLDER_PARENT "shmq-bench-XXXXXX", sizeof folder);
    if (verdict == MAP_FAILED || mkdtemp(folder) == NULL)
        err(1, "cannot prepare a trial in %s", FOLDER_PARENT);
    trial = (struct trial){duration_ns, depth, folder + strlen(FOLDER_PARENT), folder};

    int interruption = 0;
    pid_t pid = start(contender, library_path);
    if (pid < 0) {
        conclude(OUTCOME_FAILED);
        snprintf(verdict->outcome.reason, sizeof verdict->outcome.reason, "cannot fork: %s",
                 strerror(errno));
    } else {
        interruption = await_outcome(pid, &signals);
        end_group(pid);
    }
    shmq_remove_orphans(0, NULL, NULL); /* the reply channel of a client that was ended */
    remove_named(shmq_directory());
    remove_named("/dev/shm"); /* the peers' */
    remove_named(FOLDER_PARENT);
    if (interruption != 0)
        exit(128 + interruption);

    struct outcome outcome = verdict->outcome;
    munmap(verdict, sizeof *verdict);
    return outcome;
}
