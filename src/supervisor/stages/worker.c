/* Stages whose processes use the channels themselves: starting, watching and restarting them. */
#include "supervisor/stages/worker.h"

#include "supervisor/flow/provenance.h"
#include "supervisor/stages/callback.h"
#include "supervisor/stages/exits.h"

#include <unistd.h>

#define WATCH_INTERVAL_NS (50 * NS_PER_MS)

/* A process that lasts this long did start. */
#define STARTED_NS NS_PER_S

/* Beyond the crashes that one poison message may cause. */
#define FALSE_STARTS_MAX 5

/* ---- Starting ---- */

/* A producer may read stdin, unless it is a terminal, which would stop a background group. */
static bool start_command(struct child *child)
{
    const struct stage *stage = child->stage;
    bool keeps_stdin = stage_is_producer(stage) && !isatty(STDIN_FILENO);
    const int fds[3] = {keeps_stdin ? -1 : stage->run->spawner.null_fd, -1, -1};
    struct variables variables = {0};
    child_add_variables(child, NULL, &variables);
    variables_add(&variables, "SHMQ_OUT=%s", stage->out->name);
    if (stage->in)
        variables_add(&variables, "SHMQ_IN=%s", stage->in->name);
    else
        variables_add(&variables, "SHMQ_IN");
    return child_spawn(child, NULL, &variables, fds);
}

/* Whether the run wants no more of this stage's processes, whatever is left for them to do. */
static bool is_dismissed(const struct stage *stage)
{
    return !run_admits(stage->run) && !(stage->in && stage->in->is_own);
}

static void start_children(struct stage *stage)
{
    struct run *run = stage->run;
    for (uint32_t i = 0; i < stage->plan.workers && !run_is_aborting(run); i++) {
        struct child *child = &stage->children[i];
        if (is_dismissed(stage))
            child_terminate(child, clock_after(run->now_ns, run->options.grace_ns));
        if (child->state != CHILD_IDLE)
            continue;
        if (is_dismissed(stage))
            child_retire(child);
        else if (child_may_start(child) &&
                 !(stage->plan.kind == SHMQ_STAGE_WORKER ? start_command(child)
                                                         : callback_start(child)))
            child_cannot_start(child);
    }
}

/* ---- Watching ---- */

struct collection {
    struct stage *stage;
    const struct outcome *crash; /* what the messages failed of, if their notes cannot say */
};

static int note_dead_letter(void *context, const shmq_msg *msg, const char *note)
{
    const struct collection *collection = context;
    struct stage *stage = collection->stage;
    if (!msg)
        return 0;
    struct outcome noted =
        outcome_of(SHMQ_EFAILED, "%s", note && *note ? note : "its worker failed");
    run_note_failure(
        stage->run,
        &(struct incident){.stage = stage,
                           .outcome = collection->crash ?: &noted,
                           .message_id = msg->id,
                           .message = {msg->data, msg->size},
                           .attempts = MIN(msg->deliveries, stage->run->options.max_deliveries)});
    provenance_blame_handed(stage, msg);
    return 0;
}

/* Report and free the dead letters and, after a crash that ends the run, what the worker held. */
static void collect_failures(struct stage *stage, const struct outcome *crash)
{
    shmq_drain_options options = SHMQ_DRAIN_OPTIONS_INIT;
    options.flags = SHMQ_DRAIN_PURGE_DEAD | (crash ? SHMQ_DRAIN_DISCARD : 0);
    options.save = note_dead_letter;
    options.context = &(struct collection){stage, crash};
    int rc = shmq_drain(stage->in->name, &options, NULL);
    if (rc != SHMQ_OK && rc != SHMQ_EBUSY)
        run_abort_for_call(stage->run, rc);
}

static bool writers_wait(const struct wire *wire)
{
    shmq_status *status;
    if (shmq_stat(wire->name, 0, &status) != SHMQ_OK)
        return false;
    bool waits = false;
    for (size_t i = 0; i < status->participant_count; i++)
        waits = waits || (status->participants[i].role == SHMQ_ROLE_WRITER &&
                          status->participants[i].waiting != SHMQ_WAITING_NOT);
    waits = waits || status->queued >= MAX(status->config->capacity, 1);
    shmq_status_free(status);
    return waits;
}

