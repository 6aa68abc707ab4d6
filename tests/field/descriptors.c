/* Programs that run with no stdio, close every descriptor, or let their main thread exit. */
#include "field/kinds.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <shmq/pipeline.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define SEVERAL_CHECKS SHMQ_MS(160)

enum {
    FIRST = STDERR_FILENO + 1,
    NUMBERS = 16, /* from FIRST: more than any child here has open */
};

static const struct kind *kind;

static bool is_open(int fd)
{
    return fcntl(fd, F_GETFD) >= 0;
}

/* ---- No stdin, stdout or stderr ---- */

static void close_stdio(void)
{
    for (int fd = 0; fd < FIRST; fd++)
        close(fd);
}

static void assert_stdio_is_closed(void)
{
    for (int fd = 0; fd < FIRST; fd++)
        assert_false(is_open(fd));
}

static void assert_stdio_acts_closed(void)
{
    char byte = '!';
    for (int fd = 0; fd < FIRST; fd++) {
        assert_true(write(fd, &byte, 1) < 0 && errno == EBADF);
        assert_true(pread(fd, &byte, 1, 0) < 0 && errno == EBADF);
    }
}

static void *keep_logging(void *unused)
{
    for (;;)
        assert_stdio_acts_closed();
    return NULL;
}

static int ignore_name(void *context, const char *name)
{
    return SHMQ_OK;
}

static void live_a_whole_life(const void *name)
{
    assert_ok(kind->create(name));
    void *handle = open_of_kind(kind, name);
    kind->use(handle);
    assert_int_equal(kind->held(name), 0);
    kind->close(handle);
    assert_ok(shmq_list(ignore_name, NULL));
    assert_ok(kind->remove(name, 0));
}

static void work_beside_a_logger(const void *name)
{
    pthread_t logger;
    close_stdio();
    assert_int_equal(pthread_create(&logger, NULL, keep_logging, NULL), 0);
    for (int round = 0; round < 100; round++)
        live_a_whole_life(name);
    assert_ok(kind->create(name));
    void *handle = open_of_kind(kind, name);
    int fd;
    if (kind == kinds)
        assert_ok(shmq_writer_fd(handle, &fd));
    assert_stdio_is_closed();
}

static void no_descriptor_is_stdio_even_for_a_moment(void **state)
{
    FOR_EACH_KIND (kind)
        child_join(child_start(work_beside_a_logger, unique_name()));
}

static int produce(shmq_job *job, const shmq_msg *none, void *context)
{
    assert_stdio_acts_closed();
    return shmq_job_emit(job, "a", 1);
}

static int count_result(void *count, const void *data, size_t size)
{
    assert_stdio_acts_closed();
    ++*(int *)count;
    return 0;
}

static void run_pipeline_without_stdio(const void *name)
{
    int results = 0;
    shmq_pipeline *pipeline;
    shmq_pipeline_options options = SHMQ_PIPELINE_OPTIONS_INIT;
    shmq_stage filter = SHMQ_STAGE_INIT;
    filter.kind = SHMQ_STAGE_FILTER;
    filter.command = "cat";
    options.name = name;
    options.on_result = count_result;
    options.context = &results;
    close_stdio();
    assert_ok(shmq_pipeline_create(&options, &pipeline));
    assert_ok(shmq_pipeline_add_producer(
        pipeline, &(shmq_stage){sizeof(shmq_stage), .workers = 1, .callback = produce}));
    assert_ok(shmq_pipeline_add_stage(pipeline, &filter));
    assert_ok(shmq_pipeline_run(pipeline, NULL));
    assert_int_equal(results, 1);
    assert_stdio_is_closed();
}

static void nor_is_any_of_a_supervisors(void **state)
{
    child_join(child_start(run_pipeline_without_stdio, unique_name()));
}

/* ---- Every descriptor closed, and its number used again ---- */

static int plain_file(void)
{
    return memfd_create("log", 0);
}

/* In this one everybody looks alive. */
static int locked_file(void)
{
    int fd = plain_file();
    assert_int_equal(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}), 0);
    return fd;
}

static void close_all_and_open(int (*make)(void))
{
    closefrom(FIRST);
    for (int i = 0; make && i < NUMBERS; i++)
        assert_int_equal(make(), FIRST + i);
}

static void use_for_several_checks(void *handle)
{
    for (int64_t end_ns = now_ns() + SEVERAL_CHECKS; now_ns() < end_ns; sleep_ns(SHMQ_MS(1)))
        kind->use(handle);
}

static void judge_after_closing_all(const void *name)
{
    static int (*const successors[])(void) = {NULL, plain_file, locked_file};
    void *handle = open_of_kind(kind, name);
    for (size_t i = 0; i < COUNT_OF(successors); i++) {
        pid_t holder = child_start_holding(kind->hold, name);
        close_all_and_open(successors[i]);
        use_for_several_checks(handle);
        assert_int_equal(kind->held(name), 1);

        close_all_and_open(successors[i]);
        child_kill(holder);
        WAIT_UNTIL((kind->use(handle), kind->held(name) == 0));
        if (kind == kinds)
            drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL));
    }
}

