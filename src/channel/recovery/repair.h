/* Computing a channel's derived data afresh from its slots' words. */
#ifndef SHMQ_CHANNEL_RECOVERY_REPAIR_H
#define SHMQ_CHANNEL_RECOVERY_REPAIR_H

#include "channel/format/channel.h"

/*
 * Under both locks, in this order: repair_begin(), any changes to the slots' words, repair().
 * A failure, like a death, leaves the locks dirty for the next holder.
 */
void repair_begin(const struct channel *ch);
int repair(const struct channel *ch);

#endif
