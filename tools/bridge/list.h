/*
 * Pulling from a list.
 *
 * A list's items have no ids and no owners, so nothing could say which of two equal ones a worker
 * has acked, or whose puller has died. So a puller first moves items, in one step, to the stream
 * LIST:pending, and reads that as it would any other. Its entries are deleted as they are acked.
 */
#ifndef BRIDGE_LIST_H
#define BRIDGE_LIST_H

#include "bridge/link.h"

/* The one group of LIST:pending. */
#define LIST_GROUP "shmq-list"

/* Pipeline the move of up to `most` of the oldest items. The reply is how many moved. */
void list_append_move(struct link *link, size_t most);

/* Pipeline a wait for the list to have an item. It takes none, and its reply says nothing. */
void list_append_wait(struct link *link, int64_t timeout_ns);

/* The words, up to a NULL, that go before the ids of entries to ack them and delete them. */
const char *const *list_ack_words(void);

#endif
