/* A reader's handle. */
#ifndef SHMQ_CHANNEL_API_READER_H
#define SHMQ_CHANNEL_API_READER_H

#include "channel/index/queue.h"
#include "channel/state/latency.h"
#include "channel/wait/handle.h"

struct shmq_reader {
    struct handle handle;
    /* A reader that lost a lease may get the same message again before it has settled the first.
     * A mark is one bit, so the holds beyond the first are counted here, by slot. */
    uint32_t *extra_holds;
    uint32_t extra_total;
    uint32_t unsearched; /* receives to make from the ring before it looks past last tries again */
    bool on_last_try;    /* it holds a message that must be tried alone */
    bool held_up;        /* a receive was blocked because its hands were not empty */
    bool suspects_more;  /* it still held others after its latest shmq_suspect() */
    bool end_audited;
};

static inline struct handle *reader_handle(shmq_reader *r)
{
    return (struct handle *)r;
}

/* When a lease that starts now runs out. By the precise clock, so that it is never early. */
static inline int64_t lease_end_ns(const struct channel *ch)
{
    return ch->config.lease_ns ? clock_after(clock_now_ns(), ch->config.lease_ns) : NEVER;
}

static inline void reader_hold(shmq_reader *r, struct pick pick)
{
    if (mark_test(r->handle.owner.marks, pick.index)) {
        r->extra_holds[pick.index]++;
        r->extra_total++;
    }
    owner_hold(&r->handle.owner, pick.index);
}

HOT_INLINE void reader_let_go(shmq_reader *r, uint32_t index)
{
    struct handle *h = &r->handle;
    if (unlikely(r->extra_total) && r->extra_holds[index]) {
        r->extra_holds[index]--;
        r->extra_total--;
        store_release(&h->owner.self->holding, --h->owner.holding);
    } else {
        owner_let_go(&h->owner, index);
    }
}

HOT_INLINE bool is_ours(const shmq_reader *r, const shmq_msg *msg)
{
    const struct channel *ch = &r->handle.ch;
    return msg->reader_ == ch && msg->slot_ < ch->slot_count &&
           word_state(msg->receipt_) == SLOT_LEASED;
}

HOT_INLINE int check_message(const shmq_reader *r, const shmq_msg *msg)
{
    if (likely(msg && is_ours(r, msg)))
        return SHMQ_OK;
    return error_set(SHMQ_EINVAL, "the message is not one that this reader received");
}

static inline bool is_held(const struct channel *ch, const shmq_msg *msg)
{
    return load_relaxed(&ch->slots[msg->slot_].word) == msg->receipt_;
}

/* For select: whether a receive would wait. Takes nothing. */
int reader_probe(shmq_reader *r, struct wait *wait);

#endif
