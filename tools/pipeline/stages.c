/* What shmq-run and shmq-work share: the options that describe stages, and running them. */
#include "pipeline/stages.h"

#include <bsd/stdlib.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <paths.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/signals.h"
#include "os/clock.h"
#include "pipeline/narration.h"

/* timeout(1) signals its command and then its group, which is one request and not two. */
#define ECHO_NS SHMQ_MS(5)

struct stage_list {
    shmq_stage *stages;
    size_t count;
};

static struct stage_list stages, producers;
static shmq_stage next = SHMQ_STAGE_INIT;
static bool workers_unused, block_given, ok_exit_given, stdin_only;

static int on_error;
static const char *failed_path;
static bool progress;
static int64_t job_timeout_ns, grace_ns = SHMQ_MS(10000);
static double rate;

/* ---- Options ---- */

static void append(struct stage_list *list, shmq_stage_kind kind, const char *command)
{
    list->stages = must(reallocarray(list->stages, list->count + 1, sizeof *list->stages));
    list->stages[list->count] = next;
    list->stages[list->count].kind = kind;
    list->stages[list->count++].command = command;
}

const char *add_producer(const struct verb_option *option, const char *command)
{
    (void)option;
    append(&producers, SHMQ_STAGE_WORKER, command);
    return NULL;
}

static const char *add_stage(const struct verb_option *option, const char *command)
{
    append(&stages, *(const shmq_stage_kind *)option->target, command);
    workers_unused = false;
    return NULL;
}

static const char *set_workers(const struct verb_option *option, const char *text)
{
    uint64_t workers = 0;
    struct verb_option wide = *option;

    wide.target = &workers;
    const char *expected = set_number(&wide, text);
    next.workers = (uint32_t)workers;
    workers_unused = true;
    return expected;
}

/* The first --block or --ok-exit is for every stage, and a later one for the stages after it. */
static const char *set_block(const struct verb_option *option, const char *text)
{
    const char *expected = set_size(option, text);

    for (size_t i = 0; i < stages.count && !block_given; i++)
        stages.stages[i].block_size = next.block_size;
    block_given = true;
    return expected;
}

static const char *set_ok_exit(const struct verb_option *option, const char *text)
{
    char *list = must(strdup(text));
    const char *invalid = NULL;

    (void)option;
    memset(next.ok_exit, 0, sizeof next.ok_exit);
    next.ok_exit[0] = 1;
    for (char *rest = list; rest != NULL && invalid == NULL;) {
        long long status = strtonum(strsep(&rest, ","), 0, 255, &invalid);
        next.ok_exit[status / 64] |= UINT64_C(1) << status % 64;
    }
    free(list);
    for (size_t i = 0; i < stages.count && !ok_exit_given; i++)
        memcpy(stages.stages[i].ok_exit, next.ok_exit, sizeof next.ok_exit);
    ok_exit_given = true;
    return invalid ? "exit statuses from 0 to 255, such as 0,1" : NULL;
}

const struct verb_option stage_options[] = {
    {"jobs", "N", "processes for each stage after it (the number of cores)", set_workers,
     .letter = 'j', .min = 1, .max = SHMQ_WORKERS_MAX},
    {"each", "CMD", "run CMD once per message, which is its $1 and a record on its stdin",
     add_stage, .target = &(shmq_stage_kind){SHMQ_STAGE_EACH}},
    {"pipe", "CMD", "run CMD once per block of records, as for grep, awk, jq or gzip", add_stage,
     .target = &(shmq_stage_kind){SHMQ_STAGE_PIPE}},
    {"filter", "CMD", "keep CMD running; it answers each record with exactly one", add_stage,
     .target = &(shmq_stage_kind){SHMQ_STAGE_FILTER}},
    {"worker", "CMD", "keep CMD running; it opens the channels $SHMQ_IN and $SHMQ_OUT itself",
     add_stage, .target = &(shmq_stage_kind){SHMQ_STAGE_WORKER}},
    {"block", "SIZE", "the input of one --pipe job (1M)", set_block, &next.block_size, .min = 1,
     .max = 1 << 30},
    {"stdin-only", NULL, "give --each no $1, so that messages may be binary or large", set_flag,
     .target = &stdin_only},
    {"ok-exit", "LIST", "exit statuses that are success too, such as 0,1 for grep", set_ok_exit,
     .target = NULL},
    {0},
};

const struct verb_option supervision_options[] = {
    {"on-error", "retry|abort", "retry with back-off, or stop at the first failure (retry)",
     set_choice, .target = &on_error},
    {"failed", "FILE", "write the inputs that fail for good here, ready to be fed back", set_text,
     .target = &failed_path},
    {"job-timeout", "TIME", "kill a job, a silent filter or a worker's hold after this long",
     set_time, .target = &job_timeout_ns},
    {"rate", "N/s", "start at most this many inputs a second", set_rate, .target = &rate},
    {"grace", "TIME", "how long to drain after a signal, and to wait after SIGTERM (10s)", set_time,
     .target = &grace_ns},
    {"progress", NULL, "show what is done, failed and in flight on stderr", set_flag,
     .target = &progress},
    {0},
};

size_t stages_given(void)
{
    return stages.count;
}

/* ---- Signals ---- */

static shmq_cancel *stop, *cancel;
static volatile sig_atomic_t first_signal;

