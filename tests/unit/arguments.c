/* Bad arguments, structs from other versions, and error texts. */
#include "support/channel.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define assert_invalid(call) assert_rc(SHMQ_EINVAL, call)

static void assert_bad_name(const char *name)
{
    shmq_reader *r;
    shmq_status *status;
    assert_invalid(shmq_create(name, NULL));
    assert_invalid(shmq_reader_open(name, READER_OPTIONS(.wait_ns = PATIENCE), &r));
    assert_invalid(shmq_stat(name, 0, &status));
    assert_invalid(shmq_unlink(name));
    assert_invalid(shmq_remove(name, SHMQ_REMOVE_FORCE));
}

static void bad_names_are_refused(void **state)
{
    static const char *const names[] = {NULL, "", ".a", "-a", "a/b", "a b", "a\n", "caf\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_bad_name(names[i]);
}

static void a_name_may_have_200_characters_and_no_more(void **state)
{
    char name[2 * SHMQ_NAME_MAX];
    snprintf(name, sizeof name, "%sAZaz09._-%0200d", unique_name(), 0);
    name[SHMQ_NAME_MAX + 1] = '\0';
    assert_bad_name(name);
    name[SHMQ_NAME_MAX] = '\0';
    assert_ok(shmq_create(name, NULL));
}

static void settings_out_of_range_are_refused_and_create_nothing(void **state)
{
    const shmq_config *configs[] = {
        CONFIG(.struct_size = 0),
        CONFIG(.flags = 1 << 20),
        CONFIG(.capacity = (1 << 24) + 1),
        CONFIG(.capacity = UINT64_MAX),
        CONFIG(.max_size = (1 << 30) + 1),
        CONFIG(.max_size = UINT64_MAX),
        CONFIG(.max_size = 4096, .memory = 4095),
        CONFIG(.memory = (128ULL << 30) + 1),
        CONFIG(.memory = UINT64_MAX),
        CONFIG(.lease_ns = -2),
        CONFIG(.full_mode = 4),
        CONFIG(.capacity = 0, .full_mode = SHMQ_FULL_DROP_WRITE),
        CONFIG(.capacity = 0, .full_mode = SHMQ_FULL_DROP_OLDEST),
        CONFIG(.max_deliveries = 65536),
        CONFIG(.mode = 010000),
        CONFIG(.spare_slots = (1 << 24) + 1),
        CONFIG(.max_participants = 4097),
    };
    const char *name = unique_name();
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        if (shmq_create(name, configs[i]) != SHMQ_EINVAL)
            fail_msg("config %zu was not refused as invalid", i);
        shmq_writer *w;
        assert_invalid(shmq_writer_open(name, WRITER_OPTIONS(.create = configs[i]), &w));
        assert_int_equal(access(segment_path(name), F_OK), -1);
    }
}

static void an_older_programs_short_struct_gets_the_defaults_for_the_rest(void **state)
{
    const char *name = new_channel(
        CONFIG(.struct_size = offsetof(shmq_config, max_size), .capacity = 3, .max_size = 7));
    assert_int_equal(status_of(name)->config->capacity, 3);
    assert_int_equal(status_of(name)->config->max_size, 1 << 20);

    shmq_drain_report report = {
        .struct_size = offsetof(shmq_drain_report, requeued), .crashed = 99, .requeued = 99};
    assert_ok(shmq_drain(name, NULL, &report));
    assert_int_equal(report.crashed, 0);
    assert_int_equal(report.requeued, 99);
}

static void a_newer_programs_long_struct_works_unless_it_sets_what_is_unknown(void **state)
{
    struct {
        shmq_config known;
        uint64_t newer;
    } config = {SHMQ_CONFIG_INIT, 0};
    config.known.struct_size = sizeof config;
    assert_ok(shmq_create(unique_name(), &config.known));
    config.newer = 1;
    assert_invalid(shmq_create(unique_name(), &config.known));
}

static void a_report_with_no_size_is_refused_before_anything_is_done(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    assert_invalid(
        shmq_drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL), &(shmq_drain_report){0}));
    assert_delivers(c.r, "a");
}

