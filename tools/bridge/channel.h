/* What has become of the bridge's channel, which a restored copy may have replaced. */
#ifndef BRIDGE_CHANNEL_H
#define BRIDGE_CHANNEL_H

#include "bridge/bridge.h"

/* The status of the channel that this process has open, or NULL if its name leads elsewhere. */
shmq_status *own_status(uint64_t identity);

/*
 * Whether rc, from the latest call on the channel, says that a removing save has closed it. That is
 * no end of the messages: the next bridge goes on with the restored channel.
 */
bool is_closed_by_save(int rc);

/* Report that. Returns STEP_FAILED. */
enum step step_for_save(void);

#endif
