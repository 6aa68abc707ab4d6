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

/* Check case `index` of a shmq_select(), and make it one for select_wait(). */
int channel_select_case(const shmq_case *given, size_t index, struct select_case *made);

#endif