static void on_signal(int number)
{
    static int64_t first_ns;
    int saved_errno = errno;
    int64_t now_ns = clock_now_ns();

    if (first_signal == 0) {
        first_signal = number;
        first_ns = now_ns;
    }
    bool drains = (number == SIGINT || number == SIGTERM) && number == first_signal &&
                  now_ns - first_ns < ECHO_NS;
    shmq_cancel_fire(drains ? stop : cancel);
    /* The supervisor cannot see the tokens, or the end of the grace, from a write that blocks. */
    if (drains)
        alarm((unsigned)MIN(grace_ns / SHMQ_MS(1000) + 1, INT_MAX));
    else
        stop_for_signal(number);
    errno = saved_errno;
}

static int catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU};
    shmq_cancel *earlier = catch_stop_signals();
    struct sigaction action = {.sa_handler = on_signal}, before;
    int rc = shmq_cancel_create(&earlier, 1, &stop);

    if (rc == SHMQ_OK)
        rc = shmq_cancel_create(NULL, 0, &cancel);
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers && rc == SHMQ_OK; i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    signal(SIGCHLD, SIG_DFL);
    return rc;
}

/* ---- Running ---- */

static bool has_stage(shmq_stage_kind kind)
{
    for (size_t i = 0; i < stages.count; i++)
        if (stages.stages[i].kind == kind)
            return true;
    return false;
}

/* The shell says what is wrong. It gets the text on stdin, since some run -c's in spite of -n. */
static bool has_bad_syntax(const char *command)
{
    FILE *shell = popen("exec " _PATH_BSHELL " -n", "we"); /* NOLINT(cert-env33-c): a fixed text */

    if (shell == NULL)
        return false;
    fputs(command, shell);

    int status = pclose(shell);
    return status > 0 && WIFEXITED(status) && WEXITSTATUS(status) <= 2;
}

/* Or else every input would be tried, and blamed. */
static int check_syntax(const struct stage_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (has_bad_syntax(list->stages[i].command))
            return usage_error("the shell cannot parse: %s", list->stages[i].command);
    return EXIT_SUCCESS;
}

static int check_stages(void)
{
    if (stages.count == 0)
        return usage_error("no stage: give --each, --pipe, --filter or --worker");
    if (block_given && !has_stage(SHMQ_STAGE_PIPE))
        return usage_error("--block is for --pipe, and there is no such stage");
    if (stdin_only && !has_stage(SHMQ_STAGE_EACH))
        return usage_error("--stdin-only is for --each, and there is no such stage");
    return EXIT_SUCCESS;
}

/* No further than is needed, since the jobs inherit it. */
static void raise_file_limit(void)
{
    struct rlimit files;
    rlim_t processes = producers.count;

    for (size_t i = 0; i < stages.count; i++)
        processes += stages.stages[i].workers == SHMQ_WORKERS_PER_CORE
                         ? (rlim_t)sysconf(_SC_NPROCESSORS_ONLN)
                         : stages.stages[i].workers;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < SHMQ_PIPELINE_FILES(processes)) {
        files.rlim_cur = MIN(SHMQ_PIPELINE_FILES(processes), files.rlim_max);
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static int build(const shmq_pipeline_options *options, shmq_pipeline **pipeline)
{
    int rc = shmq_pipeline_create(options, pipeline);

    if (workers_unused)
        stages.stages[stages.count - 1].workers = next.workers;
    for (size_t i = 0; i < producers.count && rc == SHMQ_OK; i++)
        rc = shmq_pipeline_add_producer(*pipeline, &producers.stages[i]);
    for (size_t i = 0; i < stages.count && rc == SHMQ_OK; i++) {
        stages.stages[i].flags = stdin_only ? SHMQ_STAGE_STDIN_ONLY : 0;
        rc = shmq_pipeline_add_stage(*pipeline, &stages.stages[i]);
    }
    return rc;
}

static int exit_code_for_run(int rc, const shmq_pipeline_options *options)
{
    int number = first_signal != 0 ? first_signal : stop_signal();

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
        hint("lower --max-size or --capacity, or make room: see \"df -h /dev/shm\"");
    return status;
}

static void complete_options(shmq_pipeline_options *options)
{
    static const shmq_format formats[] = {[FORMAT_LINE] = SHMQ_FORMAT_LINE,
                                          [FORMAT_NUL] = SHMQ_FORMAT_NUL,
                                          [FORMAT_LEN32] = SHMQ_FORMAT_LEN32};

    options->flags |= on_error != 0 ? SHMQ_PIPELINE_ABORT_ON_ERROR : 0;
    options->format = formats[chosen_format()];
    options->output_fd = STDOUT_FILENO;
    options->job_timeout_ns = job_timeout_ns;
    options->grace_ns = grace_ns;
    options->rate = rate;
    options->stop = stop;
    options->cancel = cancel;
}

int run_stages(shmq_pipeline_options *options)
{
    struct narration narration = {
        .stages = stages.stages, .failed.path = failed_path, .shows_progress = progress};
    shmq_pipeline_report outcome = SHMQ_PIPELINE_REPORT_INIT;
    shmq_pipeline *pipeline = NULL;
    int status = check_stages();

    if (status == EXIT_SUCCESS)
        status = exit_code_for(catch_signals(), NULL);
    if (status == EXIT_SUCCESS)
        status = check_syntax(&producers);
    if (status == EXIT_SUCCESS)
        status = check_syntax(&stages);
    if (status != EXIT_SUCCESS)
        return status;
    complete_options(options);
    narration_attach(&narration, options);
    status = exit_code_for(build(options, &pipeline), NULL);
    if (status == EXIT_SUCCESS)
        status = narration_begin(&narration);
    if (status == EXIT_SUCCESS) {
        raise_file_limit();
        int rc = shmq_pipeline_run(pipeline, &outcome);
        narration_end(&narration, rc, &outcome);
        status = exit_code_for_run(rc, options);
    }
    shmq_pipeline_destroy(pipeline);
    return status;
}
