/*
 * Random SIGKILLs of a stream's busy writers and of readers of every kind, checked against a ledger
 * outside the stream. $SHMQ_STORM_KILLS sets how many there are in each of the four storms.
 */
#include "chaos.h"
#include "stream_ledger.h"
#include "support/peers.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_BATCH = 8,
    MAX_SIZE = 32 << 10,
    MEMORY = 2 * MAX_SIZE,
    CAPACITY = 64,
    TICKETS_AHEAD = 500, /* writers this far past the killer's latest look wait for it */
    UNAIDED_EVERY = 100, /* kills, the survivors must go on with no newcomer's help */
};

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_KILLS 300 /* a sanitized process is slow to fork and to die */
#else
#define DEFAULT_KILLS 2500
#endif

/* The first has a standby too. */
static const struct subscription {
    const char *name; /* NULL: temporary */
    shmq_stream_slow slow;
} subscriptions[] = {
    {"pair", SHMQ_STREAM_BLOCK},    {"alone", SHMQ_STREAM_BLOCK}, {"skip", SHMQ_STREAM_SKIP},
    {"latest", SHMQ_STREAM_LATEST}, {NULL, SHMQ_STREAM_BLOCK},    {NULL, SHMQ_STREAM_SKIP},
};

enum {
    PAIR = 0,
    ALONE = 1,
    SUBSCRIPTIONS = COUNT_OF(subscriptions),
    READERS = SUBSCRIPTIONS + 1,
    MAX_WRITERS = 3,
};

struct worker {
    size_t index; /* the readers come first */
    life_id life;
    pid_t pid;
    struct freezer freezer;
};

static struct {
    const char *name;
    uint64_t seed;
    pid_t (*start)(child_body *, const void *);
    size_t writers;
    struct worker workers[READERS + MAX_WRITERS];
    struct account accounts[SUBSCRIPTIONS];
    _Atomic uint64_t ticket_limit;
    _Atomic bool writers_stop;
    uint64_t kills;
} * storm;

static struct worker *self; /* in a worker's process */

static size_t size_for(uint64_t ticket)
{
    return size_for_ticket(ticket, MAX_SIZE);
}

/* ---- Writers ---- */

static char payloads[MAX_BATCH][MAX_SIZE];

static shmq_item offer(char *data)
{
    uint64_t ticket = ledger_offer(self->life);
    fill_pattern(data, size_for(ticket), ticket);
    return (shmq_item){.data = data, .size = size_for(ticket), .tag = ticket};
}

static void send_one(shmq_stream_writer *w)
{
    shmq_item item = offer(payloads[0]);
    assert_ok(shmq_stream_send_tagged(w, item.data, item.size, item.tag, SHMQ_FOREVER));
    ledger_sent(item.tag, 0);
}

static void send_batch(shmq_stream_writer *w)
{
    shmq_item items[MAX_BATCH];
    size_t count = 1 + roll(MAX_BATCH);
    for (size_t i = 0; i < count; i++)
        items[i] = offer(payloads[i]);
    assert_ok(shmq_stream_send_batch(w, items, count, NULL, SHMQ_FOREVER));
    for (size_t i = 0; i < count; i++)
        ledger_sent(items[i].tag, items[i].id);
}

static void send_in_place(shmq_stream_writer *w)
{
    uint64_t ticket = ledger_offer(self->life);
    size_t size = size_for(ticket);
    shmq_buffer buffer;
    assert_ok(shmq_stream_reserve(w, size, &buffer, SHMQ_FOREVER));
    if (roll(4) == 0) {
        memset(buffer.data, 'x', size);
        assert_ok(shmq_stream_unreserve(w, &buffer));
        assert_ok(
            shmq_stream_reserve(w, size < MAX_SIZE / 2 ? 2 * size : size, &buffer, SHMQ_FOREVER));
    }
    fill_pattern(buffer.data, buffer.size = size, buffer.tag = ticket);
    assert_ok(shmq_stream_commit(w, &buffer));
    ledger_sent(ticket, buffer.id);
}

static void write_messages(void)
{
    static void (*const ways[])(shmq_stream_writer *) = {send_one, send_batch, send_in_place};
    shmq_stream_writer *w;
    assert_ok(shmq_stream_writer_open(storm->name, NULL, &w));
    while (!storm->writers_stop) {
        WAIT_UNTIL(ledger_tickets() < storm->ticket_limit || storm->writers_stop);
        freeze_soon_if_asked(&self->freezer);
        ways[roll(COUNT_OF(ways))](w);
    }
    shmq_stream_writer_close(w);
}

/* ---- Readers ---- */

