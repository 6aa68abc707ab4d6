/* What exactly-once sending asks of a channel, and taking a producer's name. */
#ifndef SHMQ_CHANNEL_API_PRODUCER_H
#define SHMQ_CHANNEL_API_PRODUCER_H

#include "channel/api/writer.h"

/* Refuse a channel that may lose a message which it has admitted, or that keeps no records. */
int exactly_once_check(const struct channel *ch, const char *what);

/* For a writer that has just attached. The name is its own until its handle closes or it dies. */
int producer_take(shmq_writer *w, const char *name, int64_t lock_wait_ns);

#endif
