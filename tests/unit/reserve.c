/* Sending without a copy: reserve, commit and unreserve. */
#include "support/peers.h"

#include <string.h>

static shmq_buffer reserve_word(shmq_writer *w, const char *word)
{
    shmq_buffer buffer;
    assert_ok(shmq_reserve(w, strlen(word), &buffer, SHMQ_NOWAIT));
    memcpy(buffer.data, word, buffer.size);
    return buffer;
}

static void bytes_filled_in_place_arrive_with_their_tag_and_id(void **state)
{
    struct ends c = open_ends(NULL);
    static const size_t sizes[] = {0, 1, 128, 129, 4096, 1 << 20};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        shmq_buffer buffer;
        memset(&buffer, 0xff, sizeof buffer);
        assert_ok(shmq_reserve(c.w, sizes[i], &buffer, SHMQ_NOWAIT));
        assert_int_equal(buffer.size, sizes[i]);
        assert_int_equal(buffer.tag, 0);
        assert_int_equal((uintptr_t)buffer.data % 64, 0);
        fill_pattern(buffer.data, buffer.size, i);
        buffer.tag = 100 + i;
        assert_ok(shmq_commit(c.w, &buffer, SHMQ_NOWAIT));
        assert_int_equal(buffer.id, i + 1);

        shmq_msg msg;
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_int_equal(msg.size, sizes[i]);
        assert_int_equal(msg.tag, 100 + i);
        assert_true(has_pattern(msg.data, msg.size, i));
    }
}

static void order_is_that_of_the_commits_so_a_slow_writer_delays_nobody(void **state)
{
    struct ends c = open_ends(NULL);
    shmq_buffer first = reserve_word(c.w, "first");
    shmq_buffer second = reserve_word(c.w, "second");
    send_words(c.w, "sent");
    assert_delivers(c.r, "sent");
    assert_ok(shmq_commit(c.w, &second, SHMQ_NOWAIT));
    assert_ok(shmq_commit(c.w, &first, SHMQ_NOWAIT));
    assert_int_equal(first.id, 3);
    assert_delivers(c.r, "second first");
}

static void a_lowered_size_keeps_the_bytes_and_leaks_no_memory(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 4096, .memory = 4096));
    static const size_t sizes[] = {4095, 1000, 129, 128, 5, 0, 4096};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        shmq_buffer buffer;
        assert_ok(shmq_reserve(c.w, 4096, &buffer, SHMQ_NOWAIT));
        fill_pattern(buffer.data, 4096, i);
        buffer.size = sizes[i];
        assert_ok(shmq_commit(c.w, &buffer, SHMQ_NOWAIT));
        shmq_msg msg;
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_int_equal(msg.size, sizes[i]);
        assert_true(has_pattern(msg.data, msg.size, i));
        assert_ok(shmq_ack(c.r, &msg));
    }
}

static void a_raised_size_is_refused(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 4096));
    shmq_buffer buffer;
    assert_rc(SHMQ_ETOOBIG, shmq_reserve(c.w, 4097, &buffer, SHMQ_FOREVER));
    buffer = reserve_word(c.w, "a");
    buffer.size = 2;
    assert_rc(SHMQ_EINVAL, shmq_commit(c.w, &buffer, SHMQ_NOWAIT));
    assert_ok(shmq_unreserve(c.w, &buffer));
}

static void a_reservation_takes_no_capacity_and_survives_a_failed_commit(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    shmq_buffer early = reserve_word(c.w, "early");
    send_words(c.w, "a");
    reserve_word(c.w, "late");
    assert_rc(SHMQ_ETIMEDOUT, shmq_commit(c.w, &early, SHMQ_MS(5)));
    assert_int_equal(status_of(c.name)->reserved, 2);
    assert_delivers(c.r, "a");
    assert_ok(shmq_commit(c.w, &early, SHMQ_NOWAIT));
    assert_delivers(c.r, "early");
}

static void a_reservation_is_settled_once_and_by_its_own_writer(void **state)
{
    struct ends c = open_ends(NULL);
    shmq_writer *other = open_writer(c.name);
    shmq_buffer buffers[] = {reserve_word(c.w, "a"), reserve_word(c.w, "b")};
    assert_rc(SHMQ_EINVAL, shmq_commit(other, &buffers[0], SHMQ_NOWAIT));
    assert_rc(SHMQ_EINVAL, shmq_unreserve(other, &buffers[0]));
    assert_ok(shmq_commit(c.w, &buffers[0], SHMQ_NOWAIT));
    assert_ok(shmq_unreserve(c.w, &buffers[1]));
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        assert_rc(SHMQ_ESTALE, shmq_commit(c.w, &buffers[i], SHMQ_NOWAIT));
        assert_rc(SHMQ_ESTALE, shmq_unreserve(c.w, &buffers[i]));
    }
    assert_delivers(c.r, "a");
    assert_int_equal(status_of(c.name)->sent, 1);
}

static void unreserving_or_closing_gives_the_memory_to_a_waiting_writer(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 4096, .memory = 4096));
    for (int closing = 0; closing < 2; closing++) {
        shmq_buffer buffer;
        assert_ok(shmq_reserve(c.w, 4096, &buffer, SHMQ_NOWAIT));
        pid_t writer = blocked_writer(c.name, 4096, SHMQ_WAITING_MEMORY, SHMQ_OK);
        if (closing)
            close_writer(c.w);
        else
            assert_ok(shmq_unreserve(c.w, &buffer));
        child_join(writer);
        assert_int_equal(drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL)).freed, 1);
    }
    assert_int_equal(status_of(c.name)->reserved, 0);
}

static void a_reservation_neither_delays_the_end_nor_commits_after_it(void **state)
{
    struct ends c = open_ends(NULL);
    shmq_buffer buffer = reserve_word(c.w, "late");
    assert_ok(shmq_complete(c.name, NULL));
    shmq_msg msg;
    assert_rc(SHMQ_ECLOSED, shmq_recv(c.r, &msg, SHMQ_NOWAIT));
    assert_rc(SHMQ_ECLOSED, shmq_commit(c.w, &buffer, SHMQ_FOREVER));
    assert_ok(shmq_unreserve(c.w, &buffer));
    assert_rc(SHMQ_ECLOSED, shmq_reserve(c.w, 1, &buffer, SHMQ_FOREVER));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bytes_filled_in_place_arrive_with_their_tag_and_id),
        TEST(order_is_that_of_the_commits_so_a_slow_writer_delays_nobody),
        TEST(a_lowered_size_keeps_the_bytes_and_leaks_no_memory),
        TEST(a_raised_size_is_refused),
        TEST(a_reservation_takes_no_capacity_and_survives_a_failed_commit),
        TEST(a_reservation_is_settled_once_and_by_its_own_writer),
        TEST(unreserving_or_closing_gives_the_memory_to_a_waiting_writer),
        TEST(a_reservation_neither_delays_the_end_nor_commits_after_it),
    };
    return RUN_TESTS(tests);
}
