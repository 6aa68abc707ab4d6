/* shmq_drain(): each flag, dry runs, and saving what is freed. */
#include "support/peers.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void send_and_hold(const void *name)
{
    shmq_writer *w = open_writer(name);
    shmq_buffer buffer;
    send_words(w, "orphan");
    assert_ok(shmq_reserve(w, 1000, &buffer, SHMQ_NOWAIT));
    child_hold();
}

/*
 * A channel with these messages, on which nothing has been recovered yet:
 *   1 dead     a dead letter            4 queued   from a live writer
 *   2 live     leased to this process   5 orphan   from a crashed writer, with its reservation
 *   3 lost     leased to a crashed reader
 */
static struct ends open_wreck(void)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "dead live lost queued");
    shmq_msg msg = take(c.r, "dead");
    assert_ok(shmq_dead_letter(c.r, &msg, "why"));
    take(c.r, "live");
    pid_t reader = child_start_holding(hold_one, c.name);
    child_crash(send_and_hold, c.name);
    child_kill(reader);
    return c;
}

/* Drains the wreck, after checking that a dry run foretells the same. */
static shmq_drain_report drain_wreck(shmq_drain_options *options, bool recovered, const char *left)
{
    struct ends c = open_wreck();
    if (recovered)
        open_writer(c.name);
    shmq_drain_options dry = *options;
    dry.flags |= SHMQ_DRAIN_DRY_RUN;
    shmq_drain_report foretold = drain(c.name, &dry);
    shmq_drain_report report = drain(c.name, options);
    assert_memory_equal(&foretold, &report, sizeof report);

    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->drained, report.freed);
    assert_int_equal(status->acked + status->orphaned + status->reserved, 0);
    assert_int_equal(status->queued + status->leased + status->dead + status->drained, 5);
    assert_delivers(open_reader(c.name), left);
    return report;
}

static void with_no_flags_it_recovers_and_frees_no_message(void **state)
{
    shmq_drain_report report = drain_wreck(DRAIN_OPTIONS(), false, "lost queued orphan");
    assert_int_equal(report.crashed, 2);
    assert_int_equal(report.requeued, 1);
    assert_int_equal(report.reservations_freed, 1);
    assert_int_equal(report.freed + report.revoked + report.dead_lettered, 0);
}

static void discard_frees_crashed_readers_leases_even_if_already_requeued(void **state)
{
    for (int recovered = 0; recovered < 2; recovered++) {
        shmq_drain_report report =
            drain_wreck(DRAIN_OPTIONS(.flags = SHMQ_DRAIN_DISCARD), recovered, "queued orphan");
        assert_int_equal(report.freed, 1);
        assert_int_equal(report.freed_bytes, strlen("lost"));
        assert_int_equal(report.requeued, 0);
    }
}

static void from_crashed_frees_crashed_writers_messages_even_after_recovery(void **state)
{
    for (int recovered = 0; recovered < 2; recovered++) {
        shmq_drain_options *options = DRAIN_OPTIONS(.flags = SHMQ_DRAIN_FROM_CRASHED);
        assert_int_equal(drain_wreck(options, recovered, "lost queued").freed, 1);
    }
}

static void from_crashed_spares_a_writer_that_closed(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "kept");
    close_writer(c.w);
    child_crash(send_and_hold, c.name);
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_FROM_CRASHED));
    assert_delivers(c.r, "kept");
}

static void discard_spares_a_message_whose_latest_holder_did_not_crash(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_crash(hold_one, c.name);
    shmq_msg msg = take(c.r, "a");
    assert_ok(shmq_nack(c.r, &msg, 0, NULL));
    assert_int_equal(drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_DISCARD)).freed, 0);
}

static void all_frees_all_that_no_live_process_holds(void **state)
{
    assert_int_equal(drain_wreck(DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL), false, "").freed, 4);
}

static void purge_dead_frees_the_dead_letters_alone(void **state)
{
    shmq_drain_options *options = DRAIN_OPTIONS(.flags = SHMQ_DRAIN_PURGE_DEAD);
    assert_int_equal(drain_wreck(options, false, "lost queued orphan").freed, 1);
}

static void requeue_dead_queues_them_again(void **state)
{
    shmq_drain_options *options = DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE_DEAD);
    assert_int_equal(drain_wreck(options, false, "dead lost queued orphan").dead_requeued, 1);
}

static void a_requeued_dead_letter_starts_its_deliveries_again_even_after_the_end(void **state)
{
    struct ends c = open_ends(CONFIG(.max_deliveries = 1));
    send_words(c.w, "a");
    assert_ok(shmq_complete(c.name, NULL));
    child_crash(hold_one, c.name);
    assert_int_equal(drain(c.name, NULL).dead_lettered, 1);
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE_DEAD));
    assert_int_equal(take(c.r, "a").deliveries, 1);
}

