/* A client or a server killed or stopped at every point of a call. */
#include "crash/engine/sweep.h"
#include "patterns/call_support.h"

#include <string.h>

/* The periodic check takes the place of a wake-up, and then the client looks at its requests. */
#define ANSWER_MAX (2 * RECOVERY_MAX)

static const char *name;
static char large[9001]; /* copied in with no lock held */

#define SMALL_CLIENT CLIENT_OPTIONS(.max_calls = 2, .max_reply_size = sizeof large)

/* In a trial. */
static shmq_client *client;
static shmq_server *server;
static bool *was_answered; /* shared */

static void begin(void)
{
    was_answered = shared_memory(sizeof *was_answered);
    shmq_unlink(name);
    assert_ok(shmq_remove_orphans(0, NULL, NULL));
    assert_ok(
        shmq_create(name, CONFIG(.capacity = 4, .max_size = 256, .memory = 1024, .spare_slots = 4,
                                 .max_participants = 8, .flags = way.flags)));
}

/* Answer what comes within the time, and say how many that was. A lock may be in the way. */
static int serve(const char *reply, int64_t timeout_ns)
{
    int served = 0;
    int64_t began_ns = now_ns();
    shmq_request request;
    int rc = shmq_server_recv(server, &request, timeout_ns);
    if (rc == SHMQ_OK) {
        rc = shmq_reply(server, &request, reply, strlen(reply), SHMQ_NOWAIT);
        if (rc == SHMQ_ETIMEDOUT)
            assert_ok(shmq_release(shmq_server_reader(server), &request.lease));
        served = rc == SHMQ_OK;
        *was_answered |= served;
    }
    assert_true(rc == SHMQ_OK || rc == SHMQ_ETIMEDOUT);
    assert_in_range(now_ns() - began_ns, 0, timeout_ns + 2 * OVERRUN_MAX);
    return served;
}

static void check_service_is_whole(void)
{
    client = client ? client : open_client(name, SMALL_CLIENT);
    start_call(client, "next");
    assert_int_equal(serve("NEXT", RECOVERY_MAX), 1);
    expect_result(client, SHMQ_OK, "NEXT");
    close_client(client);
    assert_int_equal(serve("", 2 * ANSWER_MAX), 0);
    assert_int_equal(count_reply_channels(), 0);
    assert_int_equal(status_of(name)->message_count, 0);
}

/* ---- The victim is a server ---- */

struct serving {
    const char *reply;
    bool fails;
    bool steps_receive; /* and with it the opening of the reply channel; else the reply */
};

static void answer(const void *argument)
{
    const struct serving *how = argument;
    shmq_server *s = open_server(name);
    shmq_request request;
    int rc;
    if (how->steps_receive)
        victim_arm();
    STEPPED(rc = shmq_server_recv(s, &request, SHMQ_NOWAIT));
    if (rc == SHMQ_OK && !how->steps_receive)
        victim_arm();
    if (rc == SHMQ_OK)
        STEPPED(rc = how->fails
                         ? shmq_reply_error(s, &request, how->reply)
                         : shmq_reply(s, &request, how->reply, strlen(how->reply), SHMQ_FOREVER));
    assert_true(rc == SHMQ_OK || (how->steps_receive && rc == SHMQ_ETIMEDOUT));
    undefer(s);
    shmq_server_close(s);
}

