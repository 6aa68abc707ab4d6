/* What a writer's and a reader's handle have in common, and how either begins a call. */
#ifndef SHMQ_CHANNEL_WAIT_HANDLE_H
#define SHMQ_CHANNEL_WAIT_HANDLE_H

#include "channel/recovery/check.h"
#include "channel/recovery/locks.h"
#include "channel/state/end.h"
#include "channel/state/marks.h"
#include "wait/wait.h"

struct handle {
    struct waiter waiter; /* first, so that its operations can find the rest */
    struct channel ch;
    struct owner owner;
    shmq_role role;
    int64_t close_wait_ns;    /* for the locks, as object.h takes it */
    int64_t in_line_since_ns; /* for memory, or 0 */
    _Atomic uint32_t audited; /* the slot at which its next audit starts */
};

/* Set up h->waiter, for a handle whose channel is open. */
void handle_init_waiter(struct handle *h, shmq_cancel *cancel);

/* For waiting without taking part, with a private stand-in for a record. Undo by channel_close().
 */
int handle_open_as_onlooker(struct handle *h, const char *name, shmq_cancel *cancel,
                            struct channel_participant *stand_in);

/* Whether a handle, which may be NULL, may be used. */
HOT_INLINE int handle_check(const struct handle *h)
{
    return object_check(h ? &h->ch.segment : NULL);
}

static inline const char *handle_name(const struct handle *h)
{
    return h ? h->ch.name : NULL;
}

/* wait_begin(), and the periodic check. */
HOT_INLINE int handle_begin(struct handle *h, struct wait *wait, int64_t timeout_ns)
{
    int rc = wait_begin(&h->waiter, wait, timeout_ns);
    if (likely(rc == SHMQ_OK))
        recovery_check_if_due(&h->ch, wait->now_ns);
    return rc;
}

/*
 * Most sends and receives wait for nothing, and setting up a wait would be a fifth of their cost.
 * So they first try this. True means that handle_begin() had nothing to do, and the lock is held.
 */
HOT_INLINE bool begin_at_once(struct handle *h, enum side side, int64_t *now_ns)
{
    const struct channel *ch = &h->ch;
    if (unlikely(presence_forked(&ch->segment) || !wait_is_needless(&h->waiter)))
        return false;
    *now_ns = clock_coarse_ns();
    return likely(!check_is_due(&ch->table, *now_ns) && !channel_aborted(ch)) &&
           lock_side_at_once(ch, side);
}

int handle_lock_slowly(struct handle *h, enum side side, int tried, struct wait *wait);

/* Take one of the locks within the call's timeout, and show others while that takes time. */
HOT_INLINE int handle_lock(struct handle *h, enum side side, struct wait *wait)
{
    int tried;
    return likely(lock_side_quickly(&h->ch, side, &tried))
               ? SHMQ_OK
               : handle_lock_slowly(h, side, tried, wait);
}

int handle_lock_both(struct handle *h, struct wait *wait);

/* Give up the handle's place in the line for memory, if it has one. */
void handle_leave_line(struct handle *h);

#endif