static void requeue_takes_the_live_leases_that_match_all_it_is_given(void **state)
{
    const struct {
        uint64_t id;
        int64_t pid;
        int64_t older_than_ns;
        bool matches;
    } cases[] = {
        {2, 0, -1, true},          {4, 0, -1, false},        {0, getpid(), -1, true},
        {0, getppid(), -1, false}, {0, 0, 0, true},          {0, 0, PATIENCE, false},
        {2, getpid(), 0, true},    {2, getppid(), 0, false}, {2, getpid(), PATIENCE, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        shmq_drain_options *options =
            DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE, .id = cases[i].id, .pid = cases[i].pid,
                          .older_than_ns = cases[i].older_than_ns);
        const char *left = cases[i].matches ? "live lost queued orphan" : "lost queued orphan";
        assert_int_equal(drain_wreck(options, false, left).revoked, cases[i].matches);
    }
}

static void it_repairs_a_lock_and_says_so(void **state)
{
    skip_if_emulated("robust futexes");
    const char *name = new_channel(NULL);
    child_kill(stopped_with_lock(name, SHMQ_ROLE_WRITER));
    assert_in_range(drain(name, NULL).locks_repaired, 1, 2);
    assert_int_equal(drain(name, NULL).locks_repaired, 0);
}

static void the_room_that_it_frees_goes_to_a_waiting_writer(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1));
    send_words(c.w, "a");
    pid_t writer = blocked_writer(c.name, 0, SHMQ_WAITING_CAPACITY, SHMQ_OK);
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL));
    child_join(writer);
    assert_int_equal(take(c.r, "").id, 2);
}

struct saver {
    struct ends c;
    char seen[128];
    int calls;
    int fail_at;
    void (*meanwhile)(struct ends c);
};

static int save(void *context, const shmq_msg *msg, const char *note)
{
    struct saver *saver = context;
    char *end = strchr(saver->seen, '\0');
    assert_int_equal(status_of(saver->c.name)->drained, 0);
    if (msg)
        snprintf(end, 32, "%.*s(%s) ", (int)msg->size, (const char *)msg->data,
                 msg->id == 1 ? note : "");
    else if (saver->meanwhile)
        saver->meanwhile(saver->c);
    return ++saver->calls == saver->fail_at ? 42 : 0;
}

#define SAVE_ALL(saver) DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL, .save = save, .context = (saver))

static void save_is_shown_each_message_by_id_before_any_is_freed(void **state)
{
    struct saver saver = {.c = open_wreck()};
    assert_int_equal(drain(saver.c.name, SAVE_ALL(&saver)).freed, 4);
    assert_string_equal(saver.seen, "dead(why) lost() queued() orphan() ");
    assert_int_equal(saver.calls, 5);
}

static void a_save_that_fails_at_any_call_changes_nothing(void **state)
{
    for (int fail_at = 1; fail_at <= 5; fail_at++) {
        struct saver saver = {.c = open_wreck(), .fail_at = fail_at};
        assert_rc(42, shmq_drain(saver.c.name, SAVE_ALL(&saver), NULL));
        assert_int_equal(saver.calls, fail_at);
        assert_int_equal(status_of(saver.c.name)->orphaned, 2);
        assert_delivers(open_reader(saver.c.name), "lost queued orphan");
    }
}

static void take_one_and_send_one(struct ends c)
{
    take(c.r, "a");
    send_words(c.w, "unseen");
}

static void only_what_save_was_shown_is_freed(void **state)
{
    struct saver saver = {.c = open_ends(NULL), .meanwhile = take_one_and_send_one};
    send_words(saver.c.w, "a b");
    shmq_drain_report report = drain(saver.c.name, SAVE_ALL(&saver));
    assert_int_equal(report.freed, 1);
    assert_int_equal(report.escaped, 1);
    assert_delivers(saver.c.r, "unseen");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(with_no_flags_it_recovers_and_frees_no_message),
        TEST(discard_frees_crashed_readers_leases_even_if_already_requeued),
        TEST(from_crashed_frees_crashed_writers_messages_even_after_recovery),
        TEST(from_crashed_spares_a_writer_that_closed),
        TEST(discard_spares_a_message_whose_latest_holder_did_not_crash),
        TEST(all_frees_all_that_no_live_process_holds),
        TEST(purge_dead_frees_the_dead_letters_alone),
        TEST(requeue_dead_queues_them_again),
        TEST(a_requeued_dead_letter_starts_its_deliveries_again_even_after_the_end),
        TEST(requeue_takes_the_live_leases_that_match_all_it_is_given),
        TEST(it_repairs_a_lock_and_says_so),
        TEST(the_room_that_it_frees_goes_to_a_waiting_writer),
        TEST(save_is_shown_each_message_by_id_before_any_is_freed),
        TEST(a_save_that_fails_at_any_call_changes_nothing),
        TEST(only_what_save_was_shown_is_freed),
    };
    return RUN_TESTS(tests);
}
