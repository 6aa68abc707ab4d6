/* What a writer's and a reader's handle have in common: a channel, and a row in it. */
#ifndef SHMQ_CHANNEL_MEMBER_H
#define SHMQ_CHANNEL_MEMBER_H

#include "channel/row.h"
#include "os/presence.h"

/* What a handle has learnt about how to wait; see wait.c. */
struct pace {
    int64_t spin_ns;
    uint32_t sleeps;        /* since a spin last paid */
    uint32_t streak;        /* messages since it last waited or fell behind */
    uint64_t peer_idle_at;  /* where the peer stood when a lag last proved useless */
    int64_t yield_after_ns; /* a yield went to a stranger: no more until then */
    bool brisk;             /* its latest sleep was short */
    bool crowded;           /* its latest yield found another process waiting for the core */
    bool close;             /* it is on its peer's heels */
};

struct member {
    struct channel ch;
    struct row *row;
    _Atomic uint64_t *marks;
    uint32_t index; /* of the row */
    uint32_t holding;
    shmq_role role;
    shmq_cancel *cancel;
    struct pace pace;
    uint64_t selected;            /* higher for the handle that a select chose more lately */
    struct pollable *pollable;    /* or NULL */
    _Atomic bool stranded;        /* the name is gone, and a wait has had nobody to end it */
    _Atomic int64_t next_look_ns; /* when a sleeper next asks whether that is so */
    _Atomic uint32_t audited;     /* the slot at which its next audit starts */
};

struct attachment {
    shmq_role role;
    const shmq_config *create;
    int64_t wait_ns;
    shmq_cancel *cancel;
};

int member_open(struct member *m, const char *name, const struct attachment *how);
void member_close(struct member *m, enum row_state parting);

/* For waiting without taking part: `row` is a private stand-in. Close with channel_close(). */
int member_open_as_onlooker(struct member *m, const char *name, shmq_cancel *cancel,
                            struct row *row);

/* Whether a handle, given as its first member, may be used. */
HOT_INLINE int member_check(const struct member *m)
{
    if (unlikely(!m))
        return error_set(SHMQ_EINVAL, "the handle is NULL");
    return unlikely(presence_forked(&m->ch.segment)) ? presence_fork_error() : SHMQ_OK;
}

static inline const char *member_name(const struct member *m)
{
    return m ? m->ch.name : NULL;
}

/* Before the store that makes a slot ours, which releases these. */
HOT_INLINE void member_hold(struct member *m, uint32_t slot)
{
    _Atomic uint64_t *marks = &m->marks[slot / 64];
    store_relaxed(&m->row->holding, ++m->holding);
    store_relaxed(marks, load_relaxed(marks) | mark_bit(slot));
}

/* After the last use of a slot's bytes. Pairs with the acquire in slot_pinned(). */
HOT_INLINE void member_let_go(struct member *m, uint32_t slot)
{
    _Atomic uint64_t *marks = &m->marks[slot / 64];
    store_release(marks, load_relaxed(marks) & ~mark_bit(slot));
    store_release(&m->row->holding, --m->holding);
}

#endif
