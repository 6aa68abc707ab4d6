/* How records lie in a file or a pipe. */
#include "os/framing.h"

#include <unistd.h>

enum {
    FILL_BYTES = 128 << 10,
};

void framing_parts(struct record_parts *out, enum record_format format, struct span record)
{
    *out = (struct record_parts){.length = htole32(record.size),
                                 .terminator = record_terminator(format)};
    if (format == FORMAT_LEN32)
        out->parts[out->count++] = (struct iovec){&out->length, sizeof out->length};
    out->parts[out->count++] = (struct iovec){(void *)record.data, record.size};
    if (record_has_terminator(format))
        out->parts[out->count++] = (struct iovec){&out->terminator, 1};
}

static enum record_result next_counted(struct record_buffer *buffer, struct span rest, size_t limit,
                                       struct span *record)
{
    enum record_result incomplete = buffer->ended ? RECORD_TRUNCATED : RECORD_MORE;
    uint32_t length;
    if (rest.size < sizeof length)
        return incomplete;
    memcpy(&length, rest.data, sizeof length);
    length = le32toh(length);
    if (length > limit)
        return RECORD_TOO_BIG;
    if (length > rest.size - sizeof length)
        return incomplete;
    *record = (struct span){rest.data + sizeof length, length};
    buffer->start += sizeof length + length;
    return RECORD_OK;
}

enum record_result framing_next(struct record_buffer *buffer, enum record_format format,
                                size_t limit, struct span *record)
{
    if (buffer->start == buffer->bytes.size)
        return buffer->ended ? RECORD_END : RECORD_MORE;
    struct span rest = {buffer->bytes.data + buffer->start, buffer->bytes.size - buffer->start};
    if (format == FORMAT_LEN32)
        return next_counted(buffer, rest, limit, record);

    const char *end = NULL;
    if (record_has_terminator(format))
        end = memchr(rest.data + buffer->searched, record_terminator(format),
                     rest.size - buffer->searched);
    size_t size = end ? (size_t)(end - rest.data) : rest.size;
    if (size > limit)
        return RECORD_TOO_BIG;
    if (!end && !buffer->ended) {
        buffer->searched = size;
        return RECORD_MORE;
    }
    *record = (struct span){rest.data, size};
    buffer->start += size + (end != NULL);
    buffer->searched = 0;
    return RECORD_OK;
}

size_t framing_shorten(struct record_buffer *buffer, enum record_format format)
{
    size_t size = framing_unfinished(buffer, format);
    if (size == 0)
        return 0;
    size_t lost = size - 1;
    if (format == FORMAT_LEN32) {
        uint32_t length;
        memcpy(&length, buffer->bytes.data + buffer->start, sizeof length);
        length = htole32(le32toh(length) - lost);
        memcpy(buffer->bytes.data + buffer->start, &length, sizeof length);
    }
    buffer->bytes.size -= lost;
    buffer->searched = 0;
    return lost;
}

ssize_t framing_fill(struct record_buffer *buffer, int fd, size_t limit)
{
    struct bytes *bytes = &buffer->bytes;
    bytes_drop_front(bytes, buffer->start);
    buffer->start = 0;
    if (bytes->capacity - bytes->size < FILL_BYTES / 2) {
        bool is_near_limit = bytes->size <= limit && bytes->size > limit / 2;
        if (!bytes_resize(bytes, (is_near_limit ? limit : 2 * bytes->size) + FILL_BYTES))
            return -1;
    }
    ssize_t got = read(fd, bytes->data + bytes->size, bytes->capacity - bytes->size);
    if (got > 0)
        bytes->size += got;
    buffer->ended = got == 0;
    return got;
}