static void assert_whole(const shmq_msg *msgs, size_t count)
{
    for (const shmq_msg *msg = msgs; msg < msgs + count; msg++)
        if (msg->size != size_for(msg->tag) || !has_pattern(msg->data, msg->size, msg->tag))
            fail_msg("id %" PRIu64 " is torn", msg->id);
}

static void ack(shmq_stream_reader *r, struct account *account, const shmq_msg *msg)
{
    ledger_acking(account, msg->id);
    assert_ok(shmq_stream_ack(r, msg));
    ledger_acked(account);
}

/* Returns false at the end. */
static bool read_some(shmq_stream_reader *r, struct account *account, bool durable)
{
    shmq_msg msgs[MAX_BATCH];
    size_t count = 1;
    uint64_t newest_id = ledger_newest_id();
    int64_t timeout_ns = roll(8) ? SHMQ_MS(100) : SHMQ_NOWAIT;
    int rc = roll(2) ? shmq_stream_recv(r, msgs, timeout_ns)
                     : shmq_stream_recv_batch(r, msgs, 1 + roll(MAX_BATCH), &count, timeout_ns);
    if (rc == SHMQ_ETIMEDOUT || rc == SHMQ_ECLOSED)
        return rc == SHMQ_ETIMEDOUT;
    assert_ok(rc);
    freeze_soon_if_asked(&self->freezer);

    uint64_t missed = shmq_stream_missed(r);
    if (!durable && account->next == 0) { /* it has no earlier place to resume at */
        account->acked = account->acking = msgs[0].id - missed - 1;
        account->received = 0;
        missed = 0;
        account->next = msgs[0].id;
    }
    for (size_t i = 0; i < count; i++)
        ledger_received(account, &msgs[i], i == 0 ? missed : 0);
    if (account->slow == SHMQ_STREAM_LATEST)
        assert_true(msgs[0].id >= newest_id);

    /* The writers lap a reader that does not block them. They must not touch what any holds. */
    if (roll(account->slow == SHMQ_STREAM_BLOCK ? 200 : 10) == 0)
        sleep_ns(200000);
    assert_whole(msgs, count);
    if (count > 1 && roll(2) == 0) {
        ack(r, account, &msgs[0]);
        assert_whole(msgs + 1, count - 1);
    }
    ack(r, account, &msgs[count - 1]);
    return true;
}

/* A standby looks up now and then, so that it too can be frozen in the middle of its call. */
static shmq_stream_reader *open_subscription(const struct subscription *subscription)
{
    shmq_stream_subscribe_options how = {sizeof how, subscription->slow,
                                         roll(2) ? SHMQ_STREAM_OLDEST : SHMQ_STREAM_NEXT};
    shmq_stream_reader_options options = {sizeof options, .subscribe = &how,
                                          .standby_ns = SHMQ_MS(2)};
    shmq_stream_reader *r;
    int rc;
    do {
        freeze_soon_if_asked(&self->freezer);
        rc = shmq_stream_reader_open(storm->name, subscription->name, &options, &r);
    } while (rc == SHMQ_ETIMEDOUT);
    assert_ok(rc);
    return r;
}

static void read_messages(void)
{
    const struct subscription *subscription = &subscriptions[self->index % SUBSCRIPTIONS];
    struct account *account = &storm->accounts[self->index % SUBSCRIPTIONS];
    shmq_stream_reader *r = open_subscription(subscription);
    ledger_take_over(account, self->life);
    while (read_some(r, account, subscription->name != NULL))
        continue;
    ledger_doom(self->life); /* which lets the standby in */
    shmq_stream_reader_close(r);
}

/* ---- The killer ---- */

static void work(const void *argument)
{
    self = (struct worker *)argument;
    seed_dice(storm->seed, self->life);
    if (self->index < READERS)
        read_messages();
    else
        write_messages();
}

static void start_worker(size_t index)
{
    struct worker *worker = &storm->workers[index];
    *worker = (struct worker){.index = index, .life = ledger_new_life()};
    pid_t pid = storm->start(work, worker);
    worker->pid = pid;
}

/* Keeps the writers supplied with tickets, so it belongs in every wait that needs traffic. */
static bool has_acked_past(uint64_t id)
{
    storm->ticket_limit = ledger_tickets() + TICKETS_AHEAD;
    return storm->accounts[PAIR].acked > id;
}

static bool is_indispensable(size_t index)
{
    return index == ALONE || (index >= READERS && storm->writers == 1);
}

