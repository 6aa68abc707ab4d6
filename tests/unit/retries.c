/* Messages that come back: nacks, delays, releases, dead letters and poison. */
#include "support/peers.h"

#include <string.h>

#define HOUR SHMQ_MS(3600000)

static void a_nacked_message_comes_back_first_and_unchanged(void **state)
{
    struct ends c = open_ends(NULL);
    assert_ok(shmq_send_tagged(c.w, "a", 1, 7, SHMQ_NOWAIT));
    send_words(c.w, "b");
    shmq_msg first = take(c.r, "a");
    assert_ok(shmq_nack(c.r, &first, 0, "try later"));
    assert_string_equal(status_of(c.name)->messages[0].note, "try later");

    shmq_msg again = take(c.r, "a");
    assert_int_equal(again.id, 1);
    assert_int_equal(again.tag, 7);
    assert_int_equal(again.deliveries, 2);
    assert_int_equal(again.sent_ns, first.sent_ns);
    assert_rc(SHMQ_ESTALE, shmq_ack(c.r, &first));
    assert_rc(SHMQ_ESTALE, shmq_nack(c.r, &first, 0, NULL));
    assert_rc(SHMQ_ESTALE, shmq_dead_letter(c.r, &first, NULL));
    assert_rc(SHMQ_ESTALE, shmq_release(c.r, &first));
    assert_ok(shmq_ack(c.r, &again));
    assert_int_equal(status_of(c.name)->redelivered, 1);
}

static void a_delay_is_waited_out_and_holds_up_nothing_else(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "never long soon fresh");
    shmq_msg never = take(c.r, "never");
    shmq_msg later = take(c.r, "long");
    shmq_msg soon = take(c.r, "soon");
    assert_ok(shmq_nack(c.r, &never, INT64_MAX, NULL));
    assert_ok(shmq_nack(c.r, &later, HOUR, NULL));
    assert_delivers(c.r, "fresh");
    int64_t start_ns = now_ns();
    assert_ok(shmq_nack(c.r, &soon, SHMQ_MS(60), NULL));
    take(c.r, "soon");
    assert_true(now_ns() - start_ns >= SHMQ_MS(60));

    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->queued, 2);
    assert_int_equal(status->delayed, 2);
    assert_in_range(status->messages[1].delay_ns, HOUR - PATIENCE, HOUR);
}

static void a_redelivery_is_never_refused_but_counts_against_capacity(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    send_words(c.w, "b");
    assert_ok(shmq_nack(c.r, &msg, 0, NULL));
    assert_int_equal(status_of(c.name)->queued, 2);
    msg = take(c.r, "a");
    assert_delivers(c.r, "b");
    assert_ok(shmq_nack(c.r, &msg, 0, NULL));
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(c.w, "c", 1, SHMQ_NOWAIT));
}

static void failing_at_max_deliveries_makes_a_dead_letter_with_the_last_reason(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 3));
    send_words(c.w, "a");
    for (uint32_t delivery = 1; delivery <= 3; delivery++) {
        shmq_msg msg = take(c.r, "a");
        assert_int_equal(msg.deliveries, delivery);
        assert_ok(shmq_nack(c.r, &msg, 0, delivery < 3 ? "an earlier reason" : "last"));
    }
    assert_delivers(c.r, "");
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->dead, 1);
    assert_int_equal(status->acked, 0);
    assert_int_equal(status->messages[0].state, SHMQ_MESSAGE_DEAD);
    assert_string_equal(status->messages[0].note, "last");
}

static void with_no_limit_the_delivery_count_stops_at_65535(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 0));
    send_words(c.w, "a");
    for (uint32_t delivery = 1; delivery < 66000; delivery++) {
        shmq_msg msg;
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_int_equal(msg.deliveries, delivery < 65535 ? delivery : 65535);
        assert_ok(shmq_nack(c.r, &msg, 0, NULL));
    }
}

static void a_long_reason_is_cut(void **state)
{
    struct ends c = open_ends(NULL);
    char reason[500] = "";
    memset(reason, 'r', sizeof reason - 1);
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    assert_ok(shmq_dead_letter(c.r, &msg, reason));
    assert_int_equal(strlen(status_of(c.name)->messages[0].note), SHMQ_NOTE_MAX);
}

