/* Passing finished tasks' results on to a channel, a callback or a descriptor. */
#include "supervisor/flow/result_writer.h"

#include "supervisor/flow/forwarder.h"
#include "supervisor/flow/provenance.h"
#include "supervisor/flow/requests.h"
#include "supervisor/flow/sender.h"
#include "supervisor/flow/settle.h"
#include "supervisor/flow/stderr_writer.h"

#include <errno.h>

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
            output_close(&run->output);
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
            framing_next(&task->output.buffer, task->output_format, SIZE_MAX, &record);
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
        while (sender->count < BATCH &&
               (result = framing_next(&task->output.buffer, task->output_format, SIZE_MAX,
                                      &record)) == RECORD_OK)
            sender->items[sender->count++] =
                (shmq_item){.data = record.data,
                            .size = record.size,
                            .tag = provenance_tag(task, stage->results++)};
        if (sender->count == 0 && (result != RECORD_MORE || !refill(task)))
            return result == RECORD_END;
    }
    return false;
}

static bool pass_on(struct task *task)
{
    const struct run *run = task->stage->run;
    if (task_is_request(task))
        return requests_answer(task);
    if (task->stage->sender) {
        enum forwarded result = forwarder_pass_on(task);
        return result == FORWARD_IMPOSSIBLE ? send_results(task) : result == FORWARDED;
    }
    if (run->options.on_result)
        return call_with_results(task);
    return run->output.fd < 0 || write_results(task);
}

void result_writer_pump(struct stage *stage)
{
    struct run *run = stage->run;
    for (struct task *task; (task = TAILQ_FIRST(&stage->finished));) {
        /* An abort lets only a task that is partly written go on. */
        if (run_is_aborting(run) && !stage->is_blocked)
            return;
        if (!task_has_turn(task))
            return;
        stderr_show(task);
        stage->is_blocked = !pass_on(task);
        if (stage->is_blocked)
            return;
        stage->passed_on += task->count;
        stage->results = 0;
        settle_pop_finished(task);
        task_ack(task);
        provenance_retire(task);
    }
}
