/* Finding a channel's messages by its indexes, at a cost of what it holds and not of its size. */
#ifndef SHMQ_CHANNEL_INDEX_MESSAGES_H
#define SHMQ_CHANNEL_INDEX_MESSAGES_H

#include "channel/format/channel.h"

/* Returns true to end the walk. It may be shown a slot twice, or one that has just been acked. */
typedef bool message_visitor(void *context, uint32_t index);

/*
 * Under the readers' lock: visit the queued and leased messages, except those in the order ring
 * whose ids are above last_id. The ring goes first, from its newest. Returns whether it was ended.
 */
bool visit_unfinished(const struct channel *ch, uint64_t last_id, message_visitor *visit,
                      void *context);

/* Under the readers' lock. Format 1 has no index of them, so there it looks at every slot. */
void visit_dead_letters(const struct channel *ch, message_visitor *visit, void *context);

/* Under the readers' lock, before a slot becomes a dead letter. */
void dead_index_add(const struct channel *ch, uint32_t index);

#endif
