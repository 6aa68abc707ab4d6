/*
 * Taking messages from a stage's channel, within the limits that keep memory constant:
 *   the leases it holds, so that the channel keeps room for its writer;
 *   its backlog of retries and of results that wait for their turn or for room;
 *   the inputs that it retains until later stages are done with their results.
 * Only new messages wait for these. Retries never do, so the oldest work can always finish.
 */
#include "supervisor/flow/intake.h"

#include "supervisor/flow/rate.h"
#include "supervisor/flow/requests.h"
#include "supervisor/state/failure.h"

#define BACKLOG_BYTES ((size_t)16 << 20)
#define BACKLOG_TASKS 1024

void intake_begin(struct stage *stage)
{
    const shmq_config *config = shmq_reader_config(stage->reader);
    stage->held_limit = MAX(config->spare_slots, stage->plan.workers);
    stage->held_bytes_limit = config->memory / 2;
    stage->max_deliveries = config->max_deliveries;
}

bool intake_backlog_is_full(const struct stage *stage)
{
    size_t workers = stage->plan.workers;
    size_t blocks = stage->plan.kind == SHMQ_STAGE_PIPE ? 4 * workers * stage->plan.block_size : 0;
    /* A slow filter's tasks are single answers, so their number says nothing. */
    return stage->backlog_bytes > BACKLOG_BYTES + blocks ||
           (stage->plan.kind != SHMQ_STAGE_FILTER &&
            stage->backlog_count > BACKLOG_TASKS + 4 * workers);
}

static bool window_is_full(const struct stage *stage)
{
    return intake_backlog_is_full(stage) || stage->retained_bytes > stage->run->retained_limit;
}

/* A job holds one lease and then ends, so it needs no limit but the number of workers. */
static size_t lease_room(const struct stage *stage)
{
    if (stage->plan.max_args == 1)
        return 1;
    if (stage->held >= stage->held_limit || stage->held_bytes >= stage->held_bytes_limit)
        return 0;
    return stage->held_limit - stage->held;
}

static bool is_rated(const struct stage *stage)
{
    return stage == stage->run->first && stage->run->options.rate > 0;
}

static size_t rated_room(struct stage *stage)
{
    size_t room = is_rated(stage) ? rate_room(stage->run, BATCH) : BATCH;
    /* Finding the end needs no turn. */
    if (room == 0 && stage->run->is_tick &&
        shmq_wait(stage->in->name, NULL, SHMQ_NOWAIT) == SHMQ_OK)
        stage->phase = STAGE_FINISHING;
    return room;
}

static void note_no_message(struct stage *stage, int rc)
{
    if (rc == SHMQ_ETIMEDOUT) {
        stage->phase = STAGE_DRY;
        return;
    }
    if (rc == SHMQ_EFAILED)
        wire_heed_end(stage->run, stage->in);
    else if (rc != SHMQ_ECLOSED)
        run_abort_for_call(stage->run, rc);
    stage->phase = stage->held + stage->owed.size > 0 ? STAGE_ENDING : STAGE_FINISHING;
}

/* Ack the messages that an earlier run finished, and return how many others there are. */
static size_t skip_logged(struct stage *stage, shmq_msg *msgs, size_t count)
{
    struct run *run = stage->run;
    if (stage != run->first || !run_has(run, SHMQ_PIPELINE_RESUME))
        return count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (msgs[i].deliveries == 1 &&
            joblog_claim(&run->joblog, (struct span){msgs[i].data, msgs[i].size}))
            shmq_ack(stage->reader, &msgs[i]);
        else
            msgs[kept++] = msgs[i];
    }
    run->report.skipped += count - kept;
    return kept;
}

static bool add_to_gathering(struct stage *stage, const shmq_msg *msgs, size_t count)
{
    if (!stage->gathering) {
        stage->gathering = task_create(stage);
        if (!stage->gathering)
            return false;
        stage->gathering->position = stage->taken;
        stage->gathering_ns = stage->run->now_ns;
    }
    stage->taken += count;
    return task_add(stage->gathering, msgs, count);
}

bool intake_gather(struct stage *stage, size_t max)
{
    struct run *run = stage->run;
    if (stage->phase != STAGE_TAKING || run_is_aborting(run) || stage->is_blocked ||
        window_is_full(stage))
        return false;
    size_t count, room = rated_room(stage);
    max = MIN(MIN(max, room), lease_room(stage));
    if (max == 0)
        return false;

    int rc = shmq_recv_batch(stage->reader, run->received, max, &count, SHMQ_NOWAIT);
    if (rc != SHMQ_OK) {
        note_no_message(stage, rc);
        return false;
    }
    run->moved = true;
    if (!stage->in->is_own)
        run->report.inputs += count;
    count = skip_logged(stage, run->received, requests_admit(stage, run->received, count));
    if (is_rated(stage))
        rate_spend(run, count);
    return count > 0 && add_to_gathering(stage, run->received, count);
}

struct task *intake_take(struct stage *stage, size_t count)
{
    struct task *task = stage->gathering;
    stage->gathering = count < task->count ? task_split(task, count) : NULL;
    stage->gathering_ns = stage->run->now_ns;
    return task;
}

struct task *intake_next(struct stage *stage, size_t max)
{
    return intake_gather(stage, max) ? intake_take(stage, max) : NULL;
}

static void note_passed_over(void *found, const struct observed_message *message)
{
    *(bool *)found |=
        message->state == SHMQ_MESSAGE_QUEUED && !message->is_delayed && message->age_ns > NS_PER_S;
}

/*
 * Whether a channel that gives this reader nothing is waiting for the reader's leases: a writer
 * needs their room, or a message on its last try goes only to a reader that holds none.
 */
static bool channel_waits(const struct stage *stage)
{
    const struct observer *observer = stage->in->observer;
    if (stage->reader_fd < 0)
        return stage->in->is_congested;
    if (!stage->run->is_tick)
        return false;
    bool waits =
        observer_writers_waiting(observer) & (1U << SHMQ_WAITING_MEMORY | 1U << SHMQ_WAITING_SLOT);
    if (!waits)
        observer_tally(observer, note_passed_over, &waits);
    return waits;
}

bool intake_holds_up_source(const struct stage *stage)
{
    for (const struct stage *source = stage; (source = stage_source(source));)
        if (source->retained_bytes > stage->run->retained_limit)
            return stage->phase == STAGE_DRY;
    return false;
}

bool intake_is_stalled(const struct stage *stage)
{
    return lease_room(stage) == 0 || window_is_full(stage) || intake_holds_up_source(stage) ||
           (stage->phase == STAGE_DRY && stage->held > 0 && channel_waits(stage));
}

void intake_keep_leases(struct stage *stage)
{
    struct run *run = stage->run;
    int64_t lease_ns = shmq_reader_config(stage->reader)->lease_ns;
    if (lease_ns == 0 || stage->held == 0)
        return;
    if (run->now_ns >= stage->renew_ns) {
        const struct task *task;
        LIST_FOREACH (task, &stage->tasks, in_stage)
            task_renew(task);
        stage->renew_ns = clock_after(run->now_ns, lease_ns / 3);
    }
    run_wake_at(run, stage->renew_ns);
}
