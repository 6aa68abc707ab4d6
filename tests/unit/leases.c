/* Leases that run out or are taken back, and their renewal. */
#include "support/peers.h"

#define LEASE SHMQ_MS(40)

static void take_back(const char *name, uint64_t id)
{
    assert_int_equal(drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE, .id = id)).revoked, 1);
}

static void without_a_lease_time_a_stopped_reader_keeps_its_message(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    child_start_holding(hold_one, c.name);
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &msg, SHMQ_MS(300)));
    assert_int_equal(status_of(c.name)->leased, 1);
}

static void a_lease_that_runs_out_goes_to_a_waiting_reader_and_not_early(void **state)
{
    struct ends c = open_ends(CONFIG(.lease_ns = SHMQ_MS(150)));
    shmq_reader *other = open_reader(c.name);
    send_words(c.w, "a");
    int64_t start_ns = now_ns();
    shmq_msg lost = take(c.r, "a");
    shmq_msg msg = take(other, "a");
    assert_true(now_ns() - start_ns >= SHMQ_MS(150));
    assert_ok(shmq_ack(other, &msg));
    assert_int_equal(msg.deliveries, 2);
    assert_rc(SHMQ_ESTALE, shmq_renew(c.r, &lost));
    assert_rc(SHMQ_ESTALE, shmq_annotate(c.r, &lost, "note"));
    assert_rc(SHMQ_ESTALE, shmq_ack(c.r, &lost));
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->expired, 1);
    assert_int_equal(status->acked, 1);
    assert_int_equal(status->crashes, 0);
}

static void the_time_counts_from_the_receive_and_starts_again_at_each_renewal(void **state)
{
    struct ends c = open_ends(CONFIG(.lease_ns = SHMQ_MS(500)));
    shmq_reader *other = open_reader(c.name);
    send_words(c.w, "a");
    sleep_ns(SHMQ_MS(500));
    shmq_msg held = take(c.r, "a");
    for (int i = 0; i < 8; i++) {
        shmq_msg msg;
        assert_rc(SHMQ_ETIMEDOUT, shmq_recv(other, &msg, SHMQ_MS(90)));
        assert_ok(shmq_renew(c.r, &held));
    }
    assert_ok(shmq_ack(c.r, &held));
}

static void the_longest_lease_time_does_not_overflow(void **state)
{
    struct ends c = open_ends(CONFIG(.lease_ns = INT64_MAX));
    send_words(c.w, "a");
    shmq_msg held = take(c.r, "a");
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(open_reader(c.name), &msg, SHMQ_MS(120)));
    assert_ok(shmq_ack(c.r, &held));
}

static void running_out_at_max_deliveries_makes_a_dead_letter(void **state)
{
    struct ends c = open_ends(CONFIG(.lease_ns = LEASE, .max_deliveries = 1));
    send_words(c.w, "a");
    take(c.r, "a");
    assert_ok(shmq_flush(c.w, PATIENCE));
    assert_int_equal(status_of(c.name)->dead, 1);
}

static void running_out_with_several_dead_letters_none(void **state)
{
    struct ends c = open_ends(CONFIG(.lease_ns = LEASE, .max_deliveries = 1));
    send_words(c.w, "a b");
    shmq_msg msgs[2];
    size_t count;
    assert_ok(shmq_recv_batch(c.r, msgs, 2, &count, SHMQ_NOWAIT));
    WAIT_UNTIL(shmq_flush(c.w, SHMQ_MS(1)) == SHMQ_OK || status_of(c.name)->leased == 0);
    assert_int_equal(status_of(c.name)->queued, 2);
}

static void an_old_receipt_is_stale_even_when_the_same_reader_has_the_message_again(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    shmq_msg old = take(c.r, "a");
    take_back(c.name, 1);
    shmq_msg again = take(c.r, "a");
    assert_rc(SHMQ_ESTALE, shmq_ack(c.r, &old));
    assert_int_equal(status_of(c.name)->leased, 1);
    assert_ok(shmq_ack(c.r, &again));
}

