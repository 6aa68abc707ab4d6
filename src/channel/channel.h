/* One process's view of a channel: its checked settings, where the parts are, and the two locks. */
#ifndef SHMQ_CHANNEL_CHANNEL_H
#define SHMQ_CHANNEL_CHANNEL_H

#include "channel/layout.h"
#include "os/error.h"
#include "os/text.h"

/* Not a failure: the caller should wait and try again. It never leaves the library. */
enum {
    BLOCKED = 1,
};

/* Fixed once open, and private, so that damage to the segment cannot move a bound. */
struct channel {
    struct shared *shared;
    struct slot *slots;
    _Atomic uint64_t *ring; /* see order.h */
    struct row *rows;
    _Atomic uint64_t *marks; /* see row.h */
    uint32_t *retry_heap;    /* see retry.c */
    struct extent *extents;  /* one a slot, then the ring's anchor; see arena.c */
    struct note *notes;
    unsigned char *arena;
    uint32_t slot_count;
    uint32_t ring_mask;
    uint32_t mark_words; /* a row */
    uint32_t granules;
    int64_t patrol_ns; /* the time between patrols */
    struct segment segment;
    shmq_config config;
    char name[SHMQ_NAME_MAX + 1];
};

extern const struct segment_kind channel_kind;

/* shmq_create() without the context on its error. */
int channel_create(const char *name, const shmq_config *config);

/* With SEGMENT_SALVAGE it needs only one good copy of the settings, and takes a file cut short. */
int channel_open(const char *name, enum segment_access access, struct channel *ch);
void channel_close(struct channel *ch);

uint64_t settings_checksum(const struct settings *settings);

/* State the cause and, after a semicolon, what to do. */
static inline int channel_damaged(const char *what)
{
    return error_set(SHMQ_ECORRUPT,
                     "it is damaged: %s; shmq-drain --all --print saves what can still be read",
                     what);
}

/* Wake every waiter, after a rare change that may concern any of them. */
void channel_wake_all(const struct channel *ch);

/*
 * The locks. Each of these returns with the data whole: whoever finds a lock dirty takes both and
 * repairs first. Where both are held, the writers' was taken first.
 */
int lock_side_slowly(const struct channel *ch, struct lock *lock, int tried,
                     struct deadline *deadline);

HOT_INLINE int lock_side(const struct channel *ch, struct lock *lock, struct deadline *deadline)
{
    int tried = lock_try(lock, &ch->segment);
    if (likely(tried == 0 && !load_relaxed(&lock->dirty)))
        return SHMQ_OK;
    return lock_side_slowly(ch, lock, tried, deadline);
}

HOT_INLINE void unlock_writers(const struct channel *ch)
{
    lock_release(&ch->shared->writers.lock, &ch->segment);
}

HOT_INLINE void unlock_readers(const struct channel *ch)
{
    lock_release(&ch->shared->readers.lock, &ch->segment);
}

int lock_both(const struct channel *ch, struct deadline *deadline);
void unlock_both(const struct channel *ch);

/* lock_both() for a caller that calls repair() itself. */
int lock_both_unrepaired(const struct channel *ch, struct deadline *deadline);

/* For calls that take no timeout: `patience(lock_both(ch, PATIENTLY))`. */
#define PATIENTLY (&(struct deadline){.timeout_ns = LOCK_PATIENCE_NS})

static inline int patience(int rc)
{
    return rc == SHMQ_ETIMEDOUT ? SHMQ_EBUSY : rc;
}

#endif
