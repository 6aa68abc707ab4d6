/* shmq_stat(): what it shows, and that it only looks. */
#include "support/peers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void a_new_channel_is_open_and_empty(void **state)
{
    const shmq_status *status = status_of(new_channel(NULL));
    assert_int_equal(status->state, SHMQ_STATE_OPEN);
    assert_int_equal(status->owner_uid, geteuid());
    assert_int_equal(status->reserved + status->queued + status->leased + status->dead, 0);
    assert_int_equal(status->sent + status->acked + status->crashes + status->damaged, 0);
    assert_int_equal(status->oldest_queued_ns + status->oldest_lease_ns, 0);
    assert_int_equal(status->participant_count + status->crash_count + status->message_count, 0);
}

/* Leaves message 1 acked, 2 dead, 3 leased and 4 queued, and one reservation. */
static struct ends open_with_one_of_each(void)
{
    struct ends c = open_ends(NULL);
    shmq_buffer buffer;
    assert_ok(shmq_reserve(c.w, 200, &buffer, SHMQ_NOWAIT));
    send_words(c.w, "acked dead leased");
    assert_ok(send_pattern(c.w, 1000, 7, SHMQ_NOWAIT));
    shmq_msg msg = take(c.r, "acked");
    assert_ok(shmq_ack(c.r, &msg));
    msg = take(c.r, "dead");
    assert_ok(shmq_dead_letter(c.r, &msg, "bad"));
    msg = take(c.r, "leased");
    assert_ok(shmq_annotate(c.r, &msg, "working"));
    return c;
}

static void each_message_is_counted_in_exactly_one_state(void **state)
{
    shmq_status *status;
    assert_ok(shmq_stat(open_with_one_of_each().name, 0, &status));
    shmq_status seen = *status;
    shmq_status_free(status);
    assert_int_equal(seen.sent, 4);
    assert_int_equal(seen.acked, 1);
    assert_int_equal(seen.dead, 1);
    assert_int_equal(seen.leased, 1);
    assert_int_equal(seen.queued, 1);
    assert_int_equal(seen.reserved, 1);
    assert_int_equal(seen.memory_used, 256 + 1024);
    assert_int_equal(seen.message_count, 0);
}

static void messages_are_listed_by_id_with_reservations_last(void **state)
{
    const shmq_status *status = status_of(open_with_one_of_each().name);
    static const shmq_message_info expected[] = {
        {.id = 2, .state = SHMQ_MESSAGE_DEAD, .size = 4, .deliveries = 1, .note = "bad"},
        {.id = 3, .state = SHMQ_MESSAGE_LEASED, .size = 6, .deliveries = 1, .note = "working"},
        {.id = 4, .state = SHMQ_MESSAGE_QUEUED, .size = 1000, .tag = 7},
        {.id = 0, .state = SHMQ_MESSAGE_RESERVED, .size = 200},
    };
    assert_int_equal(status->message_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const shmq_message_info *info = &status->messages[i];
        assert_int_equal(info->id, expected[i].id);
        assert_int_equal(info->state, expected[i].state);
        assert_int_equal(info->size, expected[i].size);
        assert_int_equal(info->tag, expected[i].tag);
        assert_int_equal(info->deliveries, expected[i].deliveries);
        assert_string_equal(info->note, expected[i].note);
        assert_int_equal(info->owner_pid, i % 2 ? getpid() : 0);
        assert_int_equal(info->sender_pid, getpid());
    }
    assert_int_equal(status->messages[1].preview_size, 6);
    assert_memory_equal(status->messages[1].preview, "leased", 6);
    assert_int_equal(status->messages[2].preview_size, SHMQ_PREVIEW_MAX);
    assert_true(has_pattern(status->messages[2].preview, SHMQ_PREVIEW_MAX, 7));
}

static void a_reused_slot_shows_no_old_note(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1, .spare_slots = 1));
    for (int i = 0; i < 6; i++) {
        send_words(c.w, "a");
        shmq_msg msg = take(c.r, "a");
        assert_string_equal(status_of(c.name)->messages[0].note, "");
        assert_ok(shmq_annotate(c.r, &msg, "old"));
        assert_ok(shmq_ack(c.r, &msg));
    }
}

static void ages_count_from_the_send_and_from_the_receive(void **state)
{
    int64_t start_ns = now_ns() - SHMQ_MS(20); /* the channel's clock is coarse */
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b");
    sleep_ns(SHMQ_MS(80));
    take(c.r, "a");
    sleep_ns(SHMQ_MS(40));
    const shmq_status *status = status_of(c.name);
    assert_in_range(status->oldest_queued_ns, SHMQ_MS(100), now_ns() - start_ns);
    assert_in_range(status->oldest_lease_ns, SHMQ_MS(20), status->oldest_queued_ns - SHMQ_MS(60));
    assert_int_equal(status->messages[0].held_ns, status->oldest_lease_ns);
    assert_int_equal(status->messages[1].age_ns, status->oldest_queued_ns);
    assert_int_equal(status->participants[1].oldest_held_ns, status->oldest_lease_ns);
}

