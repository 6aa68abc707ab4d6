/*
 * Each allocation and system call of each operation fails in turn: once, and then from there on.
 *
 * The operation must succeed or name the cause, and leave no block, descriptor, mapping, thread,
 * lock or participant behind. The channel, which starts with a crash to recover and a lock to
 * repair, must then still hold all its messages.
 */
#include "channel/format/channel.h"
#include "property/injection.h"
#include "support/channel.h"

#include <glob.h>
#include <shmq/limit.h>
#include <shmq/stream.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *channel; /* holds "a b c", of which a dead reader has "a" */
static const char *fresh;   /* an unused name */
static char taken[8];       /* the messages that the operation has consumed */
static bool removed;

static const shmq_config *small(void)
{
    static shmq_config config;
    config = *CONFIG(.capacity = 8, .spare_slots = 8, .memory = 2 << 20, .group = getegid());
    return &config;
}

static int create(void)
{
    return shmq_create(fresh, small());
}

static int open_or_create(void)
{
    shmq_writer *w = NULL;
    int rc = shmq_writer_open(fresh, WRITER_OPTIONS(.create = small()), &w);
    shmq_writer_close(w);
    return rc;
}

static int write_with_token_and_descriptor(void)
{
    shmq_cancel *token = NULL;
    shmq_writer *w = NULL;
    shmq_buffer buffer;
    int fd;
    int rc = shmq_cancel_create(NULL, 0, &token);
    if (rc == SHMQ_OK)
        rc = shmq_writer_open(channel, WRITER_OPTIONS(.cancel = token), &w);
    if (rc == SHMQ_OK)
        rc = shmq_writer_fd(w, &fd);
    if (rc == SHMQ_OK)
        rc = shmq_reserve(w, 4096, &buffer, SHMQ_NOWAIT);
    shmq_writer_close(w);
    shmq_cancel_destroy(token);
    return rc;
}

static int read_with_descriptor(void)
{
    shmq_reader *r = NULL;
    shmq_msg msg;
    int fd;
    int rc = shmq_reader_open(channel, NULL, &r);
    if (rc == SHMQ_OK)
        rc = shmq_reader_fd(r, &fd);
    if (rc == SHMQ_OK)
        rc = shmq_recv(r, &msg, SHMQ_NOWAIT);
    shmq_reader_close(r);
    return rc;
}

static int inspect(void)
{
    shmq_status *status = NULL;
    int rc = shmq_stat(channel, SHMQ_STAT_MESSAGES, &status);
    if (rc == SHMQ_OK)
        assert_int_equal(status->message_count, 3);
    shmq_status_free(status);
    return rc;
}

static int save(void *context, const shmq_msg *msg, const char *note)
{
    if (msg)
        strncat(taken, msg->data, 1);
    return 0;
}

static int drain_and_save(void)
{
    return shmq_drain(channel, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL, .save = save), NULL);
}

static int complete(void)
{
    return shmq_complete(channel, NULL);
}

static int await_end(void)
{
    int rc = shmq_wait(channel, NULL, SHMQ_MS(1));
    return rc == SHMQ_ETIMEDOUT ? SHMQ_OK : rc;
}

static int remove_by_force(void)
{
    int rc = shmq_remove(channel, SHMQ_REMOVE_FORCE);
    removed = rc == SHMQ_OK;
    return rc;
}

static int pass_over(void *context, const char *name)
{
    return 0;
}

static int list(void)
{
    return shmq_list(pass_over, NULL);
}

static int use_a_limiter(void)
{
    shmq_limiter_config config = SHMQ_LIMITER_CONFIG_INIT;
    shmq_limiter_options options = SHMQ_LIMITER_OPTIONS_INIT;
    config.slots = 1;
    options.create = &config;
    shmq_limiter *l = NULL;
    shmq_limiter_status *status = NULL;
    int rc = shmq_limiter_open(fresh, &options, &l);
    if (rc == SHMQ_OK)
        rc = shmq_limiter_acquire(l, 1, SHMQ_NOWAIT);
    if (rc == SHMQ_OK)
        rc = shmq_limiter_stat(fresh, 0, &status);
    shmq_limiter_status_free(status);
    shmq_limiter_close(l);
    return rc;
}

