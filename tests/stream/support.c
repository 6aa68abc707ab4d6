/* Short ways to make, fill and check streams. */
#include "stream/support.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *new_stream(const shmq_stream_config *config)
{
    const char *name = unique_name();
    assert_ok(shmq_stream_create(name, config));
    return name;
}

static void release_writer(void *w)
{
    shmq_stream_writer_close(w);
}

static void release_reader(void *r)
{
    shmq_stream_reader_close(r);
}

shmq_stream_writer *stream_writer_with(const char *name, const shmq_stream_writer_options *options)
{
    shmq_stream_writer *w;
    assert_ok(shmq_stream_writer_open(name, options, &w));
    return defer(release_writer, w);
}

shmq_stream_writer *stream_writer(const char *name)
{
    return stream_writer_with(name, NULL);
}

shmq_stream_reader *stream_reader_with(const char *name, const char *subscription,
                                       const shmq_stream_reader_options *options)
{
    shmq_stream_reader *r;
    assert_ok(shmq_stream_reader_open(name, subscription, options, &r));
    return defer(release_reader, r);
}

shmq_stream_reader *stream_reader(const char *name, const char *subscription, shmq_stream_slow slow)
{
    return stream_reader_with(name, subscription, READING(.subscribe = SUBSCRIBE(.slow = slow)));
}

void close_stream_writer(shmq_stream_writer *w)
{
    undefer(w);
    shmq_stream_writer_close(w);
}

void close_stream_reader(shmq_stream_reader *r)
{
    undefer(r);
    shmq_stream_reader_close(r);
}

struct stream_ends open_stream_ends(const shmq_stream_config *config)
{
    struct stream_ends s = {.name = new_stream(config)};
    s.w = stream_writer(s.name);
    s.r = stream_reader(s.name, "main", SHMQ_STREAM_BLOCK);
    return s;
}

int send_number(shmq_stream_writer *w, uint64_t number, size_t size, int64_t timeout_ns)
{
    void *data = malloc(size + 1);
    assert_non_null(data);
    fill_pattern(data, size, number);
    int rc = shmq_stream_send_tagged(w, data, size, number, timeout_ns);
    free(data);
    return rc;
}

void send_numbers(shmq_stream_writer *w, uint64_t first, uint64_t last)
{
    for (uint64_t number = first; number <= last; number++)
        assert_ok(send_number(w, number, 64, SHMQ_NOWAIT));
}

shmq_msg expect_number_at(shmq_stream_reader *r, uint64_t number, const char *file, int line)
{
    shmq_msg msg;
    check_rc(SHMQ_OK, shmq_stream_recv(r, &msg, PATIENCE), "shmq_stream_recv()", file, line);
    if (msg.id != number || msg.tag != number || !has_pattern(msg.data, msg.size, number) ||
        (uintptr_t)msg.data % 64) {
        print_error("expected message %" PRIu64 ", whole and aligned, but got id %" PRIu64
                    " with tag %" PRIu64 "\n",
                    number, msg.id, msg.tag);
        _fail(file, line);
    }
    return msg;
}

void consume_numbers_at(shmq_stream_reader *r, uint64_t first, uint64_t last, const char *file,
                        int line)
{
    for (uint64_t number = first; number <= last; number++) {
        shmq_msg msg = expect_number_at(r, number, file, line);
        assert_true(number == first || shmq_stream_missed(r) == 0);
        check_rc(SHMQ_OK, shmq_stream_ack(r, &msg), "shmq_stream_ack()", file, line);
    }
}

int receive_result(shmq_stream_reader *r)
{
    shmq_msg msg;
    return shmq_stream_recv(r, &msg, SHMQ_NOWAIT);
}

const shmq_stream_status *stream_status(const char *name)
{
    static shmq_stream_status *status;
    shmq_stream_status_free(status);
    status = NULL;
    assert_ok(shmq_stream_stat(name, 0, &status));
    return status;
}

const shmq_stream_subscription_info *subscription_status(const char *name, const char *subscription)
{
    const shmq_stream_status *status = stream_status(name);
    for (size_t i = 0; i < status->subscription_count; i++)
        if (strcmp(status->subscriptions[i].name, subscription) == 0)
            return &status->subscriptions[i];
    return NULL;
}

size_t stream_waiters(const char *name, shmq_waiting what)
{
    const shmq_stream_status *status = stream_status(name);
    size_t count = 0;
    for (size_t i = 0; i < status->participant_count; i++)
        count += status->participants[i].alive && status->participants[i].waiting == what;
    return count;
}

void hold_main_unacked(const void *name)
{
    shmq_stream_reader *r = stream_reader_with(name, "main", NULL);
    while (receive_result(r) == SHMQ_OK)
        continue;
    child_hold();
    close_stream_reader(r);
}

void hold_temporary(const void *name)
{
    stream_reader_with(name, NULL, NULL);
    child_hold();
}

void hold_stream_reservation(const void *name)
{
    shmq_buffer buffer;
    assert_ok(shmq_stream_reserve(stream_writer(name), 64, &buffer, SHMQ_NOWAIT));
    memset(buffer.data, 0xff, buffer.size);
    child_hold();
}
