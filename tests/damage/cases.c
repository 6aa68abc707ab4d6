/* Particular damage that once stalled a channel, or cost messages that could have been saved. */
#include "channel/index/order.h"
#include "channel/state/slot.h"
#include "support/channel.h"
#include "support/simulation.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LONG_ENOUGH SHMQ_MS(5000) /* simulated */

static void release_view(void *view)
{
    channel_close(view);
}

static struct channel *view_of(const char *name)
{
    struct channel *view = shared_memory(sizeof *view);
    assert_ok(channel_open(name, SEGMENT_WRITE, view));
    return defer(release_view, view);
}

static void a_lock_held_by_no_attached_thread_is_damage(void **state)
{
    /* This very thread, which would wait for itself; a live stranger; and nobody. */
    const pid_t holders[] = {gettid(), getppid(), 0x3ffffff0};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        struct ends c = open_ends(NULL);
        struct shared *shared = view_of(c.name)->shared;
        shared->writers.lock.mutex.__data.__lock = holders[i];
        shared->readers.lock.mutex.__data.__lock = holders[i];
        shmq_msg msg;
        assert_rc(SHMQ_ECORRUPT, shmq_send(c.w, "a", 1, LONG_ENOUGH));
        assert_rc(SHMQ_ECORRUPT, shmq_recv(c.r, &msg, LONG_ENOUGH));
        assert_contains(shmq_last_error(), "shmq-drain --all --print");
    }
}

static void *name_self_as_holder(void *view)
{
    ((struct channel *)view)->shared->writers.lock.mutex.__data.__lock = gettid();
    child_hold();
    return NULL;
}

static void attach_and_hold_in_a_thread(const void *name)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, name_self_as_holder, view_of(name)), 0);
    pthread_join(thread, NULL);
}

static void attach_and_hold(const void *name)
{
    view_of(name);
    child_hold();
}

static void a_lock_held_by_any_thread_of_an_attached_process_is_not(void **state)
{
    const char *name = new_channel(NULL);
    child_start_holding(attach_and_hold, name);
    shmq_writer *w = open_writer(name);
    child_start_holding(attach_and_hold, name);
    child_start_holding(attach_and_hold_in_a_thread, name);
    child_start_holding(attach_and_hold, name);
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(w, "a", 1, LONG_ENOUGH));
}

static void hold_and_stay_busy(const void *name)
{
    view_of(name)->shared->writers.lock.mutex.__data.__lock = gettid();
    for (;;)
        sched_yield();
}

static void a_holder_that_wants_a_core_is_given_longer_than_a_stopped_one(void **state)
{
    const char *name = new_channel(NULL);
    struct channel *view = view_of(name);
    pid_t holder = child_start(hold_and_stay_busy, name);
    while (!lock_holder(&view->shared->writers.lock, &view->segment))
        sched_yield();
    int64_t began_ns = now_ns();
    assert_rc(SHMQ_EBUSY, shmq_complete(name, NULL));
    assert_in_range(now_ns() - began_ns, SHMQ_MS(30000), SHMQ_MS(31000));

    child_stop(holder);
    began_ns = now_ns();
    assert_rc(SHMQ_EBUSY, shmq_complete(name, NULL));
    assert_in_range(now_ns() - began_ns, SHMQ_MS(1000), SHMQ_MS(1100));
}

static void a_waiting_reader_finds_what_the_order_ring_lost(void **state)
{
    struct ends c = open_ends(NULL);
    struct channel *view = view_of(c.name);
    send_words(c.w, "a b");
    *order_entry(view, view->shared->readers.head) = 0;
    take(c.r, "a");
    take(c.r, "b");

    send_words(c.w, "c");
    view->shared->readers.head++;
    take(c.r, "c");
}

static void the_end_does_not_come_before_what_the_retry_heap_lost(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    shmq_msg msg = take(c.r, "a");
    assert_ok(shmq_release(c.r, &msg));
    assert_ok(shmq_writer_complete(c.w, NULL));
    view_of(c.name)->shared->status.retries = 0;
    assert_delivers(c.r, "a");
    assert_rc(SHMQ_ECLOSED, shmq_recv(c.r, &msg, SHMQ_NOWAIT));
}

