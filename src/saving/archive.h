/*
 * A saved file as a run of numbers, texts and bytes, in checksummed blocks: see docs/format.md.
 *
 * Each call that takes a pointer writes from it or reads into it, as the archive goes, so a record
 * is described once. Nothing is read from a block until its checksum has passed. The first failure
 * stays in `rc`; after it nothing is written, and numbers and texts are read as 0 and "".
 */
#ifndef SHMQ_SAVING_ARCHIVE_H
#define SHMQ_SAVING_ARCHIVE_H

#include "os/error.h"

enum {
    ARCHIVE_VERSION = 1,
    BLOCK_BYTES = 1 << 17, /* the most data in a block, which so stays in the cache */
    LENGTH_BYTES = 4,
    SUMS = 4,
};

struct archive {
    int fd;
    int rc;
    bool reading;
    bool last_byte_left; /* in the pipe, for archive_close() */
    size_t at, end;      /* in the block's data */
    uint64_t offset;     /* of the block in the file */
    uint64_t sums[SUMS];
    unsigned char *block; /* its length, its data, and room for its checksum */
};

/* Write or check the file's magic and version. Whatever it returns, call archive_close(). */
int archive_open(struct archive *a, int fd, bool reading);

/* Write or check the file's end. A file that was written is then synced, if it can be. */
int archive_finish(struct archive *a);

/* Before a file is written: fail if it could never be safe in fd. */
int archive_check_keeps(int fd);

/* After a file was written: fail unless it has been synced or taken by whoever reads it. */
int archive_await_safety(struct archive *a);

/* `used` says that what was read has been put to use, so that its writer may let go of it. */
void archive_close(struct archive *a, bool used);

/* Unless it has failed already, fail because what was read makes no sense. Returns a->rc. */
int archive_refuse(struct archive *a, const char *what);

/* These two write the value, or ignore it and read one. They return the file's. */
uint64_t archive_number(struct archive *a, uint64_t value, uint64_t most);
int64_t archive_signed(struct archive *a, int64_t value);

void archive_text(struct archive *a, char *text, size_t size);
void archive_bytes(struct archive *a, void *bytes, size_t size);

/*
 * The place of the next bytes, for a caller that copies them itself and then adds to a->at. Lowers
 * *size to how many are there, which is at least 1. NULL after a failure.
 */
unsigned char *archive_window(struct archive *a, size_t *size);

#endif
