/* The writer's side of capacity 0. */
#ifndef SHMQ_CHANNEL_API_RENDEZVOUS_H
#define SHMQ_CHANNEL_API_RENDEZVOUS_H

#include "channel/api/writer.h"

/* The commit at capacity 0. After a failure the buffer is a reservation again. */
int offer_and_wait(shmq_writer *w, shmq_buffer *buffer, struct wait *wait);

#endif
