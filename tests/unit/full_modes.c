/* What a send does when there is no room, and what the writer learns of drops. */
#include "support/peers.h"

#include <stdio.h>
#include <string.h>

static const shmq_full_mode dropping_modes[] = {SHMQ_FULL_DROP_WRITE, SHMQ_FULL_DROP_NEWEST,
                                                SHMQ_FULL_DROP_OLDEST};

/* "id:tag:size " for each drop. Payloads are the pattern that their tag seeds, or one byte. */
static char drops[256];

static void note_drop(void *name, const shmq_msg *dropped)
{
    assert_true(dropped->size == 1 || has_pattern(dropped->data, dropped->size, dropped->tag));
    /* A drain takes both locks, so it shows that none is held. */
    assert_ok(shmq_drain(name, NULL, NULL));
    size_t used = strlen(drops);
    snprintf(drops + used, sizeof drops - used, "%d:%d:%zu ", (int)dropped->id, (int)dropped->tag,
             dropped->size);
}

static struct ends open_dropping(shmq_full_mode mode)
{
    drops[0] = '\0';
    struct ends c = {.name = new_channel(CONFIG(.capacity = 3, .full_mode = mode, .max_size = 4096,
                                                .memory = 4096, .spare_slots = 3))};
    c.w = open_writer_with(c.name, WRITER_OPTIONS(.on_drop = note_drop, .context = (void *)c.name));
    c.r = open_reader(c.name);
    return c;
}

static void assert_fourth_send(shmq_full_mode mode, const char *left, const char *dropped)
{
    struct ends c = open_dropping(mode);
    send_words(c.w, "1 2 3");
    assert_ok(shmq_send(c.w, "4", 1, SHMQ_FOREVER));
    assert_string_equal(drops, dropped);
    assert_delivers(c.r, left);
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->sent, 4);
    assert_int_equal(status->dropped, 1);
    assert_int_equal(status->acked, 3);
}

static void wait_blocks_until_there_is_room(void **state)
{
    struct ends c = open_dropping(SHMQ_FULL_WAIT);
    send_words(c.w, "1 2 3");
    pid_t writer = blocked_writer(c.name, 0, SHMQ_WAITING_CAPACITY, SHMQ_OK);
    take(c.r, "1");
    child_join(writer);
    assert_int_equal(status_of(c.name)->queued, 3);
    assert_int_equal(status_of(c.name)->dropped, 0);
}

static void drop_write_drops_the_incoming_message(void **state)
{
    assert_fourth_send(SHMQ_FULL_DROP_WRITE, "1 2 3", "0:0:1 ");
}

static void drop_newest_drops_the_last_queued(void **state)
{
    assert_fourth_send(SHMQ_FULL_DROP_NEWEST, "1 2 4", "3:0:1 ");
}

static void drop_oldest_drops_the_first_queued(void **state)
{
    assert_fourth_send(SHMQ_FULL_DROP_OLDEST, "2 3 4", "1:0:1 ");
}

static void dropping_goes_on_for_ever_with_no_reader(void **state)
{
    static const char *const left[] = {"a b c", "a b z", "x y z"};
    for (size_t i = 0; i < COUNT_OF(dropping_modes); i++) {
        struct ends c =
            open_ends(CONFIG(.capacity = 3, .spare_slots = 2, .full_mode = dropping_modes[i]));
        send_words(c.w, "a b c");
        for (int n = 0; n < 10000; n++)
            assert_ok(send_pattern(c.w, n % 300, n, SHMQ_NOWAIT));
        send_words(c.w, "x y z");
        assert_delivers(c.r, left[i]);
        assert_int_equal(status_of(c.name)->dropped, 10003);
        assert_int_equal(status_of(c.name)->acked, 3);
    }
}

static void as_many_are_dropped_as_the_memory_needs(void **state)
{
    struct ends c = open_dropping(SHMQ_FULL_DROP_OLDEST);
    assert_ok(send_pattern(c.w, 2048, 7, SHMQ_NOWAIT));
    assert_ok(send_pattern(c.w, 2048, 8, SHMQ_NOWAIT));
    assert_ok(send_pattern(c.w, 4096, 9, SHMQ_NOWAIT));
    assert_string_equal(drops, "1:7:2048 2:8:2048 ");
    shmq_msg msg;
    assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
    assert_true(has_pattern(msg.data, 4096, 9));
}

static void when_no_victim_would_make_room_only_the_incoming_message_goes(void **state)
{
    for (size_t i = 0; i < COUNT_OF(dropping_modes); i++) {
        struct ends c = open_dropping(dropping_modes[i]);
        shmq_msg leased;
        assert_ok(send_pattern(c.w, 2048, 7, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, &leased, SHMQ_NOWAIT));
        assert_ok(send_pattern(c.w, 1024, 8, SHMQ_NOWAIT));
        assert_ok(send_pattern(c.w, 4096, 9, SHMQ_FOREVER));
        assert_string_equal(drops, "0:9:4096 ");
        assert_true(has_pattern(leased.data, 2048, 7));
        assert_int_equal(status_of(c.name)->queued, 1);
    }
}

