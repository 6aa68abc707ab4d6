/*
 * A stream's writer, or its completer, killed or stopped at every point of each call.
 *
 * The survivor reads a blocking and a skipping subscription. Whatever it does next, both must get
 * the same whole messages, and the victim's must be just those whose sends succeeded.
 */
#include "crash/engine/sweep.h"
#include "stream/support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

enum {
    VICTIMS_TAGS = 1000, /* and up */
    MESSAGE_BYTES = 100,
    ROOM = 4,        /* for so many messages */
    STREAMING = 300, /* sends, after which a single writer has stopped fencing */
};

struct operation {
    void (*victim)(void);
    uint64_t sends;   /* if nothing hinders it */
    uint64_t history; /* messages that were sent before */
    bool is_full;     /* they are unacked, until the victim goes to sleep */
    bool streams;     /* the victim sent them itself */
    bool knows_room;  /* it has found room before, so that its call takes the short path */
    bool completes;
    bool meets_the_dead; /* a dead writer's reservation is in its way */
};

static const char *name;
static const struct operation *operation;
static uint32_t writer_flags;

/* In a trial. */
static uint64_t *succeeded; /* shared: how many of the victim's sends did */
static shmq_stream_writer *writer;
static shmq_stream_reader *blocking, *skipping;
static uint64_t newest_id, victims_delivered;
static int64_t struck_ns;
static bool victim_had_returned;

/* ---- The victim ---- */

static void open_writer_handle(void)
{
    int rc;
    STEPPED(rc = shmq_stream_writer_open(name, NULL, &writer));
    assert_ok(rc);
}

static void count_success(int rc, uint64_t count)
{
    assert_true(rc == SHMQ_OK || rc == SHMQ_ECLOSED || rc == SHMQ_ETIMEDOUT);
    *succeeded += count;
}

static void send_one(void)
{
    int rc;
    unsigned char data[MESSAGE_BYTES];
    uint64_t tag = VICTIMS_TAGS + victims_delivered;
    fill_pattern(data, sizeof data, tag);
    victim_arm();
    STEPPED(rc = shmq_stream_send_tagged(writer, data, sizeof data, tag, SHMQ_MS(10)));
    count_success(rc, rc == SHMQ_OK);
}

static void send_two(void)
{
    int rc;
    size_t sent;
    unsigned char data[2][MESSAGE_BYTES];
    shmq_item items[2];
    for (size_t i = 0; i < 2; i++) {
        fill_pattern(data[i], MESSAGE_BYTES, VICTIMS_TAGS + i);
        items[i] = (shmq_item){data[i], MESSAGE_BYTES, VICTIMS_TAGS + i, 0};
    }
    victim_arm();
    STEPPED(rc = shmq_stream_send_batch(writer, items, 2, &sent, SHMQ_NOWAIT));
    count_success(rc, sent);
}

static int reserve_and_end(bool commits)
{
    shmq_buffer buffer;
    int rc = shmq_stream_reserve(writer, MESSAGE_BYTES, &buffer, SHMQ_NOWAIT);
    if (rc != SHMQ_OK)
        return rc;
    fill_pattern(buffer.data, MESSAGE_BYTES, commits ? VICTIMS_TAGS : 0);
    buffer.tag = VICTIMS_TAGS;
    return commits ? shmq_stream_commit(writer, &buffer) : shmq_stream_unreserve(writer, &buffer);
}

static void send_in_place(void)
{
    int rc;
    victim_arm();
    STEPPED(rc = reserve_and_end(operation->sends));
    count_success(rc, rc == SHMQ_OK && operation->sends);
}

static void close_with_reservation(void)
{
    shmq_buffer buffer;
    assert_ok(shmq_stream_reserve(writer, MESSAGE_BYTES, &buffer, SHMQ_NOWAIT));
    victim_arm();
    STEPPED(shmq_stream_writer_close(writer));
    writer = NULL;
}

static void open_again(void)
{
    shmq_stream_writer_close(writer);
    writer = NULL;
    int rc;
    victim_arm();
    STEPPED(rc = shmq_stream_writer_open(name, NULL, &writer));
    assert_true(rc == SHMQ_OK || (rc == SHMQ_EBUSY && writer_flags));
}

