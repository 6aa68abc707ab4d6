/*
 * Random SIGKILLs of busy writers and readers, checked against a ledger outside the channel.
 * $SHMQ_STORM_KILLS sets how many. $SHMQ_STORM_SEED repeats a run's choices, but not its timing.
 */
#include "chaos.h"
#include "ledger.h"
#include "support/peers.h"

#include <inttypes.h>
#include <stdatomic.h>

enum {
    WRITERS = 3,
    WORKERS = 6,
    MAX_BATCH = 8,
    MAX_SIZE = 32 << 10,
    MEMORY = 2 * MAX_SIZE,
    CAPACITY = 64,
    SPARE_SLOTS = 32,
    TICKETS_AHEAD = 500, /* writers this far past the killer's latest look wait for it */
    UNAIDED_EVERY = 250, /* kills, the survivors must recover with no newcomer's help */
};

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_KILLS 1000 /* a sanitized process is slow to fork and to die */
#else
#define DEFAULT_KILLS 5000
#endif

struct worker {
    int index;
    life_id life;
    pid_t pid;
    _Atomic bool attached;
    struct freezer freezer;
};

static struct {
    const char *name;
    uint64_t seed;
    pid_t (*start)(child_body *, const void *);
    struct worker workers[WORKERS];
    _Atomic uint64_t ticket_limit;
    _Atomic bool writers_stop;
    _Atomic bool readers_stop;
    uint64_t kills;
    uint64_t reader_kills;
    uint64_t attached_kills;
} * storm;

static struct worker *self; /* in a worker's process */

static size_t size_for(uint64_t ticket)
{
    return size_for_ticket(ticket, MAX_SIZE);
}

static void send_batch(shmq_writer *w)
{
    static char data[MAX_BATCH][MAX_SIZE];
    shmq_item items[MAX_BATCH];
    size_t count = 1 + roll(MAX_BATCH);
    for (size_t i = 0; i < count; i++) {
        uint64_t ticket = ledger_offer(self->life);
        items[i] = (shmq_item){.data = data[i], .size = size_for(ticket), .tag = ticket};
        fill_pattern(data[i], items[i].size, ticket);
    }
    assert_ok(shmq_send_batch(w, items, count, NULL, SHMQ_FOREVER));
    for (size_t i = 0; i < count; i++)
        ledger_sent(items[i].tag, items[i].id);
}

static void send_one(shmq_writer *w)
{
    uint64_t ticket = ledger_offer(self->life);
    assert_ok(send_pattern(w, size_for(ticket), ticket, SHMQ_FOREVER));
    ledger_sent(ticket, 0);
}

static void send_in_place(shmq_writer *w)
{
    uint64_t ticket = ledger_offer(self->life);
    size_t size = size_for(ticket);
    shmq_buffer buffer;
    assert_ok(shmq_reserve(w, size, &buffer, SHMQ_FOREVER));
    if (roll(4) == 0) {
        assert_ok(shmq_unreserve(w, &buffer));
        assert_ok(shmq_reserve(w, size < MAX_SIZE / 2 ? 2 * size : size, &buffer, SHMQ_FOREVER));
    }
    fill_pattern(buffer.data, buffer.size = size, buffer.tag = ticket);
    assert_ok(shmq_commit(w, &buffer, SHMQ_FOREVER));
    ledger_sent(ticket, buffer.id);
}

static void write_messages(void)
{
    static void (*const ways[])(shmq_writer *) = {send_one, send_batch, send_in_place};
    shmq_writer *w = open_writer(storm->name);
    self->attached = true;
    while (!storm->writers_stop) {
        WAIT_UNTIL(ledger_tickets() < storm->ticket_limit || storm->writers_stop);
        freeze_soon_if_asked(&self->freezer);
        ways[roll(COUNT_OF(ways))](w);
    }
    close_writer(w);
}

