/* Waiting or dropping, as the full mode says, until a message has room. */
#ifndef SHMQ_CHANNEL_API_ADMISSION_H
#define SHMQ_CHANNEL_API_ADMISSION_H

#include "channel/api/room.h"

/* Not a failure: the full mode says to drop the incoming message. It never leaves the library. */
enum {
    REFUSED = FRAGMENTED + 1,
};

HOT_INLINE int lock_for_room(shmq_writer *w, struct want want, struct wait *wait)
{
    return want.readers_too ? handle_lock_both(&w->handle, wait)
                            : handle_lock(&w->handle, WRITERS, wait);
}

HOT_INLINE void unlock_for_room(const struct channel *ch, struct want want)
{
    if (want.readers_too)
        unlock_side(ch, READERS);
    unlock_side(ch, WRITERS);
}

/* Carry on from a room_find() that gave `found`, with the lock since released. */
int room_acquire_slowly(shmq_writer *w, struct want want, struct wait *wait, int found);

/*
 * Wait or drop, as the full mode says, until room_find() succeeds. Returns SHMQ_OK with the
 * writers' lock held, or both if it wants them; or, with neither, REFUSED or an error.
 */
HOT_INLINE int room_acquire(shmq_writer *w, struct want want, struct wait *wait)
{
    int rc = lock_for_room(w, want, wait);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    rc = room_find(w, want, wait);
    if (likely(rc == SHMQ_OK))
        return rc;
    unlock_for_room(&w->handle.ch, want);
    return room_acquire_slowly(w, want, wait, rc);
}

/* Count an incoming message as dropped, and show it to the writer. */
void drop_incoming(shmq_writer *w, const void *data, size_t size, uint64_t tag);

#endif
