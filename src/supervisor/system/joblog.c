/* The job log: a file with the SHA-256 of each finished input. docs/pipelines.md has its format. */
#include "supervisor/system/joblog.h"

#include "os/error.h"
#include "os/minmax.h"
#include "supervisor/system/fd.h"
#include "supervisor/system/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sha2.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC  "shmq-joblog "
#define HEADER MAGIC "1\n"

enum {
    DIGITS = 2 * SHA256_DIGEST_LENGTH,
    KEY_BYTES = 16,
};

static const char hex_digits[] = "0123456789abcdef";

struct entry {
    uint8_t key[KEY_BYTES]; /* the start of the digest */
    uint32_t unclaimed;
};

static int compare_entries(const void *a, const void *b)
{
    return memcmp(a, b, KEY_BYTES);
}

static void hash(struct span input, uint8_t digest[SHA256_DIGEST_LENGTH])
{
    SHA2_CTX state;
    SHA256Init(&state);
    SHA256Update(&state, (const uint8_t *)input.data, input.size);
    SHA256Final(digest, &state);
}

static bool is_blank(struct span line)
{
    return line.size == 0 || (line.size == 1 && line.data[0] == '\r');
}

/* What follows the digest and a space is for later releases. */
static bool parse_entry(struct span line, struct entry *entry)
{
    if (line.size < DIGITS || (line.size > DIGITS && !strchr(" \r", line.data[DIGITS])))
        return false;
    *entry = (struct entry){.unclaimed = 1};
    for (size_t i = 0; i < DIGITS; i++) {
        const char *digit = memchr(hex_digits, line.data[i], sizeof hex_digits - 1);
        if (!digit)
            return false;
        if (i / 2 < KEY_BYTES)
            entry->key[i / 2] = entry->key[i / 2] << 4 | (digit - hex_digits);
    }
    return true;
}

static void sort_and_merge(struct bytes *earlier)
{
    struct entry *entries = (struct entry *)earlier->data;
    size_t count = earlier->size / sizeof *entries, last = 0;
    if (count == 0)
        return;
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < count; i++) {
        if (compare_entries(&entries[last], &entries[i]) == 0)
            entries[last].unclaimed++;
        else
            entries[++last] = entries[i];
    }
    earlier->size = (last + 1) * sizeof *entries;
}

/* Read from the start, and set *whole to the length of the file less a torn last line. */
static int load(struct joblog *log, struct record_buffer *buffer, off_t *whole)
{
    for (size_t number = 1; !buffer->ended;) {
        struct span line;
        struct entry entry;
        if (framing_next(buffer, FORMAT_LINE, RECORD_MAX, &line) != RECORD_OK) {
            if (framing_fill(buffer, log->fd, RECORD_MAX) < 0)
                return error_from_errno("reading it failed");
            continue;
        }
        if (number > 1 && !is_blank(line)) {
            if (!parse_entry(line, &entry))
                return error_set(SHMQ_ECORRUPT, "line %zu is not an entry", number);
            if (!bytes_append(&log->earlier, &entry, sizeof entry))
                return error_from_errno("reading it failed");
        }
        *whole += line.size + 1;
        number++;
    }
    sort_and_merge(&log->earlier);
    return SHMQ_OK;
}

/* Any start of the header passes, since even the header can be torn. */
static int check_header(int fd)
{
    char header[sizeof HEADER - 1];
    ssize_t size = pread(fd, header, sizeof header, 0);
    if (size < 0)
        return error_from_errno("reading it failed");
    if (size == sizeof header && header[size - 1] == '\r')
        size--;
    if (memcmp(header, HEADER, size) == 0)
        return SHMQ_OK;
    if (memcmp(header, MAGIC, MIN((size_t)size, sizeof MAGIC - 1)) == 0)
        return error_set(SHMQ_EVERSION, "a newer shmq wrote it");
    return error_set(SHMQ_ECORRUPT, "it holds something else, and is left as it is");
}

static int start_log(struct joblog *log, bool resume)
{
    struct stat file;
    if (fstat(log->fd, &file) == 0 && !S_ISREG(file.st_mode))
        return error_set(SHMQ_EINVAL, "it is not a regular file");
    if (flock(log->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(SHMQ_EBUSY, "another run is using it");
    off_t whole = 0;
    int rc = check_header(log->fd);
    if (rc == SHMQ_OK && resume) {
        struct record_buffer buffer = {0};
        rc = load(log, &buffer, &whole);
        bytes_free(&buffer.bytes);
    }
    if (rc != SHMQ_OK)
        return rc;
    if (ftruncate(log->fd, whole) < 0 ||
        (whole == 0 && !fd_write_all(log->fd, HEADER, sizeof HEADER - 1)))
        return error_from_errno("writing it failed");
    return SHMQ_OK;
}

int joblog_open(struct joblog *log, const char *path, bool resume)
{
    log->fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    int rc = log->fd < 0 ? error_from_errno("opening it failed") : start_log(log, resume);
    return error_context(rc, "use the job log", path);
}

bool joblog_claim(struct joblog *log, struct span input)
{
    if (log->earlier.size == 0)
        return false;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    hash(input, digest);
    struct entry *entry = bsearch(digest, log->earlier.data, log->earlier.size / sizeof *entry,
                                  sizeof *entry, compare_entries);
    if (!entry || entry->unclaimed == 0)
        return false;
    entry->unclaimed--;
    return true;
}

bool joblog_add(struct joblog *log, struct span input)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char line[DIGITS + 1];
    hash(input, digest);
    for (size_t i = 0; i < sizeof digest; i++) {
        line[2 * i] = hex_digits[digest[i] >> 4];
        line[2 * i + 1] = hex_digits[digest[i] & 15];
    }
    line[DIGITS] = '\n';
    return bytes_append(&log->unwritten, line, sizeof line);
}

bool joblog_flush(struct joblog *log)
{
    size_t size = log->unwritten.size;
    log->unwritten.size = 0;
    if (fd_write_all(log->fd, log->unwritten.data, size))
        return true;
    fd_close(&log->fd); /* a line may be torn, and only the last is allowed to be */
    return false;
}

void joblog_close(struct joblog *log)
{
    fd_close(&log->fd);
    bytes_free(&log->unwritten);
    bytes_free(&log->earlier);
}
