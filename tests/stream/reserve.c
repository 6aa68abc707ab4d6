/* Filling messages in place. */
#include "stream/support.h"

static shmq_buffer reserve_number(shmq_stream_writer *w, uint64_t number, size_t size)
{
    shmq_buffer buffer;
    assert_ok(shmq_stream_reserve(w, size, &buffer, PATIENCE));
    assert_int_equal((uintptr_t)buffer.data % 64, 0);
    fill_pattern(buffer.data, size, number);
    buffer.tag = number;
    return buffer;
}

static void a_reservation_is_seen_only_once_committed(void **state)
{
    FOR_EACH_LOCKING (flags) {
        struct stream_ends s = open_stream_ends(STREAM(.flags = flags));
        shmq_buffer buffer = reserve_number(s.w, 1, 5000);
        assert_rc(SHMQ_ETIMEDOUT, receive_result(s.r));
        buffer.size = 5001;
        assert_rc(SHMQ_EINVAL, shmq_stream_commit(s.w, &buffer));
        buffer.size = 100;
        assert_ok(shmq_stream_commit(s.w, &buffer));
        assert_int_equal(buffer.id, 1);
        assert_int_equal(expect_number(s.r, 1).size, 100);
        assert_int_equal(stream_status(s.name)->memory_used, 128);
    }
}

static void a_reservation_ends_once(void **state)
{
    FOR_EACH_LOCKING (flags) {
        struct stream_ends s = open_stream_ends(STREAM(.flags = flags));
        shmq_buffer first = reserve_number(s.w, 9, 64);
        assert_ok(shmq_stream_unreserve(s.w, &first));
        assert_rc(SHMQ_ESTALE, shmq_stream_unreserve(s.w, &first));
        shmq_buffer second = reserve_number(s.w, 1, 64);
        assert_rc(SHMQ_ESTALE, shmq_stream_commit(s.w, &first));
        assert_ok(shmq_stream_commit(s.w, &second));
        assert_rc(SHMQ_ESTALE, shmq_stream_commit(s.w, &second));
        consume_numbers(s.r, 1, 1);
        assert_rc(SHMQ_ETIMEDOUT, receive_result(s.r));
    }
}

static void a_writer_with_a_reservation_can_send_nothing_else(void **state)
{
    FOR_EACH_LOCKING (flags) {
        struct stream_ends s = open_stream_ends(STREAM(.flags = flags));
        shmq_buffer buffer = reserve_number(s.w, 1, 64), another;
        assert_rc(SHMQ_EINVAL, send_number(s.w, 2, 64, SHMQ_FOREVER));
        assert_rc(SHMQ_EINVAL, shmq_stream_reserve(s.w, 1, &another, SHMQ_FOREVER));
        assert_rc(SHMQ_EINVAL, shmq_stream_send_batch(s.w, &(shmq_item){0}, 1, NULL, SHMQ_FOREVER));
        assert_ok(shmq_stream_commit(s.w, &buffer));
        consume_numbers(s.r, 1, 1);
    }
}

static void send_second(const void *name)
{
    assert_ok(send_number(stream_writer(name), 2, 64, PATIENCE));
}

static void other_writers_wait_for_a_reservation(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    shmq_stream_writer *other = stream_writer(s.name);
    shmq_buffer buffer = reserve_number(s.w, 1, 64);
    assert_rc(SHMQ_ETIMEDOUT, send_number(other, 2, 64, SHMQ_MS(1)));
    assert_contains(shmq_last_error(), "reservation");
    assert_rc(SHMQ_EINVAL, shmq_stream_commit(other, &buffer));
    pid_t waiter = child_start(send_second, s.name);
    WAIT_UNTIL(stream_waiters(s.name, SHMQ_WAITING_LOCK) == 1);
    assert_ok(shmq_stream_commit(s.w, &buffer));
    child_join(waiter);

    reserve_number(s.w, 9, 64);
    close_stream_writer(s.w);
    send_numbers(other, 3, 3);
    consume_numbers(s.r, 1, 3);
}

static void a_dead_writers_reservation_reaches_nobody(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    send_numbers(s.w, 1, 1);
    child_crash(hold_stream_reservation, s.name);
    assert_ok(send_number(s.w, 2, 64, PATIENCE));
    consume_numbers(s.r, 1, 2);
}

static void a_reservation_given_back_at_the_rings_end_leaves_it_sound(void **state)
{
    FOR_EACH_LOCKING (flags) {
        struct stream_ends s =
            open_stream_ends(STREAM(.memory = 512, .max_size = 512, .flags = flags));
        for (uint64_t number = 1; number < 200; number += 2) {
            assert_ok(send_number(s.w, number, 64, SHMQ_NOWAIT));
            shmq_msg held = expect_number(s.r, number);
            shmq_buffer buffer = reserve_number(s.w, 0, 192);
            assert_ok(shmq_stream_unreserve(s.w, &buffer));
            assert_ok(send_number(s.w, number + 1, number % 128, SHMQ_NOWAIT));
            assert_true(has_pattern(held.data, held.size, number));
            consume_numbers(s.r, number + 1, number + 1);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_reservation_is_seen_only_once_committed),
        TEST(a_reservation_ends_once),
        TEST(a_writer_with_a_reservation_can_send_nothing_else),
        TEST(other_writers_wait_for_a_reservation),
        TEST(a_dead_writers_reservation_reaches_nobody),
        TEST(a_reservation_given_back_at_the_rings_end_leaves_it_sound),
    };
    return RUN_TESTS(tests);
}