/* Runs enough traffic through the channel to reuse every slot and byte that is free. */
static void churn(struct ends c, size_t size)
{
    for (int i = 0; i < 100; i++) {
        shmq_msg msg;
        assert_ok(send_pattern(c.w, size, 0, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_ok(shmq_ack(c.r, &msg));
    }
}

static struct ends open_tight(size_t size)
{
    struct ends c =
        open_ends(CONFIG(.capacity = 2, .spare_slots = 1, .max_size = 4096, .memory = 4096));
    assert_ok(send_pattern(c.w, size, 99, SHMQ_NOWAIT));
    return c;
}

static void take_back_and_finish(struct ends c, shmq_reader *finisher)
{
    shmq_msg msg;
    take_back(c.name, 1);
    assert_ok(shmq_recv(finisher, &msg, SHMQ_NOWAIT));
    assert_ok(shmq_ack(finisher, &msg));
}

static void a_lost_leases_bytes_stay_intact_until_its_holder_lets_go(void **state)
{
    for (int variant = 0; variant < 4; variant++) {
        size_t size = variant % 2 ? 2048 : 100;
        struct ends c = open_tight(size);
        shmq_reader *slow = open_reader(c.name);
        shmq_msg lost;
        assert_ok(shmq_recv(slow, &lost, SHMQ_NOWAIT));
        take_back_and_finish(c, variant < 2 ? c.r : slow);
        churn(c, size);
        assert_true(has_pattern(lost.data, size, 99));
        assert_rc(SHMQ_ESTALE, shmq_ack(slow, &lost));
        assert_ok(send_pattern(c.w, 4096, 0, SHMQ_NOWAIT));
    }
}

static void acking_an_earlier_message_again_does_not_let_go_of_a_lost_lease(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 1, .spare_slots = 1));
    shmq_reader *slow = open_reader(c.name);
    send_words(c.w, "a");
    shmq_msg earlier = take(slow, "a");
    assert_ok(shmq_ack(slow, &earlier));
    send_words(c.w, "b");
    assert_delivers(c.r, "b");
    send_words(c.w, "c");
    shmq_msg lost = take(slow, "c");
    assert_ptr_equal(lost.data, earlier.data);
    take_back(c.name, lost.id);
    assert_delivers(c.r, "c");

    assert_rc(SHMQ_ESTALE, shmq_ack(slow, &earlier));
    churn(c, 100);
    assert_memory_equal(lost.data, "c", 1);
}

static void a_lost_leases_bytes_survive_a_drain_of_everything(void **state)
{
    struct ends c = open_tight(2048);
    shmq_msg lost;
    assert_ok(shmq_recv(open_reader(c.name), &lost, SHMQ_NOWAIT));
    take_back(c.name, 1);
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL));
    churn(c, 2048);
    assert_true(has_pattern(lost.data, 2048, 99));
}

static void a_lost_leases_memory_is_freed_when_its_holder_dies(void **state)
{
    struct ends c = open_tight(2048);
    pid_t holder = child_start_holding(hold_one, c.name);
    take_back_and_finish(c, c.r);
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, 4096, 0, SHMQ_NOWAIT));
    child_kill(holder);
    assert_ok(send_pattern(c.w, 4096, 0, PATIENCE));
}

static void a_lost_leases_memory_is_freed_when_its_holder_closes(void **state)
{
    struct ends c = open_tight(2048);
    shmq_reader *slow = open_reader(c.name);
    shmq_msg lost;
    assert_ok(shmq_recv(slow, &lost, SHMQ_NOWAIT));
    take_back_and_finish(c, c.r);
    close_reader(slow);
    assert_ok(send_pattern(c.w, 4096, 0, SHMQ_NOWAIT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(without_a_lease_time_a_stopped_reader_keeps_its_message),
        TEST(a_lease_that_runs_out_goes_to_a_waiting_reader_and_not_early),
        TEST(the_time_counts_from_the_receive_and_starts_again_at_each_renewal),
        TEST(the_longest_lease_time_does_not_overflow),
        TEST(running_out_at_max_deliveries_makes_a_dead_letter),
        TEST(running_out_with_several_dead_letters_none),
        TEST(an_old_receipt_is_stale_even_when_the_same_reader_has_the_message_again),
        TEST(a_lost_leases_bytes_stay_intact_until_its_holder_lets_go),
        TEST(acking_an_earlier_message_again_does_not_let_go_of_a_lost_lease),
        TEST(a_lost_leases_bytes_survive_a_drain_of_everything),
        TEST(a_lost_leases_memory_is_freed_when_its_holder_dies),
        TEST(a_lost_leases_memory_is_freed_when_its_holder_closes),
    };
    return RUN_TESTS(tests);
}
