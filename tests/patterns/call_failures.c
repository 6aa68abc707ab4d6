/* Calls whose servers, clients or channels fail, and calls between users and containers. */
#include "patterns/call_support.h"
#include "support/peers.h"

#include <bsd/stdlib.h>
#include <grp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void hold_request(const void *name)
{
    take_request(open_server(name), "a");
    child_hold();
}

static void hold_call(const void *name)
{
    start_call(open_client(name, NULL), "a");
    child_hold();
}

static void hold_client(const void *name)
{
    open_client(name, NULL);
    child_hold();
}

static void a_request_outlives_its_server(void **state)
{
    struct service x = open_service(NULL, NULL);
    start_call(x.c, "a");
    child_crash(hold_request, x.name);
    shmq_request request = take_request(x.s, "a");
    assert_int_equal(request.lease.deliveries, 2);
    reply_text(x.s, &request, "A");
    expect_result(x.c, SHMQ_OK, "A");
}

static void a_request_that_two_servers_hold_is_answered_once(void **state)
{
    struct service x = open_service(NULL, CLIENT_OPTIONS(.max_calls = 1));
    shmq_server *second = open_server(x.name);
    start_call(x.c, "a");
    shmq_request lost = take_request(x.s, "a");
    drain(x.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE, .id = lost.lease.id));
    shmq_request again = take_request(second, "a");
    reply_text(second, &again, "first");
    assert_rc(SHMQ_ESTALE, shmq_reply(x.s, &lost, "second", 6, SHMQ_NOWAIT));
    expect_result(x.c, SHMQ_OK, "first");
    start_call(x.c, "b"); /* in the same place as the last call */
    assert_no_result(x.c);
}

static void a_dead_letter_fails_its_call_and_is_freed(void **state)
{
    struct service x = open_service(CONFIG(.max_deliveries = 2), NULL);
    start_call(x.c, "a");
    child_crash(hold_request, x.name);
    child_crash(hold_request, x.name);
    assert_contains(expect_result(x.c, SHMQ_EFAILED, "delivery 2").reason, "crashed");
    assert_int_equal(status_of(x.name)->dead, 0);
    assert_int_equal(status_of(x.name)->drained, 1);
}

static void a_call_fails_when_its_request_leaves_with_no_reply(void **state)
{
    struct service x = open_service(NULL, NULL);
    start_call(x.c, "a");
    drain(x.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL));
    expect_result(x.c, SHMQ_EFAILED, "drained");

    start_call(x.c, "b");
    shmq_request request = take_request(x.s, "b");
    assert_ok(shmq_ack(shmq_server_reader(x.s), &request.lease));
    expect_result(x.c, SHMQ_EFAILED, "no reply");

    start_call(x.c, "c");
    assert_ok(shmq_abort(x.name, "maintenance"));
    expect_result(x.c, SHMQ_EFAILED, "maintenance");
}

static int keep_if_reply(void *kept, const char *name)
{
    if (strncmp(name, "reply.", strlen("reply.")) == 0)
        memcpy(kept, name, strlen(name) + 1);
    return 0;
}

/* Any server takes this lock as it opens or closes the reply channel. */
static void a_reply_behind_a_held_lock_is_not_taken_for_missing(void **state)
{
    struct service x = open_service(NULL, NULL);
    char replies[SHMQ_NAME_MAX + 1];
    assert_ok(shmq_list(keep_if_reply, replies));
    start_call(x.c, "a");
    shmq_request request = take_request(x.s, "a");
    pid_t stopped = stopped_with_lock(replies, SHMQ_ROLE_READER);
    reply_text(x.s, &request, "A");
    assert_rc(SHMQ_ETIMEDOUT, shmq_call_next(x.c, &(shmq_result){0}, SHMQ_MS(200)));
    child_kill(stopped);
    expect_result(x.c, SHMQ_OK, "A");
}

static void a_dead_letter_behind_such_a_lock_is_freed_once_the_lock_is(void **state)
{
    struct service x = open_service(NULL, NULL);
    start_call(x.c, "a");
    shmq_request request = take_request(x.s, "a");
    assert_ok(shmq_dead_letter(shmq_server_reader(x.s), &request.lease, "why"));
    pid_t stopped = stopped_with_lock(x.name, SHMQ_ROLE_READER);
    assert_rc(SHMQ_ETIMEDOUT, shmq_call_next(x.c, &(shmq_result){0}, SHMQ_MS(200)));
    child_kill(stopped);
    expect_result(x.c, SHMQ_EFAILED, "why");
    assert_int_equal(status_of(x.name)->dead, 0);
}

