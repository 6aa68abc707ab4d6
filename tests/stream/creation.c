/* Making, opening, listing and removing streams, and bad arguments. */
#include "stream/support.h"

#include <string.h>

static void defaults_follow_from_what_is_given(void **state)
{
    static const struct {
        uint64_t given_memory, given_max_size, memory, max_size, capacity;
    } cases[] = {
        {0, 0, 4 << 20, 1 << 20, 65536}, {4096, 0, 4096, 1024, 64},
        {0, 100, 4 << 20, 100, 65536},   {0, 6000000, 24000000, 6000000, 65536},
        {1000, 1000, 1024, 1000, 16},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *name = new_stream(
            STREAM(.memory = cases[i].given_memory, .max_size = cases[i].given_max_size));
        const shmq_stream_config *config = shmq_stream_writer_config(stream_writer(name));
        assert_int_equal(config->memory, cases[i].memory);
        assert_int_equal(config->max_size, cases[i].max_size);
        assert_int_equal(config->capacity, cases[i].capacity);
        assert_int_equal(config->mode, 0600);
        assert_int_equal(config->max_subscriptions, 256);
    }
}

static void bad_settings_are_named(void **state)
{
    const struct {
        const shmq_stream_config *config;
        const char *cause;
    } cases[] = {
        {STREAM(.memory = 64, .max_size = 65), "cannot hold one message"},
        {STREAM(.memory = UINT64_MAX), "memory is"},
        {STREAM(.max_size = (1 << 30) + 1), "max-size is"},
        {STREAM(.capacity = (1 << 24) + 1), "capacity is"},
        {STREAM(.max_subscriptions = 4097), "max-subscriptions is"},
        {STREAM(.max_participants = 4097), "max-participants is"},
        {STREAM(.flags = SHMQ_SINGLE_READER), "flags"},
        {STREAM(.struct_size = 0), "struct_size"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_rc(SHMQ_EINVAL, shmq_stream_create(unique_name(), cases[i].config));
        assert_contains(shmq_last_error(), cases[i].cause);
    }
}

static int count_name(void *context, const char *name)
{
    return strcmp(name, context) == 0;
}

static void streams_have_names_of_their_own(void **state)
{
    const char *name = new_channel(NULL);
    assert_int_equal(shmq_stream_list(count_name, (void *)name), 0);
    assert_ok(shmq_stream_create(name, NULL));
    assert_rc(SHMQ_EEXIST, shmq_stream_create(name, NULL));
    assert_int_equal(shmq_stream_list(count_name, (void *)name), 1);
    assert_ok(shmq_stream_unlink(name));
    assert_rc(SHMQ_ENOENT, shmq_stream_unlink(name));
    assert_contains(shmq_last_error(), "no such stream");
}

static void create_stream(const void *name)
{
    assert_ok(shmq_stream_create(name, NULL));
}

static void opening_can_create_or_wait(void **state)
{
    shmq_stream_writer *w;
    const char *name = unique_name();
    assert_rc(SHMQ_ENOENT, shmq_stream_writer_open(name, NULL, &w));
    assert_rc(SHMQ_ETIMEDOUT, shmq_stream_writer_open(name, WRITING(.wait_ns = SHMQ_MS(1)), &w));
    pid_t creator = child_start(create_stream, name);
    stream_reader_with(name, NULL, READING(.wait_ns = PATIENCE));
    child_join(creator);

    shmq_stream_reader *r =
        stream_reader_with(unique_name(), NULL, READING(.create = STREAM(.capacity = 7)));
    assert_int_equal(shmq_stream_reader_config(r)->capacity, 7);
}

static void a_single_writer_is_alone_until_it_closes_or_dies(void **state)
{
    shmq_stream_writer *w;
    const char *name = new_stream(STREAM(.flags = SHMQ_SINGLE_WRITER));
    pid_t first = child_start_holding(hold_stream_reservation, name);
    assert_rc(SHMQ_EBUSY, shmq_stream_writer_open(name, NULL, &w));
    assert_contains(shmq_last_error(), "allows one writer");
    child_kill(first);
    close_stream_writer(stream_writer(name));
    send_numbers(stream_writer(name), 1, 1);
}

static void the_dead_make_way_in_full_tables(void **state)
{
    shmq_stream_reader *r;
    const char *name = new_stream(STREAM(.max_subscriptions = 1, .max_participants = 2));
    for (int i = 0; i < 10; i++)
        child_crash(hold_temporary, name);
    stream_reader_with(name, NULL, NULL);
    assert_rc(SHMQ_EBUSY, shmq_stream_reader_open(name, NULL, NULL, &r));
    assert_contains(shmq_last_error(), "max-subscriptions");
    assert_rc(SHMQ_EBUSY, shmq_stream_subscribe(name, "more", NULL));
    stream_writer(name);
    shmq_stream_writer *w;
    assert_rc(SHMQ_EBUSY, shmq_stream_writer_open(name, NULL, &w));
    assert_int_equal(stream_status(name)->crashes, 10);
}

static void removal_refuses_to_lose_anything_unless_forced(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    assert_rc(SHMQ_EBUSY, shmq_stream_remove(s.name, 0));
    send_numbers(s.w, 1, 2);
    close_stream_writer(s.w);
    close_stream_reader(s.r);
    assert_rc(SHMQ_EBUSY, shmq_stream_remove(s.name, 0));
    assert_contains(shmq_last_error(), "\"main\"");
    assert_ok(shmq_stream_seek(s.name, "main", SHMQ_STREAM_NEXT));
    assert_ok(shmq_stream_remove(s.name, 0));
    assert_rc(SHMQ_ENOENT, shmq_stream_remove(s.name, 0));

    s = open_stream_ends(NULL);
    assert_ok(shmq_stream_remove(s.name, SHMQ_REMOVE_FORCE));
    assert_rc(SHMQ_EFAILED, receive_result(s.r));
    assert_contains(shmq_last_error(), "removed");
}

static void null_arguments_are_refused(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    shmq_msg msg = {0};
    shmq_buffer buffer = {0};
    size_t count;
    int fd;
    const int results[] = {
        shmq_stream_create(NULL, NULL),
        shmq_stream_writer_open(s.name, NULL, NULL),
        shmq_stream_reader_open(s.name, NULL, NULL, NULL),
        shmq_stream_subscribe(s.name, NULL, NULL),
        shmq_stream_unsubscribe(s.name, NULL),
        shmq_stream_seek(s.name, NULL, 1),
        shmq_stream_send(NULL, "a", 1, 0),
        shmq_stream_send(s.w, NULL, 1, 0),
        shmq_stream_send_batch(s.w, NULL, 1, NULL, 0),
        shmq_stream_send_batch(NULL, NULL, 0, NULL, 0),
        shmq_stream_reserve(s.w, 1, NULL, 0),
        shmq_stream_reserve(NULL, 1, &buffer, 0),
        shmq_stream_commit(s.w, NULL),
        shmq_stream_commit(s.w, &buffer),
        shmq_stream_commit(NULL, &buffer),
        shmq_stream_unreserve(s.w, NULL),
        shmq_stream_flush(NULL, 0),
        shmq_stream_writer_complete(NULL, NULL),
        shmq_stream_recv(NULL, &msg, 0),
        shmq_stream_recv(s.r, NULL, 0),
        shmq_stream_recv_batch(s.r, &msg, 0, &count, 0),
        shmq_stream_recv_batch(s.r, &msg, 1, NULL, 0),
        shmq_stream_ack(NULL, &msg),
        shmq_stream_ack(s.r, NULL),
        shmq_stream_ack(s.r, &msg),
        shmq_stream_reader_seek(NULL, 1),
        shmq_stream_reader_fd(NULL, &fd),
        shmq_stream_writer_fd(s.w, NULL),
        shmq_stream_stat(s.name, 0, NULL),
        shmq_stream_remove(s.name, 2),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (results[i] != SHMQ_EINVAL)
            fail_msg("call %zu gave %d", i, results[i]);
    assert_int_equal(shmq_stream_missed(NULL), 0);
    shmq_stream_writer_close(NULL);
    shmq_stream_reader_close(NULL);
}

static void use_the_parents_handles(const void *ends)
{
    const struct stream_ends *s = ends;
    assert_rc(SHMQ_EFORKED, send_number(s->w, 2, 64, SHMQ_NOWAIT));
    assert_rc(SHMQ_EFORKED, receive_result(s->r));
    shmq_stream_writer_close(s->w);
    shmq_stream_reader_close(s->r);
}

static void a_child_cannot_disturb_its_parents_handles(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.flags = SHMQ_SINGLE_WRITER));
    send_numbers(s.w, 1, 1);
    child_join(child_start(use_the_parents_handles, &s));
    assert_rc(SHMQ_EBUSY, shmq_stream_unsubscribe(s.name, "main"));
    send_numbers(s.w, 2, 2);
    consume_numbers(s.r, 1, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(defaults_follow_from_what_is_given),
        TEST(bad_settings_are_named),
        TEST(streams_have_names_of_their_own),
        TEST(opening_can_create_or_wait),
        TEST(a_single_writer_is_alone_until_it_closes_or_dies),
        TEST(the_dead_make_way_in_full_tables),
        TEST(removal_refuses_to_lose_anything_unless_forced),
        TEST(null_arguments_are_refused),
        TEST(a_child_cannot_disturb_its_parents_handles),
    };
    return RUN_TESTS(tests);
}
