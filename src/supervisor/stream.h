/* Growing byte buffers, the records in them, and spools: buffers that overflow into a file. */
#ifndef SHMQ_SUPERVISOR_STREAM_H
#define SHMQ_SUPERVISOR_STREAM_H

#include <endian.h>
#include <shmq/pipeline.h>
#include <string.h>
#include <sys/types.h>

#define RECORD_MAX ((size_t)1 << 30)

/* Here, false or -1 is a failure that errno explains. */

struct bytes {
    char *data;
    size_t size, capacity;
};

struct span {
    const char *data;
    size_t size;
};

bool bytes_grow(struct bytes *bytes, size_t extra);
bool bytes_append(struct bytes *bytes, const void *data, size_t size);
void bytes_trim(struct bytes *bytes); /* give back most of the unused capacity */
void bytes_free(struct bytes *bytes);

static inline bool bytes_reserve(struct bytes *bytes, size_t extra)
{
    return (bytes->data && bytes->capacity - bytes->size >= extra) || bytes_grow(bytes, extra);
}

/* The bytes before a record's payload, and those before and after it together. */
static inline size_t format_prefix(shmq_format format)
{
    return format == SHMQ_FORMAT_LEN32 ? sizeof(uint32_t) : 0;
}

static inline size_t format_overhead(shmq_format format)
{
    return format == SHMQ_FORMAT_LEN32 ? sizeof(uint32_t) : 1;
}

static inline char format_terminator(shmq_format format)
{
    return format == SHMQ_FORMAT_LINE ? '\n' : '\0';
}

/* Append a record, for which there must be room. */
static inline void bytes_put_record(struct bytes *bytes, shmq_format format, struct span record)
{
    char *at = bytes->data + bytes->size;
    if (format == SHMQ_FORMAT_LEN32) {
        uint32_t length = htole32(record.size);
        memcpy(at, &length, sizeof length);
    } else {
        at[record.size] = format_terminator(format);
    }
    memcpy(at + format_prefix(format), record.data, record.size);
    bytes->size += record.size + format_overhead(format);
}

/* ---- Streams: take records until STREAM_MORE, then fill ---- */

struct stream {
    struct bytes buffer;
    size_t start;    /* of what has not been taken */
    size_t searched; /* bytes after start that hold no terminator */
    bool ended;      /* nothing will follow what is buffered */
};

enum stream_result {
    STREAM_RECORD, /* valid until the next fill */
    STREAM_MORE,
    STREAM_END,
    STREAM_TOO_BIG,
    STREAM_TRUNCATED, /* it ended inside a len32 record */
};

/* A last record counts even without its terminator. */
enum stream_result stream_next(struct stream *stream, shmq_format format, size_t limit,
                               struct span *record);

/* Drop what was taken, and read once. Returns what read() does. */
ssize_t stream_fill(struct stream *stream, int fd);

/* ---- Spools: written to their end, then read as a stream ---- */

struct spool {
    struct stream stream;
    int fd; /* of the nameless file in $TMPDIR, or -1 while all is in memory */
};

/* Read once from fd, first spilling if memory_limit is reached. Returns what read() does. */
ssize_t spool_take(struct spool *spool, int fd, size_t memory_limit);

/* Before the seal: the last few KiB written, or all if there is less. */
struct span spool_tail(const struct spool *spool);

/* End the writing, and rewind. */
bool spool_seal(struct spool *spool);
void spool_rewind(struct spool *spool);

/* Leaves it empty, and fit to be written again. */
void spool_clear(struct spool *spool);

/* ---- Descriptors ---- */

/* Blocks. */
bool fd_write_all(int fd, const char *data, size_t size);

/* The bytes that wait in a pipe. */
size_t fd_unread(int fd);

/* Close *fd unless it is -1, and make it so. Keeps errno. */
void fd_close(int *fd);

#endif
