/* Records in a byte stream: lines, NUL-ended, or after a 4-byte little-endian length. */
#include "common/records.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/signals.h"

enum {
    BUFFER_BYTES = 128 << 10
};

static int format_choice;

static const char *set_nul(const struct verb_option *option, const char *text)
{
    (void)text;
    *(int *)option->target = FORMAT_NUL;
    return NULL;
}

const struct verb_option record_options[] = {
    {"null", NULL, "records end with NUL, not a newline", set_nul, &format_choice, .letter = '0'},
    {"format", "line|nul|len32",
     "how records are framed (line); len32 puts a 4-byte little-endian length before each",
     set_choice, .target = &format_choice},
    {0},
};

enum record_format chosen_format(void)
{
    return (enum record_format)format_choice;
}

static char terminator_of(enum record_format format)
{
    return format == FORMAT_NUL ? '\0' : '\n';
}

/* After a failed read or write: 0 if it should be tried again, else its errno. */
static int unless_interrupted(void)
{
    return errno == EINTR && stop_signal() == 0 ? 0 : errno;
}

static int wait_for(int fd, short event)
{
    struct pollfd ready = {.fd = fd, .events = event};

    return poll(&ready, 1, -1) < 0 ? unless_interrupted() : 0;
}

static enum record_result take(struct record_reader *reader, struct record *record, size_t span,
                               struct record *out)
{
    *out = *record;
    reader->start += span;
    reader->searched = 0;
    reader->count++;
    return RECORD_OK;
}

static enum record_result next_terminated(struct record_reader *reader, struct record *out)
{
    const char *first = reader->buffer + reader->start;
    size_t available = reader->end - reader->start;
    const char *last = memchr(first + reader->searched, terminator_of(reader->format),
                              available - reader->searched);
    struct record record = {first, last != NULL ? (size_t)(last - first) : available};

    if (record.size > reader->limit)
        return RECORD_TOO_BIG;
    if (last != NULL || reader->at_end)
        return take(reader, &record, record.size + (last != NULL), out);
    reader->searched = available;
    return RECORD_MORE;
}

static enum record_result next_counted(struct record_reader *reader, struct record *out)
{
    const char *first = reader->buffer + reader->start;
    size_t available = reader->end - reader->start;
    uint32_t length;

    if (available >= sizeof length) {
        memcpy(&length, first, sizeof length);
        struct record record = {first + sizeof length, le32toh(length)};

        if (record.size > reader->limit)
            return RECORD_TOO_BIG;
        if (record.size <= available - sizeof length)
            return take(reader, &record, sizeof length + record.size, out);
    }
    return reader->at_end ? RECORD_TRUNCATED : RECORD_MORE;
}

enum record_result record_next(struct record_reader *reader, struct record *out)
{
    if (reader->start == reader->end)
        return reader->at_end ? RECORD_END : RECORD_MORE;
    if (reader->format == FORMAT_LEN32)
        return next_counted(reader, out);
    return next_terminated(reader, out);
}

static void make_room(struct record_reader *reader)
{
    if (reader->start > 0) {
        reader->end -= reader->start;
        memmove(reader->buffer, reader->buffer + reader->start, reader->end);
        reader->start = 0;
    }
    if (reader->end == reader->capacity) {
        bool near_limit = reader->end <= reader->limit && reader->end > reader->limit / 2;

        reader->capacity = near_limit ? reader->limit : 2 * reader->end;
        reader->capacity += BUFFER_BYTES;
        reader->buffer = must(realloc(reader->buffer, reader->capacity));
    }
}

int record_fill(struct record_reader *reader)
{
    make_room(reader);

    ssize_t got = read(reader->fd, reader->buffer + reader->end, reader->capacity - reader->end);
    if (got < 0)
        return unless_interrupted();
    reader->end += (size_t)got;
    reader->at_end = got == 0;
    return 0;
}

int record_fill_blocking(struct record_reader *reader)
{
    int error = record_fill(reader);

    return error == EAGAIN ? wait_for(reader->fd, POLLIN) : error;
}

void record_reader_free(struct record_reader *reader)
{
    free(reader->buffer);
    reader->buffer = NULL;
}

static ssize_t write_some(const struct record_writer *writer, const struct iovec *parts, int count)
{
    if (writer->on_progress == NULL)
        return writev(writer->fd, parts, count);
    return write(writer->fd, parts->iov_base, MIN(parts->iov_len, PIPE_BUF));
}

/* A stop signal ends this only where a write takes nothing, so an output that is moving is left
 * with whole records. */
static int write_parts(struct record_writer *writer, struct iovec *parts, int count)
{
    while (count > 0) {
        ssize_t put = write_some(writer, parts, count);

        if (put < 0) {
            int error = errno == EAGAIN ? wait_for(writer->fd, POLLOUT) : unless_interrupted();

            if (error != 0)
                return error;
            continue;
        }
        size_t left = (size_t)put;
        writer->written += left;
        for (; count > 0 && left >= parts->iov_len; parts++, count--)
            left -= parts->iov_len;
        if (count == 0)
            break;
        *parts = (struct iovec){(char *)parts->iov_base + left, parts->iov_len - left};
        if (writer->on_progress != NULL)
            writer->on_progress(writer->context);
    }
    return 0;
}

int record_flush(struct record_writer *writer)
{
    struct iovec all = {writer->buffer, writer->used};

    writer->used = 0;
    return all.iov_len == 0 ? 0 : write_parts(writer, &all, 1);
}

static int put_unbuffered(struct record_writer *writer, const void *data, size_t size)
{
    uint32_t length = htole32((uint32_t)size);
    char terminator = terminator_of(writer->format);
    struct iovec parts[] = {{&length, sizeof length}, {(void *)data, size}, {&terminator, 1}};

    return write_parts(writer, writer->format == FORMAT_LEN32 ? parts : parts + 1, 2);
}

int record_put(struct record_writer *writer, const void *data, size_t size)
{
    size_t span = size + record_overhead(writer->format);
    bool large = span > BUFFER_BYTES / 4;

    if (large || writer->used + span > BUFFER_BYTES) {
        int error = record_flush(writer);

        if (error != 0)
            return error;
        if (large)
            return put_unbuffered(writer, data, size);
    }
    if (writer->buffer == NULL)
        writer->buffer = must(malloc(BUFFER_BYTES));

    char *next = writer->buffer + writer->used;
    writer->used += span;
    if (writer->format == FORMAT_LEN32) {
        uint32_t length = htole32((uint32_t)size);

        next = mempcpy(next, &length, sizeof length);
    } else {
        next[size] = terminator_of(writer->format);
    }
    memcpy(next, data, size);
    return 0;
}

void record_writer_free(struct record_writer *writer)
{
    free(writer->buffer);
    writer->buffer = NULL;
}
