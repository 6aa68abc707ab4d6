/* Growing byte buffers, the records in them, and spools: buffers that overflow into a file. */
#include "supervisor/stream.h"

#include "os/minmax.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    SMALLEST_BYTES = 64,
    FILL_BYTES = 128 << 10,
    TAIL_BYTES = 4096,
};

static bool resize(struct bytes *bytes, size_t capacity)
{
    char *data = realloc(bytes->data, capacity);
    if (!data)
        return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

bool bytes_grow(struct bytes *bytes, size_t extra)
{
    return resize(bytes, MAX(MAX(bytes->size + extra, 2 * bytes->capacity), SMALLEST_BYTES));
}

bool bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    if (!bytes_reserve(bytes, size))
        return false;
    if (size > 0)
        memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return true;
}

void bytes_trim(struct bytes *bytes)
{
    size_t needed = MAX(bytes->size, SMALLEST_BYTES);
    if (bytes->capacity > 2 * needed)
        resize(bytes, needed);
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

static enum stream_result next_counted(struct stream *stream, struct span rest, size_t limit,
                                       struct span *record)
{
    enum stream_result incomplete = stream->ended ? STREAM_TRUNCATED : STREAM_MORE;
    uint32_t length;
    if (rest.size < sizeof length)
        return incomplete;
    memcpy(&length, rest.data, sizeof length);
    length = le32toh(length);
    if (length > limit)
        return STREAM_TOO_BIG;
    if (length > rest.size - sizeof length)
        return incomplete;
    *record = (struct span){rest.data + sizeof length, length};
    stream->start += sizeof length + length;
    return STREAM_RECORD;
}

enum stream_result stream_next(struct stream *stream, shmq_format format, size_t limit,
                               struct span *record)
{
    if (stream->start == stream->buffer.size)
        return stream->ended ? STREAM_END : STREAM_MORE;
    struct span rest = {stream->buffer.data + stream->start, stream->buffer.size - stream->start};
    if (format == SHMQ_FORMAT_LEN32)
        return next_counted(stream, rest, limit, record);

    const char *end = memchr(rest.data + stream->searched, format_terminator(format),
                             rest.size - stream->searched);
    size_t size = end ? (size_t)(end - rest.data) : rest.size;
    if (size > limit)
        return STREAM_TOO_BIG;
    if (!end && !stream->ended) {
        stream->searched = size;
        return STREAM_MORE;
    }
    *record = (struct span){rest.data, size};
    stream->start += size + (end != NULL);
    stream->searched = 0;
    return STREAM_RECORD;
}

static void drop_front(struct bytes *bytes, size_t size)
{
    if (size > 0)
        memmove(bytes->data, bytes->data + size, bytes->size - size);
    bytes->size -= size;
}

static ssize_t read_into(struct bytes *bytes, int fd, size_t room)
{
    if (!bytes_reserve(bytes, room))
        return -1;
    ssize_t got =
        TEMP_FAILURE_RETRY(read(fd, bytes->data + bytes->size, bytes->capacity - bytes->size));
    if (got > 0)
        bytes->size += got;
    return got;
}

ssize_t stream_fill(struct stream *stream, int fd)
{
    drop_front(&stream->buffer, stream->start);
    stream->start = 0;
    ssize_t got = read_into(&stream->buffer, fd, stream->buffer.data ? FILL_BYTES / 2 : FILL_BYTES);
    stream->ended = got == 0;
    return got;
}

static int open_nameless_file(void)
{
    const char *folder = secure_getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/shmq-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static bool spill(struct spool *spool, size_t size)
{
    if (spool->fd < 0)
        spool->fd = open_nameless_file();
    if (spool->fd < 0 || !fd_write_all(spool->fd, spool->stream.buffer.data, size))
        return false;
    drop_front(&spool->stream.buffer, size);
    return true;
}

ssize_t spool_take(struct spool *spool, int fd, size_t memory_limit)
{
    struct bytes *buffer = &spool->stream.buffer;
    if (buffer->size >= memory_limit + TAIL_BYTES && !spill(spool, buffer->size - TAIL_BYTES))
        return -1;
    return read_into(buffer, fd, buffer->size < TAIL_BYTES / 2 ? TAIL_BYTES / 2 : FILL_BYTES / 2);
}

struct span spool_tail(const struct spool *spool)
{
    const struct bytes *buffer = &spool->stream.buffer;
    size_t size = MIN(buffer->size, TAIL_BYTES);
    return (struct span){size ? buffer->data + buffer->size - size : "", size};
}

bool spool_seal(struct spool *spool)
{
    if (spool->fd >= 0 && !spill(spool, spool->stream.buffer.size))
        return false;
    bytes_trim(&spool->stream.buffer);
    spool_rewind(spool);
    return true;
}

void spool_rewind(struct spool *spool)
{
    struct stream *stream = &spool->stream;
    stream->start = stream->searched = 0;
    stream->ended = spool->fd < 0;
    if (spool->fd >= 0) {
        bytes_free(&stream->buffer);
        lseek(spool->fd, 0, SEEK_SET);
    }
}

void spool_clear(struct spool *spool)
{
    bytes_free(&spool->stream.buffer);
    fd_close(&spool->fd);
    spool->stream = (struct stream){0};
}

bool fd_write_all(int fd, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, data + done, size - done));
        if (written < 0)
            return false;
        done += written;
    }
    return true;
}

size_t fd_unread(int fd)
{
    int size;
    return ioctl(fd, FIONREAD, &size) == 0 ? size : 0;
}

void fd_close(int *fd)
{
    int number = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = number;
}
