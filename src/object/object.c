/* What every kind of shared object does alike with its segment. */
#include "object/object.h"

#include "object/participants.h"
#include "os/cancel.h"

#include <inttypes.h>
#include <string.h>

int object_find(const struct segment_kind *kind, const char *name, struct if_missing *if_missing,
                struct segment *segment)
{
    int rc = shmq_cancel_fired(if_missing->deadline.cancel) ? cancel_error() : SHMQ_OK;
    while (rc == SHMQ_OK || rc == SHMQ_EEXIST) {
        rc = segment_open(kind, name, SEGMENT_WRITE, segment);
        if (rc != SHMQ_ENOENT)
            break;
        rc = if_missing->config ? if_missing->create(name, if_missing->config)
                                : segment_await(kind, &if_missing->deadline);
    }
    return rc;
}

int object_check_flags(uint32_t flags, uint32_t known)
{
    if (flags & ~known)
        return error_set(SHMQ_EINVAL, "flags %#" PRIx32 " are not all known", flags);
    return SHMQ_OK;
}

int object_check_ranges(const struct setting_range *ranges, size_t count)
{
    for (const struct setting_range *r = ranges; r < ranges + count; r++)
        if (r->value < r->least || r->value > r->most)
            return error_set(SHMQ_EINVAL, "%s is %" PRIu64 ", and must be %" PRIu64 " to %" PRIu64,
                             r->name, r->value, r->least, r->most);
    return SHMQ_OK;
}

int object_check_memory(uint64_t memory, uint64_t max_size)
{
    if (memory < max_size)
        return error_set(SHMQ_EINVAL,
                         "memory (%" PRIu64 " bytes) cannot hold one message of max-size (%" PRIu64
                         " bytes)",
                         memory, max_size);
    return SHMQ_OK;
}

uint64_t object_checksum(const void *settings, size_t bytes, uint32_t format)
{
    uint64_t sum = format;
    for (size_t at = 0; at < bytes; at += sizeof sum) {
        uint64_t word;
        memcpy(&word, (const char *)settings + at, sizeof word);
        sum = (sum ^ word) * 0x100000001b3;
    }
    return sum;
}

int object_check_settings(uint32_t flags, const char *count_name, uint32_t count)
{
    int rc =
        object_check_ranges(&(struct setting_range){count_name, count, 1, PARTICIPANTS_MAX}, 1);
    return rc == SHMQ_OK ? object_check_flags(flags, SHMQ_CONTAINERS) : rc;
}

int object_remove_unopened(const struct segment_kind *kind, const char *name, bool force,
                           int opened)
{
    bool is_unreadable = opened != SHMQ_ESYSTEM && opened != SHMQ_ENOENT;
    return force && is_unreadable ? segment_unlink(kind, name) : opened;
}

int object_check_remove_flags(unsigned flags)
{
    return object_check_flags(flags, SHMQ_REMOVE_FORCE);
}

int object_check_stat_arguments(unsigned flags, const void *out)
{
    return out ? object_check_flags(flags, 0) : error_set(SHMQ_EINVAL, "out is NULL");
}

int object_adopt(const struct segment *segment, bool valid, uint64_t bytes, uint32_t flags,
                 uint32_t *mode, uint32_t *group)
{
    if (!valid || bytes != segment->bytes || segment->containers != !!(flags & SHMQ_CONTAINERS))
        return error_set(SHMQ_ECORRUPT, "it is damaged: its settings make no sense");
    *mode = segment->mode;
    *group = segment->group;
    return SHMQ_OK;
}

int object_lock(struct lock *lock, const struct segment *segment, int64_t lock_wait_ns,
                const shmq_cancel *cancel)
{
    struct deadline deadline = lock_deadline(lock_wait_ns, cancel);
    return lock_result(lock_acquire(lock, segment, &deadline), lock_wait_ns);
}
