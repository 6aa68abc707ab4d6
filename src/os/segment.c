/* Named shared-memory objects: atomic creation, checked opening, listing. */
#include "os/segment.h"

#include "os/cancel.h"
#include "os/cond.h"
#include "os/error.h"
#include "os/minmax.h"
#include "os/presence.h"

#include <bsd/stdlib.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SHM_DIR            "/dev/shm"
#define RIVALS_PATIENCE_NS (5 * NS_PER_S)

enum {
    LIBC_GNU = 1,
    ABI = LIBC_GNU << 16 | sizeof(void *) << 8 | sizeof(pthread_mutex_t),
    ALLOCATION_STEP = 1 << 20, /* a signal undoes the step it interrupts, so steps are short */
};

struct path {
    char file[sizeof SHM_DIR + 1 + 16 + SHMQ_NAME_MAX];
    const char *object; /* the end of file, as shm_open() wants it */
};

static bool name_is_valid(const char *name)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
    size_t length = name ? strspn(name, allowed) : 0;
    return length >= 1 && length <= SHMQ_NAME_MAX && !name[length] && !strchr(".-", name[0]);
}

static int path_for(const struct segment_kind *kind, const char *name, struct path *path)
{
    path->object = path->file + strlen(SHM_DIR);
    if (!name_is_valid(name))
        return error_set(SHMQ_EINVAL,
                         "a name is 1 to %d of A-Z a-z 0-9 . _ - and does not start with . or -",
                         SHMQ_NAME_MAX);
    snprintf(path->file, sizeof path->file, SHM_DIR "/%s%s", kind->prefix, name);
    return SHMQ_OK;
}

static int missing(const struct segment_kind *kind)
{
    return error_set(SHMQ_ENOENT, "there is no such %s", kind->noun);
}

static int map(struct segment *segment, int protection)
{
    void *base = mmap(NULL, segment->bytes, protection, MAP_SHARED, segment->fd, 0);
    if (base == MAP_FAILED)
        return error_from_errno("mapping its %zu bytes", segment->bytes);
    segment->header = base;
    return SHMQ_OK;
}

/* Take every page now. Merely setting the size would leave a SIGBUS for when /dev/shm fills. */
static int allocate(int fd, uint64_t bytes)
{
    struct statvfs space;
    if (fstatvfs(fd, &space) != 0)
        return error_from_errno("measuring " SHM_DIR);
    uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
    if (space.f_blocks && bytes > free_bytes)
        return error_set(SHMQ_ENOSPC,
                         "it needs %" PRIu64 " bytes, and " SHM_DIR " has only %" PRIu64 " free",
                         bytes, free_bytes);

    for (uint64_t done = 0; done < bytes;) {
        uint64_t step = MIN(bytes - done, ALLOCATION_STEP);
        errno = posix_fallocate(fd, (off_t)done, (off_t)step);
        if (errno == 0)
            done += step;
        else if (errno != EINTR)
            return error_from_errno("allocating %" PRIu64 " bytes in " SHM_DIR, bytes);
    }
    return SHMQ_OK;
}

static int build(const struct segment_kind *kind, const struct segment_plan *plan,
                 struct segment *segment)
{
    if (plan->group != SHMQ_OWN_GROUP && fchown(segment->fd, (uid_t)-1, plan->group) != 0)
        return error_from_errno("giving it to group %" PRIu32, plan->group);
    if (fchmod(segment->fd, plan->mode) != 0)
        return error_from_errno("setting its mode");
    int rc = allocate(segment->fd, plan->bytes);
    if (rc == SHMQ_OK)
        rc = map(segment, PROT_READ | PROT_WRITE);
    if (!segment->header)
        return rc;

    memcpy(segment->header->magic, kind->magic, sizeof kind->magic);
    segment->header->version = plan->version ? plan->version : kind->version;
    segment->header->abi = ABI;
    segment->header->bytes = plan->bytes;
    segment->header->flags = plan->flags;
    return plan->fill(segment, plan->context);
}

static int taken(void)
{
    return error_set(SHMQ_EEXIST, "it already exists");
}

/* COMMIT. Until here the file has no name, so a creator's death leaves nothing behind. */
static int publish(int fd, const struct path *path)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, link, AT_FDCWD, path->file, AT_SYMLINK_FOLLOW) == 0)
        return SHMQ_OK;
    return errno == EEXIST ? taken() : error_from_errno("linking %s as %s", link, path->file);
}