static void after_closefrom_the_living_keep_and_the_dead_lose_what_they_hold(void **state)
{
    FOR_EACH_KIND (kind)
        child_join(child_start(judge_after_closing_all, new_of_kind(kind)));
}

static void go_blind_and_keep_busy(const void *name)
{
    void *handle = open_of_kind(kind, name);
    child_hold();
    close_all_and_open(plain_file);
    for (;;)
        kind->use(handle);
}

/* With its name gone the file cannot be opened again, so this process can tell nothing. */
static void one_that_cannot_find_its_file_again_leaves_recovery_to_the_others(void **state)
{
    kind = kinds;
    const char *name = new_of_kind(kind);
    pid_t holder = child_start_holding(kind->hold, name);
    shmq_reader *r = open_reader(name);
    pid_t blind = child_start_holding(go_blind_and_keep_busy, name);
    assert_ok(shmq_unlink(name));
    assert_ok(kind->create(name));
    child_continue(blind);

    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(r, &msg, SEVERAL_CHECKS));
    child_kill(holder);
    sleep_ns(SEVERAL_CHECKS);
    WAIT_UNTIL(shmq_recv(r, &msg, SHMQ_NOWAIT) == SHMQ_OK);
    assert_int_equal(msg.deliveries, 2);
    child_kill(blind);
}

struct inheritance {
    const char *name;
    void *handle;
};

static void daemonize_over_files(const void *argument)
{
    const struct inheritance *inherited = argument;
    close_all_and_open(plain_file);
    kind->close(inherited->handle);
    for (int i = 0; i < NUMBERS; i++)
        assert_true(is_open(FIRST + i));
}

/* The new handles' descriptors have the old one's number and file. */
static void daemonize_over_new_handles(const void *argument)
{
    const struct inheritance *inherited = argument;
    close_all_and_open(NULL);
    for (int i = 0; i < NUMBERS; i++)
        open_of_kind(kind, inherited->name);
    kind->close(inherited->handle);
    for (int i = 0; i < NUMBERS; i++)
        assert_true(is_open(FIRST + i));
}

static size_t count_open(void)
{
    size_t count = 0;
    for (int i = 0; i < NUMBERS; i++)
        count += is_open(FIRST + i);
    return count;
}

static void close_the_inherited(const void *argument)
{
    size_t before = count_open();
    kind->close(((const struct inheritance *)argument)->handle);
    assert_int_equal(count_open(), before - (kind == kinds ? 2 : 1));
}

static void closing_a_handle_closes_its_own_descriptors_and_no_others(void **state)
{
    FOR_EACH_KIND (kind) {
        const char *name = new_of_kind(kind);
        struct inheritance inherited = {name, open_of_kind(kind, name)};
        int fd;
        if (kind == kinds)
            assert_ok(shmq_writer_fd(inherited.handle, &fd));
        child_join(child_start(daemonize_over_files, &inherited));
        child_join(child_start(daemonize_over_new_handles, &inherited));
        child_join(child_start(close_the_inherited, &inherited));
        kind->close(inherited.handle);
    }
}

static int counter_at_seven(void)
{
    return eventfd(7, EFD_NONBLOCK);
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static void poll_after_closing_all(const void *name)
{
    shmq_reader *r = open_reader(name);
    shmq_writer *w = open_writer(name);
    shmq_msg msg;
    int fd;
    assert_ok(shmq_reader_fd(r, &fd));
    close_all_and_open(counter_at_seven);
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(r, &msg, SHMQ_NOWAIT)); /* it would clear the descriptor */
    send_words(w, "a");                                         /* and its thread raise it */
    sleep_ns(SEVERAL_CHECKS);
    assert_delivers(r, "a");

    assert_ok(shmq_reader_fd(r, &fd));
    assert_true(is_readable(fd));
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(r, &msg, SHMQ_NOWAIT));
    assert_false(is_readable(fd));
    send_words(w, "b");
    WAIT_UNTIL(is_readable(fd));
    close_reader(r);
    for (int i = 0; i < NUMBERS; i++) {
        eventfd_t value = 0;
        assert_int_equal(eventfd_read(FIRST + i, &value), 0);
        assert_int_equal(value, 7);
    }
}

static void a_lost_pollable_descriptor_is_left_alone_and_can_be_had_anew(void **state)
{
    child_join(child_start(poll_after_closing_all, new_channel(NULL)));
}

/* ---- No main thread ---- */

static void exit_main_thread(const void *name)
{
    child_exit_main_thread(live_a_whole_life, name);
}

static void all_works_after_the_main_thread_has_exited(void **state)
{
    FOR_EACH_KIND (kind)
        child_join(child_start(exit_main_thread, unique_name()));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(no_descriptor_is_stdio_even_for_a_moment),
        TEST(nor_is_any_of_a_supervisors),
        TEST(after_closefrom_the_living_keep_and_the_dead_lose_what_they_hold),
        TEST(one_that_cannot_find_its_file_again_leaves_recovery_to_the_others),
        TEST(closing_a_handle_closes_its_own_descriptors_and_no_others),
        TEST(a_lost_pollable_descriptor_is_left_alone_and_can_be_had_anew),
        TEST(all_works_after_the_main_thread_has_exited),
    };
    return RUN_TESTS(tests);
}