/* The time for which a worker is held up by the next stage is not held against it. */
static void time_out_holders(struct stage *stage, const shmq_status *status)
{
    const struct run *run = stage->run;
    if (writers_wait(stage->out))
        stage->unblocked_ns = run->now_ns;
    for (size_t i = 0; i < status->participant_count; i++) {
        const shmq_participant *holder = &status->participants[i];
        int64_t held_ns = MIN(holder->oldest_held_ns, run->now_ns - stage->unblocked_ns);
        if (!holder->alive || holder->role != SHMQ_ROLE_READER ||
            held_ns < run->options.job_timeout_ns)
            continue;
        pid_t group = getpgid(holder->pid);
        for (uint32_t k = 0; k < stage->plan.workers; k++)
            if (stage->children[k].process.pid == group)
                child_time_out(&stage->children[k]);
    }
}

/* An existing channel does not say which reader did what, so its other readers' work counts too. */
static void count_work(struct stage *stage, const shmq_status *status)
{
    shmq_pipeline_report *report = &stage->run->report;
    report->done = status->acked - MIN(stage->acked_before, status->acked);
    if (stage->in->is_own)
        return;
    report->failed += status->dead - MIN(stage->dead_seen, status->dead);
    report->inputs = report->done + report->failed + status->leased;
    stage->dead_seen = status->dead;
}

/* Look at the stage's channel, and act on it. Returns NULL if the run is aborting. */
static shmq_status *inspect(struct stage *stage)
{
    struct run *run = stage->run;
    struct stage *source = stage_source(stage);
    shmq_status *status;
    int rc = shmq_stat(stage->in->name, source ? SHMQ_STAT_MESSAGES : 0, &status);
    if (rc != SHMQ_OK) {
        run_abort_for_call(run, rc);
        return NULL;
    }
    run_heed_channel(stage, status);
    if (source)
        provenance_sweep_handed(source, status);
    if (stage == run->first)
        count_work(stage, status);
    if (!run_is_aborting(run))
        return status;
    shmq_status_free(status);
    return NULL;
}

static void watch(struct stage *stage)
{
    struct run *run = stage->run;
    int64_t began_ns = clock_now_ns();
    shmq_status *status = inspect(stage);
    if (!status)
        return;
    /* A crash can show as a dead letter just before it does as an exit, which tells more. */
    bool has_dead = status->dead > 0 && stage->in->is_own;
    if (has_dead && (stage->has_seen_dead || !run_has(run, SHMQ_PIPELINE_ABORT_ON_ERROR)))
        collect_failures(stage, NULL);
    stage->has_seen_dead = has_dead;
    if (run->options.job_timeout_ns > 0)
        time_out_holders(stage, status);
    shmq_status_free(status);

    if (has_dead && !run_has(run, SHMQ_PIPELINE_ABORT_ON_ERROR))
        stage->watch_ns = began_ns + NS_PER_MS;
    else
        stage_watch_again(stage, began_ns, WATCH_INTERVAL_NS);
}

static bool all_retired(const struct stage *stage)
{
    for (uint32_t i = 0; i < stage->plan.workers; i++)
        if (stage->children[i].state != CHILD_RETIRED)
            return false;
    return true;
}

static void pump_workers(struct stage *stage)
{
    start_children(stage);
    if (all_retired(stage))
        stage->phase = STAGE_FINISHED;
    if (stage->phase == STAGE_FINISHED && stage->in->is_own)
        collect_failures(stage, NULL);
    if (stage->phase == STAGE_FINISHED || stage->run->now_ns >= stage->watch_ns)
        watch(stage);
    run_wake_at(stage->run, stage->watch_ns);
}

/* ---- Ending ---- */

