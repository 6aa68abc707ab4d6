/* Running the stages that the command line gave, for shmq-run and shmq-work. */
#include "pipeline/running.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/signals.h"
#include "pipeline/narration.h"
#include "pipeline/stages.h"
#include "pipeline/stopping.h"

enum {
    ON_ERROR_RETRY,
    ON_ERROR_ABORT,
    ON_ERROR_CONTINUE
};

static int on_error, output_format;
static const char *failed_path;
static bool progress;
static int64_t job_timeout_ns, grace_ns = SHMQ_MS(10000), linger_ns = SHMQ_MS(5000);
static double rate;

const struct verb_option supervision_options[] = {
    {"on-error", "retry|abort|continue",
     "when a job exits with an error: try it again, stop everything, or let it fail and go on",
     set_choice, .target = &on_error},
    {"failed", "FILE", "write the inputs that fail for good here, ready to be fed back", set_text,
     .target = &failed_path},
    {"job-timeout", "TIME", "kill a job, a silent filter or a worker's hold after this long",
     set_time, .target = &job_timeout_ns},
    {"rate", "N/s", "start at most this many inputs a second", set_rate, .target = &rate},
    {"grace", "TIME", "how long to drain after a signal, and to wait after SIGTERM (10s)", set_time,
     .target = &grace_ns},
    {"linger", "TIME", "how long what a successful job leaves running may take to finish (5s)",
     set_time, .target = &linger_ns},
    {"progress", NULL, "show what is done, failed and in flight on stderr", set_flag,
     .target = &progress},
    {"output-format", "line|nul|len32|raw",
     "how the last stage's output is framed (as the input is; raw for PROGRAM)", set_choice,
     .target = &output_format},
    {0},
};

/* No further than is needed, since the jobs inherit it. */
static void raise_file_limit(void)
{
    struct rlimit files;
    rlim_t processes = producers.count;

    for (size_t i = 0; i < stages.count; i++)
        processes += stages.stages[i].workers;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < SHMQ_PIPELINE_FILES(processes)) {
        files.rlim_cur = MIN(SHMQ_PIPELINE_FILES(processes), files.rlim_max);
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static uint32_t failure_flags(const shmq_stage *stage, const shmq_pipeline_options *options)
{
    bool continues = on_error == ON_ERROR_CONTINUE;

    if (!runs_jobs(stage))
        return 0;
    if (options->input_channel != NULL)
        return SHMQ_STAGE_QUOTE_STDERR | (continues ? SHMQ_STAGE_EXIT_IS_FINAL : 0);
    if (continues)
        return SHMQ_STAGE_KEEP_FAILED_OUTPUT | SHMQ_STAGE_EXIT_IS_FINAL;
    if (stage->kind != SHMQ_STAGE_PROGRAM)
        return 0;

    bool retries = option_given("on-error") || option_given("max-deliveries");
    return SHMQ_STAGE_KEEP_FAILED_OUTPUT | (retries ? 0 : SHMQ_STAGE_EXIT_IS_FINAL);
}

static int build(const shmq_pipeline_options *options, shmq_pipeline **pipeline)
{
    int rc = shmq_pipeline_create(options, pipeline);

    for (size_t i = 0; i < producers.count && rc == SHMQ_OK; i++)
        rc = shmq_pipeline_add_producer(*pipeline, &producers.stages[i]);
    for (size_t i = 0; i < stages.count && rc == SHMQ_OK; i++) {
        stages.stages[i].flags |= failure_flags(&stages.stages[i], options);
        rc = shmq_pipeline_add_stage(*pipeline, &stages.stages[i]);
    }
    return rc;
}

static int exit_code_for_run(int rc, const shmq_pipeline_options *options)
{
    int number = stopping_signal();

    if (number != 0)
        return EXIT_SIGNAL + number;
    if (rc == SHMQ_ECLOSED)
        return EXIT_SIGNAL + SIGPIPE;
    if (rc == SHMQ_EFAILED)
        return EXIT_FAILURE;
    int status = exit_code_for(rc, rc == SHMQ_ECORRUPT ? NULL : options->input_channel);
    if (rc == SHMQ_EEXIST)
        hint("another run has this --name, or one was killed: \"shmq-stat\" lists its channels, "
             "and \"shmq-rm --force\" removes them");
    if (rc == SHMQ_ENOSPC && options->input_channel == NULL)
        hint("lower --max-size or --capacity, or make room: \"shmq-stat\" lists the channels, and "
             "\"shmq-rm\" removes those that are not needed");
    return status;
}

static void complete_options(shmq_pipeline_options *options)
{
    static const shmq_format formats[] = {[FORMAT_LINE] = SHMQ_FORMAT_LINE,
                                          [FORMAT_NUL] = SHMQ_FORMAT_NUL,
                                          [FORMAT_LEN32] = SHMQ_FORMAT_LEN32};

    options->flags |= SHMQ_PIPELINE_ADOPT_ORPHANS;
    options->flags |= on_error == ON_ERROR_ABORT ? SHMQ_PIPELINE_ABORT_ON_ERROR : 0;
    options->format = formats[chosen_format()];
    if (option_given("output-format"))
        options->output_format = (shmq_output_format)(SHMQ_OUTPUT_LINE + output_format);
    options->output_fd = STDOUT_FILENO;
    options->job_timeout_ns = job_timeout_ns;
    options->grace_ns = grace_ns;
    options->linger_ns = linger_ns;
    options->rate = rate;
}

/* A run that is canceled beforehand makes all of the library's checks, and starts nothing. */
static int check_pipeline(shmq_pipeline_options options)
{
    shmq_pipeline *pipeline = NULL;
    int rc = shmq_cancel_create(NULL, 0, &options.cancel);

    if (rc != SHMQ_OK)
        return exit_code_for(rc, NULL);
    shmq_cancel_fire(options.cancel);
    rc = build(&options, &pipeline);
    if (rc == SHMQ_OK)
        rc = shmq_pipeline_run(pipeline, NULL);
    int status = rc == SHMQ_ECANCELED ? EXIT_SUCCESS : exit_code_for(rc, NULL);
    shmq_pipeline_destroy(pipeline);
    shmq_cancel_destroy(options.cancel);
    return status;
}

int prepare_stages(shmq_pipeline_options *options)
{
    catch_stop_signals();
    signal(SIGCHLD, SIG_DFL);
    complete_options(options);
    int status = complete_stages();
    if (status != EXIT_SUCCESS)
        return status;
    raise_file_limit();
    return check_pipeline(*options);
}

int run_stages(shmq_pipeline_options *options)
{
    struct narration narration = {.failed.path = failed_path, .shows_progress = progress};
    shmq_pipeline_report outcome = SHMQ_PIPELINE_REPORT_INIT;
    shmq_pipeline *pipeline = NULL;

    int status = exit_code_for(stopping_begin(options), NULL);
    if (status != EXIT_SUCCESS)
        return status;
    narration_attach(&narration, options);
    status = exit_code_for(build(options, &pipeline), NULL);
    if (status == EXIT_SUCCESS)
        status = narration_begin(&narration);
    if (status == EXIT_SUCCESS) {
        int rc = shmq_pipeline_run(pipeline, &outcome);
        bool is_saved = narration_end(&narration, rc, &outcome);
        status = exit_code_for_run(rc == SHMQ_OK && !is_saved ? SHMQ_EFAILED : rc, options);
    }
    shmq_pipeline_destroy(pipeline);
    return status;
}