static void complete_with_error(void)
{
    int rc;
    victim_arm();
    STEPPED(rc = shmq_stream_writer_complete(writer, "the reason"));
    assert_ok(rc);
}

static void abort_with_error(void)
{
    int rc;
    victim_arm();
    STEPPED(rc = shmq_stream_abort(name, "the reason"));
    assert_ok(rc);
}

/* It takes the writers' turn before it finds the survivor attached. */
static void try_to_remove(void)
{
    int rc;
    shmq_stream_writer_close(writer);
    writer = NULL;
    victim_arm();
    STEPPED(rc = shmq_stream_remove(name, 0));
    assert_rc(SHMQ_EBUSY, rc);
}

static void send_history(void)
{
    for (uint64_t number = 1; number <= operation->history; number++)
        assert_ok(send_number(writer, number, MESSAGE_BYTES, SHMQ_NOWAIT));
}

static void act_and_leave(const void *unused)
{
    open_writer_handle();
    if (operation->streams)
        send_history();
    if (operation->knows_room)
        assert_ok(reserve_and_end(false));
    operation->victim();
    shmq_stream_writer_close(writer);
}

/* ---- The survivor ---- */

static void account_for(const shmq_msg *msg)
{
    assert_int_equal(msg->id, ++newest_id);
    assert_true(msg->size == MESSAGE_BYTES && has_pattern(msg->data, msg->size, msg->tag));
    if (msg->tag >= VICTIMS_TAGS)
        assert_int_equal(msg->tag, VICTIMS_TAGS + victims_delivered++);

    shmq_msg same;
    assert_ok(shmq_stream_recv(skipping, &same, SHMQ_NOWAIT));
    assert_true(same.id == msg->id && has_pattern(same.data, MESSAGE_BYTES, msg->tag));
    assert_ok(shmq_stream_ack(blocking, msg));
}

/* Returns what stopped it. */
static int read_all(void)
{
    shmq_msg msg;
    int rc;
    while ((rc = shmq_stream_recv(blocking, &msg, SHMQ_NOWAIT)) == SHMQ_OK)
        account_for(&msg);
    assert_rc(rc, receive_result(skipping));
    assert_int_equal(stream_status(name)->sent, newest_id);
    if (rc == SHMQ_EFAILED)
        assert_string_equal(stream_status(name)->error, "the reason");
    else
        assert_true(rc == SHMQ_ETIMEDOUT || rc == SHMQ_ECLOSED);
    return rc;
}

static void read_history(void)
{
    read_all();
}

static void reserve_and_die(const void *unused)
{
    shmq_buffer buffer;
    open_writer_handle();
    assert_ok(shmq_stream_reserve(writer, MESSAGE_BYTES, &buffer, SHMQ_NOWAIT));
}

static void subscribe(void)
{
    blocking = stream_reader(name, "main", SHMQ_STREAM_BLOCK);
    skipping = stream_reader(name, NULL, SHMQ_STREAM_SKIP);
}

static void begin(void)
{
    succeeded = shared_memory(sizeof *succeeded);
    shmq_stream_unlink(name);
    assert_ok(shmq_stream_create(name, STREAM(.memory = ROOM * 128 + 64, .max_size = 128,
                                              .flags = way.flags | writer_flags,
                                              .max_subscriptions = 4, .max_participants = 8)));
    if (!operation->streams) {
        subscribe();
        open_writer_handle();
        send_history();
        shmq_stream_writer_close(writer);
    }
    if (!operation->streams && !operation->is_full)
        read_history();
    if (operation->meets_the_dead)
        crash_after(reserve_and_die, NULL);
    victim_start(act_and_leave, NULL);
    victim_on_sleep(read_history);
    if (operation->streams) {
        subscribe();
        newest_id = operation->history;
    }
}

static void strike(void)
{
    victim_had_returned = victim_strike(way.signal);
    struck_ns = now_ns();
}

/* Go round the ring, unless the stream has ended or a stopped victim has the turn. */
static void write_on(bool victim_is_gone)
{
    int rc = shmq_stream_writer_open(name, NULL, &writer);
    if (rc == SHMQ_EBUSY && writer_flags && !victim_is_gone)
        return;
    assert_ok(rc);
    for (uint64_t i = 0; i < 2 * ROOM && rc == SHMQ_OK; i++) {
        int64_t began_ns = now_ns();
        rc = send_number(writer, 500 + i, MESSAGE_BYTES, RECOVERY_MAX);
        assert_true(now_ns() - began_ns < RECOVERY_MAX + OVERRUN_MAX);
        int end = read_all();
        assert_true(rc == SHMQ_OK || (rc == end && (end != SHMQ_ETIMEDOUT || !victim_is_gone)));
    }
    shmq_stream_writer_close(writer);
}

