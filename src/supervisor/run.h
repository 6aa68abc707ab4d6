/*
 * One run of a pipeline: its state, and what the supervisor's files offer each other.
 *
 * Everything happens in one thread, which never blocks outside loop.c's poll. For a command stage,
 * records go round like this:
 *
 *   channel -> intake.c -> task -> job.c or filter.c -> settle.c -> outlet.c -> channel or output
 *                                        ^------- retries ---'          '-> lineage.c -> job log
 *
 * Workers, callbacks and producers use their channels themselves, and worker.c only watches them.
 */
#ifndef SHMQ_SUPERVISOR_RUN_H
#define SHMQ_SUPERVISOR_RUN_H

#include "os/clock.h"
#include "os/minmax.h"
#include "supervisor/child.h"
#include "supervisor/joblog.h"

#include <shmq/limit.h>

/* Messages moved by one call of the channel library. */
#define BATCH 1024

#define PRINTF_AT(position) __attribute__((format(printf, position, position + 1)))

/* One of the channels that a run uses. */
struct wire {
    char name[SHMQ_NAME_MAX + 1];
    bool is_own; /* the run creates, completes and removes it */
    bool exists; /* for an own one: it is there to be removed */
    bool is_completed;
    bool is_congested; /* the supervisor's latest send found no room */
    struct stage *from, *to;
};

/* The supervisor's writing end of a wire. */
struct sender {
    struct wire *wire;
    shmq_writer *writer;
    int fd; /* to poll while congested, or -1 if only the supervisor can make room */
    size_t next, count;
    shmq_item items[BATCH];
};

/* What differs between the kinds of stage. */
struct stage_type {
    void (*pump)(struct stage *);    /* start what can be started; never blocks */
    bool (*listens)(struct child *); /* whether to read its stdout now; NULL: always */
    size_t (*read)(struct child *);  /* once from its stdout; returns the bytes read */
    void (*ended)(struct child *);   /* its process group has */
    bool is_direct;                  /* its processes use the channels themselves */
};

extern const struct stage_type each_type, pipe_type, filter_type, worker_type, producer_type;

/* The supervisor's own stage, which copies messages as they are. */
extern const struct stage_type relay_type;

/* What the latest receive found. */
enum supply {
    SUPPLY_FLOWING,
    SUPPLY_DRY,
    SUPPLY_ENDING, /* the end, unless a lease that the stage holds goes back */
    SUPPLY_ENDED,
};

struct stage {
    struct run *run;
    const struct stage_type *type;
    shmq_stage plan;
    uint32_t number; /* as in shmq_failure */
    struct wire *in, *out;
    struct child *children; /* plan.workers of them */
    bool is_finished;
    bool is_proven;   /* its command has been seen to run */
    int64_t watch_ns; /* when its channel's status is next looked at */

    /* intake.c */
    enum record_format format;
    shmq_reader *reader;
    int reader_fd; /* or -1 if only the supervisor sends */
    enum supply supply;
    size_t held, held_bytes;
    size_t held_limit, held_bytes_limit;
    uint64_t taken;
    int64_t renew_ns;
    struct task *gathering;
    int64_t gathering_ns;
    LIST_HEAD(, task) tasks; /* all of them */

    /* settle.c */
    uint32_t max_deliveries;
    struct task_queue retries, finished;
    size_t backlog_count, backlog_bytes; /* of those two queues */
    uint32_t fruitless_splits;           /* since the last success */
    uint32_t not_found;                  /* jobs that the shell could not run, while unproven */

    /* outlet.c */
    struct sender *sender; /* NULL if the results leave the pipeline */
    size_t result_limit;
    uint64_t passed_on; /* the position that is next, in input order */
    size_t results;     /* taken from the first finished task */
    bool is_midway;     /* through that task, and waiting for room */

    /* lineage.c */
    size_t retained_bytes;
    struct bytes handed; /* messages that a direct stage after this one has yet to settle */

    /* filter.c */
    uint32_t turn;
    int64_t patience_ns;
    bool has_warned;

    /* worker.c */
    int64_t unblocked_ns;
    bool has_seen_dead;
    uint64_t acked_before, dead_seen; /* in a channel that is not the run's own */
};

struct feeder {
    struct sender *sender; /* NULL if the input is not a descriptor */
    struct record_buffer buffer;
    bool wants_input, is_readable;
    uint64_t records, bytes;
    uint64_t file_bytes; /* 0 unless the input is a file */
};

