/*
 * Temporary segments: claiming them, and removing those that nobody has a use for.
 *
 * A temporary segment says so in its header, and is claimed before it has a name. A claim is a
 * shared file lock on one byte, so the kernel ends it at a death. An orphan is a temporary segment
 * with no claim and no presence.
 *
 * A remover holds the same byte exclusively from its last look to the unlink. So a new claim either
 * saves the segment, or finds that it has no name.
 */
#include "os/descriptor.h"
#include "os/error.h"
#include "os/presence.h"
#include "os/segment_internal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLAIM_BYTE  ((off_t)1 << 59) /* clear of those that presences and unlinkers lock */
#define FAMILY_NAME "shmq"           /* how every kind's prefix and magic start */

static struct flock claim_lock(short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = CLAIM_BYTE, .l_len = 1};
}

static bool lock_claim_byte(int fd, short type)
{
    struct flock range = claim_lock(type);
    return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

/* A claim is the address of a mapping, which keeps the open file and its lock, across forks too. */
int claim_file(int fd, shmq_claim **out)
{
    for (int64_t since_ns = clock_now_ns(); !lock_claim_byte(fd, F_RDLCK);) {
        int rc = errno == EAGAIN ? wait_for_remover(since_ns)
                                 : error_from_errno("locking a byte of its file");
        if (rc != SHMQ_OK)
            return rc;
    }
    void *page = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return error_from_errno("mapping a page of it");
    *out = page;
    return SHMQ_OK;
}

int segment_claim(const struct segment_kind *kind, const char *name, shmq_claim **out)
{
    struct segment segment;
    shmq_claim *claim = NULL;
    int rc = out ? segment_open(kind, name, SEGMENT_READ, &segment)
                 : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return rc;
    rc = claim_file(segment_descriptor(&segment), &claim);
    if (rc == SHMQ_OK && segment_unlinked(&segment))
        rc = segment_missing(kind);
    segment_close(&segment);
    if (rc == SHMQ_OK)
        *out = claim;
    else
        shmq_claim_close(claim);
    return rc;
}

void shmq_claim_close(shmq_claim *claim)
{
    if (claim)
        munmap(claim, 1);
}

static bool is_temporary(int fd)
{
    struct segment_header header;
    return pread(fd, &header, sizeof header, 0) == sizeof header &&
           memcmp(header.magic, FAMILY_NAME, strlen(FAMILY_NAME)) == 0 &&
           header.lifetime == SEGMENT_TEMPORARY;
}

/* In doubt it says no. */
static bool is_unused(int fd)
{
    struct flock claims = claim_lock(F_WRLCK);
    return fcntl(fd, F_OFD_GETLK, &claims) == 0 && claims.l_type == F_UNLCK && presence_none_in(fd);
}

bool segment_is_unused(const struct segment *segment)
{
    return is_unused(segment_descriptor(segment));
}

static bool remove_if_unused(const struct path *path, int fd)
{
    static const struct segment_kind any_kind = {.noun = "segment"};
    if (!lock_claim_byte(fd, F_WRLCK))
        return false;
    bool is_removed = presence_none_in(fd) && unlink_file(&any_kind, path, fd) == SHMQ_OK;
    lock_claim_byte(fd, F_UNLCK); /* a child that another thread forked may share fd */
    return is_removed;
}

struct sweep {
    bool removes;
    shmq_orphan_visitor visit;
    void *context;
    const char *prefix; /* of the names to look at */
};

static int sweep_file(void *context, const char *file)
{
    const struct sweep *sweep = context;
    const char *dot = strchr(file, '.');
    struct path path;
    if (strncmp(file, FAMILY_NAME, strlen(FAMILY_NAME)) != 0 || !dot ||
        strncmp(dot + 1, sweep->prefix, strlen(sweep->prefix)) != 0 ||
        path_in_directory("", file, &path) != SHMQ_OK)
        return SHMQ_OK;

    descriptors_begin();
    int fd = path_open(&path, O_RDWR);
    descriptors_end();
    if (fd < 0)
        return SHMQ_OK;
    struct stat status;
    bool is_orphan = is_temporary(fd) && is_unused(fd) && fstat(fd, &status) == 0 &&
                     (status.st_uid == geteuid() || geteuid() == 0) &&
                     (!sweep->removes || remove_if_unused(&path, fd));
    close(fd);
    return is_orphan && sweep->visit
               ? sweep->visit(sweep->context, dot + 1, (uint64_t)status.st_size)
               : SHMQ_OK;
}

int shmq_remove_orphans(unsigned flags, shmq_orphan_visitor visit, void *context)
{
    if (flags & ~(unsigned)SHMQ_ORPHANS_DRY_RUN)
        return error_set(SHMQ_EINVAL, "cannot remove orphans: flags %#x are unknown", flags);
    struct sweep sweep = {!(flags & SHMQ_ORPHANS_DRY_RUN), visit, context, ""};
    return directory_list(sweep_file, &sweep);
}

void segment_remove_orphans_named(const char *prefix)
{
    directory_list(sweep_file, &(struct sweep){.removes = true, .prefix = prefix});
}
