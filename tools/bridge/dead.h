/* A dead letter in Redis: an entry's own fields, and then four that say what became of it. */
#ifndef BRIDGE_DEAD_H
#define BRIDGE_DEAD_H

#include "bridge/entry.h"

/* Pipeline the XADD of this puller's dead letter for the entry, which may have lost its fields. */
void dead_append(struct link *link, const struct stream_entry *entry, const char *reason);

/* How many names and values the entry had. 0 also if no puller wrote the letter. */
size_t dead_own_words(const struct stream_entry *letter);

bool dead_is_of_group(const struct stream_entry *letter, const char *group);

#endif
