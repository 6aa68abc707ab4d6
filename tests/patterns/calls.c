/* Calls among processes that stay alive. */
#include "patterns/call_support.h"
#include "unit/held_copy.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static void each_client_gets_its_own_reply(void **state)
{
    struct service x = open_service(NULL, NULL);
    shmq_client *other = open_client(x.name, NULL);
    uint64_t id = start_call(x.c, "one");
    start_call(other, "two");
    shmq_request one = take_request(x.s, "one");
    shmq_request two = take_request(x.s, "two");
    assert_true(one.is_call);
    assert_int_equal((uintptr_t)one.data % 64, 0);
    assert_int_equal(one.deadline_ns, INT64_MAX);
    reply_text(x.s, &two, "2");
    assert_no_result(x.c);
    reply_text(x.s, &one, "");
    expect_result(other, SHMQ_OK, "2");
    assert_int_equal(expect_result(x.c, SHMQ_OK, "").id, id);
    assert_int_equal(status_of(x.name)->acked, 2);
}

static void so_it_does_among_more_clients_than_a_server_keeps_open(void **state)
{
    static shmq_client *clients[270];
    struct rlimit files;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max; /* they take more than the usual 1,024 */
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
    struct service x = open_service(CONFIG(.max_size = 64, .max_participants = 300), NULL);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assert_ok(shmq_client_open(x.name, CLIENT_OPTIONS(.max_calls = 1), &clients[i]));
    for (size_t turn = 0; turn < 2 * COUNT_OF(clients); turn++) {
        shmq_client *c = clients[turn * 77 % COUNT_OF(clients)];
        start_call(c, "a");
        shmq_request request = take_request(x.s, "a");
        reply_text(x.s, &request, "A");
        expect_result(c, SHMQ_OK, "A");
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        shmq_client_close(clients[i]);
}

static void calls_in_flight_end_in_the_order_of_their_replies(void **state)
{
    struct service x = open_service(NULL, CLIENT_OPTIONS(.max_calls = 3));
    shmq_request requests[3];
    for (uint64_t tag = 0; tag < 3; tag++) {
        assert_ok(shmq_call_start(x.c, "a", 1, tag, PATIENCE, NULL));
        requests[tag] = take_request(x.s, "a");
    }
    assert_rc(SHMQ_EBUSY, shmq_call_start(x.c, "a", 1, 0, PATIENCE, NULL));
    for (int tag = 2; tag >= 0; tag--)
        reply_text(x.s, &requests[tag], "b");
    for (int tag = 2; tag >= 0; tag--)
        assert_int_equal(expect_result(x.c, SHMQ_OK, "b").tag, tag);
    assert_rc(SHMQ_ETIMEDOUT, shmq_call_next(x.c, &(shmq_result){0}, SHMQ_FOREVER));
    assert_contains(shmq_last_error(), "none is in flight");
}

static void a_waiting_call_keeps_the_results_of_the_others(void **state)
{
    const char *name = new_channel(NULL);
    child_start(serve_echo, name);
    shmq_client *c = open_client(name, NULL);
    start_call(c, "early");
    shmq_result result;
    assert_ok(shmq_call(c, "late", 4, &result, PATIENCE));
    assert_ok(shmq_call(c, result.data, result.size, &result, PATIENCE));
    assert_memory_equal(result.data, "late", 4);
    expect_result(c, SHMQ_OK, "early");
}

static void a_servers_error_reaches_the_caller_and_is_final(void **state)
{
    struct service x = open_service(NULL, NULL);
    char reason[400] = "no such user";
    memset(reason + strlen(reason), '!', 300);
    start_call(x.c, "a");
    shmq_request request = take_request(x.s, "a");
    assert_ok(shmq_reply_error(x.s, &request, reason));
    shmq_result result = expect_result(x.c, SHMQ_EFAILED, "no such user");
    assert_int_equal(strlen(result.reason), SHMQ_REASON_MAX);
    assert_null(result.data);
    assert_no_request(x.s);
    assert_int_equal(status_of(x.name)->dead, 0);
}

static void a_request_that_timed_out_is_not_started(void **state)
{
    struct service x = open_service(NULL, NULL);
    shmq_result result;
    int64_t began_ns = now_ns();
    assert_rc(SHMQ_ETIMEDOUT, shmq_call(x.c, "a", 1, &result, SHMQ_MS(20)));
    assert_in_range(now_ns() - began_ns, SHMQ_MS(20), PATIENCE);
    assert_contains(shmq_last_error(), "no server took the request");
    assert_ok(shmq_call_start(x.c, "b", 1, 0, 1, NULL)); /* its client has yet to notice */
    assert_no_request(x.s);
    expect_result(x.c, SHMQ_ETIMEDOUT, "in time");
    assert_int_equal(status_of(x.name)->acked, 2);
}

static void a_request_that_was_given_up_is_not_started(void **state)
{
    struct service x = open_service(NULL, NULL);
    uint64_t started = start_call(x.c, "a");
    shmq_request request = take_request(x.s, "a");
    assert_true(shmq_request_wanted(x.s, &request));
    assert_ok(shmq_call_abandon(x.c, started));
    assert_rc(SHMQ_ESTALE, shmq_call_abandon(x.c, started));
    assert_false(shmq_request_wanted(x.s, &request));

    assert_ok(shmq_call_abandon(x.c, start_call(x.c, "abandoned")));
    start_call(x.c, "b");
    reply_text(x.s, &request, "too late");
    request = take_request(x.s, "b");
    reply_text(x.s, &request, "B");
    expect_result(x.c, SHMQ_OK, "B");

    start_call(x.c, "closed");
    close_client(x.c);
    assert_no_request(x.s);
    assert_int_equal(count_reply_channels(), 0);
}

static void a_cancel_ends_the_wait(void **state)
{
    shmq_cancel *token = new_token();
    struct service x = open_service(NULL, CLIENT_OPTIONS(.cancel = token));
    shmq_result result;
    start_call(x.c, "a");
    shmq_cancel_fire(token);
    assert_rc(SHMQ_ECANCELED, shmq_call_next(x.c, &result, SHMQ_FOREVER));
    assert_rc(SHMQ_ECANCELED, shmq_call(x.c, "b", 1, &result, SHMQ_FOREVER));
    assert_rc(SHMQ_ECANCELED, result.status);
}

static void sizes_are_refused_just_past_their_limits(void **state)
{
    static const char bytes[1000];
    struct service x =
        open_service(CONFIG(.max_size = 1000), CLIENT_OPTIONS(.max_reply_size = 200));
    size_t most = shmq_client_max_size(x.c);
    assert_int_equal(most, 1000 - SHMQ_CALL_OVERHEAD);
    assert_rc(SHMQ_ETOOBIG, shmq_call_start(x.c, bytes, most + 1, 0, PATIENCE, NULL));
    for (size_t size = 200; size <= 201; size++) {
        shmq_request request;
        shmq_result result;
        assert_ok(shmq_call_start(x.c, bytes, most, 0, PATIENCE, NULL));
        assert_ok(shmq_server_recv(x.s, &request, PATIENCE));
        assert_int_equal(request.max_reply_size, 200);
        int expected = size == 200 ? SHMQ_OK : SHMQ_ETOOBIG;
        assert_rc(expected, shmq_reply(x.s, &request, bytes, size, SHMQ_NOWAIT));
        assert_ok(shmq_call_next(x.c, &result, PATIENCE));
        assert_rc(expected, result.status);
    }
    assert_int_equal(status_of(x.name)->acked, 2);
}

static void a_full_reply_queue_leaves_the_request_held(void **state)
{
    static char large[4097];
    memset(large, 'x', 4096);
    struct service x =
        open_service(NULL, CLIENT_OPTIONS(.max_reply_size = 4096, .reply_memory = 4096));
    shmq_request requests[4];
    uint64_t last = 0;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        last = start_call(x.c, "a");
        requests[i] = take_request(x.s, "a");
    }
    reply_text(x.s, &requests[0], large);
    assert_rc(SHMQ_ETIMEDOUT, shmq_reply(x.s, &requests[1], large, 4096, SHMQ_MS(10)));
    assert_contains(shmq_last_error(), "has not collected");
    assert_ok(shmq_reply_error(x.s, &requests[2], "errors need no memory"));
    assert_ok(shmq_call_abandon(x.c, last));
    assert_ok(shmq_reply(x.s, &requests[3], large, 4096, SHMQ_FOREVER));

    expect_result(x.c, SHMQ_OK, large);
    expect_result(x.c, SHMQ_EFAILED, "need no memory");
    reply_text(x.s, &requests[1], large);
    expect_result(x.c, SHMQ_OK, large);
}

