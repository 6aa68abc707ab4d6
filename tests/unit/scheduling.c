/* Delays, priorities, times to live, and the channel's retry delay. */
#include "support/channel.h"
#include "unit/held_copy.h"

#include <string.h>

#define HOUR SHMQ_MS(3600000)

static int send_with(shmq_writer *w, const char *word, const shmq_send_options *options)
{
    return shmq_send_with(w, word, strlen(word), options, SHMQ_NOWAIT);
}

static void higher_priorities_go_first_and_equal_ones_in_order(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "d");
    assert_ok(send_with(c.w, "b", SEND_OPTIONS(.priority = 1)));
    assert_ok(send_with(c.w, "a", SEND_OPTIONS(.priority = 255, .tag = 7)));
    assert_ok(send_with(c.w, "c", SEND_OPTIONS(.priority = 1)));
    assert_ok(send_with(c.w, "e", SEND_OPTIONS(.ttl_ns = HOUR)));
    send_words(c.w, "f");
    shmq_msg first = take(c.r, "a");
    assert_int_equal(first.tag, 7);
    assert_ok(shmq_nack(c.r, &first, 0, NULL));
    assert_delivers(c.r, "a b c d e f");
    assert_int_equal(status_of(c.name)->redelivered, 1);
}

static void a_delayed_message_comes_no_sooner_and_as_a_first_delivery(void **state)
{
    struct ends c = open_ends(NULL);
    int64_t sent_ns = now_ns();
    assert_ok(send_with(c.w, "a", SEND_OPTIONS(.delay_ns = SHMQ_MS(30))));
    assert_ok(shmq_writer_complete(c.w, NULL));
    shmq_msg msg;
    assert_ok(shmq_recv(c.r, &msg, PATIENCE));
    assert_true(now_ns() - sent_ns >= SHMQ_MS(30));
    assert_int_equal(msg.deliveries, 1);
    assert_rc(SHMQ_ETIMEDOUT, shmq_flush(c.w, SHMQ_NOWAIT));
    assert_ok(shmq_ack(c.r, &msg));
    assert_ok(shmq_flush(c.w, SHMQ_NOWAIT));
    assert_rc(SHMQ_ECLOSED, shmq_recv(c.r, &msg, SHMQ_NOWAIT));
}

static void delayed_messages_have_room_of_their_own(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 2, .spare_slots = 1, .max_delayed = 3));
    for (int i = 0; i < 3; i++)
        assert_ok(send_with(c.w, "later", SEND_OPTIONS(.delay_ns = HOUR)));
    assert_rc(SHMQ_ETIMEDOUT, send_with(c.w, "later", SEND_OPTIONS(.delay_ns = HOUR)));
    send_words(c.w, "a b");
    assert_int_equal(status_of(c.name)->delayed_held, 3);
    assert_delivers(c.r, "a b");
}

static void they_leave_half_of_the_memory_to_the_ready_ones(void **state)
{
    static const char quarter[1024];
    struct ends c = open_ends(CONFIG(.max_size = 2048, .memory = 4096));
    for (int i = 0; i < 3; i++)
        assert_rc(i < 2 ? SHMQ_OK : SHMQ_ETIMEDOUT,
                  shmq_send_with(c.w, quarter, sizeof quarter, SEND_OPTIONS(.delay_ns = HOUR),
                                 SHMQ_NOWAIT));
    assert_ok(send_pattern(c.w, 2048, 1, SHMQ_NOWAIT));
}

/* Delayed payloads may take 3,072 of these bytes. */
#define SMALL_MEMORY CONFIG(.max_size = 2048, .memory = 8192)

static int send_delayed(shmq_writer *w, size_t size, int64_t delay_ns)
{
    static const char zeros[2048];
    return shmq_send_with(w, zeros, size, SEND_OPTIONS(.delay_ns = delay_ns), SHMQ_NOWAIT);
}

/* A payload cannot slide into a gap that is smaller than itself. */
static void wherever_they_lie_they_leave_room_for_the_largest_message(void **state)
{
    for (size_t size = 256; size <= 2048; size += 64) {
        struct ends c = open_ends(SMALL_MEMORY);
        shmq_buffer gaps[32];
        size_t count = 0;
        while (shmq_reserve(c.w, size - 64, &gaps[count], SHMQ_NOWAIT) == SHMQ_OK) {
            count++;
            if (send_delayed(c.w, size, HOUR) != SHMQ_OK)
                break;
        }
        while (count > 0)
            assert_ok(shmq_unreserve(c.w, &gaps[--count]));
        assert_ok(send_pattern(c.w, 2048, 1, SHMQ_NOWAIT));
        close_writer(c.w);
        close_reader(c.r);
    }
}

static void be_overtaken(const void *name)
{
    assert_rc(SHMQ_ETIMEDOUT, shmq_send_with(open_writer(name), bytes_that_hold(2048), 2048,
                                             SEND_OPTIONS(.delay_ns = HOUR), SHMQ_NOWAIT));
}

static void writers_that_send_at_once_keep_to_that_bound_together(void **state)
{
    struct ends c = open_ends(SMALL_MEMORY);
    pid_t slow = child_start_holding(be_overtaken, c.name);
    assert_ok(send_delayed(c.w, 2048, HOUR));
    child_continue(slow);
    child_join(slow);
    assert_int_equal(status_of(c.name)->message_count, 1);
}

static void those_that_are_due_leave_that_bound_even_with_no_reader(void **state)
{
    const char *name = new_channel(SMALL_MEMORY);
    shmq_writer *w = open_writer(name);
    for (int i = 0; i < 2; i++) {
        assert_ok(send_delayed(w, 2048, SHMQ_MS(1)));
        WAIT_UNTIL(status_of(name)->delayed == 0);
    }
    assert_ok(send_delayed(w, 2048, HOUR));
    assert_rc(SHMQ_ETIMEDOUT, send_delayed(w, 2048, HOUR));
}

