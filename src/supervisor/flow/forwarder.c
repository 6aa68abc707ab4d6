/*
 * Sending a task's results and acking its inputs as one step, so that a supervisor's death repeats
 * no result. Its own channels need none of this, since they do not outlast it.
 *
 * A forward has one input. The results of a block or a batch belong to several, which would be
 * grouped otherwise after a crash, so those are sent and then acked.
 */
#include "supervisor/flow/forwarder.h"

#include "supervisor/flow/sender.h"
#include "supervisor/state/failure.h"

static enum forwarded give_up(struct task *task, const char *why)
{
    if (stage_first_warns(task->stage, WARNING_NOT_FORWARDED))
        stage_warn(
            task->stage, 0,
            "some results are sent before their input is acked, so a crash could repeat them: %s",
            why);
    return FORWARD_IMPOSSIBLE;
}

/* Forward the sender's first count items as the results of one record. */
static enum forwarded forward(struct task *task, size_t record, size_t count)
{
    struct stage *stage = task->stage;
    struct sender *sender = stage->sender;
    int rc = shmq_forward_batch(stage->reader, &task_leases(task)[record], sender->writer,
                                sender->items, count, SHMQ_NOWAIT);
    sender->wire->is_congested = rc == SHMQ_ETIMEDOUT;
    if (rc == SHMQ_OK || rc == SHMQ_ESTALE) /* a lease that was lost is another reader's work */
        return FORWARDED;
    if (count > 1 && (rc == SHMQ_ETOOBIG || rc == SHMQ_EDEADFULL))
        return give_up(task, shmq_last_error());
    if (rc == SHMQ_EBUSY && stage_first_warns(stage, WARNING_FORWARDS_FULL))
        stage_warn(stage, 0, "waiting: %s", shmq_last_error());
    if (rc != SHMQ_ETIMEDOUT && rc != SHMQ_EBUSY)
        run_abort_for_call(stage->run, rc);
    return FORWARD_BLOCKED;
}

static shmq_item item_for(const struct task *task, size_t record, struct span result)
{
    return (shmq_item){
        .data = result.data, .size = result.size, .tag = task_records(task)[record].origin};
}

/* A filter's task has one answer for each record. */
static enum forwarded forward_answers(struct task *task)
{
    struct stage *stage = task->stage;
    for (; stage->results < task->count; stage->results++) {
        struct record_buffer rest = task->output.buffer;
        struct span answer = {0};
        framing_next(&rest, task->output_format, SIZE_MAX, &answer);
        stage->sender->items[0] = item_for(task, stage->results, answer);
        if (forward(task, stage->results, 1) != FORWARDED)
            return FORWARD_BLOCKED;
        task->output.buffer = rest;
    }
    return FORWARDED;
}

/* It takes nothing from the spool, which so stays fit to be sent the plain way. */
static enum forwarded forward_output(struct task *task)
{
    struct sender *sender = task->stage->sender;
    struct spool *output = &task->output;
    size_t most_bytes = shmq_writer_config(sender->writer)->memory + BATCH * sizeof(uint32_t);
    if (spool_size(output) > most_bytes)
        return give_up(task, "a job printed more than the channel's memory holds");
    if (!spool_load(output)) {
        run_abort_for_errno(task->stage->run, "cannot read a job's output back");
        return FORWARD_BLOCKED;
    }
    struct record_buffer rest = output->buffer;
    size_t count = 0;
    for (struct span result;
         framing_next(&rest, task->output_format, SIZE_MAX, &result) == RECORD_OK;) {
        if (count == BATCH)
            return give_up(task, "a job has over 1024 results");
        sender->items[count++] = item_for(task, 0, result);
    }
    return forward(task, 0, count);
}

enum forwarded forwarder_pass_on(struct task *task)
{
    struct stage *stage = task->stage;
    bool is_filter = stage->plan.kind == SHMQ_STAGE_FILTER;
    if (!stage->forwards || task->is_sent_plainly || task->leases.size == 0 ||
        (!is_filter && stage->plan.max_args != 1))
        return FORWARD_IMPOSSIBLE;
    if (run_is_aborting(stage->run))
        return FORWARD_BLOCKED;
    enum forwarded result = is_filter ? forward_answers(task) : forward_output(task);
    task->is_sent_plainly = result == FORWARD_IMPOSSIBLE;
    if (result == FORWARDED)
        task_forget_leases(task);
    return result;
}