static void kill_one(void)
{
    size_t index = roll(3) == 0 ? READERS + roll(storm->writers) : roll(READERS);
    struct worker *victim = &storm->workers[index];
    if (roll(4) == 0) {
        sleep_ns(roll(200000));
    } else {
        victim->freezer.asked = true;
        WAIT_UNTIL(has_acked_past(UINT64_MAX) || victim->freezer.frozen);
    }
    ledger_doom(victim->life);
    child_kill(victim->pid);

    uint64_t newest_id = ledger_newest_id();
    if (++storm->kills % UNAIDED_EVERY == 0 && !is_indispensable(index))
        WAIT_UNTIL(has_acked_past(newest_id + 2 * (uint64_t)CAPACITY));
    start_worker(index);
    WAIT_UNTIL(has_acked_past(newest_id));
}

static void stop_workers(void)
{
    storm->writers_stop = true;
    for (size_t i = 0; i < storm->writers; i++)
        child_join(storm->workers[READERS + i].pid);
    assert_ok(shmq_stream_complete(storm->name, NULL));
    for (size_t i = 0; i < READERS; i++)
        child_join(storm->workers[i].pid);
}

static void free_status(void *status)
{
    shmq_stream_status_free(status);
}

static void assert_totals_add_up(void)
{
    shmq_stream_status *status;
    uint64_t repeats = 0, missed = 0;
    assert_ok(shmq_stream_stat(storm->name, 0, &status));
    defer(free_status, status);
    ledger_audit(status->sent);
    for (size_t i = 0; i < SUBSCRIPTIONS; i++) {
        repeats += storm->accounts[i].repeats;
        missed += storm->accounts[i].missed;
        if (subscriptions[i].name != NULL && subscriptions[i].slow == SHMQ_STREAM_BLOCK)
            assert_int_equal(storm->accounts[i].received, status->sent);
    }
    print_message("%" PRIu64 " kills, %" PRIu64 " messages, %" PRIu64 " repeats, %" PRIu64
                  " missed by the readers that may\n",
                  storm->kills, status->sent, repeats, missed);
    assert_int_equal(status->state, SHMQ_STATE_DONE);
    assert_int_equal(status->memory_held, 0);
    assert_in_range(status->crashes, 1, storm->kills);
    for (size_t i = 0; i < status->participant_count; i++)
        assert_false(status->participants[i].alive);
}

static void run_storm(uint32_t flags)
{
    uint64_t kills = setting("SHMQ_STORM_KILLS", DEFAULT_KILLS);
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    config.flags = flags;
    config.memory = MEMORY;
    config.max_size = MAX_SIZE;
    config.capacity = CAPACITY;
    /* So few that a place which is never given back soon shows. */
    config.max_subscriptions = SUBSCRIPTIONS + 2;
    config.max_participants = READERS + MAX_WRITERS + 2;

    storm = shared_memory(sizeof *storm);
    storm->name = unique_name();
    storm->seed = choose_seed();
    storm->start = flags & SHMQ_CONTAINERS ? child_start_contained : child_start;
    storm->writers = flags & SHMQ_SINGLE_WRITER ? 1 : MAX_WRITERS;
    seed_dice(storm->seed, 0);
    ledger_open(kills + COUNT_OF(storm->workers), (kills + 1000) * 16 * TICKETS_AHEAD);
    assert_ok(shmq_stream_create(storm->name, &config));
    for (size_t i = 0; i < SUBSCRIPTIONS; i++) {
        shmq_stream_subscribe_options how = {sizeof how, subscriptions[i].slow, SHMQ_STREAM_NEXT};
        storm->accounts[i].slow = how.slow;
        if (subscriptions[i].name != NULL)
            assert_ok(shmq_stream_subscribe(storm->name, subscriptions[i].name, &how));
    }

    for (size_t i = 0; i < READERS + storm->writers; i++)
        start_worker(i);
    while (storm->kills < kills)
        kill_one();
    stop_workers();
    assert_totals_add_up();
}

static void random_kills_lose_tear_reorder_and_wedge_nothing(void **state)
{
    run_storm(0);
}

static void nor_do_they_with_a_single_writer(void **state)
{
    run_storm(SHMQ_SINGLE_WRITER);
}

static void nor_with_each_process_in_its_own_pid_namespace(void **state)
{
    run_storm(SHMQ_CONTAINERS);
}

static void nor_with_both(void **state)
{
    run_storm(SHMQ_SINGLE_WRITER | SHMQ_CONTAINERS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_kills_lose_tear_reorder_and_wedge_nothing),
        TEST(nor_do_they_with_a_single_writer),
        TEST(nor_with_each_process_in_its_own_pid_namespace),
        TEST(nor_with_both),
    };
    return RUN_TESTS(tests);
}
