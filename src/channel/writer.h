/* A writer's handle, and the steps that its ways of sending share. */
#ifndef SHMQ_CHANNEL_WRITER_H
#define SHMQ_CHANNEL_WRITER_H

#include "channel/arena.h"
#include "channel/order.h"
#include "channel/slot.h"
#include "channel/wait.h"

/* Not a failure: the full mode says to drop the incoming message. It never leaves the library. */
enum {
    REFUSED = BLOCKED + 1,
};

enum {
    WRITE_AHEAD = 8, /* how many slots ahead a writer asks for cache lines */
};

struct shmq_writer {
    struct member member;
    uint64_t sender;          /* as in a slot */
    int64_t in_line_since_ns; /* for memory, or 0 */
    bool keeps_turn;          /* past a timeout */
    void (*on_drop)(void *context, const shmq_msg *dropped);
    void *context;
};

/* What a send needs of the channel. */
struct want {
    bool place;     /* in the queue */
    bool storage;   /* a slot and, for a size over INLINE_BYTES, an extent */
    bool refusable; /* there is a message, which a dropping mode may drop instead */
    bool glance;    /* it will not wait for what is lacking, so must claim nothing */
    size_t size;
};

static inline bool wants_extent(struct want want)
{
    return want.storage && want.size > INLINE_BYTES;
}

static inline struct member *writer_member(shmq_writer *w)
{
    return (struct member *)w;
}

static inline int check_size(const struct channel *ch, size_t size)
{
    if (likely(size <= ch->config.max_size))
        return SHMQ_OK;
    return error_set(SHMQ_ETOOBIG, "the message has %zu bytes, and its max-size is %zu", size,
                     (size_t)ch->config.max_size);
}

/* room.c. The slow halves of room_find(), under the writers' lock. */
int room_find_place(struct member *m, struct wait *wait);
int room_find_slot(const struct channel *ch, struct wait *wait);
int room_find_extent(shmq_writer *w, struct want want, struct wait *wait);

/* Under the writers' lock: the places that there are without asking what readers have taken. */
HOT_INLINE uint64_t places_in_sight(const struct channel *ch)
{
    const struct writer_side *writers = &ch->shared->writers;
    uint64_t most_queued = load_relaxed(&writers->tail) - writers->head_seen +
                           load_relaxed(&ch->shared->status.retries);
    return most_queued < ch->config.capacity ? ch->config.capacity - most_queued : 0;
}

/* Under the writers' lock: whether the slot at the cursor will do. */
HOT_INLINE bool slot_in_sight(const struct channel *ch)
{
    uint32_t cursor = ch->shared->writers.slot_cursor;
    return cursor < ch->slot_count && slot_reusable(ch, cursor);
}

/*
 * Under the writers' lock: see that the channel is open and has what is wanted, leaving the slot
 * cursor and the rover at it. Takes nothing. Returns SHMQ_OK, BLOCKED or an error.
 */
HOT_INLINE int room_find(shmq_writer *w, struct want want, struct wait *wait)
{
    const struct channel *ch = &w->member.ch;
    if (unlikely(channel_has_ended(ch)))
        return end_error(ch);

    int rc = SHMQ_OK;
    if (want.place && unlikely(!places_in_sight(ch)))
        rc = room_find_place(&w->member, wait);
    if (rc != SHMQ_OK || !want.storage)
        return rc;

    if (unlikely(!slot_in_sight(ch)))
        rc = room_find_slot(ch, wait);
    return rc == SHMQ_OK && wants_extent(want) ? room_find_extent(w, want, wait) : rc;
}

/* room.c. Give up its place in the line for memory, if it has one. */
void room_leave_line(shmq_writer *w);

/* room.c. Carry on from a room_find() that gave `found`, with the lock since released. */
int room_acquire_slowly(shmq_writer *w, struct want want, struct wait *wait, int found);

/*
 * Wait or drop, as the full mode says, until room_find() succeeds. Returns SHMQ_OK with the
 * writers' lock held; or, without it, REFUSED or an error.
 */
HOT_INLINE int room_acquire(shmq_writer *w, struct want want, struct wait *wait)
{
    int rc = member_lock(&w->member, &w->member.ch.shared->writers.lock, wait);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    rc = room_find(w, want, wait);
    if (likely(rc == SHMQ_OK))
        return rc;
    unlock_writers(&w->member.ch);
    return room_acquire_slowly(w, want, wait, rc);
}

