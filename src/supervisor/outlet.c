/* Passing finished tasks' results on, to a channel, a callback or a descriptor, without blocking.
 */
#include "supervisor/run.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * O_NONBLOCK on the caller's descriptor would change it for every process that shares it, so a pipe
 * or a terminal is opened a second time. Files do not wait for a reader.
 */
void output_open(struct run *run)
{
    const shmq_pipeline_options *options = &run->options;
    struct output *output = &run->output;
    struct stat file;
    output->fd = options->output_channel || options->on_result ? -1 : options->output_fd;
    if (fstat(output->fd, &file) < 0)
        return;
    output->is_socket = S_ISSOCK(file.st_mode);
    if (!S_ISFIFO(file.st_mode) && !isatty(output->fd))
        return;

    char path[32];
    unsigned pty_number;
    snprintf(path, sizeof path, "/proc/self/fd/%d", output->fd);
    bool is_pty_master = ioctl(output->fd, TIOCGPTN, &pty_number) == 0; /* it would be a new pty */
    int fd = is_pty_master ? -1 : open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    output->is_own = fd >= 0;
    output->may_block = fd < 0;
    if (fd >= 0)
        output->fd = fd;
}

void output_close(struct run *run)
{
    if (run->output.is_own)
        fd_close(&run->output.fd);
}

static ssize_t output_write(const struct output *output, const char *data, size_t size)
{
    if (output->is_socket)
        return send(output->fd, data, size, MSG_DONTWAIT);
    if (!output->may_block)
        return write(output->fd, data, size);
    if (poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, 0) > 0)
        return write(output->fd, data, MIN(size, PIPE_BUF));
    errno = EAGAIN;
    return -1;
}

static bool refill(struct task *task)
{
    return framing_fill(&task->output.buffer, task->output.fd, RECORD_MAX) >= 0 ||
           run_abort_for_errno(task->stage->run, "cannot read a job's output back");
}

/* These three return true once all of the task's results are out. */

static bool write_results(struct task *task)
{
    struct run *run = task->stage->run;
    struct record_buffer *buffer = &task->output.buffer;
    for (;;) {
        size_t size = buffer->bytes.size - buffer->start;
        if (size == 0) {
            if (buffer->ended)
                return true;
            if (!refill(task))
                return false;
            continue;
        }
        ssize_t written = output_write(&run->output, buffer->bytes.data + buffer->start, size);
        if (written >= 0) {
            buffer->start += written;
        } else if (errno == EAGAIN) {
            return false;
        } else if (errno != EINTR) {
            if (errno == EPIPE || errno == ECONNRESET)
                run_abort(run, SHMQ_ECLOSED);
            run_abort_for_errno(run, "cannot write the results");
            output_close(run);
            run->output = (struct output){.fd = -1};
            return false;
        }
    }
}

static bool call_with_results(struct task *task)
{
    struct run *run = task->stage->run;
    for (;;) {
        struct span record;
        enum record_result result =
            framing_next(&task->output.buffer, task->stage->format, SIZE_MAX, &record);
        if (result == RECORD_MORE && refill(task))
            continue;
        if (result != RECORD_OK)
            return result == RECORD_END;
        int rc = run->options.on_result(run->options.context, record.data, record.size);
        if (rc != 0) {
            struct outcome outcome = outcome_of(rc, "a result could not be delivered");
            run_abort_for(run, &(struct incident){.outcome = &outcome});
            return false;
        }
    }
}

static bool send_results(struct task *task)
{
    struct stage *stage = task->stage;
    struct sender *sender = stage->sender;
    while (sender_flush(stage->run, sender)) {
        struct span record;
        enum record_result result = RECORD_OK;
        while (sender->count < BATCH && (result = framing_next(&task->output.buffer, stage->format,
                                                               SIZE_MAX, &record)) == RECORD_OK)
            sender->items[sender->count++] =
                (shmq_item){.data = record.data,
                            .size = record.size,
                            .tag = lineage_tag(task, stage->results++)};
        if (sender->count == 0 && (result != RECORD_MORE || !refill(task)))
            return result == RECORD_END;
    }
    return false;
}

bool sender_flush(struct run *run, struct sender *sender)
{
    struct wire *wire = sender->wire;
    if (run->is_aborting)
        return false;
    if (sender->count == 0)
        return true;
    size_t sent;
    shmq_item *items = sender->items + sender->next;
    int rc =
        shmq_send_batch(sender->writer, items, sender->count - sender->next, &sent, SHMQ_NOWAIT);
    if (wire->from && wire->to && wire->to->type->is_direct)
        lineage_hand_over(wire->from, items, sent);
    if (sender == run->feeder.sender)
        run->report.inputs += sent;
    sender->next += sent;
    run->moved |= sent > 0;

    wire->is_congested = rc == SHMQ_ETIMEDOUT;
    if (rc == SHMQ_OK)
        sender->next = sender->count = 0;
    else if (rc == SHMQ_EDEADFULL && wire->to)
        run_wake_at(run, wire->to->watch_ns = run->now_ns); /* they are about to be collected */
    else if (rc != SHMQ_ETIMEDOUT)
        run_abort_for_call(run, rc);
    return rc == SHMQ_OK;
}

static bool pass_on(struct task *task)
{
    const struct run *run = task->stage->run;
    if (task->stage->sender)
        return send_results(task);
    if (run->options.on_result)
        return call_with_results(task);
    return run->output.fd < 0 || write_results(task);
}

void outlet_pump(struct stage *stage)
{
    struct run *run = stage->run;
    for (struct task *task; (task = TAILQ_FIRST(&stage->finished));) {
        /* An abort lets only a task that is partly written go on. */
        if (run->is_aborting && !stage->is_midway)
            return;
        if (run_has(run, SHMQ_PIPELINE_KEEP_ORDER) && task->position != stage->passed_on)
            return;
        stage->is_midway = !pass_on(task);
        if (stage->is_midway)
            return;
        stage->passed_on += task->count;
        stage->results = 0;
        settle_pop_finished(task);
        task_ack(task);
        lineage_retire(task);
    }
}