static void a_message_that_was_delivered_before_is_never_dropped(void **state)
{
    for (size_t i = 0; i < COUNT_OF(dropping_modes); i++) {
        struct ends c = open_dropping(dropping_modes[i]);
        send_words(c.w, "1 2 3");
        shmq_reader *leaver = open_reader(c.name);
        take(leaver, "1");
        take(leaver, "2");
        take(leaver, "3");
        close_reader(leaver);
        send_words(c.w, "4 5 6");
        assert_string_equal(drops, "");
        send_words(c.w, "7");
        assert_int_equal(status_of(c.name)->dropped, 1);
        take(c.r, "1");
        take(c.r, "2");
        take(c.r, "3");
    }
}

static void a_batch_marks_what_was_dropped_on_arrival(void **state)
{
    struct ends c = open_dropping(SHMQ_FULL_DROP_WRITE);
    shmq_item items[5];
    for (size_t i = 0; i < COUNT_OF(items); i++)
        items[i] = (shmq_item){.data = &"12345"[i], .size = 1, .tag = i, .id = 99};
    size_t sent;
    assert_ok(shmq_send_batch(c.w, items, 5, &sent, SHMQ_FOREVER));
    assert_int_equal(sent, 5);
    for (size_t i = 0; i < COUNT_OF(items); i++)
        assert_int_equal(items[i].id, i < 3 ? i + 1 : 0);
    assert_string_equal(drops, "0:3:1 0:4:1 ");
    assert_delivers(c.r, "1 2 3");
}

static void a_commit_drops_as_a_send_does(void **state)
{
    static const char *const dropped[] = {"0:7:500 ", "3:0:1 ", "1:0:1 "};
    for (size_t i = 0; i < COUNT_OF(dropping_modes); i++) {
        struct ends c = open_dropping(dropping_modes[i]);
        send_words(c.w, "1 2 3");
        shmq_buffer buffer;
        assert_ok(shmq_reserve(c.w, 500, &buffer, SHMQ_NOWAIT));
        assert_string_equal(drops, "");
        fill_pattern(buffer.data, 500, buffer.tag = 7);
        assert_ok(shmq_commit(c.w, &buffer, SHMQ_FOREVER));
        assert_string_equal(drops, dropped[i]);
        assert_int_equal(buffer.id, i == 0 ? 0 : 4);
        const shmq_status *status = status_of(c.name);
        assert_int_equal(status->reserved, 0);
        assert_int_equal(status->queued, 3);
        assert_int_equal(status->sent, 4);
    }
}

static void a_dropping_channel_still_refuses_what_is_too_big_or_too_late(void **state)
{
    struct ends c = open_dropping(SHMQ_FULL_DROP_OLDEST);
    send_words(c.w, "1 2 3");
    assert_rc(SHMQ_ETOOBIG, send_pattern(c.w, 4097, 0, SHMQ_NOWAIT));
    assert_ok(shmq_complete(c.name, NULL));
    assert_rc(SHMQ_ECLOSED, shmq_send(c.w, "4", 1, SHMQ_NOWAIT));
    assert_delivers(c.r, "1 2 3");
}

enum {
    FLOOD = 100000
};

static void flood(const void *name)
{
    shmq_writer *w = open_writer(name);
    for (uint64_t i = 1; i <= FLOOD; i++)
        assert_ok(send_pattern(w, i % 400, i, PATIENCE));
    assert_ok(shmq_writer_complete(w, NULL));
}

static void a_racing_reader_gets_whole_messages_in_order_and_the_rest_are_counted(void **state)
{
    for (size_t i = 0; i < COUNT_OF(dropping_modes); i++) {
        struct ends c = open_dropping(dropping_modes[i]);
        pid_t writer = child_start(flood, c.name);
        uint64_t received = 0;
        shmq_msg msg;
        for (uint64_t last = 0; shmq_recv(c.r, &msg, PATIENCE) == SHMQ_OK; last = msg.tag) {
            assert_true(msg.tag > last && has_pattern(msg.data, msg.size, msg.tag));
            assert_ok(shmq_ack(c.r, &msg));
            received++;
        }
        child_join(writer);
        assert_int_equal(status_of(c.name)->acked, received);
        assert_int_equal(status_of(c.name)->dropped, FLOOD - received);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(wait_blocks_until_there_is_room),
        TEST(drop_write_drops_the_incoming_message),
        TEST(drop_newest_drops_the_last_queued),
        TEST(drop_oldest_drops_the_first_queued),
        TEST(dropping_goes_on_for_ever_with_no_reader),
        TEST(as_many_are_dropped_as_the_memory_needs),
        TEST(when_no_victim_would_make_room_only_the_incoming_message_goes),
        TEST(a_message_that_was_delivered_before_is_never_dropped),
        TEST(a_batch_marks_what_was_dropped_on_arrival),
        TEST(a_commit_drops_as_a_send_does),
        TEST(a_dropping_channel_still_refuses_what_is_too_big_or_too_late),
        TEST(a_racing_reader_gets_whole_messages_in_order_and_the_rest_are_counted),
    };
    return RUN_TESTS(tests);
}
