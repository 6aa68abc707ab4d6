/*
 * shmq pipelines: producers and pools of workers in child processes, joined by channels.
 *
 * The thread that calls shmq_pipeline_run() is the supervisor. It creates the channels, starts and
 * restarts the children, and alone declares each channel's end. shmq.h's conventions apply.
 *
 * Children.  Each has a process group of its own, which the kernel kills if the supervisor dies.
 *            When a child fails, what it left running is killed. When it succeeds, that first gets
 *            linger_ns to finish. The program must neither ignore SIGCHLD nor reap children that
 *            it did not start. They inherit only descriptors that were open when the run began.
 * Variables. Each child gets $SHMQ_SLOT, its place in its stage, from 1; $SHMQ_ID, the id of its
 *            first message, or 0 if it takes its own; and $SHMQ_ATTEMPT, from 1.
 * Callbacks. A stage's or a producer's runs in a forked child, so it sees the program's memory as
 *            it was at that fork. Those in shmq_pipeline_options run in the supervisor, which does
 *            nothing else meanwhile.
 * Strings    are not copied: they must last as long as the pipeline.
 */
#ifndef SHMQ_PIPELINE_H
#define SHMQ_PIPELINE_H

#include <shmq/shmq.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Inside a callback ---------------------------------------------------------------------- */

typedef struct shmq_job shmq_job;

/*
 * A worker is called once per message, and a producer once, with msg NULL. SHMQ_OK is success, and
 * acks msg. Any other value is a failure, and comes back as shmq_failure.code.
 */
typedef int (*shmq_job_fn)(shmq_job *job, const shmq_msg *msg, void *context);

/*
 * Copy a result, to be sent on. A worker's results are sent once it has succeeded, as one step with
 * the ack: see shmq_forward(). They are sent at once, waiting for room, by a producer, where
 * shmq_can_forward() refuses, and once they take half of the channel's spare slots or memory. An
 * attempt that then fails and is retried sends them twice.
 *
 * Returns what shmq_send() does: pass a failure on.
 */
int shmq_job_emit(shmq_job *job, const void *data, size_t size);

