/* How many messages make one job: one, a block of --pipe, or a program's batch of arguments. */
#include "supervisor/stages/batch.h"

#include "supervisor/flow/intake.h"
#include "supervisor/flow/requests.h"

/* Leases on another's channel last until the job ends, so each worker gets its share. */
static size_t most_records(const struct stage *stage)
{
    size_t share = stage->in->is_own ? SIZE_MAX : MAX(stage->held_limit / stage->plan.workers, 1);
    return MIN(share, stage->plan.max_args ?: SIZE_MAX);
}

static bool fits(const struct stage *stage, size_t records, size_t bytes)
{
    return stage->program ? command_fits(&stage->budget, records, bytes)
                          : bytes <= stage->plan.block_size;
}

/* The records that make a whole batch, or 0 while more would fit. */
static size_t whole_batch(const struct stage *stage)
{
    const struct task *task = stage->gathering;
    size_t most = most_records(stage);
    if (!task || (task->count < most && fits(stage, task->count, task->input.size + 1)))
        return 0;
    size_t count = MIN(task->count, most);
    while (count > 1 && !fits(stage, count, task_offset(task, count)))
        count--;
    return count;
}

/*
 * Whether to run a batch that is not whole. A block waits a second per MiB to fill. Arguments from
 * the run's own input wait for as long as more can come, so that timing does not change the jobs.
 */
static bool is_overdue(const struct stage *stage)
{
    if (stage->phase >= STAGE_ENDING || task_has_request(stage->gathering))
        return true;
    if (stage->program && stage->in->is_own)
        return intake_holds_up_source(stage);
    int64_t wait_ns = MAX(stage->program ? 0 : stage->plan.block_size >> 20, 1) * NS_PER_S;
    return stage->run->now_ns - stage->gathering_ns >= wait_ns || intake_is_stalled(stage);
}

static bool gather_more(struct stage *stage)
{
    size_t gathered = stage->gathering ? stage->gathering->count : 0;
    return intake_gather(stage, stage->program ? most_records(stage) - gathered : BATCH);
}

struct task *batch_next(struct stage *stage)
{
    if (stage->plan.max_args == 1)
        return intake_next(stage, 1);
    size_t count;
    while (!(count = whole_batch(stage)) && gather_more(stage))
        if (stage->in->is_own)
            task_ack(stage->gathering); /* so that a batch can be bigger than the channel */
    if (!stage->gathering || stage->is_blocked || run_is_aborting(stage->run))
        return NULL;
    if (count == 0 && !is_overdue(stage))
        return NULL;
    return intake_take(stage, count ? count : stage->gathering->count);
}