static void finish(void)
{
    uint64_t before = victims_delivered;
    if (way.signal == SIGSTOP)
        victim_resume();
    int end = read_all();
    write_on(true);
    if (way.signal == SIGSTOP)
        assert_int_equal(victims_delivered, *succeeded);
    else
        assert_int_equal(victims_delivered, before);
    if (victim_had_returned)
        assert_int_equal(before, operation->sends);
    if (operation->completes && victim_had_returned)
        assert_rc(SHMQ_EFAILED, end);
    assert_int_equal(stream_status(name)->participant_count, 2);
}

static void writing_trial(const void *unused)
{
    begin();
    strike();
    read_all();
    write_on(way.signal == SIGKILL);
    finish();
}

static void ending_trial(const void *unused)
{
    begin();
    strike();
    assert_ok(shmq_stream_complete(name, NULL));
    assert_int_not_equal(read_all(), SHMQ_ETIMEDOUT);
    uint64_t last_id = newest_id;
    finish();
    assert_int_equal(newest_id, last_id);
}

static void joining_trial(const void *unused)
{
    begin();
    strike();
    shmq_stream_reader *joiner =
        stream_reader_with(name, NULL, READING(.subscribe = SUBSCRIBE(.from = SHMQ_STREAM_OLDEST)));
    shmq_msg held;
    assert_ok(shmq_stream_recv(joiner, &held, SHMQ_NOWAIT));
    assert_int_equal(shmq_stream_missed(joiner), 0);
    if (way.signal == SIGSTOP)
        victim_resume();
    assert_true(has_pattern(held.data, MESSAGE_BYTES, held.tag));
    assert_true(stream_status(name)->oldest_id <= held.id);
}

static void sleeping_trial(const void *unused)
{
    begin();
    shmq_msg msg;
    simtime_during_next_sleep(strike);
    int rc = shmq_stream_recv(blocking, &msg, 2 * RECOVERY_MAX);
    assert_int_not_equal(struck_ns, 0);
    assert_true(rc == SHMQ_ETIMEDOUT || now_ns() - struck_ns <= RECOVERY_MAX);
    if (victim_had_returned && !simtime_sleep_was_signalled())
        fail_msg("the operation sent no wake-up");
    if (rc == SHMQ_OK)
        account_for(&msg);
    uint64_t before = newest_id;
    int end = read_all();
    assert_true(rc == SHMQ_OK || (rc == end && newest_id == before));
    finish();
}

static void two_deaths_trial(const void *unused)
{
    begin();
    strike();
    read_all();
    victim_start(act_and_leave, NULL);
    strike();
    read_all();
    write_on(true);
}

#define OPERATION(...) run(__func__, &(struct operation){__VA_ARGS__})

static void run(const char *title, const struct operation *given)
{
    static const char *const details[][2] = {
        {"another writes", "single, another writes"},
        {"it is completed", "single, it is completed"},
        {"a reader joins", "single, a reader joins"},
        {"a reader sleeps", "single, a reader sleeps"},
    };
    name = unique_name();
    operation = given;
    for (int single = operation->streams; single <= !operation->meets_the_dead; single++) {
        writer_flags = single ? SHMQ_SINGLE_WRITER : 0;
        sweep_each_way(title, details[0][single], writing_trial, NULL);
        if (operation->sends || operation->completes)
            sweep_each_way(title, details[1][single], ending_trial, NULL);
        if (operation->history >= ROOM)
            sweep_each_way(title, details[2][single], joining_trial, NULL);
        if ((operation->sends || operation->completes) && !operation->is_full)
            sweep_each_way(title, details[3][single], sleeping_trial, NULL);
    }
}

/* ---- The operations ---- */

static void send_copy(void **state)
{
    OPERATION(.victim = send_one, .sends = 1, .history = 1);
}

static void send_by_the_short_path(void **state)
{
    OPERATION(.victim = send_one, .sends = 1, .history = 1, .knows_room = true);
}

