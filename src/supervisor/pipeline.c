/* The public face of pipelines: checking a plan, and setting up and taking down a run of it. */
#include "os/descriptor.h"
#include "os/error.h"
#include "os/options.h"
#include "supervisor/flow/feeder.h"
#include "supervisor/flow/rate.h"
#include "supervisor/loop.h"
#include "supervisor/state/failure.h"
#include "supervisor/system/spool.h"
#include "supervisor/wiring.h"

#include <bsd/string.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    KNOWN_FLAGS = SHMQ_PIPELINE_ABORT_ON_ERROR | SHMQ_PIPELINE_KEEP_ORDER | SHMQ_PIPELINE_RESUME |
                  SHMQ_PIPELINE_ADOPT_ORPHANS,
    STDERR_FLAGS = SHMQ_STAGE_QUOTE_STDERR | SHMQ_STAGE_GROUP_STDERR,
    JOB_FLAGS =
        SHMQ_STAGE_TAG | STDERR_FLAGS | SHMQ_STAGE_EXIT_IS_FINAL | SHMQ_STAGE_KEEP_FAILED_OUTPUT,
    STAGES_MAX = 256,                 /* and as many producers */
    OWN_NAME_MAX = SHMQ_NAME_MAX - 4, /* leaves room for ".256" */
};

struct shmq_pipeline {
    shmq_pipeline_options options;
    struct bytes producers, stages; /* of shmq_stage */
    size_t process_count;
    struct kept_failure failure;
};

#define refuse(...) error_set(SHMQ_EINVAL, __VA_ARGS__)

static int check_options(const shmq_pipeline_options *options)
{
    if (options->flags & ~KNOWN_FLAGS || (unsigned)options->format > SHMQ_FORMAT_LEN32 ||
        (unsigned)options->output_format > SHMQ_OUTPUT_RAW)
        return refuse("a flag or the format is unknown to libshmq %s", shmq_version());
    if (options->job_timeout_ns < 0 || options->grace_ns < 0 || options->linger_ns < 0 ||
        options->retry_delay_ns < 0 || options->retry_delay_max_ns < 0 || !(options->rate >= 0))
        return refuse("a time or the rate cannot be negative");
    if (options->flags & SHMQ_PIPELINE_RESUME && !options->joblog)
        return refuse("resuming needs a job log");
    if (options->name && strlen(options->name) > OWN_NAME_MAX)
        return refuse("a pipeline's name has at most %d characters", OWN_NAME_MAX);
    if (strlen(options->input_channel ?: "") > SHMQ_NAME_MAX ||
        strlen(options->output_channel ?: "") > SHMQ_NAME_MAX)
        return refuse("a channel's name has at most %d characters", SHMQ_NAME_MAX);
    if (options->output_fd >= 0 && fcntl(options->output_fd, F_GETFD) < 0)
        return refuse("the output, descriptor %d, is not open", options->output_fd);
    return SHMQ_OK;
}

int shmq_pipeline_create(const shmq_pipeline_options *options, shmq_pipeline **out)
{
    shmq_pipeline_options known = SHMQ_PIPELINE_OPTIONS_INIT;
    int rc = out ? options_import(&known, sizeof known, options) : refuse("out is NULL");
    if (rc == SHMQ_OK)
        rc = check_options(&known);
    if (rc != SHMQ_OK)
        return rc;
    shmq_pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline)
        return error_from_errno("cannot create a pipeline");
    pipeline->options = known;
    *out = pipeline;
    return SHMQ_OK;
}

static bool is_direct(const shmq_stage *stage)
{
    return stage->kind == SHMQ_STAGE_CALLBACK || stage->kind == SHMQ_STAGE_WORKER;
}

static int import_program(shmq_stage *stage)
{
    if (!stage->argv || !stage->argv[0] || !stage->argv[0][0])
        return refuse("the program's name is empty");
    if (has_placeholder(stage->argv[0]))
        return refuse(
            "a placeholder cannot be in the program's name, where an input would become code");
    if (stage->max_args == 0)
        return refuse("a job needs at least one argument from the input");
    stage->command = stage->command ?: stage->argv[0];
    return SHMQ_OK;
}

