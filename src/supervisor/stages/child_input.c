/* The tasks that a child has been given, and writing them to its stdin. */
#include "supervisor/stages/child.h"

#include <errno.h>
#include <unistd.h>

void child_give(struct child *child, struct task *task)
{
    TAILQ_INSERT_TAIL(&child->tasks, task, link);
    task->runs++;
    child->unwritten = task_stdin_size(task);
    child_write(child);
}

void child_write(struct child *child)
{
    if (child->unwritten > 0 && !child->is_full) {
        const struct task *task = TAILQ_LAST(&child->tasks, task_queue);
        const char *end = task->input.data + task_stdin_size(task);
        ssize_t written = write(child->to_fd, end - child->unwritten, child->unwritten);
        if (written > 0)
            child->unwritten -= written;
        else if (errno != EAGAIN)
            run_abort_for_errno(child->stage->run, "cannot write to a command");
        child->is_full = child->unwritten > 0;
    }
    if (child->unwritten == 0 && child->is_closing)
        fd_close(&child->to_fd);
}

void child_close_stdin(struct child *child)
{
    child->is_closing = true;
    child_write(child);
}

struct task *child_take(struct child *child)
{
    struct task *task = TAILQ_FIRST(&child->tasks);
    if (task)
        TAILQ_REMOVE(&child->tasks, task, link);
    if (TAILQ_EMPTY(&child->tasks))
        child->unwritten = 0;
    return task;
}
