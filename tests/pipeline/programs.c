/* Program stages, and the processes and variables of jobs, through the C API. */
#include "pipeline/scene.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

static shmq_stage program(const char *const *argv)
{
    shmq_stage stage = SHMQ_STAGE_INIT;
    stage.kind = SHMQ_STAGE_PROGRAM;
    stage.argv = argv;
    stage.workers = 2;
    return stage;
}

static void a_program_s_lines_feed_a_later_stage(void **state)
{
    set_scene(100);
    add_producer(count_up);
    shmq_stage stage = program(ARGV("printf", "%s\\n"));
    stage.max_args = 7;
    assert_ok(add_stage(&stage));
    assert_ok(add_callback(square, 2));
    assert_ok(run());
    assert_squares_but_for_poison();
    assert_int_equal(scene->report.done, 100);
}

static void keep_stderr(void *context, const void *data, size_t size)
{
    strncat(context, data, size);
}

static void a_final_error_keeps_its_output_and_quotes_its_stderr(void **state)
{
    char said[64] = "";
    set_scene(1)->on_stderr = keep_stderr;
    scene->options.context = said;
    add_producer(count_up);
    shmq_stage stage = program(ARGV("sh", "-c", "echo 7; echo a >&2; echo b >&2; exit 3"));
    stage.flags =
        SHMQ_STAGE_GROUP_STDERR | SHMQ_STAGE_EXIT_IS_FINAL | SHMQ_STAGE_KEEP_FAILED_OUTPUT;
    assert_ok(add_stage(&stage));
    assert_rc(SHMQ_EFAILED, run());
    assert_string_equal(said, "a\nb\n");
    assert_string_equal(scene->last_reason, "exit status 3: b");
    assert_int_equal(scene->result_count, 1);
    assert_int_equal(scene->results[0], 7);
    assert_int_equal(scene->failed_count, 1);
}

static void await_helpers(unsigned flags)
{
    int is_subreaper = -1;
    set_scene(1)->flags = flags;
    scene->options.linger_ns = SHMQ_MS(600000);
    add_producer(count_up);
    add_command(SHMQ_STAGE_EACH, "(sleep 0.1; echo 5) &");
    assert_ok(run());
    assert_int_equal(scene->results[0], 5);
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    assert_int_equal(is_subreaper, 0);
}

static void helpers_in_the_group_finish(void **state)
{
    await_helpers(0);
}

static void adopted_helpers_finish_and_the_adopting_ends(void **state)
{
    await_helpers(SHMQ_PIPELINE_ADOPT_ORPHANS);
}

static int emit_slot(shmq_job *job, const shmq_msg *msg, void *context)
{
    const char *slot = getenv("SHMQ_SLOT");
    return slot ? shmq_job_emit(job, slot, strlen(slot)) : SHMQ_EFAILED;
}

static void a_callback_has_its_slot(void **state)
{
    set_scene(1);
    add_producer(count_up);
    assert_ok(add_callback(emit_slot, 1));
    assert_ok(run());
    assert_int_equal(scene->results[0], 1);
}

static void what_makes_no_program_is_refused(void **state)
{
    set_scene(1);
    shmq_stage stage = program(NULL);
    assert_rc(SHMQ_EINVAL, add_stage(&stage));
    stage = program(ARGV("echo"));
    stage.max_args = 0;
    assert_rc(SHMQ_EINVAL, add_stage(&stage));
    stage.kind = SHMQ_STAGE_FILTER;
    stage.command = "cat";
    stage.flags = SHMQ_STAGE_GROUP_STDERR;
    assert_rc(SHMQ_EINVAL, add_stage(&stage));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_program_s_lines_feed_a_later_stage),
        TEST(a_final_error_keeps_its_output_and_quotes_its_stderr),
        TEST(helpers_in_the_group_finish),
        TEST(adopted_helpers_finish_and_the_adopting_ends),
        TEST(a_callback_has_its_slot),
        TEST(what_makes_no_program_is_refused),
    };
    return RUN_TESTS(tests);
}