static void full_channels_in_both_directions_do_not_deadlock(void **state)
{
    enum {
        CALLS = 40,
        SIZE = 60000
    };
    static char bytes[SIZE];
    const char *name = new_channel(CONFIG(.capacity = 2, .max_size = 1 << 16, .memory = 3 << 16));
    child_start(serve_echo, name);
    shmq_client *c = open_client(name, CLIENT_OPTIONS(.reply_memory = 1));
    for (uint64_t tag = 0; tag < CALLS; tag++) {
        fill_pattern(bytes, SIZE, tag);
        assert_ok(shmq_call_start(c, bytes, SIZE, tag, PATIENCE, NULL));
    }
    shmq_result result;
    assert_ok(shmq_call(c, "last", 4, &result, PATIENCE));
    for (uint64_t tag = 0; tag < CALLS; tag++) {
        assert_ok(shmq_call_next(c, &result, PATIENCE));
        assert_ok(result.status);
        assert_int_equal(result.tag, tag);
        assert_true(result.size == SIZE && has_pattern(result.data, SIZE, tag));
    }
}

static void a_request_that_finds_no_room_times_out_or_meets_the_end(void **state)
{
    struct service x = open_service(CONFIG(.capacity = 1), NULL);
    shmq_result result;
    start_call(x.c, "a");
    assert_rc(SHMQ_ETIMEDOUT, shmq_call(x.c, "b", 1, &result, SHMQ_MS(10)));
    assert_string_equal(result.reason, "the channel stayed full");
    start_call(x.c, "c");
    assert_ok(shmq_complete(x.name, NULL));
    expect_result(x.c, SHMQ_ECLOSED, "complete");
    shmq_request request = take_request(x.s, "a");
    reply_text(x.s, &request, "A");
    expect_result(x.c, SHMQ_OK, "A");
    assert_rc(SHMQ_ECLOSED, shmq_call(x.c, "d", 1, &result, PATIENCE));
    assert_contains(shmq_last_error(), "cannot call");
}

