/* Pipelines through the C API: callbacks as producers and workers, alone and among commands. */
#include "support/channel.h"

#include <dirent.h>
#include <errno.h>
#include <shmq/pipeline.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NUMBERS_MAX = 20000,
    ENDLESS = -1,
};

/* Shared by the test, which is the supervisor, and its children. Messages are decimal numbers. */
struct scene {
    shmq_pipeline_options options;
    shmq_pipeline_report report;
    shmq_pipeline *pipeline;
    char first_channel[SHMQ_NAME_MAX + 1];

    int count;   /* that each producer sends, from 1 */
    int poison;  /* the number on which square() does what misdeed says */
    int misdeed; /* a signal to raise, or else a code to return */
    atomic_int poison_tries, in_flight, most_in_flight, started;

    int result_count, failed_count, failure_count;
    long results[NUMBERS_MAX], failed[NUMBERS_MAX];
    char last_reason[256];
};

static struct scene *scene;

static long number_in(const void *data, size_t size)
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

static int count_up(shmq_job *job, const shmq_msg *none, void *context)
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

static int square(shmq_job *job, const shmq_msg *msg, void *context)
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

static int hold_until_canceled(shmq_job *job, const shmq_msg *msg, void *context)
{
    WAIT_UNTIL(shmq_cancel_fired(shmq_job_cancel(job)));
    return SHMQ_ECANCELED;
}

static int keep_result(void *context, const void *data, size_t size)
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

static shmq_pipeline_options *set_scene(int count)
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

static void add_producer(shmq_job_fn callback)
{
    shmq_stage stage = SHMQ_STAGE_INIT;
    stage.callback = callback;
    assert_ok(shmq_pipeline_add_producer(pipeline(), &stage));
}

static int add_callback(shmq_job_fn callback, uint32_t workers)
{
    shmq_stage stage = SHMQ_STAGE_INIT;
    stage.callback = callback;
    stage.workers = workers;
    return shmq_pipeline_add_stage(pipeline(), &stage);
}

