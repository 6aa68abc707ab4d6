/*
 * A stream's reader, or an operator, killed or stopped at every point of each call.
 *
 * The survivor is the writer, and goes round the ring if it is let. The victim, or its successor,
 * must then get whole messages in order, from the first that was not acked.
 */
#include "crash/engine/sweep.h"
#include "stream/support.h"

enum {
    ROOM = 4,     /* for so many messages. The stream starts full, with 1 to 4 */
    ABSENT = 0,   /* as a position: there is no such subscription */
    ANYWHERE = 9, /* as a position: it is new, so it starts at whatever is kept */
};

struct operation {
    void (*victim)(void);
    const char *subscription; /* NULL: a temporary one */
    shmq_stream_slow slow;
    uint64_t before, after; /* its position */
    bool reads;             /* the victim has it open beforehand */
    bool after_a_crash;     /* a reader has died with all its messages unacked */
};

static const char *name;
static const struct operation *operation;

/* In a trial. */
static uint64_t *victim_got; /* shared: the highest id */
static shmq_stream_reader *reader;
static shmq_stream_writer *writer;
static uint64_t sent;
static int64_t struck_ns;
static bool victim_had_returned;

static bool blocks(void)
{
    return operation->slow == SHMQ_STREAM_BLOCK;
}

static void check_whole(const shmq_msg *msg)
{
    assert_true(msg->tag == msg->id && msg->size == 64 && has_pattern(msg->data, 64, msg->id));
}

/* ---- The victim ---- */

static int open_reader_handle(void)
{
    const shmq_stream_subscribe_options *subscribe =
        SUBSCRIBE(.slow = operation->slow, .from = SHMQ_STREAM_OLDEST);
    return shmq_stream_reader_open(name, operation->subscription, READING(.subscribe = subscribe),
                                   &reader);
}

static void open_it(void)
{
    int rc;
    victim_arm();
    STEPPED(rc = open_reader_handle());
    assert_ok(rc);
}

static void receive_some(size_t max)
{
    shmq_msg msgs[2];
    size_t count = 1;
    int rc;
    STEPPED(rc = max == 1 ? shmq_stream_recv(reader, msgs, SHMQ_NOWAIT)
                          : shmq_stream_recv_batch(reader, msgs, max, &count, SHMQ_NOWAIT));
    assert_ok(rc);
    for (size_t i = 0; i < count; i++)
        check_whole(&msgs[i]);
    assert_true(!blocks() || !shmq_stream_missed(reader));
    *victim_got = msgs[count - 1].id;
}

static void receive_second(void)
{
    receive_some(1);
    victim_arm();
    receive_some(1);
}

static void receive_first(void)
{
    victim_arm();
    receive_some(1);
}

static void receive_two(void)
{
    victim_arm();
    receive_some(2);
}

static void ack_two(void)
{
    int rc;
    expect_number(reader, 1);
    shmq_msg msg = expect_number(reader, 2);
    *victim_got = 2;
    victim_arm();
    STEPPED(rc = shmq_stream_ack(reader, &msg));
    assert_ok(rc);
}

static void close_it(void)
{
    receive_some(1);
    victim_arm();
    STEPPED(shmq_stream_reader_close(reader));
    reader = NULL;
}

static void seek_to_oldest(void)
{
    int rc;
    victim_arm();
    STEPPED(rc = shmq_stream_reader_seek(reader, SHMQ_STREAM_OLDEST));
    assert_ok(rc);
}

static void seek_by_name(void)
{
    int rc;
    victim_arm();
    STEPPED(rc = shmq_stream_seek(name, "main", operation->after));
    assert_ok(rc);
}

static void unsubscribe(void)
{
    int rc;
    victim_arm();
    STEPPED(rc = shmq_stream_unsubscribe(name, "main"));
    assert_ok(rc);
}

static void act_and_leave(const void *unused)
{
    if (operation->reads)
        assert_ok(open_reader_handle());
    operation->victim();
    shmq_msg msg;
    while (reader && shmq_stream_recv(reader, &msg, SHMQ_NOWAIT) == SHMQ_OK) {
        check_whole(&msg);
        assert_true(!blocks() || !shmq_stream_missed(reader));
    }
    shmq_stream_reader_close(reader);
}

