/* A stage: a pool of processes between two wires. */
#ifndef SHMQ_SUPERVISOR_STAGE_H
#define SHMQ_SUPERVISOR_STAGE_H

#include "os/framing.h"
#include "patterns/call_responder.h"
#include "supervisor/state/wire.h"
#include "supervisor/system/command_line.h"

#include <bsd/sys/queue.h>

struct child;
struct task;

TAILQ_HEAD(task_queue, task);

/* What differs between the kinds of stage. */
struct stage_type {
    void (*begin)(struct stage *);   /* before the first pass; may be NULL */
    void (*pump)(struct stage *);    /* start what can be started; never blocks */
    bool (*listens)(struct child *); /* whether to read its stdout now; NULL: always */
    size_t (*read)(struct child *);  /* once from its stdout; returns the bytes read */
    void (*ended)(struct child *);   /* all its processes have */
    bool is_direct;                  /* its processes use the channels themselves */
    bool runs_jobs;                  /* each of its processes has one task, and then ends */
};

/* The first three are what the latest receive found, so each pass starts again from the first. */
enum stage_phase {
    STAGE_TAKING,    /* more messages may be there */
    STAGE_DRY,       /* none is there now */
    STAGE_ENDING,    /* the channel has ended, unless a lease that the stage holds goes back */
    STAGE_FINISHING, /* it takes no more, and finishes what it has */
    STAGE_FINISHED,
};

/* What a stage says only once. */
enum stage_warning {
    WARNING_SILENCE = 1 << 0,
    WARNING_SAVED_LIST = 1 << 1,
    WARNING_STDIN_READ = 1 << 2,
    WARNING_PROCESS_LIMIT = 1 << 3,
    WARNING_NOT_FORWARDED = 1 << 4,
    WARNING_FORWARDS_FULL = 1 << 5,
};

struct stage {
    struct run *run;
    const struct stage_type *type;
    shmq_stage plan; /* max_args is 1 for each stages, and 0 where there are no arguments */
    uint32_t number; /* as in shmq_failure */
    struct wire *in, *out;
    struct child *children; /* plan.workers of them */
    enum stage_phase phase; /* a direct stage goes straight from the first to the last */
    bool is_proven;         /* its command has been seen to run */
    unsigned warned;        /* enum stage_warning */
    enum record_format format, output_format; /* of its commands' stdin and stdout */

    /* child.c and exits.c */
    uint32_t helper_kills; /* in a row */
    int64_t starved_ns;    /* since when the process limit has kept it from starting one, or 0 */

    /* intake.c */
    shmq_reader *reader;
    int reader_fd; /* or -1 if only the supervisor sends */
    size_t held, held_bytes;
    size_t held_limit, held_bytes_limit;
    uint64_t taken;
    int64_t renew_ns;
    struct task *gathering;
    int64_t gathering_ns;
    LIST_HEAD(, task) tasks; /* all of them */

    /* hand_back.c */
    struct bytes owed;

    /* requests.c */
    struct responder responder;
    struct bytes unsent;
    size_t unsent_bytes;

    /* settle.c */
    uint32_t max_deliveries;
    struct task_queue retries, finished;
    size_t backlog_count, backlog_bytes; /* of those two queues */
    uint32_t fruitless_splits;           /* since the last success */
    uint32_t not_found;                  /* jobs that the shell could not run, while unproven */

    /* result_writer.c */
    struct sender *sender; /* NULL if the results leave the pipeline */
    bool forwards;         /* both channels are another's, and allow it */
    size_t result_limit;
    uint64_t passed_on; /* the position that is next, in input order */
    size_t results;     /* taken from the first finished task */
    bool is_blocked;    /* through that task, and waiting for room */

    /* provenance.c */
    size_t retained_bytes;
    struct bytes handed; /* messages that a direct stage after this one has yet to settle */

    /* job.c */
    char *program; /* its path */
    struct command_budget budget;

    /* filter.c */
    uint32_t turn;
    int64_t patience_ns;

    /* worker.c */
    int64_t watch_ns; /* when its channel's messages are next counted */
    int64_t unblocked_ns;
    uint64_t failed_exits;
    bool has_seen_dead;
    uint64_t acked_before, dead_seen; /* in a channel that is not the run's own */
};

static inline bool stage_has(const struct stage *stage, unsigned flags)
{
    return stage->plan.flags & flags;
}

/* True the first time that it is asked for this warning. */
static inline bool stage_first_warns(struct stage *stage, enum stage_warning warning)
{
    bool is_first = !(stage->warned & warning);
    stage->warned |= warning;
    return is_first;
}

static inline bool stage_takes_arguments(const struct stage *stage)
{
    return stage->plan.max_args > 0 && !stage_has(stage, SHMQ_STAGE_STDIN_ONLY);
}

static inline bool stage_is_direct(const struct stage *stage)
{
    return stage && stage->type->is_direct;
}

static inline bool stage_is_producer(const struct stage *stage)
{
    return !stage->in;
}

/* The stage before, if the supervisor sends its results and so knows what each was made from. */
static inline struct stage *stage_source(const struct stage *stage)
{
    struct stage *from = stage->in->from;
    return from && !from->type->is_direct ? from : NULL;
}

#endif
