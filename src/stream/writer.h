/* A writer's handle, and its turn at the end of the log. */
#ifndef SHMQ_STREAM_WRITER_H
#define SHMQ_STREAM_WRITER_H

#include "stream/handle.h"
#include "stream/state.h"

/* Where the next message goes, and how far the writer may fill with no further look at anything. */
struct stream_room {
    uint64_t id, id_end;
    uint64_t offset, offset_end;
};

struct shmq_stream_writer {
    struct stream_handle handle;
    struct stream_room room; /* good for as long as no other writer commits */
    uint64_t plain_sizes;    /* sizes below this may take the short paths; 0 if none may */
    bool has_reservation;
    size_t reserved_size;
    uint64_t reservations; /* how many there have been, to tell a stale buffer */
    int64_t next_probe_ns; /* when it may next ask whether whoever keeps it waiting is alive */
};

extern const struct waiter_ops stream_writer_ops;

/* size is at most max_size. */
HOT_INLINE bool room_fits(const struct stream_room *room, size_t size)
{
    return room->id < room->id_end && room->offset + log_footprint(size) <= room->offset_end;
}

HOT_INLINE void turn_release(const struct stream *s)
{
    if (!stream_has_single_writer(s))
        lock_release(&s->header->writers_lock, &s->segment);
}

/* For a stream of several writers: take the turn and room, if that needs no wait and no freeing. */
bool turn_lock_at_once(shmq_stream_writer *w, size_t size);

/* stream_end_error(). It seals the end too, as the writer may be the only one who can. */
int turn_end_error(const struct stream *s);

/* Wait for the turn and for room. Only after SHMQ_OK does the caller have the turn. */
int turn_take(shmq_stream_writer *w, size_t size, struct wait *wait);

/* One attempt of a flush: SHMQ_OK if every blocking cursor has reached `id`, or the end. */
int turn_find_unacked(shmq_stream_writer *w, uint64_t id, struct wait *wait);

/* wait_end(), which also names the subscription in a timeout's cause, and sets plain_sizes. */
int turn_end_wait(shmq_stream_writer *w, struct wait *wait, int rc);

#endif