static void send_while_streaming(void **state)
{
    OPERATION(.victim = send_one, .sends = 1, .history = STREAMING, .streams = true,
              .knows_room = true);
}

static void send_freeing_and_wrapping(void **state)
{
    OPERATION(.victim = send_one, .sends = 1, .history = ROOM);
}

static void send_waiting_for_acks(void **state)
{
    OPERATION(.victim = send_one, .sends = 1, .history = ROOM, .is_full = true);
}

static void send_past_a_dead_writer(void **state)
{
    OPERATION(.victim = send_one, .sends = 1, .meets_the_dead = true);
}

static void send_batch(void **state)
{
    OPERATION(.victim = send_two, .sends = 2);
}

static void reserve_and_commit(void **state)
{
    OPERATION(.victim = send_in_place, .sends = 1, .history = 1, .knows_room = true);
}

static void reserve_and_unreserve(void **state)
{
    OPERATION(.victim = send_in_place, .history = ROOM);
}

static void open_a_writer(void **state)
{
    OPERATION(.victim = open_again);
}

static void close_a_writer(void **state)
{
    OPERATION(.victim = close_with_reservation);
}

static void complete_stream(void **state)
{
    OPERATION(.victim = complete_with_error, .history = 1, .completes = true);
}

static void abort_stream(void **state)
{
    OPERATION(.victim = abort_with_error, .history = 1, .completes = true);
}

static void refuse_to_remove(void **state)
{
    OPERATION(.victim = try_to_remove);
}

static void send_after_a_death_in_a_send(void **state)
{
    static const struct operation sending = {.victim = send_one, .sends = 1, .history = 1};
    name = unique_name();
    operation = &sending;
    way = (struct way){SIGKILL, 0};
    writer_flags = 0;
    sweep(__func__, "every pair", two_deaths_trial, NULL);
    writer_flags = SHMQ_SINGLE_WRITER;
    sweep(__func__, "single, every pair", two_deaths_trial, NULL);
}

/* ---- A writer that attaches after an unforced removal has found nobody ---- */

static int rival_remover;

static void lock_unlinking(short type)
{
    struct flock range = {.l_type = type, .l_start = (off_t)1 << 60, .l_len = 1};
    assert_int_equal(fcntl(rival_remover, F_OFD_SETLK, &range), 0);
}

static void flush_and_send(const void *unused)
{
    int rc;
    writer = stream_writer(name);
    assert_ok(shmq_stream_flush(writer, SHMQ_NOWAIT));
    victim_arm();
    STEPPED(rc = shmq_stream_send(writer, "lost", 4, SHMQ_NOWAIT));
    assert_true(rc == SHMQ_EFAILED || rc == SHMQ_ETIMEDOUT);
}

static void let_a_writer_come(void)
{
    victim_start(flush_and_send, NULL);
    victim_strike(SIGSTOP);
    lock_unlinking(F_UNLCK);
}

static void late_writer_trial(const void *unused)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/shmq-stream.%s", shmq_directory(), name);
    shmq_stream_unlink(name);
    assert_ok(shmq_stream_create(name, STREAM(.memory = 4096, .flags = way.flags)));
    rival_remover = open(path, O_RDWR);
    lock_unlinking(F_WRLCK); /* so that the removal sleeps between its check and its abort */
    simtime_during_next_sleep(let_a_writer_come);
    assert_ok(shmq_stream_remove(name, 0));
    victim_resume();
}

static void send_during_a_removal(void **state)
{
    name = unique_name();
    way = (struct way){SIGSTOP, SHMQ_CONTAINERS};
    sweep(__func__, "it must fail", late_writer_trial, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(send_copy),
        TEST(send_by_the_short_path),
        TEST(send_while_streaming),
        TEST(send_freeing_and_wrapping),
        TEST(send_waiting_for_acks),
        TEST(send_past_a_dead_writer),
        TEST(send_batch),
        TEST(reserve_and_commit),
        TEST(reserve_and_unreserve),
        TEST(open_a_writer),
        TEST(close_a_writer),
        TEST(complete_stream),
        TEST(abort_stream),
        TEST(refuse_to_remove),
        TEST(send_during_a_removal),
        TEST(send_after_a_death_in_a_send),
    };
    return RUN_SWEEPS(tests);
}