enum {
    LARGE = 4000,
    SMALL = 900,
};
#define ROOM_FOR_ONE_LARGE CONFIG(.max_size = 4096, .memory = 4096)

static const char zeros[LARGE];

static size_t serve_one(shmq_server *s)
{
    shmq_request request;
    assert_ok(shmq_server_recv(s, &request, PATIENCE));
    reply_text(s, &request, "done");
    return request.size;
}

static void a_large_request_gets_its_turn_at_the_memory(void **state)
{
    struct service x = open_service(ROOM_FOR_ONE_LARGE, NULL);
    shmq_client *busy = open_client(x.name, NULL);
    assert_ok(shmq_call_start(busy, zeros, SMALL, 0, SHMQ_FOREVER, NULL));
    assert_ok(shmq_call_start(x.c, zeros, LARGE, 0, SHMQ_FOREVER, NULL));
    /* The other client starts each call before its last is served, so the memory is never empty. */
    int passed = 0;
    do {
        assert_in_range(++passed, 1, 50);
        assert_ok(shmq_call_start(busy, zeros, SMALL, 0, SHMQ_FOREVER, NULL));
        serve_one(x.s);
    } while (shmq_call_next(x.c, &(shmq_result){0}, SHMQ_NOWAIT) != SHMQ_OK &&
             status_of(x.name)->memory_used < LARGE);
    assert_int_equal(serve_one(x.s), LARGE);
    expect_result(x.c, SHMQ_OK, "done");
}