/* ---- The survivor ---- */

static void receive_all_and_die(const void *unused)
{
    assert_ok(open_reader_handle());
    while (receive_result(reader) == SHMQ_OK)
        continue;
}

static int send_next(int64_t timeout_ns)
{
    int64_t began_ns = now_ns();
    int rc = send_number(writer, sent + 1, 64, timeout_ns);
    assert_true(now_ns() - began_ns < timeout_ns + OVERRUN_MAX);
    assert_true(rc == SHMQ_OK || rc == SHMQ_ETIMEDOUT);
    sent += rc == SHMQ_OK;
    return rc;
}

/* Whether it could. */
static bool go_round(int64_t timeout_ns)
{
    for (int i = 0; i < 2 * ROOM; i++)
        if (send_next(timeout_ns) != SHMQ_OK)
            return false;
    return true;
}

static void begin(void)
{
    victim_got = shared_memory(sizeof *victim_got);
    shmq_stream_unlink(name);
    assert_ok(shmq_stream_create(name, STREAM(.memory = ROOM * 64, .max_subscriptions = 2,
                                              .max_participants = 4,
                                              .flags = way.flags | SHMQ_SINGLE_WRITER)));
    writer = stream_writer(name);
    send_numbers(writer, 1, sent = ROOM);
    if (operation->subscription && operation->before)
        assert_ok(shmq_stream_subscribe(
            name, "main", SUBSCRIBE(.slow = operation->slow, .from = operation->before)));
    if (operation->after_a_crash)
        crash_after(receive_all_and_die, NULL);
    victim_start(act_and_leave, NULL);
}

static uint64_t position(void)
{
    const shmq_stream_subscription_info *info =
        subscription_status(name, operation->subscription ? "main" : "");
    return info ? info->position : ABSENT;
}

static bool is_at(uint64_t found, uint64_t expected)
{
    return found == expected || (expected == ANYWHERE && found != ABSENT);
}

static void strike(void)
{
    victim_had_returned = victim_strike(way.signal);
    struck_ns = now_ns();
    uint64_t found = position();
    assert_true(is_at(found, operation->after) ||
                (is_at(found, operation->before) && !victim_had_returned));
}

static void succeed_the_victim(void)
{
    uint64_t first = position();
    uint64_t oldest = stream_status(name)->oldest_id;
    reader = stream_reader_with(name, "main", NULL);
    /* Only a subscribe, or a seek back, that never returned can have let the writer past. */
    bool was_held = operation->before && operation->before <= operation->after;
    assert_true(!blocks() || first >= oldest ||
                (!was_held && !victim_had_returned && way.signal == SIGKILL));
    for (uint64_t id = first < oldest ? oldest : first; id <= sent; id++) {
        shmq_msg msg = expect_number(reader, id);
        assert_int_equal(shmq_stream_missed(reader), id - first);
        assert_true(msg.deliveries > 1 || (id > *victim_got && !operation->after_a_crash));
        assert_ok(shmq_stream_ack(reader, &msg));
        first = id + 1;
    }
    assert_rc(SHMQ_ETIMEDOUT, receive_result(reader));
    close_stream_reader(reader);
    assert_ok(shmq_stream_unsubscribe(name, "main"));
}

/* Every record, and all the room, comes back. */
static void finish(void)
{
    if (way.signal == SIGSTOP)
        victim_resume();
    if (operation->subscription && position() != ABSENT)
        succeed_the_victim();
    assert_true(go_round(RECOVERY_MAX));
    assert_ok(shmq_stream_subscribe(name, "main", NULL));
    stream_reader_with(name, NULL, NULL);
    assert_int_equal(stream_status(name)->participant_count, 2);
}

static void lapping_trial(const void *unused)
{
    begin();
    strike();
    bool went_round = go_round(blocks() ? RECOVERY_MAX : SHMQ_NOWAIT);
    if (!blocks() || (!operation->subscription && way.signal == SIGKILL))
        assert_true(went_round);
    finish();
}

