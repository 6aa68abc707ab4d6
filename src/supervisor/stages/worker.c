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

static bool is_full(const struct wire *wire)
{
    const struct observer *observer = wire->observer;
    return observer_writers_waiting(observer) || observer_tally(observer, NULL, NULL).queued >=
                                                     MAX(observer_config(observer)->capacity, 1);
}

/* The time for which a worker is held up by the next stage is not held against it. */
static void time_out_holder(void *context, const struct observed_message *message)
{
    struct stage *stage = context;
    const struct run *run = stage->run;
    if (message->holder_pid <= 0 ||
        MIN(message->age_ns, run->now_ns - stage->unblocked_ns) < run->options.job_timeout_ns)
        return;
    pid_t group = getpgid(message->holder_pid);
    for (uint32_t i = 0; i < stage->plan.workers; i++)
        if (stage->children[i].process.pid == group)
            child_time_out(&stage->children[i]);
}

/* An existing channel does not say which reader did what, so its other readers' work counts too. */
static void count_work(struct stage *stage, const struct observed_tally *tally)
{
    shmq_pipeline_report *report = &stage->run->report;
    report->done = tally->acked - MIN(stage->acked_before, tally->acked);
    if (stage->in->is_own)
        return;
    report->failed += tally->dead - MIN(stage->dead_seen, tally->dead);
    report->inputs = report->done + report->failed + tally->leased;
    stage->dead_seen = tally->dead;
}

/* Workers settle messages unseen, so their channel is counted now and then. */
static void watch(struct stage *stage)
{
    struct run *run = stage->run;
    int64_t began_ns = clock_now_ns();
    bool has_timeout = run->options.job_timeout_ns > 0;
    if (wire_heed_end(run, stage->in) == OBSERVED_ABORTED)
        return;
    if (has_timeout && is_full(stage->out))
        stage->unblocked_ns = run->now_ns;
    struct observed_tally tally =
        observer_tally(stage->in->observer, has_timeout ? time_out_holder : NULL, stage);
    if (stage_source(stage))
        provenance_sweep_handed(stage_source(stage));
    if (stage == run->first)
        count_work(stage, &tally);

    /* A crash can show as a dead letter just before it does as an exit, which tells more. */
    bool has_dead = tally.dead > 0 && stage->in->is_own;
    bool collects = has_dead && !run_has(run, SHMQ_PIPELINE_ABORT_ON_ERROR);
    if (collects || (has_dead && stage->has_seen_dead))
        collect_failures(stage, NULL);
    stage->has_seen_dead = has_dead;
    /* Counting a huge channel takes long, so it is done more rarely. */
    stage->watch_ns =
        began_ns +
        (collects ? NS_PER_MS : MAX(WATCH_INTERVAL_NS, 10 * (clock_now_ns() - began_ns)));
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

struct spent {
    uint32_t max_deliveries;
    size_t count;
};

/* Queued messages that have used up their deliveries with no crash or nack to blame them. */
static void count_spent(void *context, const struct observed_message *message)
{
    struct spent *spent = context;
    spent->count += message->state == SHMQ_MESSAGE_QUEUED && !message->holder_crashed &&
                    message->deliveries >= spent->max_deliveries;
}

/*
 * A worker that closes its reader and then exits with a failure hands its message back unblamed, so
 * the supervisor gives up on it. More such messages than workers are batches, which prove nothing.
 * Nor do deliveries that outnumber the failures, since orderly stops account for those.
 */
static void give_up_on_released(const struct child *child, uint32_t max_deliveries)
{
    const struct stage *stage = child->stage;
    struct spent spent = {max_deliveries, 0};
    shmq_reader *reader;
    shmq_msg msg;
    observer_tally(stage->in->observer, count_spent, &spent);
    if (spent.count == 0 || spent.count > stage->plan.workers ||
        shmq_reader_open(stage->in->name, NULL, &reader) != SHMQ_OK)
        return;
    if (shmq_recv(reader, &msg, SHMQ_NOWAIT) == SHMQ_OK && msg.deliveries > max_deliveries)
        shmq_dead_letter(reader, &msg, child->outcome.reason);
    shmq_reader_close(reader);
}

static void restart(struct child *child, const struct observed_tally *tally)
{
    struct stage *stage = child->stage;
    struct run *run = stage->run;
    uint32_t max_deliveries = observer_config(stage->in->observer)->max_deliveries;
    uint64_t progress = tally->acked + tally->dead + tally->drained;
    if (progress != child->progress_mark || run->now_ns - child->started_ns >= STARTED_NS)
        child->false_starts = 0;
    child->progress_mark = progress;
    child->false_starts += !child->timed_out;

    uint32_t crashes_allowed = max_deliveries ?: FALSE_STARTS_MAX;
    if ((child_not_found(child) && tally->acked + tally->leased == stage->acked_before) ||
        child->false_starts >= FALSE_STARTS_MAX + crashes_allowed) {
        child_abort_for_start(child, child->false_starts);
        return;
    }
    if (child->outcome.exit_status > 0 && max_deliveries > 0 &&
        ++stage->failed_exits >= max_deliveries)
        give_up_on_released(child, max_deliveries);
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
    enum observed_end end = wire_heed_end(stage->run, stage->in);
    if (run_is_aborting(stage->run))
        return;
    struct observed_tally tally = observer_tally(stage->in->observer, NULL, NULL);
    bool failed = child->outcome.exit_status != 0 || child->timed_out;
    bool is_over = end != OBSERVED_OPEN && tally.queued + tally.leased == 0;
    if (failed && run_has(stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR)) {
        abort_for_crash(child);
    } else if (!is_over) {
        restart(child, &tally);
    } else {
        /* Its last message may have become a dead letter by this very exit. */
        if (failed && tally.dead + tally.drained == 0)
            child_judge_last_exit(child);
        child_retire(child);
    }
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
