/*
 * A child's family: its process group, and the processes that have left that group.
 *
 * timeout and setsid leave the group. To follow them the supervisor adopts orphans, so once a
 * leader has gone, each of its live descendants is a child of the supervisor or descends from one.
 * Ending those children makes orphans of the next generation, and so on until none is left.
 *
 * An orphan is traced to its family by its group, by a variable that it inherited, or by the pipe
 * that it prints to. One that shows none of these is only reaped: it may be no job's at all.
 */
#include "supervisor/stages/family.h"

#include "supervisor/system/proc.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long an orphan that shows no environment may be taken to be amid an exec or its exit. */
#define DOUBT_NS NS_PER_S

struct orphan {
    pid_t pid;
    struct child *owner; /* NULL: nobody's, as far as is known */
    int64_t found_ns;
    bool is_in_doubt; /* it may yet turn out to be anybody's */
    bool had_sigterm;
};

void family_begin(struct run *run)
{
    struct orphans *orphans = &run->orphans;
    orphans->children_fd = -1;
    if (!run_has(run, SHMQ_PIPELINE_ADOPT_ORPHANS))
        return;
    prctl(PR_GET_CHILD_SUBREAPER, &orphans->was_subreaper);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) == 0)
        orphans->children_fd = proc_open_children();
}

void family_end(struct run *run)
{
    struct orphans *orphans = &run->orphans;
    if (run_has(run, SHMQ_PIPELINE_ADOPT_ORPHANS))
        prctl(PR_SET_CHILD_SUBREAPER, orphans->was_subreaper);
    fd_close(&orphans->children_fd);
    bytes_free(&orphans->known);
    bytes_free(&orphans->pids);
    bytes_free(&orphans->leaders);
}

/* ---- Whose an orphan is ---- */

static struct child *owner_of_group(const struct run *run, pid_t group)
{
    for (size_t i = 0; i < run->child_count; i++)
        if (run->children[i].process.pid == group && child_is_live(&run->children[i]))
            return &run->children[i];
    return NULL;
}

static struct child *owner_by_variable(const struct run *run, struct orphan *orphan)
{
    char value[32], *rest;
    enum proc_lookup lookup = proc_variable(orphan->pid, FAMILY_VARIABLE, value, sizeof value);
    orphan->is_in_doubt =
        lookup == PROC_NO_ENVIRONMENT && run->now_ns - orphan->found_ns < DOUBT_NS;
    if (lookup != PROC_FOUND || strtol(value, &rest, 10) != getpid() || *rest != '.')
        return NULL;
    size_t index = strtoul(rest + 1, NULL, 10);
    return index < run->child_count ? &run->children[index] : NULL;
}

static bool is_pipe(int fd, ino_t pipe)
{
    struct stat file;
    return fd >= 0 && fstat(fd, &file) == 0 && file.st_ino == pipe;
}

static struct child *owner_of_pipe(const struct run *run, ino_t pipe)
{
    for (size_t i = 0; pipe && i < run->child_count; i++)
        if (is_pipe(run->children[i].from_fd, pipe) || is_pipe(run->children[i].errors_fd, pipe))
            return &run->children[i];
    return NULL;
}

static void trace(const struct run *run, struct orphan *orphan)
{
    pid_t pid = orphan->pid;
    struct child *owner = owner_of_group(run, getpgid(pid)) ?: owner_by_variable(run, orphan);
    for (int fd = STDOUT_FILENO; !owner && fd <= STDERR_FILENO; fd++)
        owner = owner_of_pipe(run, proc_pipe_of(pid, fd));
    orphan->owner = owner;
    orphan->is_in_doubt &= !owner;
}

/* ---- The list of orphans ---- */

/* Also for a struct orphan, which starts with its pid. */
static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static void *find_pid(const struct bytes *sorted, size_t size, pid_t pid)
{
    return sorted->size ? bsearch(&pid, sorted->data, sorted->size / size, size, compare_pids)
                        : NULL;
}

static void sort_by_pid(struct bytes *list, size_t size)
{
    if (list->size > 0)
        qsort(list->data, list->size / size, size, compare_pids);
}

