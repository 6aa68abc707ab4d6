/*
 * A storm of everything at once: kills, stops, leases that run out, every way of settling, every
 * kind of drain, and messages that need nearly all the memory while small ones lie in the way.
 * $SHMQ_STORM_KILLS and $SHMQ_STORM_SEED are as for storm.c.
 */
#include "crash/storm/crew.h"
#include "crash/storm/history.h"

#define LEASE_NS SHMQ_MS(4)

enum {
    DEFAULT_KILLS = 600,
    CAPACITY = 32,
    SPARE_SLOTS = 40,
    MEMORY = LARGEST_SIZE,
    MAX_DELIVERIES = 4,
};

/* Most leave small extents all over the memory, and a few need a half of it, or all. */
static size_t size_for(uint64_t ticket)
{
    uint64_t hash = (ticket * 0x9e3779b97f4a7c15) >> 32;
    uint64_t rest = hash >> 8;
    if (hash % 256 == 0)
        return MEMORY - rest % 2 * (rest % 4096);
    return rest % (1 + (hash % 16 == 0 ? 3 * MEMORY / 4 : hash % 4 == 0 ? 128 : 2048));
}

/* ---- Readers ---- */

struct held {
    shmq_msg msg;
    struct delivery *delivery;
};

static void enter_outcome(const struct held *held, int rc)
{
    if (rc == SHMQ_ESTALE) {
        history_lost_lease(held->delivery);
        return;
    }
    assert_ok(rc);
    history_settled(held->delivery);
}

/* Even a lost lease's bytes stay until it is settled. */
static void begin_settling(const struct held *held, enum settling how, int64_t delay_ns)
{
    assert_whole(&held->msg);
    history_settling(held->delivery, how, delay_ns);
}

/* One message in 32 is mostly handed back, so that it comes many times. */
static enum settling choose_settling(const shmq_msg *msg)
{
    static const enum settling returns[] = {SETTLING_NACK, SETTLING_NACK, SETTLING_RELEASE,
                                            SETTLING_RELEASE, SETTLING_RELEASE};
    if (roll(128) == 0)
        return SETTLING_DEAD_LETTER;
    bool is_returned = msg->tag % 32 == 0 ? roll(8) != 0 : roll(6) == 0;
    return is_returned ? returns[roll(COUNT_OF(returns))] : SETTLING_ACK;
}

static void settle(shmq_reader *r, const struct held *held)
{
    const shmq_msg *msg = &held->msg;
    enum settling how = choose_settling(msg);
    int64_t delay_ns = how == SETTLING_NACK && roll(2) ? (int64_t)roll(LEASE_NS) : 0;
    int rc;
    begin_settling(held, how, delay_ns);
    do
        rc = how == SETTLING_ACK       ? shmq_ack(r, msg)
             : how == SETTLING_NACK    ? shmq_nack(r, msg, delay_ns, "storm")
             : how == SETTLING_RELEASE ? shmq_release(r, msg)
                                       : shmq_dead_letter(r, msg, "storm");
    while (rc == SHMQ_EBUSY);
    enter_outcome(held, rc);
    if (how == SETTLING_ACK && rc == SHMQ_OK)
        ledger_acked(msg);
}

static void ack_together(shmq_reader *r, const struct held *held, size_t count)
{
    shmq_msg msgs[MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        begin_settling(&held[i], SETTLING_ACK, 0);
        msgs[i] = held[i].msg;
    }
    int rc = shmq_ack_batch(r, msgs, count);
    for (size_t i = 0; i < count && rc != SHMQ_ESTALE; i++) { /* it does not say which were stale */
        enter_outcome(&held[i], rc);
        ledger_acked(&msgs[i]);
    }
}

static void renew(shmq_reader *r, const struct held *held)
{
    int64_t asked_ns = now_ns();
    int rc = shmq_renew(r, &held->msg);
    if (rc == SHMQ_OK)
        history_renewed(held->delivery, asked_ns);
    else if (rc != SHMQ_EBUSY)
        enter_outcome(held, rc);
}

static size_t receive(shmq_reader *r, struct held *held)
{
    shmq_msg msgs[MAX_BATCH];
    size_t count = 1;
    int64_t asked_ns = now_ns();
    int64_t timeout_ns = roll(8) ? LEASE_NS / 2 : SHMQ_NOWAIT;
    int rc = roll(2) ? shmq_recv(r, msgs, timeout_ns)
                     : shmq_recv_batch(r, msgs, 1 + roll(MAX_BATCH), &count, timeout_ns);
    if (rc == SHMQ_ETIMEDOUT)
        return 0;
    assert_ok(rc);
    freeze_soon_if_asked(&self->freezer);
    for (size_t i = 0; i < count; i++) {
        held[i] = (struct held){msgs[i], history_received(self->life, &msgs[i], asked_ns)};
        assert_whole(&msgs[i]);
    }
    return count;
}

static void read_messages(void)
{
    shmq_reader *r = open_storm_reader();
    while (!storm->readers_stop) {
        struct held held[MAX_BATCH];
        size_t count = receive(r, held);
        if (count == 0)
            continue;
        if (roll(150) == 0)
            sleep_ns((int64_t)roll(2 * LEASE_NS));
        if (roll(16) == 0)
            renew(r, &held[roll(count)]);

        if (roll(500) == 0) {
            for (size_t i = 0; i < count; i++)
                begin_settling(&held[i], SETTLING_RELEASE, 0);
            self->attached = false;
            close_reader(r);
            r = open_storm_reader();
        } else if (roll(4) == 0) {
            ack_together(r, held, count);
        } else {
            while (count > 0)
                settle(r, &held[--count]);
        }
    }
    close_reader(r);
}

