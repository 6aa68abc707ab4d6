/* Completion and abort. */
#include "stream/support.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum {
    STREAMING = 1000, /* sends, after which a single writer has stopped fencing */
};

static void readers_get_all_that_was_admitted_and_then_the_end(void **state)
{
    FOR_EACH_LOCKING (flags) {
        struct stream_ends s = open_stream_ends(STREAM(.flags = flags));
        shmq_buffer buffer;
        send_numbers(s.w, 1, 2);
        assert_ok(shmq_stream_reserve(s.w, 1, &buffer, SHMQ_NOWAIT));
        assert_ok(shmq_stream_complete(s.name, NULL));
        assert_ok(shmq_stream_complete(s.name, "too late"));
        assert_rc(SHMQ_ECLOSED, shmq_stream_commit(s.w, &buffer));
        assert_rc(SHMQ_ECLOSED, send_number(s.w, 3, 64, SHMQ_FOREVER));
        assert_int_equal(stream_status(s.name)->state, SHMQ_STATE_DRAINING);
        consume_numbers(s.r, 1, 2);
        assert_rc(SHMQ_ECLOSED, receive_result(s.r));
        assert_int_equal(stream_status(s.name)->state, SHMQ_STATE_DONE);

        assert_ok(shmq_stream_reader_seek(s.r, SHMQ_STREAM_OLDEST));
        consume_numbers(s.r, 1, 2);
        assert_rc(SHMQ_ECLOSED, receive_result(stream_reader_with(s.name, NULL, NULL)));
    }
}

static void an_error_comes_after_the_messages(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    send_numbers(s.w, 1, 1);
    assert_ok(shmq_stream_writer_complete(s.w, "the camera fell over"));
    consume_numbers(s.r, 1, 1);
    assert_rc(SHMQ_EFAILED, receive_result(s.r));
    assert_contains(shmq_last_error(), "completed with an error: the camera fell over");
    assert_string_equal(stream_status(s.name)->error, "the camera fell over");
}

static void an_abort_comes_at_once_and_acks_still_work(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.flags = SHMQ_SINGLE_WRITER));
    send_numbers(s.w, 1, 2);
    shmq_msg msg = expect_number(s.r, 1);
    assert_ok(shmq_stream_writer_complete(s.w, NULL));
    assert_ok(shmq_stream_abort(s.name, "stop"));
    assert_rc(SHMQ_EFAILED, receive_result(s.r));
    assert_contains(shmq_last_error(), "aborted: stop");
    assert_rc(SHMQ_EFAILED, send_number(s.w, 3, 64, SHMQ_FOREVER));
    assert_rc(SHMQ_EFAILED, shmq_stream_flush(s.w, SHMQ_FOREVER));
    assert_ok(shmq_stream_ack(s.r, &msg));
    assert_true(stream_status(s.name)->aborted);
}

static void wait_for_room(const void *name)
{
    assert_rc(SHMQ_EFAILED, send_number(stream_writer(name), 2, 64, PATIENCE));
}

static void wait_for_a_message(const void *name)
{
    shmq_msg msg;
    assert_rc(SHMQ_EFAILED, shmq_stream_recv(stream_reader_with(name, NULL, NULL), &msg, PATIENCE));
}

static void the_end_reaches_those_that_wait(void **state)
{
    for (int aborts = 0; aborts <= 1; aborts++) {
        struct stream_ends s = open_stream_ends(STREAM(.capacity = 1));
        send_numbers(s.w, 1, 1);
        pid_t writer = child_start(wait_for_room, s.name);
        pid_t reader = child_start(wait_for_a_message, s.name);
        WAIT_UNTIL(stream_waiters(s.name, SHMQ_WAITING_MEMORY) &&
                   stream_waiters(s.name, SHMQ_WAITING_MESSAGE));
        assert_ok((aborts ? shmq_stream_abort : shmq_stream_complete)(s.name, "enough"));
        child_join(writer);
        child_join(reader);
    }
}

static _Atomic uint64_t *admitted; /* shared */

