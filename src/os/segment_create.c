/* Creating a segment, so that it appears whole or not at all. */
#include "os/boot.h"
#include "os/cond.h"
#include "os/descriptor.h"
#include "os/error.h"
#include "os/minmax.h"
#include "os/segment_internal.h"
#include "os/time_namespace.h"

#include <bsd/string.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#define DRAFT_PREFIX       ".shmq-draft."
#define RIVALS_PATIENCE_NS (5 * NS_PER_S)

enum {
    ALLOCATION_STEP = 1 << 20, /* a signal undoes the step it interrupts, so steps are short */
};

/* The file that a segment is built in. */
struct draft {
    int fd;
    bool has_name;      /* where there is no O_TMPFILE, as under gVisor */
    struct path path;   /* to link it from */
    shmq_claim **claim; /* NULL unless it is temporary */
};

static int open_draft(struct draft *draft)
{
    int rc = path_in_directory(DRAFT_PREFIX, "XXXXXX", &draft->path);
    if (rc != SHMQ_OK)
        return rc;
    descriptors_begin();
    draft->fd = open(shmq_directory(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    draft->has_name = draft->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR);
    if (draft->has_name)
        draft->fd = mkostemp(draft->path.file, O_CLOEXEC);
    else
        snprintf(draft->path.file, sizeof draft->path.file, DESCRIPTOR_LINK, draft->fd);
    descriptors_end();
    return draft->fd < 0 ? error_from_errno("making a file in %s", shmq_directory()) : SHMQ_OK;
}

/* Only while no creator is at work: then each named draft is a dead creator's. */
static int remove_dead_draft(void *context, const char *file)
{
    struct path path;
    (void)context;
    if (strncmp(file, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0 &&
        path_in_directory("", file, &path) == SHMQ_OK)
        unlink(path.file);
    return SHMQ_OK;
}

/* Take every page now. Merely setting the size would leave a SIGBUS for when the folder fills. */
static int allocate(int fd, uint64_t bytes)
{
    struct statvfs space;
    if (fstatvfs(fd, &space) != 0)
        return error_from_errno("measuring %s", shmq_directory());
    uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
    if (space.f_blocks && bytes > free_bytes)
        return error_set(SHMQ_ENOSPC,
                         "it needs %" PRIu64 " bytes, and %s has only %" PRIu64 " free", bytes,
                         shmq_directory(), free_bytes);

    for (uint64_t done = 0; done < bytes;) {
        uint64_t step = MIN(bytes - done, ALLOCATION_STEP);
        errno = posix_fallocate(fd, (off_t)done, (off_t)step);
        if (errno == 0)
            done += step;
        else if (errno != EINTR)
            return error_from_errno("allocating %" PRIu64 " bytes in %s", bytes, shmq_directory());
    }
    return SHMQ_OK;
}

/*
 * LXC and systemd-nspawn give each container a boot id of its own. So a segment that containers may
 * share records none if it is in memory, where no reboot leaves it.
 */
static void record_boot(const struct segment *segment, int fd)
{
    struct statfs system;
    if (segment->containers && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC)
        return;
    uint32_t boot = segment->header->boot = boot_id();
    segment->header->boot_check = boot ? ~boot : 0;
}

static int build(const struct segment_kind *kind, const struct segment_plan *plan, int fd,
                 struct segment *segment)
{
    if (plan->group != SHMQ_OWN_GROUP && fchown(fd, (uid_t)-1, plan->group) != 0)
        return error_from_errno("giving it to group %" PRIu32, plan->group);
    const struct segment_contents *contents = plan->contents;
    if (contents && geteuid() == 0 && fchown(fd, contents->owner, (gid_t)-1) != 0)
        return error_from_errno("giving it to user %" PRIu32, contents->owner);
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
    record_boot(segment, fd);
    rc = plan->fill(segment, plan->context);
    return rc == SHMQ_OK && contents ? contents->put(segment, contents->context) : rc;
}

static int taken(void)
{
    return error_set(SHMQ_EEXIST, "it already exists");
}

/* COMMIT. Until here nobody can open it. A creator's death leaves nothing, or a named draft. */
static int publish(const struct draft *draft, const struct path *path)
{
    if (linkat(AT_FDCWD, draft->path.file, AT_FDCWD, path->file,
               draft->has_name ? 0 : AT_SYMLINK_FOLLOW) == 0)
        return SHMQ_OK;
    return errno == EEXIST ? taken()
                           : error_from_errno("linking %s as %s", draft->path.file, path->file);
}

static int create_once(const struct segment_kind *kind, const struct path *path,
                       const struct segment_plan *plan, struct draft *draft)
{
    int rc = access(path->file, F_OK) == 0 ? taken() : open_draft(draft);
    if (rc != SHMQ_OK)
        return rc;
    struct segment segment = {.bytes = plan->bytes, .containers = plan->flags & SEGMENT_CONTAINERS};
    shmq_claim *claim = NULL;
    rc = build(kind, plan, draft->fd, &segment);
    if (rc == SHMQ_OK && segment.header && draft->claim) {
        segment.header->lifetime = SEGMENT_TEMPORARY;
        rc = claim_file(draft->fd, &claim);
    }
    if (rc == SHMQ_OK)
        rc = publish(draft, path);
    int saved = errno;
    if (rc == SHMQ_OK && draft->claim)
        *draft->claim = claim;
    else
        shmq_claim_close(claim);
    if (draft->has_name)
        unlink(draft->path.file);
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

struct orphans {
    uint64_t count, bytes;
};

static int count_orphan(void *context, const char *name, uint64_t bytes)
{
    struct orphans *orphans = context;
    (void)name;
    orphans->count++;
    orphans->bytes += bytes;
    return SHMQ_OK;
}

/* Add to the cause that is stated. */
static void mention_orphans(void)
{
    struct orphans orphans = {0};
    char cause[CAUSE_BYTES];
    strlcpy(cause, shmq_last_error(), sizeof cause);
    shmq_remove_orphans(SHMQ_ORPHANS_DRY_RUN, count_orphan, &orphans);
    if (orphans.count == 0)
        error_state("%s", cause);
    else
        error_state("%s; \"shmq-rm --orphans\" would free %" PRIu64 " bytes in %" PRIu64
                    " channel%s of processes that have gone",
                    cause, orphans.bytes, orphans.count, orphans.count == 1 ? "" : "s");
}

/*
 * Racing creators can use up between them the room that would do for one. So they work under a
 * shared lock on the directory, and one that finds no room tries once more with the lock to itself.
 */
int segment_create_claimed(const struct segment_kind *kind, const char *name,
                           const struct segment_plan *plan, shmq_claim **claim)
{
    struct path path;
    int rc = path_for(kind, name, &path);
    if (rc != SHMQ_OK)
        return rc;
    if (plan->mode & ~0777U)
        return error_set(SHMQ_EINVAL, "mode is %#" PRIo32 ", and the most is 0777", plan->mode);

    struct draft draft = {.claim = claim};
    int directory = descriptor_open(shmq_directory(), O_RDONLY | O_DIRECTORY);
    lock_directory(directory, LOCK_SH, RIVALS_PATIENCE_NS);
    rc = create_once(kind, &path, plan, &draft);
    int saved = errno;

    bool lacks_room = rc == SHMQ_ENOSPC;
    if ((lacks_room || draft.has_name) &&
        lock_directory(directory, LOCK_EX, lacks_room ? RIVALS_PATIENCE_NS : 0))
        directory_list(remove_dead_draft, NULL);
    if (lacks_room) {
        rc = create_once(kind, &path, plan, &draft);
        saved = errno;
    }
    if (rc == SHMQ_ENOSPC)
        mention_orphans();
    if (directory >= 0) {
        flock(directory, LOCK_UN); /* a child that another thread forked may share it */
        close(directory);
    }
    errno = saved;
    return rc;
}

int segment_create(const struct segment_kind *kind, const char *name,
                   const struct segment_plan *plan)
{
    return segment_create_claimed(kind, name, plan, NULL);
}
