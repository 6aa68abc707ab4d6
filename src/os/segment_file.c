/* Finding a segment's file by its name, and finding it again if the program closes it. */
#include "os/error.h"
#include "os/segment_internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_DIRECTORY "/dev/shm"

bool segment_name_is_valid(const char *name)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
    size_t length = name ? strspn(name, allowed) : 0;
    return length >= 1 && length <= SHMQ_NAME_MAX && !name[length] && !strchr(".-", name[0]);
}

const char *shmq_directory(void)
{
    const char *chosen = secure_getenv("SHMQ_DIR");
    return chosen && *chosen ? chosen : DEFAULT_DIRECTORY;
}

int path_in_directory(const char *prefix, const char *name, struct path *path)
{
    const char *directory = shmq_directory();
    char base[PATH_MAX] = "";
    if (*directory != '/' && !getcwd(base, sizeof base))
        return error_from_errno("finding the folder that SHMQ_DIR is relative to");
    int length =
        snprintf(path->file, sizeof path->file, "%s%s%s/", base, *base ? "/" : "", directory);
    if (length > DIRECTORY_MAX + 1)
        return error_set(SHMQ_EINVAL, "the full path of SHMQ_DIR has %d bytes, and the most is %d",
                         length - 1, DIRECTORY_MAX);
    snprintf(path->file + length, sizeof path->file - (size_t)length, "%s%s", prefix, name);
    return SHMQ_OK;
}

int path_for(const struct segment_kind *kind, const char *name, struct path *path)
{
    if (!segment_name_is_valid(name))
        return error_set(SHMQ_EINVAL,
                         "a name is 1 to %d of A-Z a-z 0-9 . _ - and does not start with . or -",
                         SHMQ_NAME_MAX);
    return path_in_directory(kind->prefix, name, path);
}

void segment_state_missing(const struct segment_kind *kind)
{
    const char *directory = shmq_directory();
    if (strcmp(directory, DEFAULT_DIRECTORY) == 0)
        error_state("there is no such %s", kind->noun);
    else
        error_state("there is no such %s in %s", kind->noun, directory);
}

int path_open(const struct path *path, int access_mode)
{
    /* O_NONBLOCK, in case the name is a FIFO's. */
    return open(path->file, access_mode | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool is_same_file(const struct segment_file *file, const struct stat *status)
{
    return status->st_dev == file->device && status->st_ino == file->inode;
}

/* Read permission is all that probing needs, and a daemon may have given up the rest. */
static int reopen(struct segment_file *file)
{
    struct stat status;
    int fd = path_open(&file->path, O_RDONLY);
    if (fd < 0 || (fstat(fd, &status) == 0 && is_same_file(file, &status)))
        return descriptor_keep(&file->descriptor, fd);
    close(fd);
    return -1;
}

int segment_descriptor(const struct segment *segment)
{
    struct segment_file *file = segment->file;
    int fd = descriptor_checked(&file->descriptor);
    if (fd >= 0)
        return fd;
    descriptors_begin();
    fd = descriptor_checked(&file->descriptor); /* a pollable descriptor's thread may be ahead */
    if (fd < 0)
        fd = reopen(file);
    descriptors_end();
    return fd;
}

int segment_descriptor_unchecked(const struct segment *segment)
{
    return segment->file->descriptor.number;
}

bool segment_unlinked(const struct segment *segment)
{
    struct stat status;
    int fd = segment_descriptor(segment);
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 0;
}