static void that_dead_letter_holds_up_no_other_call(void **state)
{
    struct service x = open_service(NULL, NULL);
    start_call(x.c, "a");
    start_call(x.c, "b");
    shmq_request dead = take_request(x.s, "a");
    shmq_request unanswered = take_request(x.s, "b");
    assert_ok(shmq_dead_letter(shmq_server_reader(x.s), &dead.lease, "why"));
    assert_ok(shmq_ack(shmq_server_reader(x.s), &unanswered.lease));
    pid_t stopped = stopped_with_lock(x.name, SHMQ_ROLE_READER);
    expect_result(x.c, SHMQ_EFAILED, "no reply");
    child_kill(stopped);
    expect_result(x.c, SHMQ_EFAILED, "why");
}

static void a_call_fails_when_nobody_can_find_its_channel(void **state)
{
    const char *name = new_channel(NULL);
    shmq_client *c = open_client(name, NULL);
    start_call(c, "a");
    assert_ok(shmq_unlink(name));
    expect_result(c, SHMQ_EFAILED, "unlinked");
}

static void a_request_that_was_passed_to_another_channel_is_not_started(void **state)
{
    struct service x = open_service(NULL, NULL);
    const char *other = new_channel(NULL);
    start_call(x.c, "a");
    shmq_msg msg = take_request(x.s, "a").lease;
    assert_ok(shmq_send_tagged(open_writer(other), msg.data, msg.size, msg.tag, SHMQ_NOWAIT));
    assert_no_request(open_server(other));
    assert_contains(status_of(other)->messages[0].note, "another channel");
}

static bool is_tidied_by(shmq_server *s)
{
    assert_no_request(s);
    return count_reply_channels() == 0;
}

static void killed_clients_leave_nothing_and_are_not_served(void **state)
{
    struct service x = open_service(NULL, NULL);
    close_client(x.c);
    for (int i = 0; i < 20; i++)
        child_crash(i % 2 ? hold_call : hold_client, x.name);
    assert_int_equal(count_reply_channels(), 1); /* each removed the one before */
    WAIT_UNTIL(is_tidied_by(x.s));
    assert_int_equal(status_of(x.name)->acked, 10);
}

static void hold_after_a_call(const void *name)
{
    assert_ok(shmq_call(open_client(name, NULL), "a", 1, &(shmq_result){0}, PATIENCE));
    child_hold();
}

static void a_waiting_server_removes_what_its_killed_caller_left(void **state)
{
    use_own_directory();
    const char *name = new_channel(NULL);
    child_start(serve_echo, name);
    child_crash(hold_after_a_call, name);
    WAIT_UNTIL(count_reply_channels() == 0);
}

static void a_caller_that_dies_during_the_work_needs_no_reply(void **state)
{
    struct service x = open_service(NULL, NULL);
    pid_t caller = child_start_holding(hold_call, x.name);
    shmq_request request = take_request(x.s, "a");
    child_kill(caller);
    WAIT_UNTIL(!shmq_request_wanted(x.s, &request));
    reply_text(x.s, &request, "unheard");
    assert_int_equal(status_of(x.name)->acked, 1);
}

/* ---- Users and containers ---- */

struct user {
    const char *name;
    uid_t uid;
    gid_t also_in;
    child_body *body;
};

enum {
    OWNER = 61001,
    MEMBER = 61002,
    SHARED_GROUP = 61100,
};

static void as_user(const void *argument)
{
    const struct user *user = argument;
    assert_int_equal(setgroups(user->also_in != 0, &user->also_in), 0);
    assert_int_equal(setgid(user->uid), 0);
    assert_int_equal(setuid(user->uid), 0);
    user->body(user->name);
}

static void call_once(const void *name)
{
    shmq_client *c = open_client(name, NULL);
    start_call(c, "a");
    expect_result(c, SHMQ_OK, "a");
    close_client(c);
}

static void call_in_vain(const void *name)
{
    shmq_client *c = open_client(name, NULL);
    start_call(c, "a");
    expect_result(c, SHMQ_EFAILED, "reply channel: permission denied");
    close_client(c);
}

static void call_between(uint32_t mode, struct user server, struct user client)
{
    if (geteuid() != 0)
        skip_because("it takes root to be other users");
    const char *name = server.name = client.name = new_channel(CONFIG(.mode = mode));
    assert_int_equal(chown(segment_path(name), OWNER, SHARED_GROUP), 0);
    server.body = serve_echo;
    client.body = client.body ? client.body : call_once;
    pid_t serving = child_start(as_user, &server);
    child_join(child_start(as_user, &client));
    assert_ok(shmq_complete(name, NULL));
    child_join(serving);
}