static void releasing_and_closing_never_dead_letter(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 1));
    send_words(c.w, "a b");
    for (int i = 0; i < 5; i++) {
        shmq_reader *r = open_reader(c.name);
        shmq_msg msg = take(r, "a");
        assert_ok(shmq_release(r, &msg));
        take(r, "a");
        close_reader(r);
    }
    assert_int_equal(status_of(c.name)->crashes, 0);
    assert_delivers(c.r, "a b");
}

static void suspecting_a_batch_makes_a_dead_letter_of_its_poison_alone(void **state)
{
    for (uint32_t format = 1; format <= 2; format++) {
        for (uint32_t most = 1; most <= 3; most++) {
            struct ends c = open_ends(CONFIG(.format = format, .max_deliveries = most));
            send_words(c.w, "a b x c");
            shmq_msg msgs[4];
            size_t count;
            while (shmq_recv_batch(c.r, msgs, 4, &count, SHMQ_NOWAIT) == SHMQ_OK) {
                bool fails = false;
                for (size_t i = 0; i < count; i++)
                    fails |= *(const char *)msgs[i].data == 'x';
                for (size_t i = 0; i < count; i++)
                    assert_ok(fails ? shmq_suspect(c.r, &msgs[i], "why") : shmq_ack(c.r, &msgs[i]));
            }
            const shmq_status *s = status_of(c.name);
            assert_int_equal(s->acked, 3);
            assert_int_equal(s->dead, 1);
            assert_int_equal(s->messages[0].deliveries, most == 1 ? 2 : most);
            assert_string_equal(s->messages[0].note, "why");
        }
    }
}

static void bury_next(shmq_reader *r)
{
    shmq_msg msg;
    assert_ok(shmq_recv(r, &msg, SHMQ_NOWAIT));
    assert_ok(shmq_dead_letter(r, &msg, NULL));
}

static void dead_letters_that_fill_the_slots_fail_a_send_and_name_the_cure(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 2, .spare_slots = 1));
    for (int i = 0; i < 3; i++) {
        send_words(c.w, "a");
        bury_next(c.r);
    }
    assert_rc(SHMQ_EDEADFULL, shmq_send(c.w, "b", 1, PATIENCE));
    assert_contains(shmq_last_error(), "shmq-drain");
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_PURGE_DEAD));
    send_words(c.w, "b");
}

static void a_writer_waits_for_memory_until_only_dead_letters_are_in_its_way(void **state)
{
    struct ends c = open_ends(CONFIG(.max_size = 4096, .memory = 4096));
    assert_ok(send_pattern(c.w, 2048, 0, SHMQ_NOWAIT));
    assert_ok(send_pattern(c.w, 2048, 0, SHMQ_NOWAIT));
    bury_next(c.r);
    assert_int_equal(status_of(c.name)->memory_dead, 2048);
    pid_t writer = blocked_writer(c.name, 2048, SHMQ_WAITING_MEMORY, SHMQ_EDEADFULL);
    bury_next(c.r);
    child_join(writer);
    send_words(c.w, "small");
}

static void a_message_that_kills_each_reader_becomes_a_dead_letter(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 3));
    send_words(c.w, "poison b");
    for (int i = 0; i < 3; i++)
        child_crash(hold_one, c.name);
    assert_delivers(open_reader(c.name), "b");
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->dead, 1);
    assert_true(status->messages[0].holder_crashed);
}

/* Takes batches and acks them, but stops for good at one that has the poison in it. */
static void read_until_poisoned(const void *name)
{
    shmq_reader *r = open_reader(name);
    shmq_msg msgs[8];
    size_t count;
    while (shmq_recv_batch(r, msgs, COUNT_OF(msgs), &count, SHMQ_NOWAIT) == SHMQ_OK) {
        for (size_t i = 0; i < count; i++)
            if (msgs[i].size == strlen("poison"))
                child_hold();
        assert_ok(shmq_ack_batch(r, msgs, count));
    }
    child_hold();
}