struct output {
    int fd;      /* -1 if the results go elsewhere */
    bool is_own; /* a description of the caller's pipe or terminal that does not block */
    bool is_socket;
    bool may_block; /* so it is polled first, and given no more than PIPE_BUF */
};

/* A shmq_failure with the memory that it points to. */
struct kept_failure {
    shmq_failure shown;
    char text[2 * REASON_BYTES];
    char reason[REASON_BYTES];
    struct bytes data;
};

/* What a pipeline was told to run. */
struct plans {
    const shmq_stage *producers, *stages;
    size_t producer_count, stage_count;
    size_t process_count;
};

struct run {
    shmq_pipeline_options options;
    bool is_cut_short; /* no more input is admitted */
    bool is_aborting;
    bool cannot_save_inputs; /* on_failed_input has refused one */
    int verdict;             /* what shmq_pipeline_run() is to return, unless inputs failed */
    shmq_pipeline_report report;
    struct kept_failure *failure;

    struct stage *stages; /* the producers, then the stages in order, from first on */
    struct stage *first;
    size_t stage_count;
    struct wire *wires;
    size_t wire_count;
    struct child *children; /* of all stages */
    size_t child_count;

    struct spawner spawner;
    struct feeder feeder;
    struct output output;
    struct joblog joblog;

    int64_t now_ns;
    int64_t wake_ns;  /* the latest time for the next pass */
    bool moved;       /* this pass did something, so the next may as well */
    bool is_tick;     /* this pass is one of about twenty a second that do the slow checks */
    int64_t abort_ns; /* when a stop turns into an abort */

    shmq_limiter *bucket; /* for the rate, or NULL */

    size_t retained_limit;
    struct bytes handles, free_handles; /* see lineage.c */
    shmq_msg received[BATCH];
};

static inline bool run_has(const struct run *run, unsigned flag)
{
    return run->options.flags & flag;
}

static inline void run_wake_at(struct run *run, int64_t at_ns)
{
    run->wake_ns = MIN(run->wake_ns, at_ns);
}

/* For a process that has already had its time. */
static inline int64_t run_short_grace_ns(const struct run *run)
{
    return MIN(run->options.grace_ns, NS_PER_S);
}

/* first_ns after one failure, and twice as long after each further one. */
static inline int64_t backoff_ns(int64_t first_ns, int64_t last_ns, uint32_t failures)
{
    return MIN(first_ns << MIN(MAX(failures, 1) - 1, 20), last_ns);
}

/* The stage before, if the supervisor sends its results and so knows what each was made from. */
static inline struct stage *stage_source(const struct stage *stage)
{
    struct stage *from = stage->in->from;
    return from && !from->type->is_direct ? from : NULL;
}

/* After a look that began then. One at a huge channel takes long, so it is done more rarely. */
static inline void stage_watch_again(struct stage *stage, int64_t began_ns, int64_t interval_ns)
{
    int64_t cost_ns = clock_now_ns() - began_ns;
    stage->watch_ns = began_ns + MAX(interval_ns, 10 * cost_ns);
}

/* ---- wiring.c ---- */

/* Lay out the stages and open the channels. Call wiring_close() whatever this returns. */
int wiring_open(struct run *run, const struct plans *plans);
void wiring_close(struct run *run);

/* Declare the end of an own channel, with the run's failure if there is one. */
void wiring_complete(struct run *run, struct wire *wire);

/* End every wait on the own channels. */
void wiring_abort(struct run *run);

/* Bring the report's inputs and expected up to date. */
void wiring_count_inputs(struct run *run);

/* ---- loop.c ---- */

/* Returns once no child is left. */
void run_loop(struct run *run);

/* Admit no more input. */
void run_drain(struct run *run);

/* ---- failure.c ---- */

/* What failed. Only the outcome is needed. */
struct incident {
    const struct stage *stage;
    const struct outcome *outcome;
    uint64_t message_id;
    struct span message;
    size_t count;      /* messages, from that one on */
    uint32_t attempts; /* 0 if it was not tried to the limit */
};

PRINTF_AT(2) struct outcome outcome_of(int code, const char *format, ...);

/* For RECORD_TOO_BIG or RECORD_TRUNCATED in a child's output. */
struct outcome outcome_of_bad_result(const struct child *child, enum record_result why);

