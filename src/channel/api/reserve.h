/* What the other ways of sending need of reservations. */
#ifndef SHMQ_CHANNEL_API_RESERVE_H
#define SHMQ_CHANNEL_API_RESERVE_H

#include "channel/api/room.h"

/* Under the writers' lock: reserve what room_find() has just found. */
int reserve_found(shmq_writer *w, struct want want, shmq_buffer *buffer, int64_t now_ns);

/* Refuse a buffer unless it is a reservation that this writer holds, and may commit at its size. */
int reservation_check(shmq_writer *w, const shmq_buffer *buffer);

/*
 * A send that copies with no lock held. options are checked, or NULL. Returns what room_acquire()
 * does, but holds no lock.
 */
int send_by_reservation(shmq_writer *w, shmq_item *item, const shmq_send_options *options,
                        struct wait *wait);

#endif
