/* Starting a child's command or program: its variables, its arguments and its pipes. */
#include "supervisor/stages/child.h"
#include "supervisor/stages/family.h"

#include <fcntl.h>
#include <inttypes.h>
#include <paths.h>
#include <stdlib.h>
#include <unistd.h>

void child_add_variables(const struct child *child, const struct task *task,
                         struct variables *variables)
{
    variables_add(variables, "SHMQ_SLOT=%" PRIu32, child_slot(child));
    variables_add(variables, "SHMQ_ID=%" PRIu64, task ? task_records(task)->id : 0);
    variables_add(variables, "SHMQ_ATTEMPT=%" PRIu32,
                  1 + (task ? task_earlier_attempts(task) + task->runs : child->starts));
    variables_add(variables, FAMILY_VARIABLE "=%d.%td", getpid(),
                  child - child->stage->run->children);
}

bool child_spawn(struct child *child, char *const *argv, struct variables *variables,
                 const int fds[3])
{
    const struct stage *stage = child->stage;
    const char *shell[] = {"sh", "-c", "--", stage->plan.command, "sh", argv ? argv[1] : NULL,
                           NULL};
    char **environment = environment_make(variables);
    struct command command = {stage->program ?: _PATH_BSHELL,
                              stage->program ? (const char *const *)argv : shell,
                              environment,
                              {fds[0], fds[1], fds[2]}};
    bool started = environment && spawn_command(&stage->run->spawner, &command, &child->process);
    free(environment);
    if (started)
        child_started(child);
    return started;
}

/* Only the supervisor's end does not block. */
static bool open_pipe(int *ours, int *theirs, bool we_read)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *ours = ends[!we_read];
    *theirs = ends[we_read];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

bool child_start_piped(struct child *child, const struct task *task, char *const *argv)
{
    const struct stage *stage = child->stage;
    int fds[3] = {stage->run->spawner.null_fd, -1, -1};
    struct variables variables = {0};
    child_add_variables(child, task, &variables);
    bool started = (stage->program || open_pipe(&child->to_fd, &child->stdin_fd, false)) &&
                   open_pipe(&child->from_fd, &fds[1], true) &&
                   (!stage_has(stage, SHMQ_STAGE_QUOTE_STDERR | SHMQ_STAGE_GROUP_STDERR) ||
                    open_pipe(&child->errors_fd, &fds[2], true));
    if (!stage->program)
        fds[0] = child->stdin_fd;
    started = started && child_spawn(child, argv, &variables, fds);
    fd_close(&fds[1]);
    fd_close(&fds[2]);
    child->unwritten = 0;
    child->is_full = child->is_closing = false;
    child->capture = (struct capture){0};
    if (!started)
        child_close_pipes(child);
    return started;
}