static int import_stage(const shmq_pipeline *pipeline, const shmq_stage *given, shmq_stage *stage)
{
    if (!pipeline || !given)
        return refuse("the pipeline or the stage is NULL");
    int rc = options_import(stage, sizeof *stage, given);
    if (rc != SHMQ_OK)
        return rc;
    if ((unsigned)stage->kind > SHMQ_STAGE_PROGRAM ||
        stage->flags & ~(SHMQ_STAGE_STDIN_ONLY | JOB_FLAGS))
        return refuse("the stage's kind or a flag is unknown to libshmq %s", shmq_version());
    if (stage->flags & JOB_FLAGS && (is_direct(stage) || stage->kind == SHMQ_STAGE_FILTER))
        return refuse("a flag is for stages that run jobs: each, pipe and program");
    if (stage->flags & SHMQ_STAGE_TAG && stage->kind == SHMQ_STAGE_PIPE)
        return refuse("a block has no one input to tag its output with");
    if (stage->kind != SHMQ_STAGE_EACH)
        stage->flags &= ~SHMQ_STAGE_STDIN_ONLY;
    if (stage->kind == SHMQ_STAGE_PROGRAM)
        return import_program(stage);
    stage->max_args = stage->kind == SHMQ_STAGE_EACH;
    if (stage->kind == SHMQ_STAGE_CALLBACK && !stage->callback)
        return refuse("the callback is NULL");
    if (stage->kind != SHMQ_STAGE_CALLBACK && !(stage->command && *stage->command))
        return refuse("the command is empty");
    return SHMQ_OK;
}

static int append_stage(shmq_pipeline *pipeline, struct bytes *list, const shmq_stage *stage)
{
    if (list->size == STAGES_MAX * sizeof *stage)
        return refuse("a pipeline has at most %d stages and %d producers", STAGES_MAX, STAGES_MAX);
    if (!bytes_append(list, stage, sizeof *stage))
        return error_from_errno("cannot add a stage");
    pipeline->process_count += stage->workers;
    return SHMQ_OK;
}

int shmq_pipeline_add_stage(shmq_pipeline *pipeline, const shmq_stage *stage)
{
    shmq_stage known = SHMQ_STAGE_INIT;
    int rc = import_stage(pipeline, stage, &known);
    if (rc != SHMQ_OK)
        return rc;
    if (known.workers == SHMQ_WORKERS_PER_CORE)
        known.workers = shmq_pipeline_cores();
    if (known.workers < 1 || known.workers > SHMQ_WORKERS_MAX)
        return refuse("a stage needs from 1 to %d workers, not %" PRIu32, SHMQ_WORKERS_MAX,
                      known.workers);
    if (known.kind == SHMQ_STAGE_PIPE && (known.block_size < 1 || known.block_size > RECORD_MAX))
        return refuse("a block has from 1 byte to 1 GiB");
    if (is_direct(&known) && pipeline->options.flags & SHMQ_PIPELINE_KEEP_ORDER)
        return refuse("the order cannot be kept through a worker, which sends its own results");
    if (is_direct(&known) && pipeline->options.joblog)
        return refuse(
            "a job log cannot follow inputs through a worker, which sends its own results");
    /* It would take a relay, whose channel keeps neither unfinished messages nor dead letters. */
    if (is_direct(&known) && pipeline->stages.size == 0 && pipeline->options.input_channel &&
        pipeline->options.rate > 0)
        return refuse("a rate cannot be kept for a worker that reads an existing channel itself");
    return append_stage(pipeline, &pipeline->stages, &known);
}

int shmq_pipeline_add_producer(shmq_pipeline *pipeline, const shmq_stage *producer)
{
    shmq_stage known = SHMQ_STAGE_INIT;
    int rc = import_stage(pipeline, producer, &known);
    if (rc != SHMQ_OK)
        return rc;
    if (!is_direct(&known))
        return refuse("a producer is a callback or a worker command");
    if (pipeline->options.input_channel)
        return refuse("a pipeline that reads an existing channel has no producers");
    known.workers = 1;
    return append_stage(pipeline, &pipeline->producers, &known);
}

static int check_output(const shmq_pipeline_options *options, const struct plans *plans)
{
    for (size_t i = 0; i < plans->stage_count; i++) {
        const shmq_stage *stage = &plans->stages[i];
        shmq_output_format told =
            i + 1 == plans->stage_count ? options->output_format : SHMQ_OUTPUT_DEFAULT;
        bool is_counted =
            told ? told == SHMQ_OUTPUT_LEN32
                 : options->format == SHMQ_FORMAT_LEN32 && stage->kind == SHMQ_STAGE_EACH;
        if (stage->flags & SHMQ_STAGE_TAG && is_counted)
            return refuse("output in the len32 format has no lines to tag");
        if (stage->kind == SHMQ_STAGE_FILTER && told == SHMQ_OUTPUT_RAW)
            return refuse("a filter's output cannot be raw, since its answers are counted");
    }
    return SHMQ_OK;
}

/* SHMQ_PIPELINE_FILES(), less two for each process that lacks a pipe for its stdin or its stderr.
 */
static uintmax_t files_needed(const struct plans *plans)
{
    uintmax_t needed = SHMQ_PIPELINE_FILES(plans->process_count) - 2 * plans->producer_count;
    for (size_t i = 0; i < plans->stage_count; i++)
        if (!(plans->stages[i].flags & STDERR_FLAGS) || plans->stages[i].kind == SHMQ_STAGE_PROGRAM)
            needed -= 2 * plans->stages[i].workers;
    return needed;
}