/* Say why the job failed. Returns SHMQ_EFAILED, for the callback to return. */
int shmq_job_fail(shmq_job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/*
 * Get a job's cancel token. It fires when the process is asked to stop. A process that does not
 * stop is killed after the grace.
 */
shmq_cancel *shmq_job_cancel(const shmq_job *job);

/* ---- Stages --------------------------------------------------------------------------------- */

/* A command runs under /bin/sh -c. A program runs with no shell. */
typedef enum shmq_stage_kind {
    /* These two use the channels themselves. After a crash they may see a message twice. */
    SHMQ_STAGE_CALLBACK,
    SHMQ_STAGE_WORKER, /* a command that opens the channels $SHMQ_IN and $SHMQ_OUT */
    /* These read records on stdin and print records. Each input's results are passed on once. */
    SHMQ_STAGE_EACH,   /* one process per message, which is also its $1 */
    SHMQ_STAGE_PIPE,   /* one process per block of records */
    SHMQ_STAGE_FILTER, /* stays running, and answers each record with exactly one */
    /* One process per message, or per max_args of them, which are its arguments. Its stdin is
     * empty. If it is the first stage and reads lines from input_fd, they lose a carriage return
     * and a byte-order mark, and empty ones are skipped. */
    SHMQ_STAGE_PROGRAM,
} shmq_stage_kind;

enum {
    SHMQ_STAGE_STDIN_ONLY = 1 << 0, /* SHMQ_STAGE_EACH gives no $1 */
    /* The rest are for stages that run jobs: each, pipe and program. */
    SHMQ_STAGE_TAG = 1 << 1, /* its input and a tab go before each line of output; not for pipe */
    /* A failure's reason ends with the job's last line of stderr, which is then a pipe. */
    SHMQ_STAGE_QUOTE_STDERR = 1 << 2,
    /* The same, and a job's stderr is shown in one piece once the job has ended, or under
     * SHMQ_PIPELINE_KEEP_ORDER just before its results. */
    SHMQ_STAGE_GROUP_STDERR = 1 << 3,
    /* A job that exits with an error has failed for good. Only one that is killed is retried. */
    SHMQ_STAGE_EXIT_IS_FINAL = 1 << 4,
    /* If a job's last attempt exits with an error, what it printed is still passed on. */
    SHMQ_STAGE_KEEP_FAILED_OUTPUT = 1 << 5,
};

#define SHMQ_WORKERS_MAX      1024
#define SHMQ_WORKERS_PER_CORE UINT32_MAX

typedef struct shmq_stage {
    uint32_t struct_size;
    shmq_stage_kind kind;
    uint32_t workers; /* from 1 to SHMQ_WORKERS_MAX, or shmq_pipeline_cores() of them */
    uint32_t flags;
    const char *command; /* for a callback or a program, its name in messages, or NULL */
    shmq_job_fn callback;
    void *context;
    uint64_t block_size; /* for SHMQ_STAGE_PIPE, up to 1 GiB */
    /* Exit status n of an each, pipe, filter or program stage is success if ok_exit[n / 64] has bit
     * n % 64 set. */
    uint64_t ok_exit[4];
    /* For SHMQ_STAGE_PROGRAM: the program, which is looked up once in $PATH, its arguments, and
     * NULL. In an argument {} is the message, {.} that without its extension, {/} its last part,
     * {//} its folder, and {/.} its last part without the extension. {{}} is a plain {}. With none
     * of these, the message is one more argument. */
    const char *const *argv;
    /* Messages for one job, or as many as the system's limit on arguments allows. An argument
     * with a placeholder is repeated for each. */
    uint64_t max_args;
} shmq_stage;

#define SHMQ_STAGE_INIT                                                                            \
    {                                                                                              \
        sizeof(shmq_stage), SHMQ_STAGE_CALLBACK, SHMQ_WORKERS_PER_CORE, 0, NULL, NULL, NULL,       \
            1 << 20, {1, 0, 0, 0}, NULL, 1                                                         \
    }

/* The cores that this process may run on, or its cgroup's CPU quota, rounded up, if that is less.
 */
uint32_t shmq_pipeline_cores(void);

/* ---- What the supervisor tells -------------------------------------------------------------- */

/* Allocated by the library, and grows at the end. */
typedef struct shmq_failure {
    const char *text;    /* one sentence with all of the below; escape it for a terminal */
    const char *reason;  /* the cause alone: "exit status 3", or what shmq_job_fail() was given */
    int code;            /* an SHMQ_E* code, or what a callback returned */
    uint32_t stage;      /* from 1; 0 for a producer, the input, the output or the supervisor */
    uint32_t worker;     /* from 1; 0 if none is known */
    int exit_status;     /* -1 unless a process exited */
    int signal;          /* 0 unless one killed the process */
    uint64_t message_id; /* in the stage's channel; of a block, its first; 0 if none is known */
    const void *data;    /* that message */
    size_t size;
} shmq_failure;

typedef struct shmq_pipeline_report {
    uint32_t struct_size;
    uint32_t unused_;
    uint64_t inputs;   /* admitted */
    uint64_t expected; /* all there will be, estimated while a file is being read; 0 if unknown */
    uint64_t done;     /* inputs whose results are out, or that a worker or callback has acked */
    uint64_t failed;   /* given to on_failed_input, or left by a worker in input_channel */
    uint64_t skipped;  /* found in the job log */
    uint64_t restarts; /* of workers, callbacks and filters that ended too soon */
    /* While running, inputs that are not yet done. Afterwards, the messages that the pipeline's own
     * channels still held when they were removed: 0, however it ended. */
    uint64_t in_flight;
    uint64_t discarded; /* messages that an abort freed */
    /* What made the run fail, valid until the pipeline is destroyed. NULL if nothing did, or only
     * inputs that used up their deliveries. */
    const shmq_failure *failure;
} shmq_pipeline_report;

#define SHMQ_PIPELINE_REPORT_INIT                                                                  \
    {                                                                                              \
        sizeof(shmq_pipeline_report), 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL                              \
    }

/* ---- Pipelines ------------------------------------------------------------------------------ */

typedef enum shmq_format {
    SHMQ_FORMAT_LINE,
    SHMQ_FORMAT_NUL,
    SHMQ_FORMAT_LEN32, /* each record follows its length, in 4 bytes, little-endian */
} shmq_format;

/* How the last stage's stdout, and output_fd, are framed. */
typedef enum shmq_output_format {
    /* As the input is. But a program's output goes to output_fd as it is, and elsewhere as one
     * result if it is binary. */
    SHMQ_OUTPUT_DEFAULT,
    SHMQ_OUTPUT_LINE,
    SHMQ_OUTPUT_NUL,
    SHMQ_OUTPUT_LEN32,
    SHMQ_OUTPUT_RAW, /* nothing is added, and all that a job prints is one result; not for filters
                      */
} shmq_output_format;

enum {
    SHMQ_PIPELINE_ABORT_ON_ERROR = 1 << 0, /* stop at the first failure, and retry nothing */
    SHMQ_PIPELINE_KEEP_ORDER = 1 << 1,     /* results in input order; not with workers, callbacks */
    SHMQ_PIPELINE_RESUME = 1 << 2,         /* skip the inputs that joblog lists */
    /* Make this process the parent of its children's orphans while the run lasts. A process that
     * leaves its job's group is then still ended with the job. The run reaps every child of this
     * process that ends, so the program must have none that it means to wait for. */
    SHMQ_PIPELINE_ADOPT_ORPHANS = 1 << 3,
};

typedef struct shmq_pipeline_options {
    uint32_t struct_size;
    uint32_t flags;

    /* Its own channels: NAME.0 feeds the first stage, NAME.1 the second. NULL: a unique name.
     * Each run removes what this user's killed runs left under such unique names. */
    const char *name;
    uint64_t capacity; /* 0 counts as 1 where the supervisor is at either end */
    uint64_t max_size;
    uint32_t max_deliveries; /* attempts at one message; 0: no limit */

    shmq_format format; /* of input_fd, output_fd and the commands' stdin and stdout */

    /* The input: the producers if there are any, or else input_channel, or else input_fd. */
    int input_fd;
    /* The results: to output_channel, or else on_result, or else output_fd, or else nowhere. */
    int output_fd;
    /* Existing channels, which are neither completed nor removed. input_channel keeps its own
     * max_deliveries, and the first stage's failures as dead letters. A run that reaches the clean
     * end of its input counts as one of output_channel's writers having finished; an input that was
     * completed with an error has no clean end. If the last stage is a SHMQ_STAGE_WORKER, only the
     * writers that its commands close count. An input is acked once the first stage has passed its
     * results on, by shmq_forward() where it can, and an abort discards those that are still in the
     * pipeline's own channels. A worker or callback that reads input_channel can have no rate. */
    const char *input_channel;
    const char *output_channel;

    int64_t job_timeout_ns; /* for a job, a filter's next answer or a worker's lease. 0: none */
    int64_t grace_ns;       /* from stop to abort, and from SIGTERM to SIGKILL */
    double rate;            /* inputs that the first stage takes per second. 0: no limit */
    const char *joblog;     /* a file that lists finished inputs; not with workers or callbacks */

    shmq_cancel *stop;   /* once fired: admit no more, and finish what was admitted */
    shmq_cancel *cancel; /* once fired: abort */

    /* What these are shown is valid during the call. A nonzero result aborts the run. */
    void *context;
    int (*on_result)(void *context, const void *data, size_t size);
    /* The input from which a message that failed for good was made, once. Messages cannot be
     * traced through a worker or a callback: beyond one, this is what that stage sent. */
    int (*on_failed_input)(void *context, const void *data, size_t size);
    /* A message or block that failed for good, while the run goes on. */
    void (*on_failure)(void *context, const shmq_failure *failure);
    /* A sentence on a restart, a silent filter, a killed helper or a likely mistake. */
    void (*on_warning)(void *context, const char *text);
    /* About five times a second. */
    void (*on_progress)(void *context, const shmq_pipeline_report *report);
    /* What jobs wrote to stderr, where a stage's flag has it read. NULL: it goes to stderr. */
    void (*on_stderr)(void *context, const void *data, size_t size);

    /* How long the helpers that a child leaves running may take. A stage whose helpers had to be
     * killed waits a tenth as long for the next, down to 0.1 s, until some finish in time. */
    int64_t linger_ns;
    /* The wait before a retry, which doubles with each failure up to the second (0: it stays the
     * same). 0: from 0.1 s to 10 s, or for input_channel its own, or else from 1 s to 30 s. */
    int64_t retry_delay_ns, retry_delay_max_ns;
    shmq_output_format output_format;
    uint32_t unused_;
} shmq_pipeline_options;

#define SHMQ_PIPELINE_OPTIONS_INIT                                                                 \
    {                                                                                              \
        sizeof(shmq_pipeline_options), 0, NULL, 1024, 1 << 20, 5, SHMQ_FORMAT_LINE, -1, -1, NULL,  \
            NULL, 0, SHMQ_MS(10000), 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,      \
            NULL, SHMQ_MS(5000), 0, 0, SHMQ_OUTPUT_DEFAULT, 0                                      \
    }

/* The open files that a run needs at most, for this many workers and producers. */
#define SHMQ_PIPELINE_FILES(processes) (128 + 9 * (processes))

typedef struct shmq_pipeline shmq_pipeline;

/*
 * Begin a pipeline, and add its parts. These three only check and note what they are given. They
 * return SHMQ_OK or SHMQ_EINVAL.
 */
int shmq_pipeline_create(const shmq_pipeline_options *options, shmq_pipeline **out);
int shmq_pipeline_add_stage(shmq_pipeline *pipeline, const shmq_stage *stage);

/*
 * Add one process that sends inputs: a callback, or a worker command, which gets only $SHMQ_OUT.
 * Its workers field is not used. It is never restarted: if it fails, so does the run.
 */
int shmq_pipeline_add_producer(shmq_pipeline *pipeline, const shmq_stage *producer);

/*
 * Run to the end. When it returns, for any reason, no child is left and the pipeline's own channels
 * are gone. report may be NULL, and is always filled. SIGPIPE is blocked in this thread meanwhile.
 *
 * Returns SHMQ_OK if every input was done or skipped, or:
 *   SHMQ_EFAILED    report->failure says why; if it is NULL, report->failed inputs did
 *   SHMQ_ECANCELED  stop or cancel fired, and nothing had made the run fail
 *   SHMQ_ECLOSED    nobody reads output_fd any more
 * or, with nothing started, SHMQ_EINVAL or the error from opening a channel or the job log.
 * If a token has fired already, the call only checks the pipeline: SHMQ_EINVAL or SHMQ_ECANCELED.
 */
int shmq_pipeline_run(shmq_pipeline *pipeline, shmq_pipeline_report *report);

/* Free a pipeline. NULL is ignored. */
void shmq_pipeline_destroy(shmq_pipeline *pipeline);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
