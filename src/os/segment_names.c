/* Segments' names: awaiting, unlinking and listing them. */
#include "os/cancel.h"
#include "os/cond.h"
#include "os/descriptor.h"
#include "os/error.h"
#include "os/minmax.h"
#include "os/segment_internal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNLINKING_BYTE     ((off_t)1 << 60) /* clear of those that presence.c locks */
#define UNLINK_PATIENCE_NS NS_PER_S

int segment_await(const struct segment_kind *kind, struct deadline *deadline)
{
    if (deadline->timeout_ns == SHMQ_NOWAIT)
        return segment_missing(kind);
    int64_t now_ns = clock_now_ns();
    int64_t end_ns = deadline_at(deadline, now_ns);
    if (now_ns >= end_ns)
        return error_set(SHMQ_ETIMEDOUT, "the %s did not appear in time", kind->noun);
    cond_sleep(NULL, 0, MIN(end_ns, now_ns + 10 * NS_PER_MS), deadline->cancel);
    return shmq_cancel_fired(deadline->cancel) ? cancel_error() : SHMQ_OK;
}

static struct flock unlinking_lock(short type)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = UNLINKING_BYTE, .l_len = 1};
}

/* False if another unlinker has the lock. A stranger's lock must not keep a name for ever. */
static bool may_unlink(int fd)
{
    struct flock range = unlinking_lock(F_WRLCK);
    if (fcntl(fd, F_OFD_SETLK, &range) == 0 || errno != EAGAIN ||
        fcntl(fd, F_OFD_GETLK, &range) != 0)
        return true;
    return range.l_type == F_RDLCK || range.l_start != UNLINKING_BYTE;
}

static int unlink_path(const struct segment_kind *kind, const struct path *path)
{
    if (unlink(path->file) == 0)
        return SHMQ_OK;
    return errno == ENOENT ? segment_missing(kind) : error_from_errno("unlinking %s", path->file);
}

static int unlink_if_same(const struct segment_kind *kind, const struct path *path, int fd)
{
    struct stat ours, named;
    if (fstat(fd, &ours) != 0 || lstat(path->file, &named) != 0)
        return errno == ENOENT ? segment_missing(kind)
                               : error_from_errno("examining %s", path->file);
    return ours.st_ino == named.st_ino ? unlink_path(kind, path) : segment_missing(kind);
}

int wait_for_remover(int64_t since_ns)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns - since_ns >= UNLINK_PATIENCE_NS)
        return error_set(SHMQ_EBUSY, "another process is removing it, and may be stopped");
    cond_sleep(NULL, 0, now_ns + NS_PER_MS, NULL);
    return SHMQ_OK;
}

/*
 * Linux unlinks names, not files. So every unlinker locks the file that it means, and then checks
 * that the name is still that file's. Until it lets go, no other can free the name for a newer
 * file. Its death lets go too, and a stopped one makes the others give up.
 */
int unlink_file(const struct segment_kind *kind, const struct path *path, int fd)
{
    for (int64_t since_ns = clock_now_ns(); !may_unlink(fd);)
        if (wait_for_remover(since_ns) != SHMQ_OK)
            return SHMQ_EBUSY;
    int rc = unlink_if_same(kind, path, fd);
    int saved = errno;
    struct flock range = unlinking_lock(F_UNLCK);
    fcntl(fd, F_OFD_SETLK, &range);
    errno = saved;
    return rc;
}

int segment_unlink(const struct segment_kind *kind, const char *name)
{
    struct path path;
    int rc = path_for(kind, name, &path);
    if (rc != SHMQ_OK)
        return rc;
    descriptors_begin();
    int fd = path_open(&path, O_RDWR);
    descriptors_end();
    if (fd < 0) /* what cannot be opened, and so locked, may still be unlinked */
        return errno == ENOENT ? segment_missing(kind) : unlink_path(kind, &path);
    rc = unlink_file(kind, &path, fd);
    close(fd);
    return rc;
}

int segment_unlink_own(const struct segment_kind *kind, const char *name,
                       const struct segment *segment)
{
    struct path path;
    int rc = path_for(kind, name, &path);
    return rc == SHMQ_OK ? unlink_file(kind, &path, segment_descriptor(segment)) : rc;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

int directory_list(int (*visit)(void *context, const char *file), void *context)
{
    struct dirent **entries;
    stdio_plug();
    int count = scandir(shmq_directory(), &entries, NULL, by_name);
    stdio_unplug();
    if (count < 0)
        return error_from_errno("cannot list %s", shmq_directory());

    int rc = SHMQ_OK;
    for (int i = 0; i < count; i++) {
        if (rc == SHMQ_OK)
            rc = visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return rc;
}

struct listing {
    const char *prefix;
    int (*visit)(void *context, const char *name);
    void *context;
};

static int visit_if_of_kind(void *context, const char *file)
{
    const struct listing *listing = context;
    size_t skip = strlen(listing->prefix);
    bool is_of_kind =
        strncmp(file, listing->prefix, skip) == 0 && segment_name_is_valid(file + skip);
    return is_of_kind ? listing->visit(listing->context, file + skip) : SHMQ_OK;
}

int segment_list(const struct segment_kind *kind, int (*visit)(void *context, const char *name),
                 void *context)
{
    if (!visit)
        return error_set(SHMQ_EINVAL, "cannot list %s: visit is NULL", shmq_directory());
    return directory_list(visit_if_of_kind, &(struct listing){kind->prefix, visit, context});
}
