/* Pipelines through the C API: callbacks as producers and workers, alone and among commands. */
#include "scene.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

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
    sort_results();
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
        TEST(callbacks_die_with_the_supervisor),
        TEST(a_closed_output_ends_the_run_without_a_signal),
        TEST(plans_that_cannot_be_kept_are_refused),
    };
    return RUN_TESTS(tests);
}
