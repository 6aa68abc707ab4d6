/* Finding damage that would stall a channel, or lose a message, without any call meeting it. */
#ifndef SHMQ_CHANNEL_RECOVERY_AUDIT_H
#define SHMQ_CHANNEL_RECOVERY_AUDIT_H

#include "channel/format/channel.h"

/*
 * With no lock held: check `count` slots from `first` on, going round, and repair if one is lost.
 * Returns whether it tried to. If that failed, the next call to take a lock is told why.
 */
bool audit(const struct channel *ch, uint32_t first, uint32_t count);

/* The same for the slots that were filled last, before a reader is told of the end. */
bool audit_latest(const struct channel *ch);

#endif
