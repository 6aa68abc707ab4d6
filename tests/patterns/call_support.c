/* See call_support.h. */
#include "patterns/call_support.h"

#include <string.h>

static void release_client(void *c)
{
    shmq_client_close(c);
}

static void release_server(void *s)
{
    shmq_server_close(s);
}

shmq_client *open_client(const char *name, const shmq_client_options *options)
{
    shmq_client *c;
    assert_ok(shmq_client_open(name, options, &c));
    return defer(release_client, c);
}

shmq_server *open_server(const char *name)
{
    shmq_server *s;
    assert_ok(shmq_server_open(name, NULL, &s));
    return defer(release_server, s);
}

void close_client(shmq_client *c)
{
    undefer(c);
    shmq_client_close(c);
}

struct service open_service(const shmq_config *config, const shmq_client_options *options)
{
    use_own_directory();
    const char *name = new_channel(config);
    shmq_server *s = open_server(name);
    return (struct service){name, open_client(name, options), s};
}

static int count_if_reply(void *count, const char *name)
{
    *(size_t *)count += strncmp(name, "reply.", strlen("reply.")) == 0;
    return 0;
}

size_t count_reply_channels(void)
{
    size_t count = 0;
    assert_ok(shmq_list(count_if_reply, &count));
    return count;
}

uint64_t start_call(shmq_client *c, const char *text)
{
    uint64_t id;
    assert_ok(shmq_call_start(c, text, strlen(text), 0, SHMQ_FOREVER, &id));
    return id;
}

shmq_request take_request(shmq_server *s, const char *text)
{
    shmq_request request;
    assert_ok(shmq_server_recv(s, &request, PATIENCE));
    assert_int_equal(request.size, strlen(text));
    assert_memory_equal(request.data, text, request.size);
    return request;
}

void assert_no_request(shmq_server *s)
{
    assert_rc(SHMQ_ETIMEDOUT, shmq_server_recv(s, &(shmq_request){0}, SHMQ_NOWAIT));
}

void reply_text(shmq_server *s, const shmq_request *request, const char *text)
{
    assert_ok(shmq_reply(s, request, text, strlen(text), SHMQ_NOWAIT));
}

shmq_result expect_result(shmq_client *c, int status, const char *text)
{
    shmq_result result;
    assert_ok(shmq_call_next(c, &result, PATIENCE));
    assert_contains(result.reason, status == SHMQ_OK ? "" : text);
    assert_rc(status, result.status);
    if (status == SHMQ_OK) {
        assert_int_equal(result.size, strlen(text));
        assert_memory_equal(result.data, text, result.size);
    }
    return result;
}

void assert_no_result(shmq_client *c)
{
    assert_rc(SHMQ_ETIMEDOUT, shmq_call_next(c, &(shmq_result){0}, SHMQ_NOWAIT));
}

void serve_echo(const void *name)
{
    shmq_server *s = open_server(name);
    shmq_request request;
    int rc;
    while ((rc = shmq_server_recv(s, &request, SHMQ_FOREVER)) == SHMQ_OK)
        assert_ok(shmq_reply(s, &request, request.data, request.size, SHMQ_FOREVER));
    assert_rc(SHMQ_ECLOSED, rc);
}