static void a_writer_is_not_held_up_by_a_queue_that_only_seems_full(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 2));
    view_of(c.name)->shared->writers.tail += 2;
    assert_ok(shmq_send(c.w, "a", 1, LONG_ENOUGH));
    assert_delivers(c.r, "a");
}

static void an_offer_that_seems_outlived_does_not_trap_its_reader(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 0));
    shmq_buffer buffer;
    assert_ok(shmq_reserve(c.w, 1, &buffer, SHMQ_NOWAIT));
    *(char *)buffer.data = 'a';
    *(_Atomic uint64_t *)&view_of(c.name)->slots[buffer.slot_].word =
        word_next(buffer.receipt_, SLOT_OFFERED, FLAG_SCHEDULED, word_owner(buffer.receipt_), 0);
    assert_delivers(c.r, "a");
}

static char saved[64];

static int save_first_letter(void *context, const shmq_msg *msg, const char *note)
{
    if (msg)
        strncat(saved, msg->data, 1);
    return 0;
}

static int save_all(const char *name)
{
    saved[0] = '\0';
    return shmq_drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL, .save = save_first_letter),
                      NULL);
}

static void a_damaged_slots_bytes_are_saved_before_it_is_freed(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b c d");
    struct slot *slots = view_of(c.name)->slots;
    *(_Atomic uint64_t *)&slots[1].word |= SLOT_INVALID;
    slots[2].size = UINT32_MAX;
    assert_ok(save_all(c.name));
    assert_string_equal(saved, "abd");
    send_words(c.w, "e");
    assert_delivers(c.r, "e");
}

static void a_free_record_that_seems_to_hold_a_slot_keeps_nobody_out(void **state)
{
    const char *name = new_channel(NULL);
    view_of(name)->marks[0] = 0xff;
    send_words(open_writer(name), "a");
    assert_delivers(open_reader(name), "a");
}

static void messages_are_saved_when_the_whole_first_page_is_gone(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b");
    memset(view_of(c.name)->shared, 'x', 4096);
    assert_rc(SHMQ_ECORRUPT, save_all(c.name));
    assert_string_equal(saved, "ab");
    assert_contains(shmq_last_error(), "2 messages were saved");
}

static void what_is_left_of_a_truncated_segment_is_saved(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = 4, .spare_slots = 1));
    shmq_writer *w = open_writer(name);
    send_words(w, "a");
    for (char large[8192] = "b"; large[0] <= 'c'; large[0]++)
        assert_ok(shmq_send(w, large, sizeof large, SHMQ_NOWAIT));
    close_writer(w);
    const struct channel *view = view_of(name);
    off_t arena = (char *)view->arena - (char *)view->shared;
    off_t slots = (char *)view->slots - (char *)view->shared;

    const struct {
        off_t size;
        const char *saved;
    } cuts[] = {{arena + 16384, "abc"},
                {arena + 16383, "ab"},
                {arena, "a"},
                {slots + 192, "a"},
                {slots + 191, ""},
                {8192, ""},
                {100, ""},
                {0, ""}};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        assert_int_equal(truncate(segment_path(name), cuts[i].size), 0);
        assert_rc(SHMQ_ECORRUPT, save_all(name));
        assert_string_equal(saved, cuts[i].saved);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lock_held_by_no_attached_thread_is_damage),
        TEST(a_lock_held_by_any_thread_of_an_attached_process_is_not),
        TEST(a_holder_that_wants_a_core_is_given_longer_than_a_stopped_one),
        TEST(a_waiting_reader_finds_what_the_order_ring_lost),
        TEST(the_end_does_not_come_before_what_the_retry_heap_lost),
        TEST(a_writer_is_not_held_up_by_a_queue_that_only_seems_full),
        TEST(an_offer_that_seems_outlived_does_not_trap_its_reader),
        TEST(a_damaged_slots_bytes_are_saved_before_it_is_freed),
        TEST(a_free_record_that_seems_to_hold_a_slot_keeps_nobody_out),
        TEST(messages_are_saved_when_the_whole_first_page_is_gone),
        TEST(what_is_left_of_a_truncated_segment_is_saved),
    };
    return RUN_TESTS(tests);
}
