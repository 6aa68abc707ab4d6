/* Taking back what departed participants held, and leases that have run out. */
#ifndef SHMQ_CHANNEL_RECOVERY_REAP_H
#define SHMQ_CHANNEL_RECOVERY_REAP_H

#include "channel/format/channel.h"

/* Some of a channel's participants, by index. */
struct participant_list {
    uint32_t count;
    uint16_t indexes[PARTICIPANTS_MAX];
};

/* Under both locks: reap participants that are known to be gone. */
int reap(const struct channel *ch, const uint16_t *indexes, uint32_t count);

/* Under both locks: reap those of the list that are gone now, and cut the list down to them. */
int reap_if_gone(const struct channel *ch, struct participant_list *list);

/* Whether a participant has a lease that has run out. With no lock, it is a hint. */
bool has_overdue_lease(const struct channel *ch, uint32_t owner, int64_t now_ns);

/* Under the readers' lock: take those leases back, and say if there were any. The caller wakes. */
bool expire_leases(const struct channel *ch, uint32_t owner, int64_t now_ns);

#endif
