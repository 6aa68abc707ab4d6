/* Short ways to make, fill and check channels. */
#include "support/channel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *new_channel(const shmq_config *config)
{
    const char *name = unique_name();
    assert_ok(shmq_create(name, config));
    return name;
}

static void release_writer(void *w)
{
    shmq_writer_close(w);
}

static void release_reader(void *r)
{
    shmq_reader_close(r);
}

static void release_token(void *token)
{
    shmq_cancel_destroy(token);
}

shmq_writer *open_writer_with(const char *name, const shmq_writer_options *options)
{
    shmq_writer *w = NULL;
    assert_ok(shmq_writer_open(name, options, &w));
    return defer(release_writer, w);
}

shmq_reader *open_reader_with(const char *name, const shmq_reader_options *options)
{
    shmq_reader *r = NULL;
    assert_ok(shmq_reader_open(name, options, &r));
    return defer(release_reader, r);
}

shmq_writer *open_writer(const char *name)
{
    return open_writer_with(name, NULL);
}

shmq_reader *open_reader(const char *name)
{
    return open_reader_with(name, NULL);
}

shmq_cancel *new_token(void)
{
    shmq_cancel *token = NULL;
    assert_ok(shmq_cancel_create(NULL, 0, &token));
    return defer(release_token, token);
}

const char *segment_path(const char *name)
{
    char *path = NULL;
    assert_true(asprintf(&path, "%s/shmq.%s", shmq_directory(), name) > 0);
    return defer(free, path);
}

void close_writer(shmq_writer *w)
{
    undefer(w);
    shmq_writer_close(w);
}

void close_reader(shmq_reader *r)
{
    undefer(r);
    shmq_reader_close(r);
}

struct ends open_ends(const shmq_config *config)
{
    struct ends ends = {.name = new_channel(config)};
    ends.w = open_writer(ends.name);
    ends.r = open_reader(ends.name);
    return ends;
}

void send_words(shmq_writer *w, const char *words)
{
    while (*words) {
        size_t size = strcspn(words, " ");
        assert_ok(shmq_send(w, words, size, SHMQ_NOWAIT));
        words += size + (words[size] == ' ');
    }
}

shmq_msg take_at(shmq_reader *r, const char *word, const char *file, int line)
{
    shmq_msg msg = {.data = ""};
    check_rc(SHMQ_OK, shmq_recv(r, &msg, PATIENCE), "shmq_recv()", file, line);
    _assert_string_equal(defer(free, strndup(msg.data, msg.size)), word, file, line);
    return msg;
}

void check_delivers(shmq_reader *r, const char *words, const char *file, int line)
{
    char got[1024] = "";
    shmq_msg msg;
    while (shmq_recv(r, &msg, SHMQ_NOWAIT) == SHMQ_OK) {
        size_t used = strlen(got);
        snprintf(got + used, sizeof got - used, "%s%.*s", used ? " " : "", (int)msg.size,
                 (const char *)msg.data);
        check_rc(SHMQ_OK, shmq_ack(r, &msg), "shmq_ack()", file, line);
    }
    _assert_string_equal(got, words, file, line);
}

static uint64_t pattern_word(uint64_t seed, size_t offset)
{
    uint64_t word = (seed + 1) * 0x9e3779b97f4a7c15 + offset * 0xbf58476d1ce4e5b9;
    return word ^ (word >> 29);
}

void fill_pattern(void *data, size_t size, uint64_t seed)
{
    size_t at = 0;
    for (; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
        memcpy((char *)data + at, &(uint64_t){pattern_word(seed, at)}, sizeof(uint64_t));
    memcpy((char *)data + at, &(uint64_t){pattern_word(seed, at)}, size - at);
}

bool has_pattern(const void *data, size_t size, uint64_t seed)
{
    size_t at = 0;
    for (; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)data + at, sizeof word);
        if (word != pattern_word(seed, at))
            return false;
    }
    return memcmp((const char *)data + at, &(uint64_t){pattern_word(seed, at)}, size - at) == 0;
}

int send_pattern(shmq_writer *w, size_t size, uint64_t seed, int64_t timeout_ns)
{
    void *data = malloc(size + 1);
    if (!data)
        return SHMQ_ESYSTEM;
    fill_pattern(data, size, seed);
    int rc = shmq_send_tagged(w, data, size, seed, timeout_ns);
    free(data);
    return rc;
}

const shmq_status *status_of(const char *name)
{
    static shmq_status *latest;
    shmq_status *status = NULL;
    assert_ok(shmq_stat(name, SHMQ_STAT_MESSAGES, &status));
    if (latest)
        shmq_status_free(latest);
    latest = status;
    return status;
}

size_t waiting_for(const char *name, shmq_waiting what)
{
    const shmq_status *status = status_of(name);
    size_t count = 0;
    for (size_t i = 0; i < status->participant_count; i++)
        count += status->participants[i].alive && status->participants[i].waiting == what;
    return count;
}

shmq_drain_report drain(const char *name, const shmq_drain_options *options)
{
    shmq_drain_report report = SHMQ_DRAIN_REPORT_INIT;
    assert_ok(shmq_drain(name, options, &report));
    return report;
}

void hold_one(const void *name)
{
    shmq_msg msg;
    assert_ok(shmq_recv(open_reader(name), &msg, PATIENCE));
    child_hold();
}

void hold_all(const void *name)
{
    shmq_reader *r = open_reader(name);
    shmq_msg msg;
    assert_ok(shmq_recv(r, &msg, PATIENCE));
    while (shmq_recv(r, &msg, SHMQ_NOWAIT) == SHMQ_OK)
        continue;
    child_hold();
}

void hold_reservation(const void *name)
{
    shmq_buffer buffer;
    assert_ok(shmq_reserve(open_writer(name), 1024, &buffer, PATIENCE));
    child_hold();
}