static void a_large_request_that_is_given_up_holds_up_no_others(void **state)
{
    struct service x = open_service(ROOM_FOR_ONE_LARGE, NULL);
    shmq_writer *w = open_writer(x.name);
    uint64_t id;
    assert_ok(shmq_send(w, zeros, SMALL, SHMQ_NOWAIT));
    assert_ok(shmq_call_start(x.c, zeros, LARGE, 0, SHMQ_FOREVER, &id));
    assert_ok(shmq_call_abandon(x.c, id));
    assert_ok(shmq_send(w, zeros, SMALL, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_call(x.c, zeros, LARGE, &(shmq_result){0}, SHMQ_MS(1)));
    assert_ok(shmq_send(w, zeros, SMALL, SHMQ_NOWAIT));
}

static void start_large_slowly(const void *name)
{
    assert_ok(shmq_call_start(open_client(name, NULL), bytes_that_hold(LARGE), LARGE, 0,
                              SHMQ_FOREVER, NULL));
    assert_int_equal(status_of(name)->sent, 2);
}

static void a_request_does_not_lose_its_place_while_it_is_copied(void **state)
{
    struct service x = open_service(CONFIG(.capacity = 1), NULL);
    pid_t slow = child_start_holding(start_large_slowly, x.name);
    start_call(x.c, "quick");
    child_continue(slow);
    child_join(slow);
}

static void a_plain_message_is_served_with_no_reply(void **state)
{
    struct service x = open_service(NULL, NULL);
    send_words(open_writer(x.name), "good bad");
    shmq_request request = take_request(x.s, "good");
    assert_false(request.is_call);
    reply_text(x.s, &request, "unheard");
    request = take_request(x.s, "bad");
    assert_ok(shmq_reply_error(x.s, &request, "why"));
    assert_int_equal(status_of(x.name)->acked, 1);
    assert_string_equal(status_of(x.name)->messages[0].note, "why");
}

static bool turns_readable(int fd, int64_t within_ns)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)(within_ns / SHMQ_MS(1))) == 1;
}

static shmq_result poll_for_result(shmq_client *c, int fd)
{
    shmq_result result;
    do
        assert_true(turns_readable(fd, PATIENCE));
    while (shmq_call_next(c, &result, SHMQ_NOWAIT) != SHMQ_OK);
    return result;
}

static void descriptors_tell_of_requests_replies_room_and_deadlines(void **state)
{
    struct service x = open_service(CONFIG(.capacity = 1), NULL);
    int client_fd, server_fd;
    assert_ok(shmq_client_fd(x.c, &client_fd));
    assert_ok(shmq_server_fd(x.s, &server_fd));
    assert_true(turns_readable(client_fd, 0));
    assert_no_result(x.c);
    assert_false(turns_readable(client_fd, 0));
    assert_no_request(x.s);

    start_call(x.c, "a");
    assert_ok(shmq_call_start(x.c, "b", 1, 0, SHMQ_MS(10), NULL));
    start_call(x.c, "c");
    assert_rc(SHMQ_ETIMEDOUT, poll_for_result(x.c, client_fd).status);
    assert_true(turns_readable(server_fd, PATIENCE));
    child_start(serve_echo, x.name);
    assert_memory_equal(poll_for_result(x.c, client_fd).data, "a", 1);
    assert_memory_equal(poll_for_result(x.c, client_fd).data, "c", 1);
}

static void channels_that_cannot_carry_calls_are_refused(void **state)
{
    use_own_directory();
    shmq_client *c;
    assert_rc(SHMQ_ENOENT, shmq_client_open(unique_name(), NULL, &c));
    assert_rc(SHMQ_EVERSION, shmq_client_open(new_channel(CONFIG(.format = 1)), NULL, &c));
    assert_contains(shmq_last_error(), "upgrade");
    assert_rc(SHMQ_EINVAL, shmq_client_open(new_channel(CONFIG(.capacity = 0)), NULL, &c));
    assert_rc(SHMQ_EINVAL, shmq_client_open(new_channel(CONFIG(.max_size = 47)), NULL, &c));
    assert_rc(SHMQ_EINVAL,
              shmq_client_open(new_channel(CONFIG(.full_mode = SHMQ_FULL_DROP_OLDEST)), NULL, &c));
    assert_rc(SHMQ_EINVAL,
              shmq_client_open(new_channel(NULL), CLIENT_OPTIONS(.max_calls = 4097), &c));
    assert_rc(SHMQ_EINVAL, shmq_client_open(new_channel(NULL), CLIENT_OPTIONS(.spin = 9), &c));
    assert_int_equal(count_reply_channels(), 0);
}