static void a_crash_shows_before_and_after_its_recovery(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a b");
    pid_t reader = child_start_holding(hold_all, c.name);
    const shmq_participant *entry = participant_of(c.name, reader);
    assert_true(entry->alive);
    assert_int_equal(entry->role, SHMQ_ROLE_READER);
    assert_int_equal(entry->holding, 2);
    assert_contains(entry->command, program_invocation_short_name);
    assert_int_equal(status_of(c.name)->orphaned, 0);

    child_kill(reader);
    assert_false(participant_of(c.name, reader)->alive);
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->orphaned, 2);
    assert_int_equal(status->leased, 2);
    assert_int_equal(status->crashes, 1);
    assert_true(status->messages[0].holder_crashed);

    drain(c.name, NULL);
    assert_null(participant_of(c.name, reader));
    status = status_of(c.name);
    assert_int_equal(status->orphaned, 0);
    assert_int_equal(status->crashes, 1);
    assert_int_equal(status->crash_count, 1);
    assert_int_equal(status->recent_crashes[0].pid, reader);
    assert_int_equal(status->recent_crashes[0].holding, 2);
    assert_true(status->messages[0].holder_crashed);
    assert_false(status->messages[0].sender_crashed);
}

static void the_last_eight_crashes_are_kept_newest_first(void **state)
{
    const char *name = new_channel(NULL);
    pid_t pids[11];
    for (size_t i = 0; i < COUNT_OF(pids); i++)
        pids[i] = child_crash(hold_reservation, name);
    drain(name, NULL);
    const shmq_status *status = status_of(name);
    assert_int_equal(status->crashes, 11);
    assert_int_equal(status->crash_count, 8);
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(status->recent_crashes[i].pid, pids[10 - i]);
}

static void a_wait_that_has_ended_no_longer_shows(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &msg, SHMQ_MS(5)));
    send_words(c.w, "a");
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(c.w, "b", 1, SHMQ_MS(5)));
    assert_int_equal(waiting_for(c.name, SHMQ_WAITING_NOT), 2);
}

static void looking_changes_no_byte_even_when_there_is_much_to_repair(void **state)
{
    skip_if_emulated("robust futexes");
    struct ends c = open_with_one_of_each();
    child_crash(hold_one, c.name);
    child_kill(stopped_with_lock(c.name, SHMQ_ROLE_WRITER));

    size_t size = status_of(c.name)->segment_bytes;
    char *before = shared_memory(size);
    char *after = shared_memory(size);
    int fd = open(segment_path(c.name), O_RDONLY | O_CLOEXEC);
    assert_int_equal(pread(fd, before, size, 0), size);
    assert_true(status_of(c.name)->needs_repair);
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL | SHMQ_DRAIN_DRY_RUN));
    assert_int_equal(pread(fd, after, size, 0), size);
    close(fd);
    assert_int_equal(memcmp(before, after, size), 0);
}

static void pass_messages(const void *name)
{
    shmq_writer *w = open_writer(name);
    shmq_reader *r = open_reader(name);
    for (uint64_t n = 0;; n++) {
        shmq_msg msg;
        assert_ok(send_pattern(w, n % 300, n, PATIENCE));
        assert_ok(shmq_recv(r, &msg, PATIENCE));
        assert_ok(shmq_ack(r, &msg));
    }
}

static void under_traffic_nothing_looks_damaged_crashed_or_negative(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = 4, .spare_slots = 4));
    child_start(pass_messages, name);
    WAIT_UNTIL(status_of(name)->sent > 0);
    for (int i = 0; i < 500; i++) {
        const shmq_status *status = status_of(name);
        assert_int_equal(status->damaged + status->crashes + status->orphaned, 0);
        assert_true(status->acked <= status->sent);
        assert_true(status->oldest_queued_ns >= 0 && status->oldest_lease_ns >= 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_new_channel_is_open_and_empty),
        TEST(each_message_is_counted_in_exactly_one_state),
        TEST(messages_are_listed_by_id_with_reservations_last),
        TEST(a_reused_slot_shows_no_old_note),
        TEST(ages_count_from_the_send_and_from_the_receive),
        TEST(a_crash_shows_before_and_after_its_recovery),
        TEST(the_last_eight_crashes_are_kept_newest_first),
        TEST(a_wait_that_has_ended_no_longer_shows),
        TEST(looking_changes_no_byte_even_when_there_is_much_to_repair),
        TEST(under_traffic_nothing_looks_damaged_crashed_or_negative),
    };
    return RUN_TESTS(tests);
}
