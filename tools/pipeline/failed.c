/* The file that --failed names, which may be the very one that this run's input is coming from. */
#include "pipeline/failed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"
#include "os/saved_list.h"

bool is_open_as(const char *path, int fd)
{
    struct stat named, opened;

    return path != NULL && stat(path, &named) == 0 && S_ISREG(named.st_mode) &&
           fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

int failed_open(struct failed_file *file, const char *joblog)
{
    const char *path = file->path;

    if (is_open_as(path, STDIN_FILENO))
        return usage_error("--failed \"%s\" would overwrite the input", path);
    /* As with --failed /dev/stderr. With an offset of its own, each would write over the other. */
    if (is_open_as(path, STDOUT_FILENO))
        file->writer.fd = STDOUT_FILENO;
    if (path == NULL || is_open_as(path, file->writer.fd)) {
        file->state = FAILED_FRESH;
        return EXIT_SUCCESS;
    }

    file->writer.fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    if (file->writer.fd < 0) {
        report("cannot write \"%s\": %s", path, strerror(errno));
        return EXIT_FAILURE;
    }
    if (is_open_as(joblog, file->writer.fd))
        return usage_error("--failed \"%s\" would overwrite the job log", path);
    return EXIT_SUCCESS;
}

/* Append what one file holds from an offset on to another. Returns 0 or an errno. */
static int copy(int from, off_t offset, int to)
{
    struct record_writer writer = {.fd = to, .format = FORMAT_RAW};
    char chunk[64 << 10];
    int error = 0;

    for (ssize_t got; error == 0 && (got = pread(from, chunk, sizeof chunk, offset)) != 0;
         offset += got)
        error = got < 0 ? errno : record_put(&writer, chunk, (size_t)got);
    if (error == 0)
        error = record_flush(&writer);
    record_writer_free(&writer);
    return error;
}

/*
 * Give the name to a twin that holds what the descriptor from does, from an offset on, or nothing
 * if from is -1. Write to the twin from now on. False is a failure that changed nothing.
 */
static bool replace(struct failed_file *file, int from, off_t offset)
{
    char target[PATH_MAX], twin[PATH_MAX + sizeof ".XXXXXX"];
    struct stat old;

    if (fstat(file->writer.fd, &old) != 0 || realpath(file->path, target) == NULL)
        return false;
    snprintf(twin, sizeof twin, "%s.XXXXXX", target);

    int fd = mkostemp(twin, O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool replaced = fchown(fd, old.st_uid, old.st_gid) == 0 &&
                    fchmod(fd, old.st_mode & ACCESSPERMS) == 0 &&
                    (from < 0 || copy(from, offset, fd) == 0) && rename(twin, target) == 0;
    if (!replaced)
        unlink(twin);
    close(replaced ? file->writer.fd : fd);
    if (replaced)
        file->writer.fd = fd;
    return replaced;
}

static off_t size_of(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 && S_ISREG(file.st_mode) ? file.st_size : 0;
}

static int empty(struct failed_file *file)
{
    file->state = FAILED_FRESH;
    if (size_of(file->writer.fd) == 0 || replace(file, -1, 0))
        return 0;
    return ftruncate(file->writer.fd, 0) == 0 ? 0 : errno;
}

/* Whether a file lists the input among others, as one does that is being fed back. */
static bool lists_with_others(int fd, enum record_format format, struct span input)
{
    struct record_reader reader = {.fd = fd, .format = format, .limit = UINT32_MAX};
    bool has_it = false, has_others = false;
    struct span record;
    enum record_result result;

    while ((result = record_next(&reader, &record)) == RECORD_OK ||
           (result == RECORD_MORE && record_fill_blocking(&reader) == 0)) {
        if (result != RECORD_OK)
            continue;
        record = saved_line_clean(record);
        bool is_it = record.size == input.size && memcmp(record.data, input.data, input.size) == 0;
        has_it |= is_it;
        has_others |= !is_it;
    }
    record_reader_free(&reader);
    return result != RECORD_END || (has_it && has_others);
}

/* The old file must not grow, or a "cat FILE |" that still reads it would feed failures in again.
 */
static int keep_old(struct failed_file *file, struct span first)
{
    off_t size = size_of(file->writer.fd);
    int old = size > 0 && file->may_be_input ? open(file->path, O_RDONLY | O_CLOEXEC) : -1;
    char terminator = record_terminator(file->writer.format), last = terminator;

    if (old >= 0 && !lists_with_others(old, file->writer.format, saved_line_clean(first))) {
        close(old);
        old = -1;
    }
    if (old < 0)
        return empty(file);
    bool is_cut = record_has_terminator(file->writer.format) &&
                  pread(old, &last, 1, size - 1) == 1 && last != terminator;
    bool replaced = replace(file, old, 0);
    close(old);
    if (!replaced) {
        int memory = memfd_create("failed", MFD_CLOEXEC);

        if (memory < 0)
            return errno;
        file->named_fd = file->writer.fd;
        file->writer.fd = memory;
    }
    file->state = replaced ? FAILED_MIXED : FAILED_HELD;
    file->new_offset = size_of(file->writer.fd) + is_cut;
    return is_cut ? record_put(&file->writer, "", 0) : 0;
}

int failed_put(struct failed_file *file, const void *data, size_t size)
{
    int error =
        file->state == FAILED_OLD ? keep_old(file, (struct span){size ? data : "", size}) : 0;

    if (error == 0)
        error = record_put(&file->writer, data, size);
    return error == 0 ? record_flush(&file->writer) : error;
}

int failed_end(struct failed_file *file, bool is_settled)
{
    if (file->state == FAILED_HELD) {
        if (is_settled && ftruncate(file->named_fd, 0) != 0)
            return errno;
        return copy(file->writer.fd, is_settled ? file->new_offset : 0, file->named_fd);
    }
    if (!is_settled || file->state == FAILED_FRESH)
        return 0;
    if (file->state == FAILED_OLD)
        return empty(file);
    return replace(file, file->writer.fd, file->new_offset) ? 0 : errno;
}
