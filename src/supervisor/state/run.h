/*
 * One run of a pipeline: the state that all of the supervisor shares.
 *
 * Everything happens in one thread, which waits in loop.c's poll. Elsewhere it blocks only on
 * files, stderr, the caller's callbacks and a channel's lock, and briefly for the last replies.
 * Each folder uses only those below it:
 *
 *   .        the public calls, laying a run out, and the loop
 *   stages/  the kinds of stage, and the states of their processes
 *   flow/    records on their way through a stage
 *   state/   the run, its stages and wires, and what a failure does to them
 *   system/  processes, descriptors and files; it knows nothing of a run
 *
 * For a command stage, records go round like this:
 *
 *   channel -> intake -> task -> job or filter -> settle -> result_writer -> channel or output
 *                                   ^---- retries ---'            '-> provenance -> job log
 *
 * Workers, callbacks and producers use their channels themselves, and worker.c only watches them.
 */
#ifndef SHMQ_SUPERVISOR_RUN_H
#define SHMQ_SUPERVISOR_RUN_H

#include "os/clock.h"
#include "os/framing.h"
#include "os/minmax.h"
#include "supervisor/system/joblog.h"
#include "supervisor/system/output.h"
#include "supervisor/system/spawn.h"

#include <shmq/limit.h>
#include <shmq/pipeline.h>

/* Messages moved by one call of the channel library. */
#define BATCH 1024

/* A run only moves down this list, by the calls of run.c. */
enum run_phase {
    RUN_ADMITTING,
    RUN_DRAINING, /* it admits no more input, and finishes what it has */
    RUN_ABORTING, /* the loop stops the children, and no stage hears how they end */
};

struct feeder {
    struct sender *sender; /* NULL if the input is not a descriptor */
    struct record_buffer buffer;
    bool wants_input, is_readable;
    uint64_t records, bytes;
    uint64_t empty_lines;               /* that a list of arguments had */
    const shmq_item *unterminated_item; /* the input's last record, if it had no terminator */
    uint64_t unterminated_id;           /* that record's message, once it is sent */
    uint64_t file_bytes;                /* 0 unless the input is a file */
};

/* See stages/family.c. */
struct orphans {
    int children_fd; /* -1 if they cannot be followed */
    int was_subreaper;
    bool is_current;    /* the list was made after the latest poll */
    struct bytes known; /* struct orphan[] */
    struct bytes pids, leaders;
};

struct run {
    shmq_pipeline_options options;
    enum run_phase phase;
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
    struct orphans orphans;
    struct feeder feeder;
    struct output output;
    struct joblog joblog;

    int64_t now_ns;
    int64_t wake_ns;  /* the latest time for the next pass */
    bool moved;       /* this pass did something, so the next may as well */
    bool is_tick;     /* this pass is one of about twenty a second that do the slow checks */
    int64_t abort_ns; /* when a stop turns into an abort */
    int64_t
        next_start_ns; /* at the process limit, none is started before this, or before one ends */

    shmq_limiter *bucket; /* for the rate, or NULL */

    size_t retained_limit;
    struct bytes handles, free_handles; /* see provenance.c */
    shmq_msg received[BATCH];
};

/* Admit no more input. */
void run_drain(struct run *run);

/* verdict counts unless the run has already failed or been aborted. */
void run_abort(struct run *run, int verdict);

static inline bool run_admits(const struct run *run)
{
    return run->phase == RUN_ADMITTING;
}

static inline bool run_is_aborting(const struct run *run)
{
    return run->phase == RUN_ABORTING;
}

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
    int64_t delay_ns = first_ns;
    for (; failures > 1 && delay_ns < last_ns; failures--)
        delay_ns = clock_after(delay_ns, delay_ns);
    return MAX(MIN(delay_ns, last_ns), first_ns);
}

#endif
