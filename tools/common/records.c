/* Reading and writing records on the tools' descriptors, framed as the options say. */
#include "common/records.h"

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

enum record_result record_next(struct record_reader *reader, struct span *out)
{
    enum record_result result = framing_next(&reader->buffer, reader->format, reader->limit, out);

    reader->count += result == RECORD_OK;
    return result;
}

int record_fill(struct record_reader *reader)
{
    return framing_fill(&reader->buffer, reader->fd, reader->limit) < 0 ? unless_interrupted() : 0;
}

int record_fill_blocking(struct record_reader *reader)
{
    int error = record_fill(reader);

    return error == EAGAIN ? wait_for(reader->fd, POLLIN) : error;
}

void record_reader_free(struct record_reader *reader)
{
    bytes_free(&reader->buffer.bytes);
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
    struct iovec all = {writer->buffer.data, writer->buffer.size};

    writer->buffer.size = 0;
    return all.iov_len == 0 ? 0 : write_parts(writer, &all, 1);
}

static int put_unbuffered(struct record_writer *writer, const void *data, size_t size)
{
    struct record_parts record;

    framing_parts(&record, writer->format, (struct span){data, size});
    return write_parts(writer, record.parts, record.count);
}

int record_put(struct record_writer *writer, const void *data, size_t size)
{
    size_t span = size + record_overhead(writer->format);
    bool large = span > BUFFER_BYTES / 4;

    if (large || writer->buffer.size + span > BUFFER_BYTES) {
        int error = record_flush(writer);

        if (error != 0)
            return error;
        if (large)
            return put_unbuffered(writer, data, size);
    }
    if (writer->buffer.data == NULL && !bytes_resize(&writer->buffer, BUFFER_BYTES))
        return errno;
    framing_put(&writer->buffer, writer->format, (struct span){data, size});
    return 0;
}

void record_writer_free(struct record_writer *writer)
{
    bytes_free(&writer->buffer);
}