static void assert_whole(const shmq_msg *msg)
{
    if (msg->size != size_for(msg->tag) || !has_pattern(msg->data, msg->size, msg->tag))
        fail_msg("ticket %" PRIu64 " is torn", msg->tag);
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
    shmq_reader *r = open_reader(storm->name);
    self->attached = true;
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

static void work(const void *argument)
{
    self = (struct worker *)argument;
    seed_dice(storm->seed, self->life);
    if (self->index < WRITERS)
        write_messages();
    else
        read_messages();
}

static void start_worker(int index)
{
    struct worker *worker = &storm->workers[index];
    *worker = (struct worker){.index = index, .life = ledger_new_life()};
    pid_t pid = storm->start(work, worker);
    worker->pid = pid;
}

static bool no_crash_is_unrecovered(void)
{
    const shmq_status *status = status_of(storm->name);
    for (size_t i = 0; i < status->participant_count; i++)
        if (!status->participants[i].alive)
            return false;
    return true;
}

/* Keeps the writers supplied with tickets, so it belongs in every wait that needs traffic. */
static bool has_traffic_since(uint64_t acks)
{
    storm->ticket_limit = ledger_tickets() + TICKETS_AHEAD;
    return ledger_acks() > acks;
}

static void kill_one(void)
{
    int index = (int)roll(WORKERS);
    struct worker *victim = &storm->workers[index];
    if (roll(4) == 0) {
        sleep_ns(roll(200000));
    } else {
        victim->freezer.asked = true;
        WAIT_UNTIL(has_traffic_since(UINT64_MAX) || victim->freezer.frozen);
    }
    ledger_doom(victim->life);
    child_kill(victim->pid);
    storm->reader_kills += index >= WRITERS;
    storm->attached_kills += victim->attached;

    uint64_t acks = ledger_acks();
    if (++storm->kills % UNAIDED_EVERY == 0)
        WAIT_UNTIL(has_traffic_since(acks) && no_crash_is_unrecovered());
    start_worker(index);
    WAIT_UNTIL(has_traffic_since(acks));
}

static bool is_empty(const shmq_status *status)
{
    return status->reserved + status->queued + status->leased == 0;
}

static void stop_workers(void)
{
    storm->writers_stop = true;
    for (int i = 0; i < WRITERS; i++)
        child_join(storm->workers[i].pid);
    /* A message on its way back can slip past a look, but not past the count of acks. */
    const shmq_status *status;
    WAIT_UNTIL(is_empty(status = status_of(storm->name)) && status->acked == status->sent);
    storm->readers_stop = true;
    for (int i = WRITERS; i < WORKERS; i++)
        child_join(storm->workers[i].pid);
}

static void assert_totals_add_up(void)
{
    struct ledger_totals totals = ledger_audit();
    const shmq_status *status = status_of(storm->name);
    print_message("%" PRIu64 " kills, %" PRIu64 " messages, %" PRIu64 " redeliveries\n",
                  storm->kills, totals.delivered, totals.redelivered);
    assert_true(is_empty(status));
    assert_int_equal(status->sent, totals.delivered);
    assert_int_equal(status->acked, totals.delivered);
    assert_int_equal(status->redelivered, totals.redelivered);
    assert_int_equal(status->dead + status->dropped + status->drained + status->damaged, 0);
    assert_int_equal(status->memory_used + status->participant_count, 0);
    assert_in_range(status->crashes, storm->attached_kills, storm->kills);
    assert_in_range(totals.unseen_deliveries, 0, storm->reader_kills * MAX_BATCH);
}

static void assert_no_room_was_lost(void)
{
    shmq_writer *w = open_writer(storm->name);
    for (int i = 0; i < CAPACITY; i++)
        assert_ok(send_pattern(w, i == 0 ? MEMORY : 1, 0, PATIENCE));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(w, 1, 0, SHMQ_NOWAIT));
    shmq_buffer buffer;
    for (int i = 0; i < SPARE_SLOTS; i++)
        assert_ok(shmq_reserve(w, 1, &buffer, SHMQ_NOWAIT));
}

static void run_storm(uint32_t flags, pid_t (*start)(child_body *, const void *))
{
    uint64_t kills = setting("SHMQ_STORM_KILLS", DEFAULT_KILLS);
    storm = shared_memory(sizeof *storm);
    storm->start = start;
    storm->seed = choose_seed();
    storm->name = new_channel(CONFIG(.flags = flags, .capacity = CAPACITY, .max_size = MEMORY,
                                     .memory = MEMORY, .spare_slots = SPARE_SLOTS,
                                     .max_deliveries = 0, .max_participants = 2 * WORKERS));
    seed_dice(storm->seed, 0);
    ledger_open(kills + WORKERS, (kills + 1000) * 16 * TICKETS_AHEAD);

    for (int i = 0; i < WORKERS; i++)
        start_worker(i);
    while (storm->kills < kills)
        kill_one();
    stop_workers();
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
