/* A pipeline of numbers, run through the C API, and a record of what came of it. */
#include "scene.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

struct scene *scene;

long number_in(const void *data, size_t size)
{
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)size, (const char *)data);
    return strtol(text, NULL, 10);
}

static int emit_number(shmq_job *job, long number)
{
    char text[32];
    return shmq_job_emit(job, text, snprintf(text, sizeof text, "%ld", number));
}

int count_up(shmq_job *job, const shmq_msg *none, void *context)
{
    int rc = SHMQ_OK;
    scene->started++;
    for (long n = 1; rc == SHMQ_OK && (scene->count == ENDLESS || n <= scene->count); n++) {
        int now = ++scene->in_flight;
        if (now > scene->most_in_flight)
            scene->most_in_flight = now;
        rc = emit_number(job, n);
    }
    return rc;
}

int square(shmq_job *job, const shmq_msg *msg, void *context)
{
    long n = number_in(msg->data, msg->size);
    if (n != scene->poison)
        return emit_number(job, n * n);
    scene->poison_tries++;
    if (scene->misdeed > 0)
        raise(scene->misdeed);
    shmq_job_fail(job, "%ld is not to my taste", n);
    return scene->misdeed;
}

int keep_result(void *context, const void *data, size_t size)
{
    scene->results[scene->result_count++ % NUMBERS_MAX] = number_in(data, size);
    return 0;
}

static int keep_failed(void *context, const void *data, size_t size)
{
    scene->failed[scene->failed_count++ % NUMBERS_MAX] = number_in(data, size);
    return 0;
}

static void keep_reason(void *context, const shmq_failure *failure)
{
    scene->failure_count++;
    snprintf(scene->last_reason, sizeof scene->last_reason, "%s", failure->reason);
}

shmq_pipeline_options *set_scene(int count)
{
    scene = shared_memory(sizeof *scene);
    scene->count = count;
    scene->report = (shmq_pipeline_report)SHMQ_PIPELINE_REPORT_INIT;
    scene->options = (shmq_pipeline_options)SHMQ_PIPELINE_OPTIONS_INIT;
    scene->options.name = unique_name();
    scene->options.on_result = keep_result;
    scene->options.on_failed_input = keep_failed;
    scene->options.on_failure = keep_reason;
    snprintf(scene->first_channel, sizeof scene->first_channel, "%s.0", scene->options.name);
    return &scene->options;
}

static void destroy(void *pipeline)
{
    shmq_pipeline_destroy(pipeline);
}

static shmq_pipeline *pipeline(void)
{
    if (!scene->pipeline) {
        assert_ok(shmq_pipeline_create(&scene->options, &scene->pipeline));
        defer(destroy, scene->pipeline);
    }
    return scene->pipeline;
}

void add_producer(shmq_job_fn callback)
{
    shmq_stage stage = SHMQ_STAGE_INIT;
    stage.callback = callback;
    assert_ok(shmq_pipeline_add_producer(pipeline(), &stage));
}

int add_callback(shmq_job_fn callback, uint32_t workers)
{
    shmq_stage stage = SHMQ_STAGE_INIT;
    stage.callback = callback;
    stage.workers = workers;
    return shmq_pipeline_add_stage(pipeline(), &stage);
}

void add_command(shmq_stage_kind kind, const char *command)
{
    shmq_stage stage = SHMQ_STAGE_INIT;
    stage.kind = kind;
    stage.command = command;
    stage.workers = 2;
    assert_ok(shmq_pipeline_add_stage(pipeline(), &stage));
}

int add_stage(const shmq_stage *stage)
{
    return shmq_pipeline_add_stage(pipeline(), stage);
}

static int count_channel(void *found, const char *name)
{
    size_t length = strlen(scene->options.name);
    *(int *)found += strncmp(name, scene->options.name, length) == 0 && name[length] == '.';
    return 0;
}

static int count_open_files(void)
{
    int count = 0;
    DIR *files = opendir("/proc/self/fd");
    while (files && readdir(files))
        count++;
    assert_true(files && closedir(files) == 0);
    return count;
}

int run(void)
{
    int files = count_open_files(), channels = 0;
    int rc = shmq_pipeline_run(pipeline(), &scene->report);
    assert_int_equal(scene->report.in_flight, 0);
    assert_int_equal(shmq_list(count_channel, &channels), 0);
    assert_int_equal(channels, 0);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
    assert_int_equal(count_open_files(), files);
    return rc;
}

int run_squares(uint32_t workers)
{
    add_producer(count_up);
    assert_ok(add_callback(square, workers));
    return run();
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

void sort_results(void)
{
    qsort(scene->results, scene->result_count, sizeof(long), compare_numbers);
}

void assert_squares_but_for_poison(void)
{
    int at = 0;
    sort_results();
    for (long n = 1; n <= scene->count; n++)
        if (n != scene->poison)
            assert_int_equal(scene->results[at++], n * n);
    assert_int_equal(scene->result_count, at);
}