static void an_outlived_message_is_counted_and_not_delivered(void **state)
{
    struct ends c = open_ends(NULL);
    assert_ok(send_with(c.w, "a", SEND_OPTIONS(.ttl_ns = 1)));
    assert_ok(send_with(c.w, "b", SEND_OPTIONS(.ttl_ns = 1, .priority = 1)));
    send_words(c.w, "c");
    assert_delivers(c.r, "c");
    const shmq_status *s = status_of(c.name);
    assert_int_equal(s->outlived, 2);
    assert_int_equal(s->acked, 1);
    assert_int_equal(s->sent, 3);
}

static void it_makes_room_for_a_writer_even_with_no_reader(void **state)
{
    shmq_writer *w = open_writer(new_channel(CONFIG(.capacity = 1)));
    assert_ok(send_with(w, "a", SEND_OPTIONS(.ttl_ns = SHMQ_MS(1))));
    assert_ok(shmq_send(w, "b", 1, PATIENCE));
}

static void a_retry_is_not_kept_past_its_time_to_live(void **state)
{
    struct ends c = open_ends(NULL);
    shmq_msg msg;
    do
        assert_ok(send_with(c.w, "a", SEND_OPTIONS(.ttl_ns = SHMQ_MS(100))));
    while (shmq_recv(c.r, &msg, SHMQ_NOWAIT) != SHMQ_OK);
    assert_ok(shmq_nack(c.r, &msg, HOUR, NULL));
    assert_ok(shmq_flush(c.w, PATIENCE));
    assert_int_equal(status_of(c.name)->acked, 0);
}

static void the_retry_delay_doubles_up_to_its_most(void **state)
{
    struct ends c = open_ends(CONFIG(.retry_delay_ns = SHMQ_MS(10),
                                     .retry_delay_max_ns = SHMQ_MS(40), .max_deliveries = 0));
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    for (int attempt = 1; attempt <= 5; attempt++) {
        int64_t delay_ns = SHMQ_MS(attempt < 3 ? 10 * attempt : 40);
        int64_t nacked_ns = now_ns();
        assert_ok(shmq_nack(c.r, &msg, 0, NULL));
        assert_in_range(status_of(c.name)->messages[0].delay_ns, 0, delay_ns);
        assert_ok(shmq_recv(c.r, &msg, PATIENCE));
        assert_true(now_ns() - nacked_ns >= delay_ns);
    }
}

static void it_follows_crashes_and_lost_leases_but_no_release(void **state)
{
    struct ends c = open_ends(CONFIG(.retry_delay_ns = HOUR));
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    assert_ok(shmq_release(c.r, &msg));
    child_crash(hold_one, c.name);
    drain(c.name, NULL);
    assert_in_range(status_of(c.name)->messages[0].delay_ns, HOUR / 2, HOUR);

    c = open_ends(CONFIG(.retry_delay_ns = HOUR, .lease_ns = SHMQ_MS(1)));
    send_words(c.w, "a");
    take(c.r, "a");
    WAIT_UNTIL(shmq_recv(c.r, &msg, SHMQ_NOWAIT) == SHMQ_OK || status_of(c.name)->expired);
    assert_in_range(status_of(c.name)->messages[0].delay_ns, HOUR / 2, HOUR);
}

static void what_cannot_be_kept_is_refused(void **state)
{
    shmq_writer *w = open_writer(new_channel(NULL));
    assert_rc(SHMQ_EINVAL, send_with(w, "a", SEND_OPTIONS(.priority = 256)));
    assert_rc(SHMQ_EINVAL, send_with(w, "a", SEND_OPTIONS(.delay_ns = -1)));
    assert_rc(SHMQ_EINVAL, send_with(w, "a", SEND_OPTIONS(.delay_ns = 2, .ttl_ns = 2)));
    assert_rc(SHMQ_EINVAL,
              shmq_create(unique_name(), CONFIG(.retry_delay_ns = 2, .retry_delay_max_ns = 1)));
    assert_rc(SHMQ_EINVAL, shmq_create(unique_name(), CONFIG(.retry_delay_ns = 2, .format = 1)));

    w = open_writer(new_channel(CONFIG(.format = 1)));
    assert_ok(send_with(w, "a", SEND_OPTIONS(.tag = 1)));
    assert_rc(SHMQ_EVERSION, send_with(w, "a", SEND_OPTIONS(.priority = 1)));
    assert_contains(shmq_last_error(), "shmq-restore");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(higher_priorities_go_first_and_equal_ones_in_order),
        TEST(a_delayed_message_comes_no_sooner_and_as_a_first_delivery),
        TEST(delayed_messages_have_room_of_their_own),
        TEST(they_leave_half_of_the_memory_to_the_ready_ones),
        TEST(wherever_they_lie_they_leave_room_for_the_largest_message),
        TEST(writers_that_send_at_once_keep_to_that_bound_together),
        TEST(those_that_are_due_leave_that_bound_even_with_no_reader),
        TEST(an_outlived_message_is_counted_and_not_delivered),
        TEST(it_makes_room_for_a_writer_even_with_no_reader),
        TEST(a_retry_is_not_kept_past_its_time_to_live),
        TEST(the_retry_delay_doubles_up_to_its_most),
        TEST(it_follows_crashes_and_lost_leases_but_no_release),
        TEST(what_cannot_be_kept_is_refused),
    };
    return RUN_TESTS(tests);
}
