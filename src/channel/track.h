/* What a drain owes to those who track messages. */
#ifndef SHMQ_CHANNEL_TRACK_H
#define SHMQ_CHANNEL_TRACK_H

#include "channel/channel.h"

/* Under the readers' lock: free a slot whose word is `word`, and record that nobody acked it. */
bool free_as_drained(const struct channel *ch, uint32_t index, uint64_t word);

#endif
