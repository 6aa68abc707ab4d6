/*
 * Random SIGKILLs of busy writers and readers, checked against a ledger outside the channel.
 * $SHMQ_STORM_KILLS sets how many. $SHMQ_STORM_SEED repeats a run's choices, but not its timing.
 */
#include "crash/storm/crew.h"

#include <inttypes.h>

enum {
    MAX_SIZE = 32 << 10,
    MEMORY = 2 * MAX_SIZE,
};

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_KILLS 1000 /* a sanitized process is slow to fork and to die */
#else
#define DEFAULT_KILLS 5000
#endif

static size_t size_for(uint64_t ticket)
{
    return size_for_ticket(ticket, MAX_SIZE);
}

static void settle(shmq_reader *r, const shmq_msg *msgs, size_t count)
{
    if (roll(16) == 0) {
        const shmq_msg *last = &msgs[--count];
        ledger_returning(last);
        assert_ok(roll(2) ? shmq_nack(r, last, roll(2) * 50000, "storm") : shmq_release(r, last));
    }
    assert_ok(count == 1 ? shmq_ack(r, msgs) : shmq_ack_batch(r, msgs, count));
    for (size_t i = 0; i < count; i++)
        ledger_acked(&msgs[i]);
}

static void read_messages(void)
{
    shmq_reader *r = open_storm_reader();
    uint64_t last_new_id = 0;
    while (!storm->readers_stop) {
        shmq_msg msgs[MAX_BATCH];
        size_t count = 1;
        int64_t timeout_ns = roll(8) ? SHMQ_MS(100) : SHMQ_NOWAIT;
        int rc = roll(2) ? shmq_recv(r, msgs, timeout_ns)
                         : shmq_recv_batch(r, msgs, 1 + roll(MAX_BATCH), &count, timeout_ns);
        if (rc == SHMQ_ETIMEDOUT)
            continue;
        assert_ok(rc);
        freeze_soon_if_asked(&self->freezer);
        for (size_t i = 0; i < count; i++) {
            ledger_received(self->life, &msgs[i]);
            assert_whole(&msgs[i]);
            if (msgs[i].deliveries == 1) {
                assert_true(msgs[i].id > last_new_id);
                last_new_id = msgs[i].id;
            }
        }
        settle(r, msgs, count);
    }
    close_reader(r);
}

static void assert_totals_add_up(void)
{
    struct ledger_totals totals = ledger_audit();
    const shmq_status *status = status_of(storm->name);
    print_message("%" PRIu64 " kills, %" PRIu64 " messages, %" PRIu64 " redeliveries\n",
                  storm->kills, totals.delivered, totals.redelivered);
    assert_int_equal(status->reserved + status->queued + status->leased, 0);
    assert_int_equal(status->sent, totals.delivered);
    assert_int_equal(status->acked, totals.delivered);
    assert_int_equal(status->redelivered, totals.redelivered);
    assert_int_equal(status->dead + status->dropped + status->drained + status->damaged, 0);
    assert_int_equal(status->memory_used + status->participant_count, 0);
    assert_in_range(status->crashes, storm->attached_kills, storm->kills);
    assert_in_range(totals.unseen_deliveries, 0, storm->reader_kills * MAX_BATCH);
}

static void run_storm(uint32_t flags, pid_t (*start)(child_body *, const void *))
{
    uint64_t kills = setting("SHMQ_STORM_KILLS", DEFAULT_KILLS);
    storm_prepare(&(struct storm_plan){
        .config = *CONFIG(.flags = flags, .capacity = 64, .max_size = MEMORY, .memory = MEMORY,
                          .spare_slots = 32, .max_deliveries = 0),
        .kills = kills,
        .start = start,
        .size_for = size_for,
        .read = read_messages,
    });
    storm_begin();
    while (storm->kills < kills)
        kill_one();
    storm_end();
    assert_totals_add_up();
    assert_no_room_was_lost();
}

static void random_kills_lose_tear_repeat_and_wedge_nothing(void **state)
{
    run_storm(0, child_start);
}

static void nor_do_they_with_each_process_in_its_own_pid_namespace(void **state)
{
    run_storm(SHMQ_CONTAINERS, child_start_contained);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_kills_lose_tear_repeat_and_wedge_nothing),
        TEST(nor_do_they_with_each_process_in_its_own_pid_namespace),
    };
    return RUN_TESTS(tests);
}
