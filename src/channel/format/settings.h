/* A channel's settings: their defaults, their limits and their checksum. */
#ifndef SHMQ_CHANNEL_FORMAT_SETTINGS_H
#define SHMQ_CHANNEL_FORMAT_SETTINGS_H

#include "channel/format/layout.h"

/* Work out the defaults, check the limits, and seal the settings of a new channel of this format.
 */
int settings_make(const shmq_config *config, uint32_t format, struct settings *settings);

/* Returns SHMQ_OK, SHMQ_ECORRUPT with no sentence, or SHMQ_EVERSION if they are a later release's.
 */
int settings_check(const struct settings *settings, uint32_t format);

uint64_t settings_checksum(const struct settings *settings, uint32_t format);

/* All but the permissions, which are the file's. */
shmq_config settings_config(const struct settings *settings, uint32_t format);

#endif
