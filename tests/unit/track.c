/* The calls for relays: identity, room, and what became of a message. */
#include "support/channel.h"

static shmq_ticket send_tracked(shmq_writer *w)
{
    shmq_buffer buffer;
    shmq_ticket ticket;
    assert_ok(shmq_reserve(w, 1, &buffer, PATIENCE));
    *(char *)buffer.data = 'x';
    assert_ok(shmq_commit_tracked(w, &buffer, &ticket, PATIENCE));
    return ticket;
}

static shmq_outcome outcome_of(shmq_writer *w, shmq_ticket *ticket)
{
    shmq_outcome outcome;
    assert_ok(shmq_track(w, ticket, &outcome));
    return outcome;
}

#define assert_fate(w, ticket, expected) assert_int_equal(outcome_of(w, ticket).fate, expected)

static void identity_is_shared_by_handles_and_new_for_a_recreated_channel(void **state)
{
    struct ends e = open_ends(NULL);
    assert_int_equal(shmq_writer_identity(e.w), shmq_reader_identity(e.r));
    assert_int_equal(status_of(e.name)->identity, shmq_reader_identity(e.r));
    assert_ok(shmq_unlink(e.name));
    assert_ok(shmq_create(e.name, NULL));
    assert_int_not_equal(shmq_writer_identity(open_writer(e.name)), shmq_writer_identity(e.w));
}

static void room_counts_what_is_queued_and_tells_of_the_end(void **state)
{
    struct ends e = open_ends(CONFIG(.capacity = 3));
    uint64_t places;
    send_words(e.w, "a b");
    shmq_msg msg = take(e.r, "a");
    assert_ok(shmq_room(e.w, &places));
    assert_int_equal(places, 2);
    send_words(e.w, "c d");
    assert_ok(shmq_release(e.r, &msg));
    assert_ok(shmq_room(e.w, &places));
    assert_int_equal(places, 0);
    assert_ok(shmq_complete(e.name, NULL));
    assert_rc(SHMQ_ECLOSED, shmq_room(e.w, &places));
}

static void a_ticket_follows_its_message_and_outlives_its_writer(void **state)
{
    struct ends e = open_ends(NULL);
    shmq_ticket ticket = send_tracked(e.w);
    close_writer(e.w);
    shmq_writer *w = open_writer(e.name);
    assert_fate(w, &ticket, SHMQ_FATE_QUEUED);
    shmq_msg msg = take(e.r, "x");
    assert_fate(w, &ticket, SHMQ_FATE_LEASED);
    assert_ok(shmq_dead_letter(e.r, &msg, "no good"));
    shmq_outcome outcome = outcome_of(w, &ticket);
    assert_int_equal(outcome.fate, SHMQ_FATE_DEAD);
    assert_int_equal(outcome.deliveries, 1);
    assert_string_equal(outcome.reason, "no good");
    drain(e.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE_DEAD));
    assert_delivers(e.r, "x");
    assert_fate(w, &ticket, SHMQ_FATE_ACKED);
}

static void acked_and_drained_are_told_apart_after_their_slots_are_reused(void **state)
{
    struct ends e = open_ends(CONFIG(.capacity = 2, .spare_slots = 1));
    shmq_ticket acked = send_tracked(e.w);
    assert_delivers(e.r, "x");
    shmq_ticket drained = send_tracked(e.w);
    drain(e.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL));
    for (int i = 0; i < 6; i++) {
        assert_fate(e.w, &acked, SHMQ_FATE_ACKED);
        assert_fate(e.w, &drained, SHMQ_FATE_DRAINED);
        send_words(e.w, "y");
        assert_delivers(e.r, "y");
    }
}

static void annotate_every_slot(struct ends e)
{
    for (int i = 0; i < 2; i++) {
        send_words(e.w, "y");
        shmq_msg msg = take(e.r, "y");
        assert_ok(shmq_annotate(e.r, &msg, "busy"));
        assert_ok(shmq_ack(e.r, &msg));
    }
}

static void a_later_note_never_makes_a_drained_message_seem_acked(void **state)
{
    struct ends e = open_ends(CONFIG(.capacity = 1, .spare_slots = 1));
    shmq_ticket drained = send_tracked(e.w);
    drain(e.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL));
    shmq_ticket acked = send_tracked(e.w);
    assert_delivers(e.r, "x");
    annotate_every_slot(e);
    assert_fate(e.w, &drained, SHMQ_FATE_UNKNOWN);
    assert_fate(e.w, &acked, SHMQ_FATE_ACKED);
}

static void purge_frees_one_dead_letter_and_nothing_else(void **state)
{
    struct ends e = open_ends(NULL);
    shmq_ticket ticket = send_tracked(e.w);
    send_words(e.w, "other");
    assert_rc(SHMQ_ESTALE, shmq_purge(e.w, &ticket));
    shmq_msg msgs[] = {take(e.r, "x"), take(e.r, "other")};
    for (size_t i = 0; i < COUNT_OF(msgs); i++)
        assert_ok(shmq_dead_letter(e.r, &msgs[i], NULL));
    assert_ok(shmq_purge(e.w, &ticket));
    assert_rc(SHMQ_ESTALE, shmq_purge(e.w, &ticket));
    assert_fate(e.w, &ticket, SHMQ_FATE_DRAINED);
    const shmq_status *status = status_of(e.name);
    assert_int_equal(status->dead, 1);
    assert_int_equal(status->drained, 1);
    assert_int_equal(status->acked, 0);
}

static void what_cannot_be_tracked_is_refused(void **state)
{
    const shmq_config *configs[] = {CONFIG(.capacity = 0),
                                    CONFIG(.full_mode = SHMQ_FULL_DROP_OLDEST)};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        shmq_writer *w = open_writer(new_channel(configs[i]));
        shmq_buffer buffer;
        shmq_ticket ticket = {0};
        assert_ok(shmq_reserve(w, 1, &buffer, SHMQ_NOWAIT));
        assert_rc(SHMQ_EINVAL, shmq_commit_tracked(w, &buffer, &ticket, SHMQ_NOWAIT));
        assert_rc(SHMQ_EINVAL, shmq_track(w, &ticket, &(shmq_outcome){0}));
        assert_rc(SHMQ_EINVAL, shmq_purge(w, &(shmq_ticket){.id = 1, .slot_ = UINT32_MAX}));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(identity_is_shared_by_handles_and_new_for_a_recreated_channel),
        TEST(room_counts_what_is_queued_and_tells_of_the_end),
        TEST(a_ticket_follows_its_message_and_outlives_its_writer),
        TEST(acked_and_drained_are_told_apart_after_their_slots_are_reused),
        TEST(a_later_note_never_makes_a_drained_message_seem_acked),
        TEST(purge_frees_one_dead_letter_and_nothing_else),
        TEST(what_cannot_be_tracked_is_refused),
    };
    return RUN_TESTS(tests);
}
