/* Opening a segment with its checks. */
#include "os/boot.h"
#include "os/descriptor.h"
#include "os/error.h"
#include "os/presence.h"
#include "os/segment_internal.h"
#include "os/time_namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int segment_map(struct segment *segment, int fd, int protection)
{
    void *base = mmap(NULL, segment->bytes, protection, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return error_from_errno("mapping its %zu bytes", segment->bytes);
    segment->header = base;
    return SHMQ_OK;
}

static int foreign(const struct segment_kind *kind, const struct path *path)
{
    return error_set(SHMQ_ECORRUPT, "%s is not a shmq %s", path->file, kind->noun);
}

/* Its times and its locks' holders mean nothing after a reboot, and its pages may be of any age. */
static int check_boot(const struct segment_header *header)
{
    uint32_t ours = header->boot_check == ~header->boot ? boot_id() : 0;
    if (ours == 0 || ours == header->boot)
        return SHMQ_OK;
    return error_set(SHMQ_EVERSION,
                     "it is left from an earlier boot, or from another machine; shmq-drain can "
                     "save a channel's messages, and \"shmq-rm --force\" removes it");
}

static int check_header(const struct segment_kind *kind, const struct path *path,
                        const struct segment *segment)
{
    const struct segment_header *header = segment->header;
    if (memcmp(header->magic, kind->magic, sizeof header->magic) != 0)
        return foreign(kind, path);
    if (header->version < 1 || header->version > kind->version)
        return error_set(SHMQ_EVERSION,
                         "it has format version %" PRIu32 ", and shmq %s reads 1 to %" PRIu32,
                         header->version, shmq_version(), kind->version);
    if (header->abi != SEGMENT_ABI)
        return error_set(SHMQ_EVERSION,
                         "it was made for another libc or word size (ABI %#" PRIx32 ", not %#x)",
                         header->abi, (unsigned)SEGMENT_ABI);
    if (header->flags & ~(uint32_t)SEGMENT_CONTAINERS)
        return error_set(SHMQ_EVERSION, "it uses features that shmq %s lacks", shmq_version());
    if (header->bytes != segment->bytes)
        return error_set(SHMQ_ECORRUPT, "it is damaged: %s has %zu bytes, and should have %" PRIu64,
                         path->file, segment->bytes, header->bytes);
    return check_boot(header);
}

/*
 * Times in a segment are on its creator's clock, so only a process with the same clock may write
 * them. Release 0.1 recorded no offset, and its segments are open to all.
 */
static int compare_clocks(struct segment *segment, bool must_agree)
{
    int64_t theirs_ns = segment->header->clock_offset_ns;
    if (segment->header->clock_offset_check != ~theirs_ns)
        return SHMQ_OK;
    int64_t ours_ns;
    int rc = time_namespace_offset(&ours_ns);
    if (rc != SHMQ_OK)
        return must_agree ? rc : SHMQ_OK;
    segment->clock_skew_ns = (int64_t)((uint64_t)theirs_ns - (uint64_t)ours_ns);
    if (must_agree && theirs_ns != ours_ns)
        return error_set(SHMQ_ENAMESPACE,
                         "it was created in a time namespace whose monotonic clock is offset by "
                         "%.9f s, and this process's is offset by %.9f s",
                         (double)theirs_ns / NS_PER_S, (double)ours_ns / NS_PER_S);
    return SHMQ_OK;
}

static int map_file(const struct segment_kind *kind, const struct path *path, bool writes,
                    struct segment *segment)
{
    struct segment_file *file = segment->file = calloc(1, sizeof *file);
    if (!file)
        return error_from_errno("opening %s", path->file);
    descriptors_begin();
    int fd = descriptor_keep(&file->descriptor, path_open(path, writes ? O_RDWR : O_RDONLY));
    descriptors_end();
    if (fd < 0 && errno == ENOENT)
        return segment_missing(kind);
    if (fd < 0 && (errno == ELOOP || errno == EISDIR || errno == ENXIO))
        return foreign(kind, path);
    if (fd < 0)
        return error_from_errno("opening %s for %s", path->file, writes ? "writing" : "reading");

    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_from_errno("examining %s", path->file);
    if (!S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof *segment->header)
        return foreign(kind, path);
    file->path = *path;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    segment->bytes = (size_t)status.st_size;
    segment->owner = status.st_uid;
    segment->group = status.st_gid;
    segment->mode = status.st_mode & 0777;
    int rc = segment_map(segment, fd, writes ? PROT_READ | PROT_WRITE : PROT_READ);
    if (rc == SHMQ_OK)
        segment->containers = segment->header->flags & SEGMENT_CONTAINERS;
    return rc;
}

int segment_open(const struct segment_kind *kind, const char *name, enum segment_access access,
                 struct segment *segment)
{
    struct path path;
    struct segment opened = {0};
    int rc = path_for(kind, name, &path);
    if (rc == SHMQ_OK)
        rc = map_file(kind, &path, access == SEGMENT_WRITE || access == SEGMENT_SIGNAL, &opened);
    if (!opened.header) {
        segment_close(&opened);
        return rc;
    }
    if (access != SEGMENT_SALVAGE)
        rc = check_header(kind, &path, &opened);
    if (rc == SHMQ_OK)
        rc = compare_clocks(&opened, access == SEGMENT_WRITE);
    if (rc == SHMQ_OK && access == SEGMENT_WRITE)
        rc = presence_begin(&opened);
    if (rc != SHMQ_OK) {
        segment_close(&opened);
        return rc;
    }
    *segment = opened;
    return SHMQ_OK;
}

void segment_close(struct segment *segment)
{
    int saved = errno;
    if (segment->header)
        munmap(segment->header, segment->bytes);
    if (segment->file)
        descriptor_close(&segment->file->descriptor);
    free(segment->file);
    presence_end(segment);
    errno = saved;
}