/* Ask for the lines that a later message will need, if it is of the same size as this. */
HOT_INLINE void write_ahead(const struct channel *ch, uint32_t index, size_t size)
{
    if (unlikely(index + WRITE_AHEAD >= ch->slot_count))
        return;
    struct slot *later = &ch->slots[index + WRITE_AHEAD];
    cpu_prefetch_for_write(later);
    if (size <= INLINE_BYTES)
        cpu_prefetch_for_write(later->payload);
    if (size <= INLINE_BYTES && size > CACHE_LINE)
        cpu_prefetch_for_write(later->payload + CACHE_LINE);
}

/* Take the storage that room_find() found. The slot is still FREE, so a death here costs nothing.
 */
HOT_INLINE unsigned char *storage_take(shmq_writer *w, size_t size, uint32_t *index)
{
    const struct channel *ch = &w->member.ch;
    uint32_t at = ch->shared->writers.slot_cursor;
    if (unlikely(at >= ch->slot_count))
        return NULL;
    ch->shared->writers.slot_cursor = at + 1 < ch->slot_count ? at + 1 : 0;
    struct slot *slot = &ch->slots[at];
    write_ahead(ch, at, size);

    if (load_relaxed(&slot->extent) != NO_EXTENT && arena_forget(ch, at) != SHMQ_OK)
        return NULL;
    uint32_t extent = NO_EXTENT;
    if (size > INLINE_BYTES) {
        extent = arena_take(ch, at, (uint32_t)granules_for(size));
        if (unlikely(extent == NO_EXTENT))
            return NULL;
    }
    store_relaxed(&slot->extent, extent);
    store_relaxed(&slot->size, (uint32_t)size);
    store_relaxed(&slot->sender, w->sender);
    *index = at;
    return extent == NO_EXTENT ? slot->payload : ch->arena + (size_t)extent * GRANULE_BYTES;
}

static inline int storage_damaged(void)
{
    return channel_damaged("its record of free memory makes no sense");
}

/* Under the writers' lock, with a place found: admit a filled slot, and return its id. */
HOT_INLINE uint64_t enqueue(const struct channel *ch, uint32_t index, uint64_t tag, int64_t now_ns)
{
    struct writer_side *writers = &ch->shared->writers;
    struct slot *slot = &ch->slots[index];
    uint64_t id = load_relaxed(&writers->admitted) + 1;
    uint64_t tail = load_relaxed(&writers->tail);
    store_relaxed(&slot->id, id);
    store_relaxed(&slot->tag, tag);
    store_relaxed(&slot->sent_ns, now_ns);
    store_relaxed(&writers->committing, index);

    /* COMMIT. Death before this leaves a free slot, or a reservation for reaping. Death after it
     * leaves a whole message, which repair counts and puts in the ring. */
    store_release(&slot->word, word_next(load_relaxed(&slot->word), SLOT_QUEUED, 0, 0, 0));
    store_release(&writers->admitted, id);
    order_fill(ch, tail, index);
    store_release(&writers->tail, tail + 1);
    cpu_prefetch_for_write(order_entry(ch, tail + 4 * ENTRIES_PER_LINE));
    return id;
}

/* drop.c. With no lock held: drop one queued message to make room. BLOCKED if none would. */
int drop_one(shmq_writer *w, struct want want, struct wait *wait);

/* drop.c. Count an incoming message as dropped, and show it to the writer. */
void drop_incoming(shmq_writer *w, const void *data, size_t size, uint64_t tag);

/* reserve.c. A send that copies with no lock held. */
int send_by_reservation(shmq_writer *w, shmq_item *item, struct wait *wait);

/* reserve.c. Free a reservation whose word is `word`. */
void reservation_free(shmq_writer *w, uint32_t index, uint64_t word);

/* reserve.c. Under the writers' lock: give back what the buffer has been lowered by. */
void reservation_trim(const struct channel *ch, const shmq_buffer *buffer);

/* rendezvous.c. The commit at capacity 0. After a failure the buffer is a reservation again. */
int offer_and_wait(shmq_writer *w, shmq_buffer *buffer, struct wait *wait);

static inline bool row_wants_offer(const struct channel *ch, uint32_t row)
{
    return load_relaxed(&ch->rows[row].waiting) == SHMQ_WAITING_MESSAGE;
}

#endif
