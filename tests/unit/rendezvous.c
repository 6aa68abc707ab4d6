/* Capacity 0: a send succeeds only when a reader takes the message. */
#include "support/peers.h"

#include <stdatomic.h>

static struct ends open_rendezvous(void)
{
    return open_ends(CONFIG(.capacity = 0));
}

static void a_send_that_times_out_delivers_and_counts_nothing(void **state)
{
    struct ends c = open_rendezvous();
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(c.w, "a", 1, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, 1000, 0, SHMQ_MS(10)));
    assert_delivers(c.r, "");
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->sent + status->acked + status->reserved + status->memory_used, 0);
}

static void a_send_returns_when_the_message_is_taken_without_waiting_for_the_ack(void **state)
{
    struct ends c = open_rendezvous();
    pid_t writer = blocked_writer(c.name, 1000, SHMQ_WAITING_READER, SHMQ_OK);
    shmq_msg msg;
    assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
    child_join(writer);
    assert_int_equal(msg.id, 1);
    assert_true(has_pattern(msg.data, 1000, 1000));
    assert_ok(shmq_ack(c.r, &msg));
}

static void a_send_without_waiting_reaches_a_reader_that_waits(void **state)
{
    struct ends c = open_rendezvous();
    pid_t reader = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
    WAIT_UNTIL(shmq_send(c.w, "a", 1, SHMQ_NOWAIT) == SHMQ_OK);
    child_join(reader);
    assert_int_equal(status_of(c.name)->sent, 1);
}

static void a_failed_commit_keeps_its_reservation(void **state)
{
    struct ends c = open_rendezvous();
    shmq_buffer buffer;
    assert_ok(shmq_reserve(c.w, 1000, &buffer, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_commit(c.w, &buffer, SHMQ_MS(5)));
    assert_delivers(c.r, "");
    pid_t reader = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
    assert_ok(shmq_commit(c.w, &buffer, PATIENCE));
    child_join(reader);
}

static void a_taken_message_is_redelivered_like_any_other(void **state)
{
    struct ends c = open_rendezvous();
    pid_t writer = blocked_writer(c.name, 0, SHMQ_WAITING_READER, SHMQ_OK);
    child_crash(hold_one, c.name);
    child_join(writer);
    assert_int_equal(take(c.r, "").deliveries, 2);
}

static void completion_turns_a_waiting_sender_away(void **state)
{
    struct ends c = open_rendezvous();
    pid_t writer = blocked_writer(c.name, 1, SHMQ_WAITING_READER, SHMQ_ECLOSED);
    assert_ok(shmq_complete(c.name, NULL));
    child_join(writer);
    shmq_msg msg;
    assert_rc(SHMQ_ECLOSED, shmq_recv(c.r, &msg, PATIENCE));
}

static void a_dead_senders_offer_does_not_block_others(void **state)
{
    struct ends c = open_rendezvous();
    child_kill(blocked_writer(c.name, 1, SHMQ_WAITING_READER, SHMQ_OK));
    pid_t writer = blocked_writer(c.name, 0, SHMQ_WAITING_READER, SHMQ_OK);
    take(c.r, "");
    child_join(writer);
}

enum {
    RACERS = 3,
    OFFERS = 1500
};

struct race {
    const char *name;
    _Atomic size_t next;
    bool succeeded[RACERS * OFFERS];
};
static struct race *race;

static void offer_briefly(const void *unused)
{
    shmq_writer *w = open_writer(race->name);
    for (int i = 0; i < OFFERS; i++) {
        size_t n = race->next++;
        int rc = shmq_send_tagged(w, "", 0, n, 1 + n % 100 * 1000);
        assert_true(rc == SHMQ_OK || rc == SHMQ_ETIMEDOUT);
        race->succeeded[n] = rc == SHMQ_OK;
    }
    close_writer(w);
}

static void offer_and_withdraw(const void *name)
{
    shmq_writer *w = open_writer(name);
    for (int i = 0; i < 100000; i++)
        shmq_send(w, "a", 1, 1);
    close_writer(w);
}

static void an_offer_withdrawn_under_a_receive_leaves_its_output_alone(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = 0, .writers = 1));
    shmq_reader *r = open_reader(name);
    pid_t writer = child_start(offer_and_withdraw, name);
    int rc = SHMQ_OK;
    while (rc == SHMQ_OK || rc == SHMQ_ETIMEDOUT) {
        shmq_msg msg = {0};
        rc = shmq_recv(r, &msg, SHMQ_NOWAIT);
        if (rc == SHMQ_OK)
            assert_ok(shmq_ack(r, &msg));
        else
            assert_null(msg.data);
    }
    assert_rc(SHMQ_ECLOSED, rc);
    child_join(writer);
}

static void when_timeouts_race_with_a_reader_exactly_the_successful_sends_arrive(void **state)
{
    race = shared_memory(sizeof *race);
    race->name = new_channel(CONFIG(.capacity = 0, .writers = RACERS));
    shmq_reader *r = open_reader(race->name);
    pid_t writers[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        writers[i] = child_start(offer_briefly, NULL);

    bool arrived[RACERS * OFFERS] = {false};
    uint64_t count = 0;
    for (shmq_msg msg; shmq_recv(r, &msg, PATIENCE) == SHMQ_OK;) {
        assert_false(arrived[msg.tag]);
        arrived[msg.tag] = true;
        assert_int_equal(msg.id, ++count);
        assert_ok(shmq_ack(r, &msg));
        sleep_ns(count % 4 * 20000);
    }
    for (size_t i = 0; i < RACERS; i++)
        child_join(writers[i]);
    assert_memory_equal(arrived, race->succeeded, sizeof arrived);
    assert_int_equal(status_of(race->name)->sent, count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_send_that_times_out_delivers_and_counts_nothing),
        TEST(a_send_returns_when_the_message_is_taken_without_waiting_for_the_ack),
        TEST(a_send_without_waiting_reaches_a_reader_that_waits),
        TEST(a_failed_commit_keeps_its_reservation),
        TEST(a_taken_message_is_redelivered_like_any_other),
        TEST(completion_turns_a_waiting_sender_away),
        TEST(a_dead_senders_offer_does_not_block_others),
        TEST(an_offer_withdrawn_under_a_receive_leaves_its_output_alone),
        TEST(when_timeouts_race_with_a_reader_exactly_the_successful_sends_arrive),
    };
    return RUN_TESTS(tests);
}