static void blocked_trial(const void *unused)
{
    begin();
    simtime_during_next_sleep(strike);
    int rc = send_next(2 * RECOVERY_MAX);
    assert_int_not_equal(struck_ns, 0);
    assert_true(rc != SHMQ_OK || now_ns() - struck_ns <= RECOVERY_MAX);
    assert_int_equal(rc == SHMQ_OK, position() != 1);
    assert_true(rc == SHMQ_OK || operation->subscription || way.signal == SIGSTOP);
    if (victim_had_returned && !simtime_sleep_was_signalled())
        fail_msg("the operation sent no wake-up");
    finish();
}

static void standby_trial(const void *unused)
{
    begin();
    simtime_during_next_sleep(strike);
    int rc =
        shmq_stream_reader_open(name, "main", READING(.standby_ns = 2 * RECOVERY_MAX), &reader);
    assert_int_not_equal(struck_ns, 0);
    if (way.signal == SIGKILL || (victim_had_returned && operation->victim == close_it))
        assert_ok(rc);
    if (rc == SHMQ_OK) {
        assert_true(now_ns() - struck_ns <= RECOVERY_MAX);
        shmq_stream_reader_close(reader);
    }
    finish();
}

#define OPERATION(...) run(__func__, &(struct operation){__VA_ARGS__})
#define DURABLE        .subscription = "main"

static void run(const char *title, const struct operation *given)
{
    name = unique_name();
    operation = given;
    sweep_each_way(title, "the writer goes round", lapping_trial, NULL);
    if (blocks() && operation->before == 1 && operation->after != 1)
        sweep_each_way(title, "the writer is held back", blocked_trial, NULL);
    if (blocks() && operation->subscription && operation->reads)
        sweep_each_way(title, "a standby waits", standby_trial, NULL);
}

/* ---- The operations ---- */

static void subscribe_and_open(void **state)
{
    OPERATION(DURABLE, .victim = open_it, .before = ABSENT, .after = ANYWHERE);
}

static void open_temporary(void **state)
{
    OPERATION(.victim = open_it, .before = ABSENT, .after = ANYWHERE);
    OPERATION(.victim = open_it, .slow = SHMQ_STREAM_SKIP, .before = ABSENT, .after = ANYWHERE);
}

static void take_over(void **state)
{
    OPERATION(DURABLE, .victim = open_it, .before = 1, .after = 1, .after_a_crash = true);
}

static void receive_in_place(void **state)
{
    OPERATION(DURABLE, .victim = receive_second, .reads = true, .before = 1, .after = 1);
}

static void receive_repeats(void **state)
{
    OPERATION(DURABLE, .victim = receive_two, .reads = true, .before = 1, .after = 1,
              .after_a_crash = true);
}

static void receive_copies(void **state)
{
    OPERATION(DURABLE, .victim = receive_two, .slow = SHMQ_STREAM_SKIP, .reads = true, .before = 1,
              .after = 1);
}

static void receive_latest(void **state)
{
    OPERATION(.victim = receive_first, .slow = SHMQ_STREAM_LATEST, .reads = true, .before = 1,
              .after = 1);
}

static void ack_messages(void **state)
{
    OPERATION(DURABLE, .victim = ack_two, .reads = true, .before = 1, .after = 3);
}

static void seek_back(void **state)
{
    OPERATION(DURABLE, .victim = seek_to_oldest, .reads = true, .before = 4, .after = 1);
}

static void seek_forward_by_name(void **state)
{
    OPERATION(DURABLE, .victim = seek_by_name, .before = 1, .after = 3);
}

static void unsubscribe_by_name(void **state)
{
    OPERATION(DURABLE, .victim = unsubscribe, .before = 1, .after = ABSENT);
}

static void close_durable(void **state)
{
    OPERATION(DURABLE, .victim = close_it, .reads = true, .before = 1, .after = 1);
}

static void close_temporary(void **state)
{
    OPERATION(.victim = close_it, .reads = true, .before = 1, .after = ABSENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(subscribe_and_open),   TEST(open_temporary),      TEST(take_over),
        TEST(receive_in_place),     TEST(receive_repeats),     TEST(receive_copies),
        TEST(receive_latest),       TEST(ack_messages),        TEST(seek_back),
        TEST(seek_forward_by_name), TEST(unsubscribe_by_name), TEST(close_durable),
        TEST(close_temporary),
    };
    return RUN_SWEEPS(tests);
}
