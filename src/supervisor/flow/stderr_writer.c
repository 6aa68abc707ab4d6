/* Showing what jobs wrote to stderr. Like the supervisor's own messages, this may block. */
#include "supervisor/flow/stderr_writer.h"

#include "supervisor/state/failure.h"
#include "supervisor/system/fd.h"

#include <unistd.h>

void stderr_write(const struct run *run, struct span text)
{
    if (run->options.on_stderr)
        run->options.on_stderr(run->options.context, text.data, text.size);
    else
        fd_write_all(STDERR_FILENO, text.data, text.size);
}

static bool has_stderr(const struct task *task)
{
    return task->errors.buffer.bytes.size > 0;
}

void stderr_show(struct task *task)
{
    struct run *run = task->stage->run;
    struct record_buffer *buffer = &task->errors.buffer;
    if (!has_stderr(task))
        return;
    bool ok = spool_seal(&task->errors);
    while (ok) {
        if (buffer->bytes.size > 0)
            stderr_write(run, (struct span){buffer->bytes.data, buffer->bytes.size});
        if (buffer->ended)
            break;
        buffer->start = buffer->bytes.size;
        ok = framing_fill(buffer, task->errors.fd, RECORD_MAX) >= 0;
    }
    if (!ok)
        run_abort_for_spool(run);
    spool_clear(&task->errors);
}

void stderr_show_if_due(struct task *task)
{
    if (task_has_turn(task))
        stderr_show(task);
}

void stderr_show_rest(struct stage *stage)
{
    for (;;) {
        struct task *task, *first = NULL;
        LIST_FOREACH (task, &stage->tasks, in_stage)
            if (has_stderr(task) && (!first || task->position < first->position))
                first = task;
        if (!first)
            return;
        stderr_show(first);
    }
}