static int use_a_stream(void)
{
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    shmq_stream_subscribe_options skipping = {sizeof skipping, .slow = SHMQ_STREAM_SKIP};
    shmq_stream_reader_options options = {sizeof options, .create = &config,
                                          .subscribe = &skipping};
    config.memory = 4096;
    shmq_stream_reader *r = NULL;
    shmq_stream_writer *w = NULL;
    shmq_stream_status *status = NULL;
    int fd;
    int rc = shmq_stream_reader_open(fresh, "main", &options, &r);
    if (rc == SHMQ_OK)
        rc = shmq_stream_writer_open(fresh, NULL, &w);
    if (rc == SHMQ_OK)
        rc = shmq_stream_writer_fd(w, &fd);
    if (rc == SHMQ_OK)
        rc = shmq_stream_stat(fresh, 0, &status);
    shmq_stream_status_free(status);
    shmq_stream_writer_close(w);
    shmq_stream_reader_close(r);
    return rc;
}

static size_t count_files(const char *pattern)
{
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static size_t count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    size_t count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "/dev/shm/") != NULL;
    fclose(maps);
    return count;
}

static void set_scene(void)
{
    channel = new_channel(small());
    fresh = unique_name();
    taken[0] = '\0';
    removed = false;
    shmq_writer *w = open_writer(channel);
    send_words(w, "a b c");
    close_writer(w);
    child_crash(hold_one, channel);
    struct channel view;
    assert_ok(channel_open(channel, SEGMENT_WRITE, &view));
    view.shared->writers.lock.dirty = 1;
    channel_close(&view);
}

static void check_scene(void)
{
    shmq_status *status = NULL;
    int rc = shmq_stat(fresh, 0, &status); /* whole, or not there */
    shmq_status_free(status);
    assert_rc(rc == SHMQ_OK ? rc : SHMQ_ENOENT, rc);
    shmq_unlink(fresh);
    if (removed)
        return;

    shmq_reader *r = open_reader(channel);
    assert_int_equal(status_of(channel)->participant_count, 1);
    assert_int_equal(status_of(channel)->crashes, 1);
    assert_int_equal(status_of(channel)->reserved, 0);
    for (shmq_msg msg; shmq_recv(r, &msg, SHMQ_NOWAIT) == SHMQ_OK;)
        strncat(taken, msg.data, 1);
    for (const char *letter = "abc"; *letter; letter++)
        assert_non_null(strchr(taken, *letter));
    close_reader(r);
    assert_ok(shmq_unlink(channel));
}

/* Returns whether the operation got as far as the nth call. */
static bool try_failing(int (*operation)(void), unsigned nth, bool lasting)
{
    set_scene();
    size_t descriptors = count_files("/proc/self/fd/*");
    size_t threads = count_files("/proc/self/task/*");
    injection_begin(nth, lasting);
    int rc = operation();
    int error = errno;
    struct injection injection = injection_end();

    if (!injection.failed || (rc != SHMQ_ESYSTEM && rc != SHMQ_EACCES))
        assert_ok(rc);
    if (rc != SHMQ_OK && !lasting) {
        assert_contains(shmq_last_error(), strerror(injection.error));
        assert_int_equal(error, injection.error);
    }
    assert_int_equal(injection.leaked, 0);
    assert_int_equal(count_files("/proc/self/fd/*"), descriptors);
    assert_int_equal(count_mappings(), 0);
    WAIT_UNTIL(count_files("/proc/self/task/*") == threads);
    check_scene();
    return injection.failed;
}

static void fail_each_call(int (*operation)(void))
{
    unsigned calls = 0;
    while (try_failing(operation, calls + 1, false))
        try_failing(operation, ++calls, true);
    print_message("%u calls\n", calls);
    assert_int_not_equal(calls, 0);
}

static void creation_survives_any_failure(void **state)
{
    fail_each_call(create);
    fail_each_call(open_or_create);
}

static void handles_survive_any_failure(void **state)
{
    fail_each_call(write_with_token_and_descriptor);
    fail_each_call(read_with_descriptor);
}

static void operators_calls_survive_any_failure(void **state)
{
    int (*const operations[])(void) = {inspect,   drain_and_save,  complete,
                                       await_end, remove_by_force, list};
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        fail_each_call(operations[i]);
}

static void limiters_survive_any_failure(void **state)
{
    fail_each_call(use_a_limiter);
}

static void streams_survive_any_failure(void **state)
{
    fail_each_call(use_a_stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(creation_survives_any_failure),       TEST(handles_survive_any_failure),
        TEST(operators_calls_survive_any_failure), TEST(limiters_survive_any_failure),
        TEST(streams_survive_any_failure),
    };
    return RUN_TESTS(tests);
}