static int check_plans(const shmq_pipeline_options *options, const struct plans *plans)
{
    if (plans->stage_count == 0)
        return refuse("a pipeline needs a stage");
    if (plans->producer_count == 0 && !options->input_channel &&
        fcntl(options->input_fd, F_GETFD) < 0)
        return refuse("a pipeline needs a producer, an input channel or an open input descriptor");

    struct sigaction action;
    if (sigaction(SIGCHLD, NULL, &action) == 0 &&
        (action.sa_handler == SIG_IGN || action.sa_flags & SA_NOCLDWAIT))
        return refuse("a pipeline cannot learn how its jobs end while SIGCHLD is ignored");

    struct rlimit files;
    uintmax_t needed = files_needed(plans);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < needed)
        return refuse("%zu processes need up to %ju open files, and the limit is %ju",
                      plans->process_count, needed, (uintmax_t)files.rlim_cur);
    return check_output(options, plans);
}

static int explain_ending(const struct run *run)
{
    const shmq_pipeline_report *report = &run->report;
    if (report->failure)
        return error_set(SHMQ_EFAILED, "%s", report->failure->text);
    if (run->verdict == SHMQ_ECLOSED)
        return error_set(SHMQ_ECLOSED, "nobody reads the pipeline's results any more");
    if (run->verdict == SHMQ_ECANCELED)
        return error_set(SHMQ_ECANCELED, "the pipeline was stopped");
    if (report->failed > 0)
        return error_set(SHMQ_EFAILED, "%" PRIu64 " input%s failed", report->failed,
                         report->failed == 1 ? "" : "s");
    return SHMQ_OK;
}

static int perform(struct run *run, const struct plans *plans)
{
    const shmq_pipeline_options *options = &run->options;
    int rc = spawner_begin(&run->spawner, plans->process_count)
                 ? wiring_open(run, plans)
                 : error_from_errno("cannot start the pipeline");
    if (rc == SHMQ_OK)
        rc = rate_open(run);
    if (rc == SHMQ_OK && options->joblog)
        rc = joblog_open(&run->joblog, options->joblog, run_has(run, SHMQ_PIPELINE_RESUME));
    char why_not[sizeof run->failure->text];
    strlcpy(why_not, shmq_last_error(), sizeof why_not);
    if (rc == SHMQ_OK) {
        bool prints = !options->output_channel && !options->on_result;
        output_open(&run->output, prints ? options->output_fd : -1);
        feeder_begin(run);
        run_loop(run);
        output_close(&run->output);
    }
    joblog_close(&run->joblog);
    shmq_limiter_close(run->bucket);
    wiring_close(run);
    spawner_end(&run->spawner);
    return rc == SHMQ_OK ? explain_ending(run) : error_set(rc, "%s", why_not);
}

static int run_pipeline(shmq_pipeline *pipeline, shmq_pipeline_report *report)
{
    const struct plans plans = {
        .producers = (const shmq_stage *)pipeline->producers.data,
        .producer_count = pipeline->producers.size / sizeof(shmq_stage),
        .stages = (const shmq_stage *)pipeline->stages.data,
        .stage_count = pipeline->stages.size / sizeof(shmq_stage),
        .process_count = pipeline->process_count,
    };
    int rc = check_plans(&pipeline->options, &plans);
    if (rc != SHMQ_OK)
        return rc;
    if (shmq_cancel_fired(pipeline->options.stop) || shmq_cancel_fired(pipeline->options.cancel))
        return error_set(SHMQ_ECANCELED, "the pipeline was stopped before it started");
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return error_from_errno("cannot start the pipeline");

    run->options = pipeline->options;
    run->report = *report;
    run->failure = &pipeline->failure;
    run->failure->data.size = 0;
    run->joblog.fd = -1;
    rc = perform(run, &plans);
    *report = run->report;
    free(run);
    return rc;
}

int shmq_pipeline_run(shmq_pipeline *pipeline, shmq_pipeline_report *report)
{
    shmq_pipeline_report known = SHMQ_PIPELINE_REPORT_INIT;
    int rc = options_check(report);
    if (rc != SHMQ_OK)
        return rc;
    stdio_plug();
    rc = pipeline ? run_pipeline(pipeline, &known) : refuse("the pipeline is NULL");
    stdio_unplug();
    options_export(report, &known, sizeof known);
    return rc;
}

void shmq_pipeline_destroy(shmq_pipeline *pipeline)
{
    if (!pipeline)
        return;
    bytes_free(&pipeline->producers);
    bytes_free(&pipeline->stages);
    bytes_free(&pipeline->failure.data);
    free(pipeline);
}