static int create_once(const struct segment_kind *kind, const struct path *path,
                       const struct segment_plan *plan)
{
    struct segment segment = {
        .bytes = plan->bytes,
        .fd = open(SHM_DIR, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600),
        .containers = plan->flags & SEGMENT_CONTAINERS,
    };
    if (segment.fd < 0)
        return error_from_errno("making a file in " SHM_DIR);
    int rc = build(kind, plan, &segment);
    if (rc == SHMQ_OK)
        rc = publish(segment.fd, path);
    segment_close(&segment);
    return rc;
}

/* Returns the type of the lock that is in the way, for F_OFD_GETLK, or else F_UNLCK. */
static int lock_directory(int directory, int command, short type)
{
    struct flock first_byte = {.l_type = type, .l_whence = SEEK_SET, .l_len = 1};
    int saved = errno;
    bool answered = fcntl(directory, command, &first_byte) == 0 && command == F_OFD_GETLK;
    errno = saved;
    return answered ? first_byte.l_type : F_UNLCK;
}

static bool has_rival(int directory)
{
    return lock_directory(directory, F_OFD_GETLK, F_WRLCK) != F_UNLCK;
}

/*
 * Racing creators can use up between them the room that would do for one. So each shows that it is
 * at work by a read lock on the directory, which blocks nobody. One that finds no room tries again
 * while no other is at work, and gives up once it has failed twice running with no rival in sight.
 */
static int create_among_rivals(const struct segment_kind *kind, const struct path *path,
                               const struct segment_plan *plan, int directory)
{
    int64_t end_ns = clock_now_ns() + RIVALS_PATIENCE_NS;
    int rc = SHMQ_OK;
    for (int alone = 0; access(path->file, F_OK) != 0;) {
        if (rc == SHMQ_ENOSPC && (alone == 2 || clock_now_ns() >= end_ns))
            return rc;
        lock_directory(directory, F_OFD_SETLK, F_RDLCK);
        bool gives_way = rc == SHMQ_ENOSPC && has_rival(directory);
        if (!gives_way)
            rc = create_once(kind, path, plan);
        alone = rc == SHMQ_ENOSPC && !gives_way && !has_rival(directory) ? alone + 1 : 0;
        lock_directory(directory, F_OFD_SETLK, F_UNLCK);
        if (rc != SHMQ_ENOSPC)
            return rc;
        cond_sleep(NULL, 0, clock_now_ns() + arc4random_uniform(10 * NS_PER_MS), NULL);
    }
    return taken();
}

