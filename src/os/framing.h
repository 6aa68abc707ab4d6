/* How records lie in a file or a pipe. The supervisor and the tools both frame them here. */
#ifndef SHMQ_OS_FRAMING_H
#define SHMQ_OS_FRAMING_H

#include "os/bytes.h"

#include <endian.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum record_format {
    FORMAT_LINE,
    FORMAT_NUL,
    FORMAT_LEN32, /* each record follows its length, in 4 bytes, little-endian */
    FORMAT_RAW,   /* nothing is added, so all that is read is one record */
};

/* The bytes before a record's payload. */
static inline size_t record_prefix(enum record_format format)
{
    return format == FORMAT_LEN32 ? sizeof(uint32_t) : 0;
}

static inline bool record_has_terminator(enum record_format format)
{
    return format == FORMAT_LINE || format == FORMAT_NUL;
}

static inline char record_terminator(enum record_format format)
{
    return format == FORMAT_NUL ? '\0' : '\n';
}

/* The bytes that a record takes beyond its payload. */
static inline size_t record_overhead(enum record_format format)
{
    return record_prefix(format) + record_has_terminator(format);
}

/* ---- Writing ---- */

/* Append a record, for which there must be room. */
static inline void framing_put(struct bytes *bytes, enum record_format format, struct span record)
{
    char *at = bytes->data + bytes->size;
    uint32_t length = htole32(record.size);
    if (format == FORMAT_LEN32)
        memcpy(at, &length, sizeof length);
    else if (record_has_terminator(format))
        at[record.size] = record_terminator(format);
    memcpy(at + record_prefix(format), record.data, record.size);
    bytes->size += record.size + record_overhead(format);
}

/* A record as writev() takes it, for one that is too big to be worth copying. */
struct record_parts {
    struct iovec parts[3];
    int count;
    uint32_t length;
    char terminator;
};

void framing_parts(struct record_parts *out, enum record_format format, struct span record);

/* ---- Reading: take records until RECORD_MORE, then fill ---- */

struct record_buffer {
    struct bytes bytes;
    size_t start;    /* of what has not been taken */
    size_t searched; /* bytes after start that hold no terminator */
    bool ended;      /* nothing will follow what is buffered */
};

enum record_result {
    RECORD_OK,   /* the record is valid until the next fill */
    RECORD_MORE, /* no whole record is buffered */
    RECORD_END,
    RECORD_TOO_BIG,   /* the next one is over the limit */
    RECORD_TRUNCATED, /* the input ended inside a len32 record */
};

/* Makes no system call. A last record counts even without its terminator. */
enum record_result framing_next(struct record_buffer *buffer, enum record_format format,
                                size_t limit, struct span *record);

/* After RECORD_MORE: how much of the next record's payload is buffered. */
static inline size_t framing_unfinished(const struct record_buffer *buffer,
                                        enum record_format format)
{
    size_t size = buffer->bytes.size - buffer->start;
    return size > record_prefix(format) ? size - record_prefix(format) : 0;
}

/* After RECORD_MORE: forget all of that but a byte, and return how many bytes the record lost. */
size_t framing_shorten(struct record_buffer *buffer, enum record_format format);

/*
 * Drop what was taken, and read once. The buffer never grows far past the limit on a record.
 * Returns what read() does.
 */
ssize_t framing_fill(struct record_buffer *buffer, int fd, size_t limit);

#endif
