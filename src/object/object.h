/* What every kind of shared object does alike with its segment: finding, checking and locking it.
 */
#ifndef SHMQ_OBJECT_OBJECT_H
#define SHMQ_OBJECT_OBJECT_H

#include "os/error.h"
#include "os/lock.h"
#include "os/presence.h"

#define PINNED(condition) static_assert(condition, "layout changed: raise the format version")

/* Not a failure: the caller should wait and try again. It never leaves the library. */
enum {
    BLOCKED = 1,
};

/* What to do about a missing name: create it if there is a config, else wait. */
struct if_missing {
    int (*create)(const char *name, const void *config);
    const void *config;
    struct deadline deadline;
};

/* segment_open() for writing. */
int object_find(const struct segment_kind *kind, const char *name, struct if_missing *if_missing,
                struct segment *segment);

struct setting_range {
    const char *name;
    uint64_t value, least, most;
};

/* These three name the setting that they refuse. */
int object_check_ranges(const struct setting_range *ranges, size_t count);
int object_check_memory(uint64_t memory, uint64_t max_size);
int object_check_flags(uint32_t flags, uint32_t known);

/* FNV-1a's step, on 64-bit words. It starts from the format, so no other format's settings pass. */
uint64_t object_checksum(const void *settings, size_t bytes, uint32_t format);

/* Check flags that may only be SHMQ_CONTAINERS, and a count of 1 to PARTICIPANTS_MAX. */
int object_check_settings(uint32_t flags, const char *count_name, uint32_t count);

static inline uint32_t object_segment_flags(uint32_t flags)
{
    return flags & SHMQ_CONTAINERS ? SEGMENT_CONTAINERS : 0;
}

/* Refuse a segment unless its settings were valid and describe it. Then read its permissions. */
int object_adopt(const struct segment *segment, bool valid, uint64_t bytes, uint32_t flags,
                 uint32_t *mode, uint32_t *group);

/*
 * A wait for a lock is given lock_wait_ns, and ends in SHMQ_ETIMEDOUT. If that is 0, as it is for
 * calls that take no timeout, the wait is given LOCK_PATIENCE_NS and ends in SHMQ_EBUSY.
 */
static inline struct deadline lock_deadline(int64_t lock_wait_ns, const shmq_cancel *cancel)
{
    return (struct deadline){lock_wait_ns ? lock_wait_ns : LOCK_PATIENCE_NS, .cancel = cancel,
                             .extensions = lock_wait_ns ? 0 : LOCK_EXTENSIONS};
}

static inline int lock_result(int rc, int64_t lock_wait_ns)
{
    return rc == SHMQ_ETIMEDOUT && !lock_wait_ns ? SHMQ_EBUSY : rc;
}

/* Take a lock by the rule above. cancel may be NULL. */
int object_lock(struct lock *lock, const struct segment *segment, int64_t lock_wait_ns,
                const shmq_cancel *cancel);

/*
 * The result of a removal whose open gave the failure `opened`. Force unlinks what cannot be read,
 * but not a name that was free: it may be a new object's by now, whose users would not be told.
 */
int object_remove_unopened(const struct segment_kind *kind, const char *name, bool force,
                           int opened);

int object_check_remove_flags(unsigned flags);
int object_check_stat_arguments(unsigned flags, const void *out);

/* Whether a handle may be used. `segment` is its segment, or NULL for a NULL handle. */
HOT_INLINE int object_check(const struct segment *segment)
{
    if (unlikely(!segment))
        return error_set(SHMQ_EINVAL, "the handle is NULL");
    return unlikely(presence_forked(segment)) ? presence_fork_error() : SHMQ_OK;
}

#endif