int segment_create(const struct segment_kind *kind, const char *name,
                   const struct segment_plan *plan)
{
    struct path path;
    int rc = path_for(kind, name, &path);
    if (rc != SHMQ_OK)
        return rc;
    if (plan->mode & ~0777U)
        return error_set(SHMQ_EINVAL, "mode is %#" PRIo32 ", and the most is 0777", plan->mode);

    /* Without leave to read the directory it sees no rivals, and can still create. */
    int directory = open(SHM_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    rc = create_among_rivals(kind, &path, plan, directory);
    if (directory >= 0)
        close(directory);
    return rc;
}

static int foreign(const struct segment_kind *kind, const struct path *path)
{
    return error_set(SHMQ_ECORRUPT, "%s is not a shmq %s", path->file, kind->noun);
}

static int check_header(const struct segment_kind *kind, const struct path *path,
                        const struct segment *segment)
{
    const struct segment_header *header = segment->header;
    if (memcmp(header->magic, kind->magic, sizeof kind->magic) != 0)
        return foreign(kind, path);
    if (header->version < 1 || header->version > kind->version)
        return error_set(SHMQ_EVERSION,
                         "it has format version %" PRIu32 ", and shmq %s reads 1 to %" PRIu32,
                         header->version, shmq_version(), kind->version);
    if (header->abi != ABI)
        return error_set(SHMQ_EVERSION,
                         "it was made for another libc or word size (ABI %#" PRIx32 ", not %#x)",
                         header->abi, (unsigned)ABI);
    if (header->flags & ~(uint32_t)SEGMENT_CONTAINERS)
        return error_set(SHMQ_EVERSION, "it uses features that shmq %s lacks", shmq_version());
    if (header->bytes != segment->bytes)
        return error_set(SHMQ_ECORRUPT, "it is damaged: %s has %zu bytes, and should have %" PRIu64,
                         path->file, segment->bytes, header->bytes);
    return SHMQ_OK;
}

static int map_file(const struct segment_kind *kind, const struct path *path, int protection,
                    struct segment *segment)
{
    struct stat file;
    if (fstat(segment->fd, &file) != 0)
        return error_from_errno("examining %s", path->file);
    if (!S_ISREG(file.st_mode) || file.st_size < (off_t)sizeof *segment->header)
        return foreign(kind, path);
    segment->bytes = (size_t)file.st_size;
    int rc = map(segment, protection);
    if (rc == SHMQ_OK)
        segment->containers = segment->header->flags & SEGMENT_CONTAINERS;
    return rc;
}

int segment_open(const struct segment_kind *kind, const char *name, enum segment_access access,
                 struct segment *segment)
{
    struct path path;
    int rc = path_for(kind, name, &path);
    if (rc != SHMQ_OK)
        return rc;

    bool writes = access == SEGMENT_WRITE || access == SEGMENT_SIGNAL;
    /* O_NONBLOCK, in case the name is a FIFO's. */
    struct segment opened = {
        .fd = shm_open(path.object, (writes ? O_RDWR : O_RDONLY) | O_NONBLOCK, 0)};
    if (opened.fd < 0 && errno == ENOENT)
        return missing(kind);
    if (opened.fd < 0 && (errno == ELOOP || errno == EISDIR || errno == EINVAL || errno == ENXIO))
        return foreign(kind, &path);
    if (opened.fd < 0)
        return error_from_errno("opening %s for %s", path.file, writes ? "writing" : "reading");

    rc = map_file(kind, &path, writes ? PROT_READ | PROT_WRITE : PROT_READ, &opened);
    if (rc == SHMQ_OK && access != SEGMENT_SALVAGE)
        rc = check_header(kind, &path, &opened);
    if (rc == SHMQ_OK && access == SEGMENT_WRITE)
        rc = presence_begin(&opened);
    if (rc != SHMQ_OK) {
        segment_close(&opened);
        return rc;
    }
    *segment = opened;
    return SHMQ_OK;
}

int segment_await(const struct segment_kind *kind, struct deadline *deadline)
{
    if (deadline->timeout_ns == SHMQ_NOWAIT)
        return missing(kind);
    int64_t now_ns = clock_now_ns();
    int64_t end_ns = deadline_at(deadline, now_ns);
    if (now_ns >= end_ns)
        return error_set(SHMQ_ETIMEDOUT, "the %s did not appear in time", kind->noun);
    cond_sleep(NULL, 0, MIN(end_ns, now_ns + 10 * NS_PER_MS), deadline->cancel);
    return shmq_cancel_fired(deadline->cancel) ? cancel_error() : SHMQ_OK;
}

void segment_close(struct segment *segment)
{
    int saved = errno;
    if (segment->header)
        munmap(segment->header, segment->bytes);
    close(segment->fd);
    presence_end(segment);
    errno = saved;
}

bool segment_unlinked(const struct segment *segment)
{
    struct stat file;
    return fstat(segment->fd, &file) == 0 && file.st_nlink == 0;
}

int segment_unlink(const struct segment_kind *kind, const char *name)
{
    struct path path;
    int rc = path_for(kind, name, &path);
    if (rc != SHMQ_OK || shm_unlink(path.object) == 0)
        return rc;
    return errno == ENOENT ? missing(kind) : error_from_errno("unlinking %s", path.file);
}

int segment_unlink_own(const struct segment_kind *kind, const char *name,
                       const struct segment *segment)
{
    return segment_unlinked(segment) ? missing(kind) : segment_unlink(kind, name);
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

int segment_list(const struct segment_kind *kind, int (*visit)(void *context, const char *name),
                 void *context)
{
    if (!visit)
        return error_set(SHMQ_EINVAL, "cannot list " SHM_DIR ": visit is NULL");
    struct dirent **entries;
    int count = scandir(SHM_DIR, &entries, NULL, by_name);
    if (count < 0)
        return error_from_errno("cannot list " SHM_DIR);

    int rc = SHMQ_OK;
    size_t skip = strlen(kind->prefix);
    for (int i = 0; i < count; i++) {
        const char *file = entries[i]->d_name;
        if (rc == SHMQ_OK && strncmp(file, kind->prefix, skip) == 0 && name_is_valid(file + skip))
            rc = visit(context, file + skip);
        free(entries[i]);
    }
    free(entries);
    return rc;
}