static void null_arguments_are_refused(void **state)
{
    struct service x = open_service(NULL, NULL);
    shmq_result result;
    shmq_request request = {0};
    assert_rc(SHMQ_EINVAL, shmq_client_open(x.name, NULL, NULL));
    assert_rc(SHMQ_EINVAL, shmq_server_open(x.name, NULL, NULL));
    assert_rc(SHMQ_EINVAL, shmq_call(NULL, "", 0, &result, 0));
    assert_rc(SHMQ_EINVAL, shmq_call(x.c, NULL, 1, &result, 0));
    assert_rc(SHMQ_EINVAL, shmq_call(x.c, "", 0, NULL, 0));
    assert_rc(SHMQ_EINVAL, shmq_call_next(x.c, NULL, 0));
    assert_rc(SHMQ_EINVAL, shmq_call_abandon(NULL, 1));
    assert_rc(SHMQ_EINVAL, shmq_client_fd(x.c, NULL));
    assert_rc(SHMQ_EINVAL, shmq_server_recv(x.s, NULL, 0));
    assert_rc(SHMQ_EINVAL, shmq_reply(x.s, &request, "", 0, 0));
    assert_rc(SHMQ_EINVAL, shmq_reply_error(NULL, &request, ""));
    shmq_client_close(NULL);
    shmq_server_close(NULL);
}

static void use_inherited(const void *argument)
{
    const struct service *x = argument;
    assert_rc(SHMQ_EFORKED, shmq_call(x->c, "", 0, &(shmq_result){0}, PATIENCE));
    assert_rc(SHMQ_EFORKED, shmq_server_recv(x->s, &(shmq_request){0}, PATIENCE));
    shmq_client_close(x->c);
    shmq_server_close(x->s);
}

static void a_forked_child_leaves_its_parents_calls_alone(void **state)
{
    skip_if_emulated("MADV_DONTFORK");
    struct service x = open_service(NULL, NULL);
    start_call(x.c, "a");
    shmq_request request = take_request(x.s, "a");
    start_call(x.c, "b");
    child_join(child_start(use_inherited, &x));
    reply_text(x.s, &request, "A");
    expect_result(x.c, SHMQ_OK, "A");
    take_request(x.s, "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_client_gets_its_own_reply),
        TEST(so_it_does_among_more_clients_than_a_server_keeps_open),
        TEST(calls_in_flight_end_in_the_order_of_their_replies),
        TEST(a_waiting_call_keeps_the_results_of_the_others),
        TEST(a_servers_error_reaches_the_caller_and_is_final),
        TEST(a_request_that_timed_out_is_not_started),
        TEST(a_request_that_was_given_up_is_not_started),
        TEST(a_cancel_ends_the_wait),
        TEST(sizes_are_refused_just_past_their_limits),
        TEST(a_full_reply_queue_leaves_the_request_held),
        TEST(full_channels_in_both_directions_do_not_deadlock),
        TEST(a_request_that_finds_no_room_times_out_or_meets_the_end),
        TEST(a_large_request_gets_its_turn_at_the_memory),
        TEST(a_large_request_that_is_given_up_holds_up_no_others),
        TEST(a_request_does_not_lose_its_place_while_it_is_copied),
        TEST(a_plain_message_is_served_with_no_reply),
        TEST(descriptors_tell_of_requests_replies_room_and_deadlines),
        TEST(channels_that_cannot_carry_calls_are_refused),
        TEST(null_arguments_are_refused),
        TEST(a_forked_child_leaves_its_parents_calls_alone),
    };
    return RUN_TESTS(tests);
}
