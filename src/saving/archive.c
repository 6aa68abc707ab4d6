/* The blocks of a saved file, and the numbers and texts in them. */
#include "saving/archive.h"

#include "os/descriptor.h"
#include "os/minmax.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "shmqsave"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    CHECKSUM_BYTES = SUMS * sizeof(uint64_t),
    PIPE_LOOK_MS = 1,
};

static uint32_t get_32(const unsigned char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

static void put_32(unsigned char *bytes, uint32_t value)
{
    memcpy(bytes, &(uint32_t){htole32(value)}, sizeof value);
}

/* Fletcher-4, as ZFS has it. The sums run on from block to block, so none can be lost or moved. */
static void add_block(struct archive *a, size_t length, unsigned char checksum[CHECKSUM_BYTES])
{
    unsigned char *end = a->block + LENGTH_BYTES + length;
    memset(end, 0, sizeof(uint32_t) - 1);
    uint64_t s0 = a->sums[0], s1 = a->sums[1], s2 = a->sums[2], s3 = a->sums[3];
#pragma GCC unroll 4
    for (const unsigned char *word = a->block; word < end; word += sizeof(uint32_t)) {
        s0 += get_32(word);
        s1 += s0;
        s2 += s1;
        s3 += s2;
    }
    memcpy(a->sums, (uint64_t[]){s0, s1, s2, s3}, sizeof a->sums);
    memcpy(checksum, (uint64_t[]){htole64(s0), htole64(s1), htole64(s2), htole64(s3)},
           CHECKSUM_BYTES);
}

/* After a system call that gave `moved`: note a failure, and return how many bytes that was. */
static size_t count_moved(struct archive *a, ssize_t moved)
{
    if (moved < 0 && errno == EAGAIN)
        poll(&(struct pollfd){a->fd, a->reading ? POLLIN : POLLOUT, 0}, 1, -1);
    else if (moved < 0 && errno != EINTR)
        a->rc = error_from_errno("%s the file", a->reading ? "reading" : "writing");
    else if (moved == 0 && a->reading)
        a->rc =
            error_set(SHMQ_ECORRUPT, "the file is cut short, after %" PRIu64 " bytes", a->offset);
    return moved > 0 ? (size_t)moved : 0;
}

static void transfer(struct archive *a, unsigned char *bytes, size_t size)
{
    while (a->rc == SHMQ_OK && size > 0) {
        size_t moved =
            count_moved(a, a->reading ? read(a->fd, bytes, size) : write(a->fd, bytes, size));
        a->offset += moved;
        bytes += moved;
        size -= moved;
    }
}

static mode_t type_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

/* Copy up to two bytes and leave them in the pipe. Returns how many. */
static size_t peek(struct archive *a, unsigned char bytes[2])
{
    int copy[2];
    descriptors_begin();
    int made = pipe2(copy, O_CLOEXEC);
    descriptors_end();
    if (made != 0)
        return count_moved(a, -1);
    size_t count = 0;
    while (a->rc == SHMQ_OK && !count)
        count = count_moved(a, tee(a->fd, copy[1], 2, 0));
    if (count)
        count = count_moved(a, read(copy[0], bytes, count));
    close(copy[0]);
    close(copy[1]);
    return count;
}

static void read_last_byte(struct archive *a, unsigned char *byte)
{
    unsigned char seen[2] = {0};
    mode_t type = type_of(a->fd);
    bool has_more;
    a->last_byte_left = type == S_IFIFO;
    if (a->last_byte_left) {
        has_more = peek(a, seen) > 1;
    } else {
        transfer(a, seen, 1);
        has_more = type == S_IFREG && read(a->fd, seen + 1, 1) > 0;
    }
    *byte = seen[0];
    if (has_more)
        archive_refuse(a, "it goes on after its end");
}

static void read_block(struct archive *a)
{
    unsigned char expected[CHECKSUM_BYTES], found[CHECKSUM_BYTES];
    uint64_t start = a->offset;
    a->at = a->end = 0;
    transfer(a, a->block, LENGTH_BYTES);
    size_t length = get_32(a->block);
    if (a->rc == SHMQ_OK && length <= BLOCK_BYTES) {
        transfer(a, a->block + LENGTH_BYTES, length);
        transfer(a, found, sizeof found - !length);
        if (!length)
            read_last_byte(a, &found[sizeof found - 1]);
        add_block(a, length, expected);
    }
    if (a->rc != SHMQ_OK)
        return;
    if (length <= BLOCK_BYTES && memcmp(expected, found, sizeof found) == 0)
        a->end = length;
    else
        a->rc = error_set(SHMQ_ECORRUPT,
                          "the file is damaged: the block at byte %" PRIu64 " fails its checksum",
                          start);
}

static void write_block(struct archive *a)
{
    put_32(a->block, (uint32_t)a->at);
    add_block(a, a->at, a->block + LENGTH_BYTES + a->at);
    transfer(a, a->block, LENGTH_BYTES + a->at + CHECKSUM_BYTES);
    a->at = 0;
}

int archive_open(struct archive *a, int fd, bool reading)
{
    *a = (struct archive){.fd = fd, .reading = reading, .end = reading ? 0 : BLOCK_BYTES};
    a->block = calloc(1, LENGTH_BYTES + BLOCK_BYTES + CHECKSUM_BYTES);
    if (!a->block)
        return a->rc = error_from_errno("making a buffer");

    unsigned char start[MAGIC_BYTES + sizeof(uint32_t)] = MAGIC;
    put_32(start + MAGIC_BYTES, ARCHIVE_VERSION);
    transfer(a, start, sizeof start);
    uint32_t version = get_32(start + MAGIC_BYTES);
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        a->rc = error_set(SHMQ_ECORRUPT, "the file is not one that shmq-save wrote");
    else if (a->rc == SHMQ_OK && version != ARCHIVE_VERSION)
        a->rc = error_set(SHMQ_EVERSION, "the file has version %" PRIu32 ", and shmq %s reads %d",
                          version, shmq_version(), ARCHIVE_VERSION);
    return a->rc;
}

int archive_finish(struct archive *a)
{
    if (a->reading) {
        if (a->at == a->end)
            read_block(a);
        return a->end ? archive_refuse(a, "it goes on after its last record") : a->rc;
    }
    if (a->at)
        write_block(a);
    write_block(a);
    mode_t type = type_of(a->fd);
    if (a->rc == SHMQ_OK && (type == S_IFREG || type == S_IFBLK) && fsync(a->fd) != 0)
        a->rc = error_from_errno("syncing the file");
    return a->rc;
}

int archive_check_keeps(int fd)
{
    if (type_of(fd) == S_IFCHR)
        return error_set(SHMQ_EINVAL, "the file is a device that keeps nothing");
    return SHMQ_OK;
}

int archive_await_safety(struct archive *a)
{
    mode_t type = type_of(a->fd);
    bool has_reader = true;
    for (int unread; type == S_IFIFO;) {
        if (ioctl(a->fd, FIONREAD, &unread) != 0)
            return error_from_errno("looking into the pipe");
        if (unread == 0)
            break;
        if (!has_reader) {
            errno = EPIPE;
            return error_from_errno("waiting for the file to be read");
        }
        has_reader = poll(&(struct pollfd){.fd = a->fd}, 1, PIPE_LOOK_MS) <= 0;
    }
    return SHMQ_OK;
}

void archive_close(struct archive *a, bool used)
{
    int saved = errno;
    if (used && a->last_byte_left)
        transfer(a, a->block, 1);
    free(a->block);
    errno = saved;
}

int archive_refuse(struct archive *a, const char *what)
{
    if (a->rc == SHMQ_OK)
        a->rc = error_set(SHMQ_ECORRUPT, "%s is damaged: %s", a->reading ? "the file" : "it", what);
    return a->rc;
}

unsigned char *archive_window(struct archive *a, size_t *size)
{
    if (a->rc == SHMQ_OK && a->at == a->end) {
        (a->reading ? read_block : write_block)(a);
        if (a->end == 0)
            archive_refuse(a, "it ends before its last record");
    }
    *size = MIN(*size, a->end - a->at);
    return a->rc == SHMQ_OK ? a->block + LENGTH_BYTES + a->at : NULL;
}

void archive_bytes(struct archive *a, void *bytes, size_t size)
{
    unsigned char *window;
    for (size_t done = 0, part; (part = size - done) && (window = archive_window(a, &part));
         done += part, a->at += part) {
        if (a->reading)
            memcpy((char *)bytes + done, window, part);
        else
            memcpy(window, (char *)bytes + done, part);
    }
}

static inline unsigned char archive_byte(struct archive *a, unsigned char byte)
{
    if (a->at == a->end && !archive_window(a, &(size_t){1}))
        return 0;
    unsigned char *place = a->block + LENGTH_BYTES + a->at++;
    return a->reading ? *place : (*place = byte);
}

/* LEB128. A writer checks the limit too, so that it never leaves a file that cannot be read. */
uint64_t archive_number(struct archive *a, uint64_t value, uint64_t most)
{
    uint64_t number = 0;
    unsigned char byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7, value >>= 7) {
        byte = archive_byte(a, (value & 0x7f) | (value > 0x7f ? 0x80 : 0));
        number |= (uint64_t)(byte & 0x7f) << shift;
    }
    if (byte & 0x80 || number > most)
        archive_refuse(a, "a number is out of its range");
    return a->rc == SHMQ_OK ? number : 0;
}

int64_t archive_signed(struct archive *a, int64_t value)
{
    uint64_t zigzag = archive_number(a, (uint64_t)value << 1 ^ -(uint64_t)(value < 0), UINT64_MAX);
    return (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
}

void archive_text(struct archive *a, char *text, size_t size)
{
    size_t length = archive_number(a, a->reading ? 0 : strlen(text), size - 1);
    archive_bytes(a, text, length);
    text[a->rc == SHMQ_OK ? length : 0] = '\0';
}
