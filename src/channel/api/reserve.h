/* What a copying send needs of reservations. */
#ifndef SHMQ_CHANNEL_API_RESERVE_H
#define SHMQ_CHANNEL_API_RESERVE_H

#include "channel/api/writer.h"

/* A send that copies with no lock held. Returns what room_acquire() does, but holds no lock. */
int send_by_reservation(shmq_writer *w, shmq_item *item, struct wait *wait);

#endif