/* A second server would give the same answer, so the caller must get just that, and just once. */
static void server_trial(const void *argument)
{
    const struct serving *how = argument;
    begin();
    server = open_server(name);
    client = open_client(name, SMALL_CLIENT);
    start_call(client, "a");
    victim_start(answer, how);
    bool returned = victim_strike(way.signal);

    int served = serve(how->reply, RECOVERY_MAX);
    assert_false(served && returned && !how->steps_receive);
    shmq_result result;
    int64_t began_ns = now_ns();
    int rc = shmq_call_next(client, &result, SHMQ_MS(100));
    assert_in_range(now_ns() - began_ns, 0, SHMQ_MS(100) + 2 * OVERRUN_MAX);
    if (way.signal == SIGSTOP)
        victim_resume();
    if (way.signal == SIGSTOP && rc == SHMQ_ETIMEDOUT) {
        served += serve(how->reply, SHMQ_NOWAIT);
        rc = shmq_call_next(client, &result, ANSWER_MAX);
    }
    assert_ok(rc);
    if (result.status == SHMQ_OK) {
        assert_true(!how->fails || served);
        assert_int_equal(result.size, strlen(how->reply));
        assert_memory_equal(result.data, how->reply, result.size);
    } else {
        assert_true(how->fails);
        assert_string_equal(result.reason, how->reply);
    }
    check_service_is_whole();
}

/* ---- The victim is a client ---- */

enum step {
    OPEN,
    START,
    COLLECT,
    CLOSE,
};

static void arm_if(bool is_now)
{
    if (is_now)
        victim_arm();
}

static void call(const void *argument)
{
    enum step step = *(const enum step *)argument;
    shmq_client *c;
    shmq_result result;
    int rc;
    arm_if(step == OPEN);
    STEPPED(rc = shmq_client_open(name, SMALL_CLIENT, &c));
    assert_ok(rc);
    arm_if(step == START);
    STEPPED(
        rc = shmq_call_start(c, "a", 1, 0, step == COLLECT ? 4 * ANSWER_MAX : SHMQ_FOREVER, NULL));
    assert_ok(rc);
    if (step == COLLECT) {
        victim_arm();
        STEPPED(rc = shmq_call_next(c, &result, SHMQ_FOREVER));
        assert_ok(rc);
        /* Stopped in a lock of its reply channel, it could not be answered. */
        assert_rc(*was_answered ? SHMQ_OK : SHMQ_ETIMEDOUT, result.status);
    }
    arm_if(step == CLOSE);
    STEPPED(shmq_client_close(c));
}

static void serve_sleeper(void)
{
    assert_int_equal(serve("A", SHMQ_NOWAIT), 1);
}

static void client_trial(const void *step)
{
    begin();
    server = open_server(name);
    victim_start(call, step);
    victim_on_sleep(serve_sleeper);
    victim_strike(way.signal);
    if (way.signal == SIGSTOP) {
        serve("A", SHMQ_MS(100));
        victim_resume();
    }
    assert_int_equal(serve("", RECOVERY_MAX), 0); /* its caller has gone */
    check_service_is_whole();
}

static void sweep_calls(const char *title, const char *detail, child_body *trial, const void *how)
{
    use_own_directory();
    name = unique_name();
    sweep_each_way(title, detail, trial, how);
}

#define SERVER_SWEEP(...)                                                                          \
    sweep_calls(__func__, "answered once", server_trial, &(struct serving){__VA_ARGS__})
#define CLIENT_SWEEP(which) sweep_calls(__func__, "nothing left", client_trial, &(enum step){which})

static void receive_request(void **state)
{
    SERVER_SWEEP(.reply = "A", .steps_receive = true);
}

static void reply_small(void **state)
{
    SERVER_SWEEP(.reply = "A");
}

static void reply_large(void **state)
{
    memset(large, 'x', sizeof large - 1);
    SERVER_SWEEP(.reply = large);
}

static void reply_error(void **state)
{
    SERVER_SWEEP(.reply = "no", .fails = true);
}

static void open_a_client(void **state)
{
    CLIENT_SWEEP(OPEN);
}

static void start_a_call(void **state)
{
    CLIENT_SWEEP(START);
}

static void collect_a_result(void **state)
{
    CLIENT_SWEEP(COLLECT);
}

static void close_a_client(void **state)
{
    CLIENT_SWEEP(CLOSE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(receive_request), TEST(reply_small),  TEST(reply_large),      TEST(reply_error),
        TEST(open_a_client),   TEST(start_a_call), TEST(collect_a_result), TEST(close_a_client),
    };
    return RUN_SWEEPS(tests);
}
