/* The part of a handle that waits, and what it needs to know of the object that it waits on. */
#ifndef SHMQ_WAIT_WAITER_H
#define SHMQ_WAIT_WAITER_H

#include "object/participants.h"
#include "wait/pace.h"

struct waiter;

/* How to wait for one shmq_waiting. */
struct wait_reason {
    size_t cond_at;        /* the offset, in the segment, of the condvar that announces its end */
    bool takes;            /* the waiter uses up what it is woken for, so one wake-up is enough */
    const char *timed_out; /* the cause to state */
};

/* Those marked T may be called from a descriptor's thread, while the handle's owner is in a call.
 */
struct waiter_ops {
    const struct wait_reason *reasons; /* by shmq_waiting */
    /* Show others what the handle is waiting for. */
    void (*announce)(struct waiter *waiter, shmq_waiting why);
    /* T. Make the periodic check, if it is due. */
    void (*check)(const struct waiter *waiter, int64_t coarse_ns);
    /* T. Look for damage that would only seem to be a long wait. Once a slice; may be NULL. */
    void (*audit)(struct waiter *waiter);
    /* T. Whether anybody who is attached could end this wait. */
    bool (*has_company)(const struct waiter *waiter, shmq_waiting why);
    /* T. Whether it can be told, with no lock, that an attempt would still be blocked. */
    bool (*plainly_blocked)(const struct waiter *waiter, const struct blocker *blocker);
    /* Whether there is more of what `cond` announces, for the next taker. NULL if nobody takes. */
    bool (*has_more)(const struct waiter *waiter, const struct cond *cond);
    /* Give up what a paused wait has kept, such as a place in a line. May be NULL. */
    void (*give_up)(struct waiter *waiter);
};

struct waiter {
    struct pace pace;
    shmq_cancel *cancel;
    struct pollable *pollable; /* or NULL */
    const _Atomic uint32_t *aborted;
    const struct waiter_ops *ops;
    const struct segment *segment;
    const struct participant_table *table; /* or NULL; it tells whether ops->check has work to do */
    int64_t slice_ns;                      /* the longest sleep */
    int64_t pause_ns;                      /* see waiter_pause_every() */
    bool paused;                           /* the latest call timed out only because of pause_ns */
    shmq_waiting timed_out_on;             /* what the latest call that timed out was waiting for */
    uint64_t selected;            /* higher for the handle that a select chose more lately */
    _Atomic bool stranded;        /* the name is gone, and a wait has had nobody to end it */
    _Atomic int64_t next_look_ns; /* when a sleeper next asks whether that is so */
};

static inline struct cond *waiter_cond(const struct waiter *waiter, const struct blocker *blocker)
{
    size_t cond_at = waiter->ops->reasons[blocker->why].cond_at;
    return blocker->cond ? blocker->cond
                         : (struct cond *)((char *)waiter->segment->header + cond_at);
}

/* When a sleep that starts now must end, at the latest. */
static inline int64_t waiter_slice_end(const struct waiter *waiter, int64_t now_ns)
{
    return now_ns + waiter->slice_ns;
}

/* What a sleeper owes the object each time it wakes. Safe from a descriptor's thread. */
void waiter_after_sleep(struct waiter *waiter, shmq_waiting why, int64_t now_ns);

/* Whether the name is gone and nothing could end this wait. Safe from a descriptor's thread. */
bool waiter_is_stranded(const struct waiter *waiter, const struct blocker *blocker);

/*
 * Resumable waits, for a caller that has other things to look at during a long one.
 *
 * From here a call with a longer timeout than pause_ns returns SHMQ_ETIMEDOUT after that time, with
 * waiter->paused set. Repeating the call resumes the wait: a call that times out keeps its place
 * in any line, until waiter_give_up().
 */
static inline void waiter_pause_every(struct waiter *waiter, int64_t pause_ns)
{
    waiter->pause_ns = pause_ns;
}

/* No call will resume the wait that was paused, or that was left to the handle's descriptor. */
void waiter_give_up(struct waiter *waiter);

#endif
