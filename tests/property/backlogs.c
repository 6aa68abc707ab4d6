/* Calls keep their timeouts while they clear a long backlog, on a simulated clock. */
#include "support/channel.h"
#include "support/simulation.h"

#include <shmq/call.h>

enum {
    BACKLOG = 4096,
};

static void start_calls(const char *name, uint32_t count, shmq_client **client)
{
    shmq_client_options options = SHMQ_CLIENT_OPTIONS_INIT;
    options.max_calls = count;
    assert_ok(shmq_client_open(name, &options, client));
    for (uint32_t i = 0; i < count; i++)
        assert_ok(shmq_call_start(*client, "a", 1, 0, SHMQ_FOREVER, NULL));
}

static void a_server_times_out_among_requests_that_nobody_wants(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = BACKLOG + 1));
    shmq_client *gone, *waiting;
    start_calls(name, BACKLOG, &gone);
    shmq_client_close(gone);
    start_calls(name, 1, &waiting);

    shmq_server *server;
    shmq_request request;
    assert_ok(shmq_server_open(name, NULL, &server));
    assert_int_equal(shmq_server_recv(server, &request, SHMQ_NOWAIT), SHMQ_ETIMEDOUT);
    assert_int_equal(shmq_server_recv(server, &request, SHMQ_MS(1)), SHMQ_ETIMEDOUT);
    assert_in_range(status_of(name)->queued, 2, BACKLOG - 1);

    assert_ok(shmq_server_recv(server, &request, SHMQ_FOREVER));
    assert_int_equal(status_of(name)->acked, BACKLOG);
    shmq_server_close(server);
    shmq_client_close(waiting);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_server_times_out_among_requests_that_nobody_wants),
    };
    return RUN_TESTS(tests);
}
