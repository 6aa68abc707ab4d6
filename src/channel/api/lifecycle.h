/* Creating and completing a channel, without the context on an error. */
#ifndef SHMQ_CHANNEL_API_LIFECYCLE_H
#define SHMQ_CHANNEL_API_LIFECYCLE_H

#include "channel/format/channel.h"

/* config is a shmq_config, or NULL. */
int channel_create(const char *name, const void *config);
int channel_create_holding(const char *name, const shmq_config *config,
                           const struct segment_contents *contents);

int channel_complete(const struct channel *ch, const char *error, int64_t lock_wait_ns,
                     const shmq_cancel *cancel);

#endif
