/* Creating a segment, so that it appears whole or not at all. */
#include "os/cond.h"
#include "os/descriptor.h"
#include "os/error.h"
#include "os/minmax.h"
#include "os/segment_internal.h"
#include "os/time_namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define DRAFT_PREFIX       SHM_DIR "/.shmq-draft."
#define RIVALS_PATIENCE_NS (5 * NS_PER_S)

enum {
    ALLOCATION_STEP = 1 << 20, /* a signal undoes the step it interrupts, so steps are short */
};

/* The file that a segment is built in. */
struct draft {
    int fd;
    bool has_name; /* where there is no O_TMPFILE, as under gVisor */
    char path[48]; /* to link it from */
};

static int open_draft(struct draft *draft)
{
    descriptors_begin();
    draft->fd = open(SHM_DIR, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    draft->has_name = draft->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR);
    if (draft->has_name) {
        snprintf(draft->path, sizeof draft->path, DRAFT_PREFIX "XXXXXX");
        draft->fd = mkostemp(draft->path, O_CLOEXEC);
    } else {
        snprintf(draft->path, sizeof draft->path, DESCRIPTOR_LINK, draft->fd);
    }
    descriptors_end();
    return draft->fd < 0 ? error_from_errno("making a file in " SHM_DIR) : SHMQ_OK;
}

/* Only while no creator is at work: then each named draft is a dead creator's. */
static void remove_dead_drafts(void)
{
    glob_t found;
    if (glob(DRAFT_PREFIX "*", GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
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

static int build(const struct segment_kind *kind, const struct segment_plan *plan, int fd,
                 struct segment *segment)
{
    if (plan->group != SHMQ_OWN_GROUP && fchown(fd, (uid_t)-1, plan->group) != 0)
        return error_from_errno("giving it to group %" PRIu32, plan->group);
    if (fchmod(fd, plan->mode) != 0)
        return error_from_errno("setting its mode");
    int64_t clock_offset_ns;
    int rc = time_namespace_offset(&clock_offset_ns);
    if (rc == SHMQ_OK)
        rc = allocate(fd, plan->bytes);
    if (rc == SHMQ_OK)
        rc = segment_map(segment, fd, PROT_READ | PROT_WRITE);
    if (!segment->header)
        return rc;

    memcpy(segment->header->magic, kind->magic, sizeof segment->header->magic);
    segment->header->version = plan->version ? plan->version : kind->version;
    segment->header->abi = SEGMENT_ABI;
    segment->header->bytes = plan->bytes;
    segment->header->flags = plan->flags;
    segment->header->clock_offset_ns = clock_offset_ns;
    segment->header->clock_offset_check = ~clock_offset_ns;
    return plan->fill(segment, plan->context);
}

static int taken(void)
{
    return error_set(SHMQ_EEXIST, "it already exists");
}

/* COMMIT. Until here nobody can open it. A creator's death leaves nothing, or a named draft. */
static int publish(const struct draft *draft, const struct path *path)
{
    if (linkat(AT_FDCWD, draft->path, AT_FDCWD, path->file,
               draft->has_name ? 0 : AT_SYMLINK_FOLLOW) == 0)
        return SHMQ_OK;
    return errno == EEXIST ? taken()
                           : error_from_errno("linking %s as %s", draft->path, path->file);
}

static int create_once(const struct segment_kind *kind, const struct path *path,
                       const struct segment_plan *plan, struct draft *draft)
{
    int rc = access(path->file, F_OK) == 0 ? taken() : open_draft(draft);
    if (rc != SHMQ_OK)
        return rc;
    struct segment segment = {.bytes = plan->bytes, .containers = plan->flags & SEGMENT_CONTAINERS};
    rc = build(kind, plan, draft->fd, &segment);
    if (rc == SHMQ_OK)
        rc = publish(draft, path);
    int saved = errno;
    if (draft->has_name)
        unlink(draft->path);
    segment_close(&segment);
    close(draft->fd);
    errno = saved;
    return rc;
}

/* The lock only improves a creator's chances, so one that cannot have it goes on without. */
static bool lock_directory(int directory, int operation, int64_t patience_ns)
{
    int64_t end_ns = clock_now_ns() + patience_ns;
    while (flock(directory, operation | LOCK_NB) != 0) {
        int64_t now_ns = clock_now_ns();
        if (errno != EWOULDBLOCK || now_ns >= end_ns)
            return false;
        cond_sleep(NULL, 0, now_ns + 5 * NS_PER_MS, NULL);
    }
    return true;
}

/*
 * Racing creators can use up between them the room that would do for one. So they work under a
 * shared lock on the directory, and one that finds no room tries once more with the lock to itself.
 */
int segment_create(const struct segment_kind *kind, const char *name,
                   const struct segment_plan *plan)
{
    struct path path;
    int rc = path_for(kind, name, &path);
    if (rc != SHMQ_OK)
        return rc;
    if (plan->mode & ~0777U)
        return error_set(SHMQ_EINVAL, "mode is %#" PRIo32 ", and the most is 0777", plan->mode);

    struct draft draft = {0};
    int directory = descriptor_open(SHM_DIR, O_RDONLY | O_DIRECTORY);
    lock_directory(directory, LOCK_SH, RIVALS_PATIENCE_NS);
    rc = create_once(kind, &path, plan, &draft);
    int saved = errno;

    bool lacks_room = rc == SHMQ_ENOSPC;
    if ((lacks_room || draft.has_name) &&
        lock_directory(directory, LOCK_EX, lacks_room ? RIVALS_PATIENCE_NS : 0))
        remove_dead_drafts();
    if (lacks_room) {
        rc = create_once(kind, &path, plan, &draft);
        saved = errno;
    }
    if (directory >= 0) {
        flock(directory, LOCK_UN); /* a child that another thread forked may share it */
        close(directory);
    }
    errno = saved;
    return rc;
}
