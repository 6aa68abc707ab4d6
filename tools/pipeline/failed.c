/* The file that --failed names, which may be the very one that this run's input is coming from. */
#include "pipeline/failed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"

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
    file->is_fresh = path == NULL || is_open_as(path, file->writer.fd);
    if (file->is_fresh)
        return EXIT_SUCCESS;

    file->writer.fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    if (file->writer.fd < 0) {
        report("cannot write \"%s\": %s", path, strerror(errno));
        return EXIT_FAILURE;
    }
    if (is_open_as(joblog, file->writer.fd))
        return usage_error("--failed \"%s\" would overwrite the job log", path);
    return EXIT_SUCCESS;
}

/* Give the name to an empty twin. Returns its descriptor, or -1 with nothing changed. */
static int replace(const char *path, const struct stat *old)
{
    char target[PATH_MAX], twin[PATH_MAX + sizeof ".XXXXXX"];

    if (realpath(path, target) == NULL)
        return -1;
    snprintf(twin, sizeof twin, "%s.XXXXXX", target);

    int fd = mkostemp(twin, O_APPEND | O_CLOEXEC);
    if (fd < 0 || (fchown(fd, old->st_uid, old->st_gid) == 0 &&
                   fchmod(fd, old->st_mode & ACCESSPERMS) == 0 && rename(twin, target) == 0))
        return fd;
    unlink(twin);
    close(fd);
    return -1;
}

/* Truncating is the last resort, since it cuts short a "cat FILE |" that is still reading. */
int failed_empty(struct failed_file *file)
{
    struct stat old;

    if (file->is_fresh)
        return 0;
    file->is_fresh = true;
    if (fstat(file->writer.fd, &old) != 0)
        return errno;
    if (!S_ISREG(old.st_mode) || old.st_size == 0)
        return 0;

    int fd = replace(file->path, &old);
    if (fd < 0)
        return ftruncate(file->writer.fd, 0) == 0 ? 0 : errno;
    close(file->writer.fd);
    file->writer.fd = fd;
    return 0;
}

int failed_put(struct failed_file *file, const void *data, size_t size)
{
    int error = failed_empty(file);

    if (error == 0)
        error = record_put(&file->writer, data, size);
    return error == 0 ? record_flush(&file->writer) : error;
}
