/*
 * What becomes of a task after an attempt: it is finished, retried, split or given up.
 *
 * A record is blamed only for a failure that it had alone. A task of several is tried once more as
 * it is, in case it was only unlucky, and then halved until the culprit stands alone. When halving
 * turns up no success for a long time the command fails on everything, and tasks are blamed whole.
 * So is a program's batch of arguments on the run's own channel, since halves may print otherwise.
 */
#include "supervisor/flow/settle.h"

#include "supervisor/flow/hand_back.h"
#include "supervisor/flow/provenance.h"
#include "supervisor/flow/requests.h"

#define FRUITLESS_SPLITS_MAX 128

/* Another's channel is a service's, whose five attempts must outlast ten seconds of trouble. */
int64_t settle_delay_ns(const struct stage *stage, uint32_t attempts)
{
    const shmq_pipeline_options *options = &stage->run->options;
    const shmq_config *config = observer_config(stage->in->observer);
    if (options->retry_delay_ns > 0)
        return backoff_ns(options->retry_delay_ns, options->retry_delay_max_ns, attempts);
    if (config->retry_delay_ns > 0)
        return backoff_ns(config->retry_delay_ns, config->retry_delay_max_ns, attempts);
    return stage->in->is_own ? backoff_ns(100 * NS_PER_MS, 10 * NS_PER_S, attempts)
                             : backoff_ns(NS_PER_S, 30 * NS_PER_S, attempts);
}

/* Queues are in input order, and a new task mostly belongs near the end. */
static void enqueue(struct task_queue *queue, struct task *task, bool in_order)
{
    struct stage *stage = task->stage;
    struct task *before = TAILQ_LAST(queue, task_queue);
    while (in_order && before && before->position > task->position)
        before = TAILQ_PREV(before, task_queue, link);
    if (before)
        TAILQ_INSERT_AFTER(queue, before, task, link);
    else
        TAILQ_INSERT_HEAD(queue, task, link);
    task->weight = task_weigh(task);
    stage->backlog_bytes += task->weight;
    stage->backlog_count++;
    stage->run->moved = true;
}

static void dequeue(struct task_queue *queue, struct task *task)
{
    TAILQ_REMOVE(queue, task, link);
    task->stage->backlog_bytes -= task->weight;
    task->stage->backlog_count--;
    task->weight = 0;
}

static void finish(struct task *task)
{
    struct stage *stage = task->stage;
    /* An own channel does not outlive the supervisor's memory, so its leases need not either. */
    if (stage->in->is_own)
        task_ack(task);
    if (!spool_seal(&task->output))
        run_abort_for_spool(stage->run);
    enqueue(&stage->finished, task, run_has(stage->run, SHMQ_PIPELINE_KEEP_ORDER));
}

void settle_success(struct task *task)
{
    task->stage->is_proven = true;
    task->stage->fruitless_splits = 0;
    finish(task);
}

static void give_up(struct task *task, const struct outcome *outcome, uint32_t attempts)
{
    struct stage *stage = task->stage;
    run_note_failure(stage->run, &(struct incident){.stage = stage,
                                                    .outcome = outcome,
                                                    .message_id = task_records(task)->id,
                                                    .message = task_payload(task, 0),
                                                    .count = task->count,
                                                    .attempts = attempts});
    provenance_blame(task);
    if (!stage->in->is_own && run_is_aborting(stage->run))
        hand_back(task, HAND_BACK_NACK, 0, outcome->reason);
    else if (!stage->in->is_own)
        hand_back(task, HAND_BACK_DEAD_LETTER, 0, outcome->reason);
    if (!task->keeps_output)
        spool_clear(&task->output);
    finish(task);
    /* The abort that this failure has caused lets a task that is being written go on. */
    if (run_is_aborting(stage->run) && task->keeps_output && !stage->sender &&
        task == TAILQ_FIRST(&stage->finished) && task_has_turn(task))
        stage->is_blocked = true;
}

void settle_refusal(struct task *task, const struct outcome *outcome)
{
    give_up(task, outcome, 0);
}

