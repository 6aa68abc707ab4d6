/* A reader's handle. */
#ifndef SHMQ_CHANNEL_READER_H
#define SHMQ_CHANNEL_READER_H

#include "channel/slot.h"
#include "channel/wait.h"

struct shmq_reader {
    struct member member;
    /* A reader that lost a lease may get the same message again before it has settled the first.
     * A mark is one bit, so the holds beyond the first are counted here, by slot. */
    uint32_t *extra_holds;
    uint32_t extra_total;
    bool on_last_try; /* it holds a message that must be tried alone */
    bool held_up;     /* a receive was blocked because its hands were not empty */
    bool end_audited;
};

/* A slot that could be leased, and the word that it was seen with. */
struct pick {
    uint32_t index;
    uint64_t word;
};

static inline struct member *reader_member(shmq_reader *r)
{
    return (struct member *)r;
}

/* When a lease that starts now runs out. By the precise clock, so that it is never early. */
static inline int64_t lease_end_ns(const struct channel *ch)
{
    return ch->config.lease_ns ? clock_after(clock_now_ns(), ch->config.lease_ns) : NEVER;
}

static inline void reader_hold(shmq_reader *r, struct pick pick)
{
    if (mark_test(r->member.marks, pick.index)) {
        r->extra_holds[pick.index]++;
        r->extra_total++;
    }
    member_hold(&r->member, pick.index);
}

HOT_INLINE void reader_let_go(shmq_reader *r, uint32_t index)
{
    struct member *m = &r->member;
    if (unlikely(r->extra_total) && r->extra_holds[index]) {
        r->extra_holds[index]--;
        r->extra_total--;
        store_release(&m->row->holding, --m->holding);
    } else {
        member_let_go(m, index);
    }
}

/* For select: whether a receive would wait. Takes nothing. */
int reader_probe(shmq_reader *r, struct wait *wait);

/* rendezvous.c, under the readers' lock. The oldest offer; and taking it, unless it is withdrawn.
 */
bool offer_find(const struct channel *ch, struct pick *pick);
bool offer_take(const struct channel *ch, struct pick pick, uint64_t leased);

#endif