static void add_command(shmq_stage_kind kind, const char *command)
{
    shmq_stage stage = SHMQ_STAGE_INIT;
    stage.kind = kind;
    stage.command = command;
    stage.workers = 2;
    assert_ok(shmq_pipeline_add_stage(pipeline(), &stage));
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

/* However it ends, no message, channel, child or descriptor is left. */
static int run(void)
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

/* The commonest plan. */
static int run_squares(uint32_t workers)
{
    add_producer(count_up);
    assert_ok(add_callback(square, workers));
    return run();
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static void assert_squares_but_for_poison(void)
{
    int at = 0;
    qsort(scene->results, scene->result_count, sizeof(long), compare_numbers);
    for (long n = 1; n <= scene->count; n++)
        if (n != scene->poison)
            assert_int_equal(scene->results[at++], n * n);
    assert_int_equal(scene->result_count, at);
}

/* ---- Clean endings ---- */

static void two_workers_square_four_numbers(void **state)
{
    set_scene(4);
    assert_ok(run_squares(2));
    assert_squares_but_for_poison();
    assert_int_equal(scene->report.inputs, 4);
    assert_int_equal(scene->report.done, 4);
    assert_null(scene->report.failure);
}

static void empty_input_ends_at_once(void **state)
{
    set_scene(0);
    assert_ok(run_squares(3));
    assert_int_equal(scene->result_count, 0);
}

static void a_cancel_before_the_start_starts_nothing(void **state)
{
    shmq_cancel_fire(set_scene(ENDLESS)->cancel = new_token());
    assert_rc(SHMQ_ECANCELED, run_squares(2));
    assert_int_equal(scene->started, 0);
}

static void a_stage_of_no_workers_is_refused(void **state)
{
    set_scene(ENDLESS);
    add_producer(count_up);
    assert_rc(SHMQ_EINVAL, add_callback(square, 0));
    assert_contains(shmq_last_error(), "not 0");
    assert_rc(SHMQ_EINVAL, run());
    assert_int_equal(scene->started, 0);
}

/* The first three wait until the producer is blocked, so the bound is reached as well as kept. */
static int consume_one(shmq_job *job, const shmq_msg *msg, void *context)
{
    WAIT_UNTIL(scene->most_in_flight >= 6);
    scene->in_flight--;
    return SHMQ_OK;
}

static void capacity_and_workers_bound_what_is_in_flight(void **state)
{
    set_scene(400)->capacity = 2;
    add_producer(count_up);
    assert_ok(add_callback(consume_one, 3));
    assert_ok(run());
    assert_int_equal(scene->report.done, 400);
    assert_int_equal(scene->most_in_flight, 6);
}

static void callbacks_can_meet_at_capacity_zero(void **state)
{
    set_scene(50)->capacity = 0;
    assert_ok(run_squares(2));
    assert_squares_but_for_poison();
}

static int emit_twice(shmq_job *job, const shmq_msg *msg, void *context)
{
    int rc = shmq_job_emit(job, msg->data, msg->size);
    return rc == SHMQ_OK ? shmq_job_emit(job, msg->data, msg->size) : rc;
}

static void producers_callbacks_and_commands_mix(void **state)
{
    set_scene(2000)->capacity = 16;
    add_producer(count_up);
    add_producer(count_up);
    add_command(SHMQ_STAGE_FILTER, "cat");
    assert_ok(add_callback(emit_twice, 2));
    add_command(SHMQ_STAGE_PIPE, "sort");
    assert_ok(add_callback(square, 3));
    assert_ok(run());

    assert_int_equal(scene->report.done, 4000);
    assert_int_equal(scene->result_count, 8000);
    qsort(scene->results, 8000, sizeof(long), compare_numbers);
    for (long i = 0; i < 8000; i++)
        assert_int_equal(scene->results[i], (i / 4 + 1) * (i / 4 + 1));
}

static void a_rate_holds_between_a_producer_and_callbacks(void **state)
{
    set_scene(11)->rate = 50;
    int64_t began_ns = now_ns();
    assert_ok(run_squares(2));
    assert_true(now_ns() - began_ns >= SHMQ_MS(195));
    assert_squares_but_for_poison();
}

static void a_pipeline_can_run_again(void **state)
{
    set_scene(4);
    assert_ok(run_squares(2));
    scene->result_count = 0;
    assert_ok(run());
    assert_squares_but_for_poison();
}

/* ---- Aborts ---- */

static const shmq_failure *abort_at_three(int count, int misdeed)
{
    set_scene(count)->flags = SHMQ_PIPELINE_ABORT_ON_ERROR;
    scene->options.capacity = 2;
    scene->poison = 3;
    scene->misdeed = misdeed;
    assert_rc(SHMQ_EFAILED, run_squares(2));

    const shmq_failure *failure = scene->report.failure;
    assert_non_null(failure);
    assert_int_equal(failure->stage, 1);
    assert_in_range(failure->worker, 1, 2);
    assert_int_equal(failure->message_id, 3);
    assert_int_equal(number_in(failure->data, failure->size), 3);
    assert_int_equal(scene->poison_tries, 1);
    return failure;
}

static void an_abort_returns_the_very_error_of_the_third_message(void **state)
{
    const shmq_failure *failure = abort_at_three(6, -77);
    assert_int_equal(failure->code, -77);
    assert_string_equal(failure->reason, "3 is not to my taste");
    assert_string_equal(shmq_last_error(), failure->text);
}

static void a_crash_is_noticed_while_the_producer_never_ends(void **state)
{
    assert_int_equal(abort_at_three(ENDLESS, SIGKILL)->signal, SIGKILL);
}

static void fire_once_blocked(void *token, const shmq_pipeline_report *report)
{
    if (waiting_for(scene->first_channel, SHMQ_WAITING_CAPACITY) == 1 && report->inputs == 3)
        shmq_cancel_fire(token);
}

static void cancel_frees_what_a_blocked_producer_sent(void **state)
{
    shmq_pipeline_options *options = set_scene(ENDLESS);
    options->capacity = 2;
    options->context = options->cancel = new_token();
    options->on_progress = fire_once_blocked;
    add_producer(count_up);
    assert_ok(add_callback(hold_until_canceled, 1));
    assert_rc(SHMQ_ECANCELED, run());
    assert_null(scene->report.failure);
    assert_int_equal(scene->report.discarded, 3);
    assert_int_equal(scene->failed_count, 0);
}

static int stop_at_first_result(void *token, const void *data, size_t size)
{
    shmq_cancel_fire(token);
    return keep_result(NULL, data, size);
}

static void stop_finishes_what_was_admitted(void **state)
{
    shmq_pipeline_options *options = set_scene(ENDLESS);
    options->capacity = 8;
    options->context = options->stop = new_token();
    options->on_result = stop_at_first_result;
    assert_rc(SHMQ_ECANCELED, run_squares(2));
    assert_int_equal(scene->report.discarded, 0);
    scene->count = (int)scene->report.inputs;
    assert_squares_but_for_poison();
}

static int refuse_result(void *context, const void *data, size_t size)
{
    return 42;
}

static void a_refused_result_aborts_the_run(void **state)
{
    set_scene(ENDLESS)->on_result = refuse_result;
    assert_rc(SHMQ_EFAILED, run_squares(2));
    assert_int_equal(scene->report.failure->code, 42);
}

/* ---- Retries ---- */

static void retry_poison(int misdeed)
{
    set_scene(20)->max_deliveries = 3;
    scene->poison = 7;
    scene->misdeed = misdeed;
    assert_rc(SHMQ_EFAILED, run_squares(2));
    assert_null(scene->report.failure);
    assert_int_equal(scene->poison_tries, 3);
    assert_int_equal(scene->failure_count, 1);
    assert_int_equal(scene->failed_count, 1);
    assert_int_equal(scene->failed[0], 7);
    assert_squares_but_for_poison();
}

static void a_message_that_keeps_failing_is_handed_back(void **state)
{
    retry_poison(SHMQ_EFAILED);
    assert_string_equal(scene->last_reason, "7 is not to my taste");
}

static void a_message_that_keeps_killing_its_worker_is_handed_back(void **state)
{
    retry_poison(SIGKILL);
    assert_in_range(scene->report.restarts, 2, 3);
}

static void a_worker_that_hangs_is_timed_out(void **state)
{
    set_scene(1)->job_timeout_ns = SHMQ_MS(50);
    scene->options.max_deliveries = 1;
    scene->poison = 1;
    scene->misdeed = SIGSTOP;
    assert_rc(SHMQ_EFAILED, run_squares(1));
    assert_int_equal(scene->failed_count, 1);
}

static void a_callback_failure_is_traced_to_the_original_input(void **state)
{
    set_scene(3000)->max_deliveries = 2;
    scene->poison = 12340;
    scene->misdeed = SHMQ_EFAILED;
    add_producer(count_up);
    add_command(SHMQ_STAGE_FILTER, "sed 's/$/0/'");
    assert_ok(add_callback(square, 2));
    assert_rc(SHMQ_EFAILED, run());
    assert_int_equal(scene->failed_count, 1);
    assert_int_equal(scene->failed[0], 1234);
    assert_int_equal(scene->report.done, 2999);
}

static int refuse_all(shmq_job *job, const shmq_msg *msg, void *context)
{
    return SHMQ_EFAILED;
}

static void more_failures_than_the_channel_has_slots_are_all_handed_back(void **state)
{
    set_scene(NUMBERS_MAX)->max_deliveries = 1;
    add_producer(count_up);
    assert_ok(add_callback(refuse_all, 2));
    assert_rc(SHMQ_EFAILED, run());
    assert_null(scene->report.failure);
    assert_int_equal(scene->failed_count, NUMBERS_MAX);
}

static int send_then_fail(shmq_job *job, const shmq_msg *none, void *context)
{
    count_up(job, none, context);
    return shmq_job_fail(job, "the disk went away");
}

static void a_failed_producer_fails_the_run_after_its_inputs_are_done(void **state)
{
    set_scene(100);
    add_producer(send_then_fail);
    assert_ok(add_callback(square, 2));
    assert_rc(SHMQ_EFAILED, run());
    assert_string_equal(scene->report.failure->text, "producer 1: the disk went away");
    assert_squares_but_for_poison();
}

/* ---- The supervisor's process ---- */

static int note_pid_and_hold(shmq_job *job, const shmq_msg *msg, void *context)
{
    scene->results[scene->started++] = getpid();
    for (;;)
        pause();
    return SHMQ_OK;
}

static void supervise(const void *unused)
{
    shmq_pipeline_run(scene->pipeline, NULL);
}

static bool is_gone(long pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/cwd", pid);
    return access(path, F_OK) != 0; /* a zombie has none either */
}

static void callbacks_die_with_the_supervisor(void **state)
{
    set_scene(3);
    add_producer(count_up);
    assert_ok(add_callback(note_pid_and_hold, 3));
    pid_t supervisor = child_start(supervise, NULL);
    WAIT_UNTIL(scene->results[1] && scene->results[2] && scene->results[3]);
    child_kill(supervisor);
    for (int i = 1; i <= 3; i++)
        WAIT_UNTIL(is_gone(scene->results[i]));
    assert_int_equal(status_of(scene->first_channel)->leased, 3);
}

static void a_closed_output_ends_the_run_without_a_signal(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    set_scene(ENDLESS)->on_result = NULL;
    scene->options.output_fd = ends[1];
    assert_rc(SHMQ_ECLOSED, run_squares(1));
    close(ends[1]);
}

static void plans_that_cannot_be_kept_are_refused(void **state)
{
    set_scene(1)->flags = SHMQ_PIPELINE_KEEP_ORDER;
    assert_rc(SHMQ_EINVAL, add_callback(square, 1));
    assert_rc(SHMQ_EINVAL, add_callback(NULL, 1));
    add_command(SHMQ_STAGE_EACH, "true");
    assert_rc(SHMQ_EINVAL, run());
    assert_contains(shmq_last_error(), "needs a producer");

    add_producer(count_up);
    signal(SIGCHLD, SIG_IGN);
    int rc = run();
    signal(SIGCHLD, SIG_DFL);
    assert_rc(SHMQ_EINVAL, rc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(two_workers_square_four_numbers),
        TEST(empty_input_ends_at_once),
        TEST(a_cancel_before_the_start_starts_nothing),
        TEST(a_stage_of_no_workers_is_refused),
        TEST(capacity_and_workers_bound_what_is_in_flight),
        TEST(callbacks_can_meet_at_capacity_zero),
        TEST(producers_callbacks_and_commands_mix),
        TEST(a_rate_holds_between_a_producer_and_callbacks),
        TEST(a_pipeline_can_run_again),
        TEST(an_abort_returns_the_very_error_of_the_third_message),
        TEST(a_crash_is_noticed_while_the_producer_never_ends),
        TEST(cancel_frees_what_a_blocked_producer_sent),
        TEST(stop_finishes_what_was_admitted),
        TEST(a_refused_result_aborts_the_run),
        TEST(a_message_that_keeps_failing_is_handed_back),
        TEST(a_message_that_keeps_killing_its_worker_is_handed_back),
        TEST(a_worker_that_hangs_is_timed_out),
        TEST(a_callback_failure_is_traced_to_the_original_input),
        TEST(more_failures_than_the_channel_has_slots_are_all_handed_back),
        TEST(a_failed_producer_fails_the_run_after_its_inputs_are_done),
        TEST(callbacks_die_with_the_supervisor),
        TEST(a_closed_output_ends_the_run_without_a_signal),
        TEST(plans_that_cannot_be_kept_are_refused),
    };
    return RUN_TESTS(tests);
}