static void list_leaders(struct run *run)
{
    struct bytes *leaders = &run->orphans.leaders;
    leaders->size = 0;
    for (size_t i = 0; i < run->child_count; i++) {
        const struct process *process = &run->children[i].process;
        if (process->pidfd >= 0 && !bytes_append(leaders, &process->pid, sizeof process->pid))
            run_out_of_memory(run);
    }
    sort_by_pid(leaders, sizeof(pid_t));
}

/* Returns whether it reaped one, whose own orphans the list may then lack. */
static bool list_orphans(struct run *run)
{
    struct orphans *orphans = &run->orphans;
    struct bytes found = {0};
    bool reaped = false;
    if (!proc_list_children(orphans->children_fd, &orphans->pids))
        run_abort_for_errno(run, "cannot list the jobs' processes");
    for (size_t i = 0; i < orphans->pids.size / sizeof(pid_t); i++) {
        pid_t pid = ((const pid_t *)orphans->pids.data)[i];
        if (find_pid(&orphans->leaders, sizeof pid, pid))
            continue;
        const struct orphan *known = find_pid(&orphans->known, sizeof *known, pid);
        struct orphan orphan =
            known ? *known : (struct orphan){.pid = pid, .found_ns = run->now_ns};
        if (!orphan.owner)
            trace(run, &orphan);
        if (waitpid(pid, NULL, WNOHANG) > 0)
            reaped = true;
        else if (!bytes_append(&found, &orphan, sizeof orphan))
            run_out_of_memory(run);
    }
    sort_by_pid(&found, sizeof(struct orphan));
    bytes_free(&orphans->known);
    orphans->known = found;
    return reaped;
}

/* Once for each poll is enough: the leaders that it found ended had passed their children on. */
static struct orphan *current_orphans(struct run *run, size_t *count)
{
    struct orphans *orphans = &run->orphans;
    if (!orphans->is_current && orphans->children_fd >= 0) {
        list_leaders(run);
        while (list_orphans(run))
            continue;
        orphans->is_current = true;
    }
    *count = orphans->known.size / sizeof(struct orphan);
    return (struct orphan *)orphans->known.data;
}

/* It needs no /proc. A leader that has ended hides those behind it, but only until its turn. */
void family_reap_orphans(struct run *run)
{
    struct orphans *orphans = &run->orphans;
    while (run_has(run, SHMQ_PIPELINE_ADOPT_ORPHANS)) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == 0 ||
            owner_of_group(run, info.si_pid))
            return;
        struct orphan *known = find_pid(&orphans->known, sizeof *known, info.si_pid);
        if (known)
            *known =
                (struct orphan){.pid = known->pid,
                                .found_ns = run->now_ns}; /* the pid may be another's next time */
        waitpid(info.si_pid, NULL, WNOHANG);
        orphans->is_current = false;
    }
}

/* ---- One child's family ---- */

pid_t family_survivor(struct child *child)
{
    struct run *run = child->stage->run;
    if (run->orphans.children_fd < 0)
        return proc_find_in_group(child->process.pid);
    size_t count;
    const struct orphan *orphans = current_orphans(run, &count);
    pid_t otherwise = 0;
    for (size_t i = 0; i < count; i++) {
        if (orphans[i].owner == child && kill(orphans[i].pid, 0) == 0)
            return orphans[i].pid;
        if (orphans[i].is_in_doubt)
            otherwise = -1;
    }
    return otherwise;
}

void family_signal(struct child *child, int signal)
{
    size_t count;
    struct orphan *orphans = current_orphans(child->stage->run, &count);
    if (signal == SIGKILL)
        process_signal_group(&child->process, SIGKILL);
    for (struct orphan *orphan = orphans; count > 0; orphan++, count--) {
        if (orphan->owner != child || (signal == SIGTERM && orphan->had_sigterm))
            continue;
        pid_t group = getpgid(orphan->pid);
        pid_t target = group > 1 && group != getpgrp() ? -group : orphan->pid;
        orphan->had_sigterm = true;
        if (group != child->process.pid && kill(target, signal) == 0)
            kill(target, SIGCONT);
    }
}