static void send_batches_until_the_end(const void *name)
{
    shmq_stream_writer *w = stream_writer(name);
    shmq_item items[3] = {0};
    int rc = SHMQ_OK;
    for (size_t round = 0, sent; rc == SHMQ_OK; round++) {
        rc = shmq_stream_send_batch(w, items, 1 + round % 3, &sent, PATIENCE);
        atomic_store_explicit(admitted, *admitted + sent, memory_order_relaxed);
    }
    assert_rc(SHMQ_ECLOSED, rc);
}

static void a_send_that_races_the_end_is_delivered_only_if_it_succeeds(void **state)
{
    admitted = shared_memory(sizeof *admitted);
    for (int round = 0; round < 20; round++) {
        const char *name =
            new_stream(STREAM(.memory = 1 << 16, .flags = round % 2 ? SHMQ_SINGLE_WRITER : 0));
        shmq_stream_reader *r = stream_reader(name, NULL, SHMQ_STREAM_LATEST);
        *admitted = 0;
        pid_t writer = child_start(send_batches_until_the_end, name);
        shmq_msg msg;
        assert_ok(shmq_stream_recv(r, &msg, PATIENCE));
        assert_ok(shmq_stream_complete(name, NULL));
        while (shmq_stream_recv(r, &msg, PATIENCE) == SHMQ_OK)
            continue;
        child_join(writer);
        assert_int_equal(msg.id, *admitted);
        assert_int_equal(stream_status(name)->sent, *admitted);
    }
}

static void complete_without_membarrier(const void *name)
{
    assert_true(refuse_system_call(SYS_membarrier, EPERM));
    assert_rc(SHMQ_ESYSTEM, shmq_stream_complete(name, NULL));
    assert_rc(SHMQ_ETIMEDOUT, receive_result(stream_reader_with(name, NULL, NULL)));
}

static void send_without_membarrier(const void *name)
{
    assert_true(refuse_system_call(SYS_membarrier, EPERM));
    send_numbers(stream_writer(name), 1, STREAMING);
    assert_ok(shmq_stream_complete(name, NULL));
}

static void membarrier_may_be_forbidden(void **state)
{
    skip_if_emulated("seccomp");
    struct stream_ends s = open_stream_ends(STREAM(.flags = SHMQ_SINGLE_WRITER));
    send_numbers(s.w, 1, STREAMING);
    child_join(child_start(complete_without_membarrier, s.name));
    consume_numbers(s.r, 1, STREAMING);
    assert_rc(SHMQ_ECLOSED, receive_result(s.r));

    /* A writer that is refused it never stops fencing. */
    child_join(
        child_start(send_without_membarrier, new_stream(STREAM(.flags = SHMQ_SINGLE_WRITER))));
}

static void read_to_the_end_without_membarrier(const void *name)
{
    assert_true(refuse_system_call(SYS_membarrier, EPERM));
    shmq_stream_reader *r = stream_reader_with(name, "main", NULL);
    assert_rc(SHMQ_ESYSTEM, shmq_stream_complete(name, NULL));
    child_hold();
    shmq_msg msg;
    int rc;
    while ((rc = shmq_stream_recv(r, &msg, PATIENCE)) == SHMQ_OK)
        assert_ok(shmq_stream_ack(r, &msg));
    assert_rc(SHMQ_ECLOSED, rc);
}

static void a_flush_finishes_a_completion_that_its_reader_cannot(void **state)
{
    skip_if_emulated("seccomp");
    struct stream_ends s = open_stream_ends(STREAM(.flags = SHMQ_SINGLE_WRITER));
    close_stream_reader(s.r);
    send_numbers(s.w, 1, STREAMING);
    pid_t reader = child_start_holding(read_to_the_end_without_membarrier, s.name);
    child_continue(reader);
    assert_ok(shmq_stream_flush(s.w, PATIENCE / 2));
    child_join(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(readers_get_all_that_was_admitted_and_then_the_end),
        TEST(an_error_comes_after_the_messages),
        TEST(an_abort_comes_at_once_and_acks_still_work),
        TEST(the_end_reaches_those_that_wait),
        TEST(a_send_that_races_the_end_is_delivered_only_if_it_succeeds),
        TEST(membarrier_may_be_forbidden),
        TEST(a_flush_finishes_a_completion_that_its_reader_cannot),
    };
    return RUN_TESTS(tests);
}
