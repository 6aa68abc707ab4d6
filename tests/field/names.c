/* A channel's name is unlinked, given to another channel, or removed, while messages flow. */
#include "field/traffic.h"

#include <unistd.h>

struct stream {
    struct traffic *traffic;
    pid_t writer, reader;
};

static struct stream start_stream(const char *name, uint64_t capacity)
{
    assert_ok(shmq_create(name, CONFIG(.capacity = capacity, .max_size = 1024, .memory = 8192)));
    struct stream s = {.traffic = new_traffic(name)};
    s.reader = child_start(traffic_read, s.traffic);
    s.writer = child_start(traffic_write, s.traffic);
    await_progress(s.traffic);
    return s;
}

static void generations_of_one_name_run_side_by_side_and_never_mix(void **state)
{
    static const uint64_t capacities[] = {64, 0, 1};
    const char *name = unique_name();
    struct stream streams[COUNT_OF(capacities)];
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        if (i > 0)
            assert_int_equal(unlink(segment_path(name)), 0);
        streams[i] = start_stream(name, capacities[i]);
    }
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        assert_int_equal(status_of(name)->participant_count, 2);
        assert_int_equal(status_of(name)->state, SHMQ_STATE_OPEN);
        await_progress(streams[i].traffic);
        finish_traffic(streams[i].traffic, streams[i].writer, streams[i].reader);
    }
    assert_int_equal(status_of(name)->acked, streams[COUNT_OF(streams) - 1].traffic->sent);
}

static void the_last_process_on_an_old_generation_gets_an_error_not_the_new_one(void **state)
{
    for (int reader_survives = 0; reader_survives <= 1; reader_survives++) {
        const char *name = unique_name();
        struct stream old = start_stream(name, 64);
        assert_ok(shmq_unlink(name));
        struct stream new = start_stream(name, 64);
        child_kill(reader_survives ? old.writer : old.reader);
        child_join(reader_survives ? old.reader : old.writer);
        assert_rc(SHMQ_ENOENT, reader_survives ? old.traffic->reader_rc : old.traffic->writer_rc);
        assert_true(!reader_survives || old.traffic->received >= old.traffic->sent);
        finish_traffic(new.traffic, new.writer, new.reader);
    }
}

static void a_forced_remove_ends_both_ends_and_frees_the_name_at_once(void **state)
{
    const char *name = unique_name();
    for (uint64_t capacity = 0; capacity < 4; capacity++) {
        struct stream s = start_stream(name, capacity);
        assert_ok(shmq_remove(name, SHMQ_REMOVE_FORCE));
        child_join(s.writer);
        child_join(s.reader);
        assert_rc(SHMQ_EFAILED, s.traffic->writer_rc);
        assert_rc(SHMQ_EFAILED, s.traffic->reader_rc);
    }
}

static void keep_unlinking(const void *name)
{
    for (;;) {
        shmq_unlink(name);
        sleep_ns(SHMQ_MS(1));
    }
}

static void open_or_create_outlasts_a_process_that_keeps_unlinking(void **state)
{
    const char *name = unique_name();
    child_start(keep_unlinking, name);
    const shmq_config *tiny =
        CONFIG(.capacity = 1, .spare_slots = 1, .max_size = 1, .memory = 1, .max_participants = 1);
    for (int round = 0; round < 2000; round++)
        close_writer(open_writer_with(name, WRITER_OPTIONS(.create = tiny)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(generations_of_one_name_run_side_by_side_and_never_mix),
        TEST(the_last_process_on_an_old_generation_gets_an_error_not_the_new_one),
        TEST(a_forced_remove_ends_both_ends_and_frees_the_name_at_once),
        TEST(open_or_create_outlasts_a_process_that_keeps_unlinking),
    };
    return RUN_TESTS(tests);
}
