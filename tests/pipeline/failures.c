/* How pipelines of callbacks abort, stop, retry and give up. */
#include "scene.h"

#include <signal.h>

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

static int hold_until_canceled(shmq_job *job, const shmq_msg *msg, void *context)
{
    WAIT_UNTIL(shmq_cancel_fired(shmq_job_cancel(job)));
    return SHMQ_ECANCELED;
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

static int emit_and_then_fail(shmq_job *job, const shmq_msg *msg, void *context)
{
    int rc = shmq_job_emit(job, msg->data, msg->size);
    if (rc == SHMQ_OK && msg->deliveries == 1 && msg->id == 7)
        raise(SIGKILL);
    if (rc == SHMQ_OK && msg->deliveries == 1 && msg->id % 10 == 0)
        return SHMQ_EFAILED;
    return rc == SHMQ_OK ? shmq_job_emit(job, msg->data, msg->size) : rc;
}

static void only_the_results_of_a_successful_attempt_are_sent(void **state)
{
    set_scene(100)->retry_delay_ns = SHMQ_MS(1);
    add_producer(count_up);
    assert_ok(add_callback(emit_and_then_fail, 2));
    assert_ok(run());
    sort_results();
    assert_int_equal(scene->result_count, 200);
    for (int i = 0; i < 200; i++)
        assert_int_equal(scene->results[i], i / 2 + 1);
}

static int send_one(shmq_job *job, const shmq_msg *none, void *context)
{
    return shmq_job_emit(job, "1", 1);
}

static void more_results_than_can_be_kept_are_all_sent_in_order(void **state)
{
    set_scene(NUMBERS_MAX);
    add_producer(send_one);
    assert_ok(add_callback(count_up, 1));
    assert_ok(run());
    assert_int_equal(scene->result_count, NUMBERS_MAX);
    for (int i = 0; i < NUMBERS_MAX; i++)
        assert_int_equal(scene->results[i], i + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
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
        TEST(only_the_results_of_a_successful_attempt_are_sent),
        TEST(more_results_than_can_be_kept_are_all_sent_in_order),
    };
    return RUN_TESTS(tests);
}