static void missing_pointers_are_refused(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    shmq_msg msg = {0};
    shmq_buffer buffer = {0};
    size_t count;
    int fd;
    assert_invalid(shmq_writer_open(c.name, NULL, NULL));
    assert_invalid(shmq_reader_open(c.name, NULL, NULL));
    assert_invalid(shmq_send(NULL, "a", 1, 0));
    assert_invalid(shmq_send(c.w, NULL, 1, 0));
    assert_invalid(shmq_send_batch(c.w, NULL, 1, NULL, 0));
    assert_invalid(shmq_send_batch(c.w, &(shmq_item){.size = 1}, 1, NULL, 0));
    assert_invalid(shmq_reserve(NULL, 1, &buffer, 0));
    assert_invalid(shmq_reserve(c.w, 1, NULL, 0));
    assert_invalid(shmq_commit(c.w, NULL, 0));
    assert_invalid(shmq_unreserve(c.w, NULL));
    assert_invalid(shmq_flush(NULL, 0));
    assert_invalid(shmq_writer_complete(NULL, NULL));
    assert_invalid(shmq_recv(NULL, &msg, 0));
    assert_invalid(shmq_recv(c.r, NULL, 0));
    assert_invalid(shmq_recv_batch(c.r, &msg, 0, &count, 0));
    assert_invalid(shmq_recv_batch(c.r, &msg, 1, NULL, 0));
    assert_invalid(shmq_ack(NULL, &msg));
    assert_invalid(shmq_ack(c.r, NULL));
    assert_invalid(shmq_ack_batch(c.r, NULL, 1));
    assert_invalid(shmq_nack(c.r, NULL, 0, NULL));
    assert_invalid(shmq_renew(c.r, NULL));
    assert_invalid(shmq_reader_fd(NULL, &fd));
    assert_invalid(shmq_writer_fd(c.w, NULL));
    assert_invalid(shmq_stat(c.name, 0, NULL));
    assert_invalid(shmq_list(NULL, NULL));
    assert_invalid(shmq_cancel_create(NULL, 0, NULL));
    shmq_writer_close(NULL);
    shmq_writer_abandon(NULL);
    shmq_reader_close(NULL);
    shmq_status_free(NULL);
    assert_delivers(c.r, "a");
}

static void a_message_or_buffer_that_was_never_handed_out_settles_nothing(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    shmq_msg held = take(c.r, "a");
    for (int byte = 0; byte <= 0xff; byte += 0xff) {
        shmq_msg msg;
        shmq_buffer buffer;
        memset(&msg, byte, sizeof msg);
        memset(&buffer, byte, sizeof buffer);
        const int results[] = {shmq_ack(c.r, &msg), shmq_nack(c.r, &msg, 0, NULL),
                               shmq_renew(c.r, &msg), shmq_commit(c.w, &buffer, 0),
                               shmq_unreserve(c.w, &buffer)};
        for (size_t i = 0; i < COUNT_OF(results); i++)
            assert_invalid(results[i]);
    }
    assert_ok(shmq_ack(c.r, &held));
}

static void unknown_and_contradictory_flags_are_refused(void **state)
{
    const char *name = new_channel(NULL);
    shmq_status *status;
    assert_invalid(shmq_stat(name, 1 << 20, &status));
    assert_invalid(shmq_remove(name, 1 << 20));
    static const uint32_t flags[] = {1 << 20, SHMQ_DRAIN_REQUEUE,
                                     SHMQ_DRAIN_PURGE_DEAD | SHMQ_DRAIN_REQUEUE_DEAD};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        assert_invalid(shmq_drain(name, DRAIN_OPTIONS(.flags = flags[i]), NULL));
}

static void every_code_has_a_name_of_its_own(void **state)
{
    for (int code = SHMQ_OK; code >= SHMQ_ESYSTEM; code--) {
        assert_string_not_equal(shmq_strerror(code), shmq_strerror(INT32_MIN));
        for (int other = SHMQ_OK; other > code; other--)
            assert_string_not_equal(shmq_strerror(code), shmq_strerror(other));
    }
    assert_string_equal(shmq_strerror(1), shmq_strerror(INT32_MIN));
}

static void *fail_to_unlink(void *name)
{
    shmq_unlink(name);
    return NULL;
}

static void each_thread_has_its_own_last_error(void **state)
{
    const char *mine = unique_name();
    assert_rc(SHMQ_ENOENT, shmq_unlink(mine));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, fail_to_unlink, (void *)unique_name()), 0);
    pthread_join(thread, NULL);
    assert_contains(shmq_last_error(), mine);
}

static void milliseconds_keep_their_fraction_and_their_range(void **state)
{
    static const int64_t constant = SHMQ_MS(0.5);
    assert_int_equal(constant, 500000);
    assert_int_equal(SHMQ_MS(1 + 2), 3000000);
    assert_int_equal(SHMQ_MS(INT32_MAX), 2147483647000000);
    assert_int_equal(SHMQ_MS(UINT32_MAX), 4294967295000000);
    assert_true(SHMQ_MS(-1) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bad_names_are_refused),
        TEST(a_name_may_have_200_characters_and_no_more),
        TEST(settings_out_of_range_are_refused_and_create_nothing),
        TEST(an_older_programs_short_struct_gets_the_defaults_for_the_rest),
        TEST(a_newer_programs_long_struct_works_unless_it_sets_what_is_unknown),
        TEST(a_report_with_no_size_is_refused_before_anything_is_done),
        TEST(missing_pointers_are_refused),
        TEST(a_message_or_buffer_that_was_never_handed_out_settles_nothing),
        TEST(unknown_and_contradictory_flags_are_refused),
        TEST(every_code_has_a_name_of_its_own),
        TEST(milliseconds_keep_their_fraction_and_their_range),
        TEST(each_thread_has_its_own_last_error),
    };
    return RUN_TESTS(tests);
}
