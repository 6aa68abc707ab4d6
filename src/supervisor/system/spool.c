/* A spool: a buffer that overflows into a file. */
#include "supervisor/system/spool.h"

#include "os/minmax.h"
#include "supervisor/system/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILL_BYTES = 128 << 10,
    TAIL_BYTES = 4096,
};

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
    if (spool->fd < 0 || !fd_write_all(spool->fd, spool->buffer.bytes.data, size))
        return false;
    bytes_drop_front(&spool->buffer.bytes, size);
    return true;
}

static bool make_room(struct spool *spool, size_t memory_limit)
{
    size_t size = spool->buffer.bytes.size;
    return size < memory_limit + TAIL_BYTES || spill(spool, size - TAIL_BYTES);
}

ssize_t spool_take(struct spool *spool, int fd, size_t memory_limit)
{
    struct bytes *buffer = &spool->buffer.bytes;
    if (!make_room(spool, memory_limit))
        return -1;
    return read_into(buffer, fd, buffer->size < TAIL_BYTES / 2 ? TAIL_BYTES / 2 : FILL_BYTES / 2);
}

bool spool_append(struct spool *spool, struct span more, size_t memory_limit)
{
    return make_room(spool, memory_limit) &&
           bytes_append(&spool->buffer.bytes, more.data, more.size);
}

struct span spool_tail(const struct spool *spool)
{
    const struct bytes *buffer = &spool->buffer.bytes;
    size_t size = MIN(buffer->size, TAIL_BYTES);
    return (struct span){size ? buffer->data + buffer->size - size : "", size};
}

bool spool_seal(struct spool *spool)
{
    if (spool->fd >= 0 && !spill(spool, spool->buffer.bytes.size))
        return false;
    bytes_trim(&spool->buffer.bytes);
    spool_rewind(spool);
    return true;
}

void spool_rewind(struct spool *spool)
{
    struct record_buffer *buffer = &spool->buffer;
    buffer->start = buffer->searched = 0;
    buffer->ended = spool->fd < 0;
    if (spool->fd >= 0) {
        bytes_free(&buffer->bytes);
        lseek(spool->fd, 0, SEEK_SET);
    }
}

size_t spool_size(const struct spool *spool)
{
    struct stat file;
    return spool->fd >= 0 && fstat(spool->fd, &file) == 0 ? (size_t)file.st_size
                                                          : spool->buffer.bytes.size;
}

bool spool_load(struct spool *spool)
{
    size_t size = spool_size(spool);
    while (!spool->buffer.ended)
        if (framing_fill(&spool->buffer, spool->fd, size) < 0)
            return false;
    return true;
}

void spool_clear(struct spool *spool)
{
    bytes_free(&spool->buffer.bytes);
    fd_close(&spool->fd);
    spool->buffer = (struct record_buffer){0};
}
