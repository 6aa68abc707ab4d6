/* Who has crashed, as stat and drain see it with no lock. */
#ifndef SHMQ_CHANNEL_INSPECT_SNAPSHOT_H
#define SHMQ_CHANNEL_INSPECT_SNAPSHOT_H

#include "channel/format/channel.h"

/* Which participants have crashed and are not yet reaped. Only a reaper changes that. */
struct liveness_snapshot {
    uint32_t count; /* of records */
    uint32_t crashed_count;
    uint64_t words[PARTICIPANTS_MAX]; /* each participant's, as it was seen */
    bool crashed[PARTICIPANTS_MAX];
    uint64_t serials[PARTICIPANTS_MAX]; /* of the crashed */
};

void snapshot_take(const struct channel *ch, struct liveness_snapshot *snapshot);

/* Forget the crashed that somebody else has reaped since. */
void snapshot_refresh(const struct channel *ch, struct liveness_snapshot *snapshot);

/* Whether a crashed process holds the slot that has this word. */
bool snapshot_orphaned(const struct channel *ch, const struct liveness_snapshot *snapshot,
                       uint64_t word);

/* Whether a slot's sender has crashed, reaped or not. */
bool snapshot_sender_crashed(const struct liveness_snapshot *snapshot, uint64_t sender);

#endif