static void replies_take_the_channels_permissions(void **state)
{
    call_between(0660, (struct user){.uid = OWNER, .also_in = SHARED_GROUP},
                 (struct user){.uid = MEMBER, .also_in = SHARED_GROUP});
    call_between(0666, (struct user){.uid = OWNER}, (struct user){.uid = MEMBER});
    call_between(0600, (struct user){.uid = OWNER}, (struct user){.uid = 0});
}

static void a_server_that_may_not_reply_says_so_and_starts_nothing(void **state)
{
    call_between(0660, (struct user){.uid = OWNER},
                 (struct user){.uid = MEMBER, .also_in = SHARED_GROUP, .body = call_in_vain});
}

static void calls_cross_pid_namespaces(void **state)
{
    const char *name = new_channel(CONFIG(.flags = SHMQ_CONTAINERS));
    child_start_contained(serve_echo, name);
    child_join(child_start_contained(call_once, name));
}

/* ---- Random kills ---- */

struct storm {
    const char *name;
    _Atomic uint64_t answered;
};

/* No call may fail, get another's reply or end twice. */
static void call_for_ever(const void *argument)
{
    enum {
        IN_FLIGHT = 4
    };
    struct storm *storm = (struct storm *)argument;
    static char bytes[20000];
    shmq_client *c = open_client(storm->name, CLIENT_OPTIONS(.max_calls = IN_FLIGHT,
                                                             .max_reply_size = sizeof bytes,
                                                             .reply_memory = 2 * sizeof bytes));
    uint64_t seeds[IN_FLIGHT];
    for (uint64_t n = 0;; n++) {
        shmq_result result = {.tag = n};
        if (n >= IN_FLIGHT) {
            assert_ok(shmq_call_next(c, &result, SHMQ_FOREVER));
            assert_string_equal(result.reason, "");
            assert_int_equal(result.size, seeds[result.tag] % sizeof bytes);
            assert_true(has_pattern(result.data, result.size, seeds[result.tag]));
            storm->answered++;
        }
        uint64_t seed = arc4random() % 1000 * sizeof bytes + arc4random() % (n % 8 ? 100 : 20000);
        seeds[result.tag] = seed;
        fill_pattern(bytes, seed % sizeof bytes, seed);
        assert_ok(shmq_call_start(c, bytes, seed % sizeof bytes, result.tag, PATIENCE, NULL));
    }
}

static void calls_survive_random_kills_of_both_sides(void **state)
{
    use_own_directory();
    struct storm *storm = shared_memory(sizeof *storm);
    storm->name = new_channel(CONFIG(.capacity = 8, .max_deliveries = 0));
    pid_t servers[2], clients[3];
    for (size_t i = 0; i < COUNT_OF(servers); i++)
        servers[i] = child_start(serve_echo, storm->name);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = child_start(call_for_ever, storm);
    for (uint64_t kills = setting("SHMQ_STORM_KILLS", 200); kills > 0; kills--) {
        uint64_t before = storm->answered;
        WAIT_UNTIL(storm->answered > before + 20);
        bool is_server = arc4random() % 2;
        pid_t *victim = &(is_server ? servers : clients)[arc4random() % 2]; /* one client lasts */
        child_kill(*victim);
        *victim =
            is_server ? child_start(serve_echo, storm->name) : child_start(call_for_ever, storm);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        child_kill(clients[i]);
    WAIT_UNTIL(count_reply_channels() == 0 && status_of(storm->name)->message_count == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_request_outlives_its_server),
        TEST(a_request_that_two_servers_hold_is_answered_once),
        TEST(a_dead_letter_fails_its_call_and_is_freed),
        TEST(a_call_fails_when_its_request_leaves_with_no_reply),
        TEST(a_reply_behind_a_held_lock_is_not_taken_for_missing),
        TEST(a_dead_letter_behind_such_a_lock_is_freed_once_the_lock_is),
        TEST(that_dead_letter_holds_up_no_other_call),
        TEST(a_call_fails_when_nobody_can_find_its_channel),
        TEST(a_request_that_was_passed_to_another_channel_is_not_started),
        TEST(killed_clients_leave_nothing_and_are_not_served),
        TEST(a_waiting_server_removes_what_its_killed_caller_left),
        TEST(a_caller_that_dies_during_the_work_needs_no_reply),
        TEST(replies_take_the_channels_permissions),
        TEST(a_server_that_may_not_reply_says_so_and_starts_nothing),
        TEST(calls_cross_pid_namespaces),
        TEST(calls_survive_random_kills_of_both_sides),
    };
    return RUN_TESTS(tests);
}