static void poison_does_not_take_its_batch_with_it(void **state)
{
    for (uint32_t limit = 1; limit <= 3; limit++) {
        struct ends c = open_ends(CONFIG(.max_deliveries = limit));
        send_words(c.w, "a b poison c d e f g h i j");
        for (int i = 0; i < 5; i++)
            child_crash(read_until_poisoned, c.name);
        const shmq_status *status = status_of(c.name);
        assert_int_equal(status->acked, 10);
        assert_int_equal(status->dead, 1);
        assert_int_equal(status->messages[0].id, 3);
    }
}

static void a_last_try_is_held_alone(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 1));
    send_words(c.w, "a b");
    child_crash(hold_all, c.name);
    send_words(c.w, "c");
    drain(c.name, NULL);

    shmq_msg held = take(c.r, "a");
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &msg, SHMQ_FOREVER));
    assert_ok(shmq_ack(c.r, &held));
    assert_delivers(c.r, "b c");
}

static void a_release_or_a_close_uses_up_no_attempt(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 2));
    send_words(c.w, "a");
    for (uint32_t round = 0; round < 3; round++) {
        shmq_msg msg = take(c.r, "a");
        assert_int_equal(msg.deliveries, 2 * round + 1);
        assert_int_equal(shmq_attempt(&msg), 1);
        assert_ok(shmq_release(c.r, &msg));
        shmq_reader *leaver = open_reader(c.name);
        take(leaver, "a");
        close_reader(leaver);
    }
    for (uint32_t attempt = 1; attempt <= 2; attempt++) {
        assert_int_equal(status_of(c.name)->dead, 0);
        shmq_msg msg = take(c.r, "a");
        assert_int_equal(shmq_attempt(&msg), attempt);
        assert_ok(shmq_nack(c.r, &msg, 0, NULL));
    }
    assert_int_equal(status_of(c.name)->dead, 1);
    assert_int_equal(status_of(c.name)->messages[0].deliveries, 8);
}

static void last_tries_hide_no_redelivery_from_a_reader_that_holds_something(void **state)
{
    for (uint32_t format = 1; format <= 2; format++) {
        struct ends c = open_ends(CONFIG(.max_deliveries = 1, .format = format));
        send_words(c.w, "a b c d e");
        shmq_reader *other = open_reader(c.name);
        shmq_msg first[3];
        size_t count;
        assert_ok(shmq_recv_batch(other, first, 3, &count, SHMQ_NOWAIT));
        take(c.r, "d");
        shmq_msg behind = take(c.r, "e");
        close_reader(other);
        child_crash(hold_all, c.name);
        drain(c.name, NULL);
        assert_ok(shmq_release(c.r, &behind));
        take(c.r, "e");
        assert_int_equal(status_of(c.name)->queued, 3);
    }
}

static void a_redelivery_does_not_cost_the_newest_message_its_place(void **state)
{
    for (uint32_t format = 1; format <= 2; format++) {
        const char *name = new_channel(
            CONFIG(.capacity = 1, .full_mode = SHMQ_FULL_DROP_OLDEST, .format = format));
        send_words(open_writer(name), "1");
        child_crash(hold_one, name);
        send_words(open_writer(name), "2 3 4 5");
        assert_delivers(open_reader(name), "1 5");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_nacked_message_comes_back_first_and_unchanged),
        TEST(a_delay_is_waited_out_and_holds_up_nothing_else),
        TEST(a_redelivery_is_never_refused_but_counts_against_capacity),
        TEST(failing_at_max_deliveries_makes_a_dead_letter_with_the_last_reason),
        TEST(with_no_limit_the_delivery_count_stops_at_65535),
        TEST(a_long_reason_is_cut),
        TEST(releasing_and_closing_never_dead_letter),
        TEST(suspecting_a_batch_makes_a_dead_letter_of_its_poison_alone),
        TEST(dead_letters_that_fill_the_slots_fail_a_send_and_name_the_cure),
        TEST(a_writer_waits_for_memory_until_only_dead_letters_are_in_its_way),
        TEST(a_message_that_kills_each_reader_becomes_a_dead_letter),
        TEST(poison_does_not_take_its_batch_with_it),
        TEST(a_last_try_is_held_alone),
        TEST(a_release_or_a_close_uses_up_no_attempt),
        TEST(last_tries_hide_no_redelivery_from_a_reader_that_holds_something),
        TEST(a_redelivery_does_not_cost_the_newest_message_its_place),
    };
    return RUN_TESTS(tests);
}