/* Messages have failed for good. Under SHMQ_PIPELINE_ABORT_ON_ERROR that aborts the run. */
void run_note_failure(struct run *run, const struct incident *incident);
void run_note_failed_input(struct run *run, struct span input);

/* The run has failed, but what was admitted is finished if the policy allows. The first counts. */
void run_fail(struct run *run, const struct incident *incident);

/* These only change the phase: the loop stops the children. Those with a result return false. */
void run_abort(struct run *run, int verdict);
void run_abort_for(struct run *run, const struct incident *incident);
bool run_abort_for_call(struct run *run, int rc);
bool run_abort_for_errno(struct run *run, const char *what);
bool run_out_of_memory(struct run *run);

/* Abort because the child's command does not get as far as doing any work. */
void run_abort_for_start(struct child *child, uint32_t tries);

/* A process has failed with no message left to blame or to retry. */
void run_judge_last_exit(struct child *child);

/* Fail or abort the run as the state of the stage's channel demands. */
void run_heed_channel(const struct stage *stage, const shmq_status *status);

PRINTF_AT(2) void run_warn(const struct child *child, const char *format, ...);

/* ---- feeder.c ---- */

void feeder_begin(struct run *run);
void feeder_pump(struct run *run);
uint64_t feeder_expected(const struct run *run);

/* ---- intake.c ---- */

void intake_begin(struct stage *stage);

/* Add up to max messages to stage->gathering, if the limits allow. False if none came. */
bool intake_gather(struct stage *stage, size_t max);

/* Detach the first count records of stage->gathering. */
struct task *intake_take(struct stage *stage, size_t count);

/* The two in one: a task of up to max messages, or NULL. */
struct task *intake_next(struct stage *stage, size_t max);

/* Whether nothing more can come in until the stage finishes something that it holds. */
bool intake_is_stalled(const struct stage *stage);

bool intake_backlog_is_full(const struct stage *stage);

void intake_keep_leases(struct stage *stage);

/* Notice an abort of the channel, even while the stage is too busy to receive. */
void intake_watch(struct stage *stage);

/* ---- rate.c ---- */

/* Make the bucket, if the run has a rate. */
int rate_open(struct run *run);

/* How many inputs, up to max, may be taken now. If none, the run wakes when one may. */
size_t rate_room(struct run *run, size_t max);
void rate_spend(struct run *run, size_t count);

/* ---- settle.c: each takes over the task ---- */

void settle_success(struct task *task);

/* alone: the process had no other record that might have caused the failure. */
void settle_failure(struct task *task, const struct outcome *outcome, bool alone);

/* A failure that no retry can cure. */
void settle_refusal(struct task *task, const struct outcome *outcome);

/* Run it again, unblamed. */
void settle_later(struct task *task, int64_t delay_ns);

/* The oldest retry that is due, or NULL. take_retry also takes it off the queue. */
struct task *settle_due_retry(struct stage *stage, bool suspects_too);
struct task *settle_take_retry(struct stage *stage, bool suspects_too);

/* Take a task off the finished queue. */
void settle_pop_finished(struct task *task);

/* ---- outlet.c ---- */

void output_open(struct run *run);
void output_close(struct run *run);

/* Send the items. True once none is left. */
bool sender_flush(struct run *run, struct sender *sender);

/* Pass on the results of finished tasks, for as long as there is room. */
void outlet_pump(struct stage *stage);

/* ---- lineage.c ---- */

/* The tag for the task's result with this index, which keeps the task until it is released. */
uint64_t lineage_tag(struct task *task, size_t result);

/* All the task's results have been passed on. */
void lineage_retire(struct task *task);

/* Report the inputs from which the task's records were made. */
void lineage_blame(struct task *task);

/* For a stage that sends to a direct one: these were sent; this one failed; these remain. */
void lineage_hand_over(struct stage *stage, const shmq_item *items, size_t count);
void lineage_blame_handed(struct stage *direct, const shmq_msg *msg);
void lineage_sweep_handed(struct stage *stage, const shmq_status *remaining);

/* ---- callback.c ---- */

/* Fork a process that runs the stage's callback. False is a failure that errno explains. */
bool callback_start(struct child *child);

/* How long a message waits after this many failed attempts. */
static inline int64_t retry_delay_ns(uint32_t attempts)
{
    return backoff_ns(100 * NS_PER_MS, 10 * NS_PER_S, attempts);
}

#endif