/* ---- The operator ---- */

struct shown {
    size_t count;
    uint64_t tickets[CAPACITY + 2 * SPARE_SLOTS]; /* as many again may be delayed */
};

static int save(void *context, const shmq_msg *msg, const char *note)
{
    struct shown *shown = context;
    if (!msg)
        return 0;
    assert_whole(msg);
    assert_true(shown->count < COUNT_OF(shown->tickets));
    history_saved(msg);
    shown->tickets[shown->count++] = msg->tag;
    return 0;
}

/* Dead letters mostly stay a while, so that large messages find them in the way. */
static uint32_t choose_drain(void)
{
    static const uint32_t rare[] = {SHMQ_DRAIN_DISCARD, SHMQ_DRAIN_FROM_CRASHED, SHMQ_DRAIN_ALL};
    static const uint32_t common[] = {0, SHMQ_DRAIN_PURGE_DEAD, SHMQ_DRAIN_REQUEUE_DEAD,
                                      SHMQ_DRAIN_REQUEUE};
    return roll(8) == 0 ? rare[roll(COUNT_OF(rare))] : common[roll(COUNT_OF(common))];
}

static void drain_once(void)
{
    struct shown shown = {0};
    shmq_drain_options options = SHMQ_DRAIN_OPTIONS_INIT;
    shmq_drain_report report = SHMQ_DRAIN_REPORT_INIT;
    options.flags = choose_drain();
    options.save = save;
    options.context = &shown;
    if (options.flags == SHMQ_DRAIN_REQUEUE && !(options.id = history_revoking()))
        return;
    int rc = shmq_drain(storm->name, &options, &report);
    if (rc == SHMQ_EBUSY)
        return;
    assert_ok(rc);
    assert_int_equal(report.damaged, 0);
    assert_int_equal(report.freed + report.escaped, shown.count);
    for (size_t i = 0; i < shown.count && report.escaped == 0; i++)
        history_drained(shown.tickets[i]);
}

static void operate(void)
{
    while (!storm->readers_stop) {
        sleep_ns((int64_t)roll(SHMQ_MS(1)));
        freeze_soon_if_asked(&self->freezer);
        drain_once();
        if (roll(8) == 0)
            assert_int_equal(status_of(storm->name)->damaged, 0);
    }
}

/* ---- The killer ---- */

static void assert_totals_add_up(uint64_t stops)
{
    struct history_totals totals = history_audit();
    const shmq_status *status = status_of(storm->name);
    print_message("%" PRIu64 " kills, %" PRIu64 " stops, %" PRIu64 " messages, %" PRIu64
                  " deliveries, %" PRIu64 " expired, %" PRIu64 " found stale, %" PRIu64
                  " drained, %" PRIu64 " ends in doubt\n",
                  storm->kills, stops, totals.messages, totals.deliveries, status->expired,
                  totals.lost_leases, status->drained,
                  totals.messages - totals.surely_acked - totals.surely_drained);
    assert_int_equal(totals.free_releases > 0, status->format_version > 1);
    assert_int_equal(status->sent, totals.messages);
    assert_int_equal(status->acked + status->drained, totals.messages);
    assert_in_range(status->acked, totals.surely_acked, totals.perhaps_acked);
    assert_in_range(status->drained, totals.surely_drained, totals.perhaps_drained);
    assert_int_equal(status->reserved + status->queued + status->leased + status->dead, 0);
    assert_int_equal(status->dropped + status->damaged, 0);
    assert_int_equal(status->memory_used + status->participant_count, 0);
    assert_in_range(status->crashes, storm->attached_kills, storm->kills);
}

static void run_storm(uint32_t format, uint32_t flags, pid_t (*start)(child_body *, const void *))
{
    uint64_t kills = setting("SHMQ_STORM_KILLS", DEFAULT_KILLS);
    uint64_t stops = 0;
    storm_prepare(&(struct storm_plan){
        .config = *CONFIG(.format = format, .flags = flags, .capacity = CAPACITY,
                          .max_size = MEMORY, .memory = MEMORY, .spare_slots = SPARE_SLOTS,
                          .lease_ns = LEASE_NS, .max_deliveries = MAX_DELIVERIES),
        .kills = kills,
        .start = start,
        .size_for = size_for,
        .schedules = format != 1,
        .read = read_messages,
        .operate = operate,
    });
    history_open(&storm->plan.config, storm->max_tickets);
    storm_begin();
    while (storm->kills < kills) {
        if (roll(4) != 0) {
            kill_one();
            continue;
        }
        stop_one((int64_t)roll(6 * LEASE_NS));
        stops++;
    }
    storm_end();
    assert_totals_add_up(stops);
    assert_no_room_was_lost();
}

static void everything_at_once_loses_tears_and_repeats_nothing(void **state)
{
    run_storm(0, 0, child_start);
}

static void nor_does_it_on_format_1(void **state)
{
    run_storm(1, 0, child_start);
}

static void nor_with_each_process_in_its_own_pid_namespace(void **state)
{
    run_storm(0, SHMQ_CONTAINERS, child_start_contained);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(everything_at_once_loses_tears_and_repeats_nothing),
        TEST(nor_does_it_on_format_1),
        TEST(nor_with_each_process_in_its_own_pid_namespace),
    };
    return RUN_TESTS(tests);
}
