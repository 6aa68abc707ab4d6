/* Seeing whether a channel has room for a message. */
#ifndef SHMQ_CHANNEL_API_ROOM_H
#define SHMQ_CHANNEL_API_ROOM_H

#include "channel/api/writer.h"
#include "channel/state/transitions.h"

/* Not a failure: sliding payloads together would make the room. It never leaves the library. */
enum {
    FRAGMENTED = BLOCKED + 1,
};

/* What a send needs of the channel. */
struct want {
    bool place;       /* in the queue */
    bool storage;     /* a slot and, for a size over INLINE_BYTES, an extent */
    bool refusable;   /* there is a message, which a dropping mode may drop instead */
    bool glance;      /* it will not wait for what is lacking, so must claim nothing */
    bool delayed;     /* its slot is to be one of those for delayed messages */
    bool readers_too; /* the readers' lock is to be held with the writers' */
    uint32_t taken;   /* slots that it has just reserved, and gives back if it gets no more */
    size_t size;
};

static inline bool wants_extent(struct want want)
{
    return want.storage && want.size > INLINE_BYTES;
}

/* The slots that a send may take, and where its search among them starts. */
struct slot_pool {
    uint32_t first, end;
    uint32_t *cursor;
};

static inline struct slot_pool pool_for(const struct channel *ch, bool delayed)
{
    struct writer_side *writers = &ch->shared->writers;
    return delayed ? (struct slot_pool){ch->ordinary_slots, ch->slot_count, &writers->delay_cursor}
                   : (struct slot_pool){0, ch->ordinary_slots, &writers->slot_cursor};
}

/* The slow halves of room_find(), under the writers' lock. */
int room_find_place(struct handle *h, struct wait *wait);
int room_find_slot(const struct channel *ch, struct want want, struct wait *wait);
int room_find_extent(shmq_writer *w, struct want want, struct wait *wait);

/*
 * Whether a delayed payload keeps within the bound on their memory: SHMQ_OK, BLOCKED or an error.
 * A size over INLINE_BYTES needs both locks.
 */
int room_check_delayed(const struct channel *ch, size_t size, struct wait *wait);

/* Under the writers' lock: the places that there are without asking what readers have taken. */
HOT_INLINE uint64_t places_in_sight(const struct channel *ch)
{
    const struct writer_side *writers = &ch->shared->writers;
    uint64_t most_queued =
        load_relaxed(&writers->tail) - writers->head_seen + load_relaxed(ch->placed);
    return most_queued < ch->config.capacity ? ch->config.capacity - most_queued : 0;
}

/* Under the writers' lock: whether the slot at the cursor will do. */
HOT_INLINE bool slot_in_sight(const struct channel *ch)
{
    uint32_t cursor = ch->shared->writers.slot_cursor;
    return cursor < ch->ordinary_slots && slot_reusable(ch, cursor);
}

/*
 * Under the writers' lock: see that the channel is open and has what is wanted, leaving the slot
 * cursor and the rover at it. Takes nothing. Returns SHMQ_OK, BLOCKED, FRAGMENTED or an error.
 */
HOT_INLINE int room_find(shmq_writer *w, struct want want, struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    if (unlikely(channel_has_ended(ch)))
        return end_error(ch);

    int rc = SHMQ_OK;
    if (want.place && unlikely(!places_in_sight(ch)))
        rc = room_find_place(&w->handle, wait);
    if (rc != SHMQ_OK || !want.storage)
        return rc;

    if (unlikely(want.delayed || !slot_in_sight(ch)))
        rc = room_find_slot(ch, want, wait);
    return rc == SHMQ_OK && wants_extent(want) ? room_find_extent(w, want, wait) : rc;
}

#endif
