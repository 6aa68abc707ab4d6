/* What topics and limiters do alike with their segments. */
#ifndef SHMQ_PATTERNS_OBJECT_H
#define SHMQ_PATTERNS_OBJECT_H

#include "os/error.h"
#include "os/lock.h"
#include "os/presence.h"

#define PATROL_NS (50 * NS_PER_MS)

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

/* Check flags that may only be SHMQ_CONTAINERS, and a count of 1 to 4096. */
int object_check_settings(uint32_t flags, const char *count_name, uint32_t count);

static inline uint32_t object_segment_flags(uint32_t flags)
{
    return flags & SHMQ_CONTAINERS ? SEGMENT_CONTAINERS : 0;
}

/* Refuse a segment unless its settings were valid and describe it. Then read its permissions. */
int object_adopt(const struct segment *segment, bool valid, uint64_t bytes, uint32_t flags,
                 uint32_t *mode, uint32_t *group);

/* For calls that take no timeout. cancel may be NULL. */
int object_lock(struct lock *lock, const struct segment *segment, const shmq_cancel *cancel);

int object_check_remove_flags(unsigned flags);
int object_check_stat_arguments(unsigned flags, const void *out);

/* The first failure of a call that goes on to others, which would overwrite its sentence. */
struct failure {
    int rc;
    char sentence[768]; /* set once rc is */
};

__attribute__((cold)) void failure_keep(struct failure *failure, int rc);

static inline int failure_raise(const struct failure *failure)
{
    return likely(failure->rc == SHMQ_OK) ? SHMQ_OK
                                          : error_set(failure->rc, "%s", failure->sentence);
}

/* Whether a handle, given as its first member, may be used. */
static inline int object_check(const struct segment *segment)
{
    if (unlikely(!segment))
        return error_set(SHMQ_EINVAL, "the handle is NULL");
    return unlikely(presence_forked(segment)) ? presence_fork_error() : SHMQ_OK;
}

/* True for one caller every PATROL_NS. A time in the future, from damage, counts as long past. */
static inline bool object_patrol_is_due(_Atomic int64_t *patrolled_ns)
{
    int64_t now_ns = clock_coarse_ns();
    int64_t last_ns = load_relaxed(patrolled_ns);
    return unlikely((uint64_t)now_ns - (uint64_t)last_ns >= (uint64_t)PATROL_NS) &&
           atomic_compare_exchange_strong(patrolled_ns, &last_ns, now_ns);
}

#endif
