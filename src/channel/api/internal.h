/* What code that is built with the library needs of a channel's handle beyond the public header. */
#ifndef SHMQ_CHANNEL_API_INTERNAL_H
#define SHMQ_CHANNEL_API_INTERNAL_H

#include "wait/select.h"

/* A handle's waiter is its first member. These give NULL for NULL. */
static inline struct waiter *reader_waiter(shmq_reader *r)
{
    return (struct waiter *)r;
}

static inline struct waiter *writer_waiter(shmq_writer *w)
{
    return (struct waiter *)w;
}

/*
 * For a writer that polls with SHMQ_NOWAIT, and must not starve for it. From here a shmq_reserve()
 * that times out keeps its place in the line for memory, until waiter_give_up(). It also asks for
 * the place in the queue, so that the commit need not, though that may take it past the capacity.
 */
void writer_keep_turns(shmq_writer *w);

/* How many messages the writer's channel has ever admitted. Takes no lock. */
uint64_t writer_admitted(const shmq_writer *w);

/* shmq_purge(), with a wait for the locks as object.h takes it. */
int writer_purge(shmq_writer *w, const shmq_ticket *ticket, int64_t lock_wait_ns);

/* Check case `index` of a shmq_select(), and make it one for select_wait(). */
int channel_select_case(const shmq_case *given, size_t index, struct select_case *made);

#endif