void settle_later(struct task *task, int64_t delay_ns)
{
    spool_clear(&task->output);
    task->output_format = task->stage->output_format;
    task->is_annotated = task->keeps_output = false;
    task->due_ns = clock_after(task->stage->run->now_ns, delay_ns);
    enqueue(&task->stage->retries, task, true);
}

struct task *settle_records_with(struct task *task, char byte, const char *reason)
{
    size_t sound = 0;
    for (; sound < task->count; sound++) {
        struct span record = task_payload(task, sound);
        if (memchr(record.data, byte, record.size))
            break;
    }
    struct task *rest = MAX(sound, 1) < task->count ? task_split(task, MAX(sound, 1)) : NULL;
    if (rest)
        settle_later(rest, 0);
    if (sound > 0)
        return task;
    struct outcome outcome = outcome_of(SHMQ_EINVAL, "%s", reason);
    settle_refusal(task, &outcome);
    return NULL;
}

struct task *settle_requests_apart(struct task *task)
{
    size_t count = requests_run_together(task);
    struct task *rest = count < task->count ? task_split(task, count) : NULL;
    if (rest)
        settle_later(rest, 0);
    if (!requests_skip(task))
        return task;
    finish(task);
    return NULL;
}

static bool may_halve(const struct task *task)
{
    const struct stage *stage = task->stage;
    return task->count > 1 && stage->fruitless_splits < FRUITLESS_SPLITS_MAX &&
           !(stage->plan.kind == SHMQ_STAGE_PROGRAM && stage->in->is_own);
}

static void narrow_down(struct task *task)
{
    task->is_suspect = task->was_tried || task->count == 1;
    task->was_tried = true;
    if (task->is_suspect && task->count > 1) {
        struct task *rest = task_split(task, task->count / 2);
        task->stage->fruitless_splits++;
        task->failures = 0;
        if (rest)
            settle_later(rest, 0);
    }
    settle_later(task, 0);
}

void settle_bad_result(struct task *task, const struct outcome *outcome)
{
    task->was_tried = true; /* the same records would give the same result */
    if (may_halve(task) && !run_has(task->stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR))
        narrow_down(task);
    else
        settle_refusal(task, outcome);
}

void settle_failure(struct task *task, const struct outcome *outcome, bool alone)
{
    struct stage *stage = task->stage;
    if (run_has(stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR)) {
        give_up(task, outcome, 0);
        return;
    }
    if (!alone || may_halve(task)) {
        narrow_down(task);
        return;
    }

    uint32_t attempts = task_earlier_attempts(task) + ++task->failures;
    if (stage->max_deliveries > 0 && attempts >= stage->max_deliveries) {
        give_up(task, outcome, attempts);
    } else if (stage->plan.max_args == 1 && !run_has(stage->run, SHMQ_PIPELINE_KEEP_ORDER)) {
        /* With no place in an order to keep, it can wait in the channel, and for any reader. */
        stage->run->report.inputs -= !stage->in->is_own;
        hand_back(task, HAND_BACK_NACK, settle_delay_ns(stage, attempts), outcome->reason);
        task_free(task);
    } else {
        task->is_suspect = task->was_tried = true;
        settle_later(task, settle_delay_ns(stage, attempts));
    }
}

struct task *settle_due_retry(struct stage *stage, bool suspects_too)
{
    struct task *task;
    if (stage->is_blocked || run_is_aborting(stage->run))
        return NULL;
    TAILQ_FOREACH (task, &stage->retries, link) {
        if (task->due_ns > stage->run->now_ns)
            run_wake_at(stage->run, task->due_ns);
        else if (suspects_too || !task->is_suspect)
            return task;
    }
    return NULL;
}

struct task *settle_take_retry(struct stage *stage, bool suspects_too)
{
    struct task *task = settle_due_retry(stage, suspects_too);
    if (task)
        dequeue(&stage->retries, task);
    return task;
}

void settle_pop_finished(struct task *task)
{
    dequeue(&task->stage->finished, task);
}
