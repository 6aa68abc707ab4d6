/* Taking back what departed participants held, and leases that have run out. */
#ifndef SHMQ_CHANNEL_REAP_H
#define SHMQ_CHANNEL_REAP_H

#include "channel/channel.h"

/* Whether the row with this word, which may be 0, has been closed or its owner has died. */
bool row_is_gone(const struct channel *ch, uint64_t word);

/* Under both locks: free one row that is gone, or all of them. */
int reap_row(const struct channel *ch, uint32_t row);
int reap_all(const struct channel *ch);

/* With no lock held. Failures are left for the calls that they get in the way of. */
void patrol(const struct channel *ch, int64_t now_ns);

/* There is no daemon: every call, and every sleeper at the end of its slice, takes its turn. */
HOT_INLINE bool patrol_is_due(const struct channel *ch, int64_t now_ns)
{
    /* Unsigned, so that a time in the future, from damage or another clock, is long past. */
    uint64_t since_ns = (uint64_t)now_ns - (uint64_t)load_relaxed(&ch->shared->status.patrolled_ns);
    return since_ns >= (uint64_t)ch->patrol_ns;
}

HOT_INLINE void patrol_if_due(const struct channel *ch, int64_t now_ns)
{
    if (unlikely(patrol_is_due(ch, now_ns)))
        patrol(ch, now_ns);
}

#endif