/* Queued messages that have used up their deliveries with no crash or nack to blame them. */
static size_t count_spent(const struct stage *stage, uint32_t max_deliveries)
{
    shmq_status *status;
    size_t spent = 0;
    if (shmq_stat(stage->in->name, SHMQ_STAT_MESSAGES, &status) != SHMQ_OK)
        return 0;
    for (size_t i = 0; i < status->message_count; i++) {
        const shmq_message_info *message = &status->messages[i];
        spent += message->state == SHMQ_MESSAGE_QUEUED && !message->holder_crashed &&
                 message->deliveries >= max_deliveries;
    }
    shmq_status_free(status);
    return spent;
}

/*
 * A worker that closes its reader and then exits with a failure hands its message back unblamed, so
 * the supervisor gives up on it. More such messages than workers are batches, which prove nothing.
 */
static void give_up_on_released(const struct child *child, uint32_t max_deliveries)
{
    const struct stage *stage = child->stage;
    size_t spent = count_spent(stage, max_deliveries);
    shmq_reader *reader;
    shmq_msg msg;
    if (spent == 0 || spent > stage->plan.workers ||
        shmq_reader_open(stage->in->name, NULL, &reader) != SHMQ_OK)
        return;
    if (shmq_recv(reader, &msg, SHMQ_NOWAIT) == SHMQ_OK && msg.deliveries > max_deliveries)
        shmq_dead_letter(reader, &msg, child->outcome.reason);
    shmq_reader_close(reader);
}

static void restart(struct child *child, const shmq_status *status)
{
    struct stage *stage = child->stage;
    struct run *run = stage->run;
    uint64_t progress = status->acked + status->dead + status->drained;
    if (progress != child->progress_mark || run->now_ns - child->started_ns >= STARTED_NS)
        child->false_starts = 0;
    child->progress_mark = progress;
    child->false_starts += !child->timed_out;

    uint32_t crashes_allowed = status->config->max_deliveries ?: FALSE_STARTS_MAX;
    if ((child_not_found(child) && status->acked + status->leased == stage->acked_before) ||
        child->false_starts >= FALSE_STARTS_MAX + crashes_allowed) {
        child_abort_for_start(child, child->false_starts);
        return;
    }
    if (child->outcome.exit_status > 0 && status->config->max_deliveries > 0)
        give_up_on_released(child, status->config->max_deliveries);
    if (child->outcome.exit_status != 0)
        child_warn(child, "%s; restarting it", child->outcome.reason);
    run->report.restarts++;
    child_back_off(child);
}

static void abort_for_crash(struct child *child)
{
    struct stage *stage = child->stage;
    if (stage->in->is_own)
        collect_failures(stage, &child->outcome);
    run_abort_for(stage->run, &(struct incident){.stage = stage, .outcome = &child->outcome});
}

static void worker_ended(struct child *child)
{
    struct stage *stage = child->stage;
    if (is_dismissed(stage)) {
        child_retire(child);
        return;
    }
    shmq_status *status = inspect(stage);
    if (!status)
        return;
    bool failed = child->outcome.exit_status != 0 || child->timed_out;
    bool is_over = status->state != SHMQ_STATE_OPEN && status->queued + status->leased == 0;
    if (failed && run_has(stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR)) {
        abort_for_crash(child);
    } else if (!is_over) {
        restart(child, status);
    } else {
        /* Its last message may have become a dead letter by this very exit. */
        if (failed && status->dead + status->drained == 0)
            child_judge_last_exit(child);
        child_retire(child);
    }
    shmq_status_free(status);
}

const struct stage_type worker_type = {
    .pump = pump_workers, .ended = worker_ended, .is_direct = true};

static void pump_producer(struct stage *stage)
{
    start_children(stage);
    if (all_retired(stage))
        stage->phase = STAGE_FINISHED;
}

static void producer_ended(struct child *child)
{
    struct stage *stage = child->stage;
    if (child->outcome.exit_status != 0 && !is_dismissed(stage))
        run_fail(stage->run, &(struct incident){.stage = stage, .outcome = &child->outcome});
    child_retire(child);
}

const struct stage_type producer_type = {
    .pump = pump_producer, .ended = producer_ended, .is_direct = true};
