/* What each format has, and where the parts of a segment lie. */
#ifndef SHMQ_CHANNEL_FORMAT_GEOMETRY_H
#define SHMQ_CHANNEL_FORMAT_GEOMETRY_H

#include "channel/format/channel.h"

/* The features of a new channel in this format, which is 1 to FORMAT_NEWEST. */
uint64_t geometry_features(uint32_t format);

/* Size each part, point ch at it unless base is NULL, and return the size of the whole. */
uint64_t geometry_lay_out(struct channel *ch, const struct settings *settings, void *base);

/* Leave out the slots and the memory that lie past the end of the file. False if all do. */
bool geometry_cut_to_file(struct channel *ch);

#endif
