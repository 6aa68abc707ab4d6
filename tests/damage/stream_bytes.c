/*
 * Each byte of a small stream's bookkeeping is damaged in turn, at rest and under open handles.
 * Every call must return, and stay within the segment. A blocking reader must get every message or
 * an error, and never just stall, unless its own subscription was damaged.
 */
#include "stream/layout.h"
#include "stream/support.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    PARTICIPANTS_AT = PAGE,
    SUBSCRIPTIONS_AT = 2 * PAGE, /* "main" is the first */
    ENTRIES_AT = 3 * PAGE,
    MEMORY_AT = 4 * PAGE,
    SEGMENT_BYTES = 5 * PAGE,
    CAPACITY = 8,
    SENT = 11,
    ACKED = 7,
};

static const struct {
    size_t at, bytes;
} parts[] = {
    {0, offsetof(struct stream_header, end_texts)},
    {PARTICIPANTS_AT, 3 * sizeof(struct stream_participant)},
    {SUBSCRIPTIONS_AT, 2 * sizeof(struct stream_subscription)},
    {ENTRIES_AT, CAPACITY * sizeof(struct stream_entry)},
};

static const char *name;
static int file;
static unsigned char sound[SEGMENT_BYTES];
static shmq_stream_writer *writer;
static shmq_stream_reader *blocking, *skipping;

static void make_sound_stream(uint32_t flags)
{
    name = new_stream(STREAM(.memory = 1024, .capacity = CAPACITY, .flags = flags,
                             .max_subscriptions = 4, .max_participants = 4));
    shmq_stream_writer *w = stream_writer(name);
    shmq_stream_reader *r = stream_reader(name, "main", SHMQ_STREAM_BLOCK);
    assert_ok(shmq_stream_subscribe(name, "skipper", SUBSCRIBE(.slow = SHMQ_STREAM_SKIP)));
    for (uint64_t number = 1; number <= SENT; number++) {
        assert_ok(send_number(w, number, 100, SHMQ_NOWAIT));
        if (number <= ACKED)
            consume_numbers(r, number, number);
    }
    close_stream_writer(w);
    close_stream_reader(r);

    char path[300];
    snprintf(path, sizeof path, "/dev/shm/shmq-stream.%s", name);
    file = open(path, O_RDWR);
    assert_int_equal(lseek(file, 0, SEEK_END), SEGMENT_BYTES);
    assert_int_equal(pread(file, sound, sizeof sound, 0), SEGMENT_BYTES);
}

/* Returns what opening the blocking reader gave. */
static int open_handles(void)
{
    shmq_stream_writer_open(name, NULL, &writer);
    shmq_stream_reader_open(name, "skipper", NULL, &skipping);
    return shmq_stream_reader_open(name, "main", NULL, &blocking);
}

static void close_handles(void)
{
    shmq_stream_writer_close(writer);
    shmq_stream_reader_close(blocking);
    shmq_stream_reader_close(skipping);
    writer = NULL;
    blocking = skipping = NULL;
}

/* Reads every byte that it is given. Returns what stopped it, and counts what it got or
 * was told that it missed. */
static int read_all(shmq_stream_reader *r, uint64_t *count)
{
    static unsigned char copy[256];
    shmq_msg msg;
    int rc, got = 0;
    for (*count = 0; (rc = shmq_stream_recv(r, &msg, SHMQ_MS(1))) == SHMQ_OK; ++*count) {
        assert_true(++got <= 2 * CAPACITY && msg.size <= sizeof copy);
        *count += shmq_stream_missed(r);
        memcpy(copy, msg.data, msg.size);
        assert_ok(shmq_stream_ack(r, &msg));
    }
    *count += shmq_stream_missed(r);
    return rc;
}

static void use_everything(void)
{
    uint64_t count;
    size_t ready;
    shmq_stream_status *status = NULL;
    shmq_stream_stat(name, 0, &status);
    shmq_stream_status_free(status);
    const shmq_stream_case cases[] = {{.reader = skipping}, {.writer = writer, .size = 256}};
    shmq_stream_select(cases, COUNT_OF(cases), &ready, NULL, SHMQ_NOWAIT);
    for (uint64_t round = 0; round < CAPACITY; round++) {
        send_number(writer, round, 256 - 30 * round, SHMQ_MS(1));
        read_all(blocking, &count);
    }
    read_all(skipping, &count);
    shmq_stream_flush(writer, SHMQ_NOWAIT);
    shmq_stream_reader_seek(blocking, SHMQ_STREAM_OLDEST);
    shmq_stream_subscribe(name, "late", NULL);
    shmq_stream_complete(name, "done");
    read_all(blocking, &count);
}

/* Returns whether the blocking reader was told of damage. */
static bool try_damage(size_t at, unsigned char flip, bool under_handles)
{
    assert_int_equal(pwrite(file, sound, MEMORY_AT, 0), MEMORY_AT);
    int rc = under_handles ? open_handles() : SHMQ_OK;
    assert_ok(rc);
    unsigned char byte;
    assert_int_equal(pread(file, &byte, 1, (off_t)at), 1);
    byte ^= flip;
    assert_int_equal(pwrite(file, &byte, 1, (off_t)at), 1);

    uint64_t count = 0;
    if (!under_handles)
        rc = open_handles();
    if (rc == SHMQ_OK)
        rc = read_all(blocking, &count);
    bool is_own = at - SUBSCRIPTIONS_AT < sizeof(struct stream_subscription);
    if ((rc == SHMQ_ETIMEDOUT || rc == SHMQ_ECLOSED) && count < SENT - ACKED && !is_own)
        fail_msg("byte %zu ^ %#x: the reader got %d messages and no error", at, flip, (int)count);
    use_everything();
    close_handles();
    return rc == SHMQ_ECORRUPT;
}

static void damage_every_byte(bool under_handles)
{
    static const unsigned char flips[] = {0x01, 0xff, 0x08, 0x80, 0x02};
    size_t kinds = setting("SHMQ_SOAK", 0) ? COUNT_OF(flips) : 1;
    size_t trials = 0, noticed = 0;
    FOR_EACH_LOCKING (flags) {
        make_sound_stream(flags);
        for (size_t part = 0; part < COUNT_OF(parts); part++)
            for (size_t i = 0; i < parts[part].bytes * kinds; i++, trials++)
                noticed += try_damage(parts[part].at + i / kinds,
                                      flips[(i + flags) % COUNT_OF(flips)], under_handles);
        close(file);
    }
    print_message("%zu damaged streams, of which %zu told the reader so\n", trials, noticed);
    assert_in_range(noticed, 100, trials / 2);
}

static void at_rest(void **state)
{
    damage_every_byte(false);
}

static void under_open_handles(void **state)
{
    damage_every_byte(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(at_rest),
        TEST(under_open_handles),
    };
    return RUN_TESTS(tests);
}
