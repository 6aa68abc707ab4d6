/* Taking a slot and its memory, queueing it, and giving it back. */
#ifndef SHMQ_CHANNEL_API_STORAGE_H
#define SHMQ_CHANNEL_API_STORAGE_H

#include "channel/api/room.h"
#include "channel/index/arena.h"
#include "channel/index/order.h"
#include "channel/state/provenance.h"

enum {
    WRITE_AHEAD = 8, /* how many slots ahead a writer asks for cache lines */
};

/* Ask for the lines that a later message will need, if it is of the same size as this. */
HOT_INLINE void write_ahead(const struct channel *ch, uint32_t index, size_t size)
{
    if (unlikely(index + WRITE_AHEAD >= ch->ordinary_slots))
        return;
    struct slot *later = &ch->slots[index + WRITE_AHEAD];
    cpu_prefetch_for_write(later);
    if (size <= INLINE_BYTES)
        cpu_prefetch_for_write(later->payload);
    if (size <= INLINE_BYTES && size > CACHE_LINE)
        cpu_prefetch_for_write(later->payload + CACHE_LINE);
}

/* A slot that is still FREE, so that a death while it is filled costs nothing. */
struct storage {
    uint32_t index;
    uint64_t word;
    unsigned char *bytes;
};

/* Under the writers' lock: take what room_find() found. */
HOT_INLINE int storage_take(shmq_writer *w, struct want want, struct storage *storage)
{
    const struct channel *ch = &w->handle.ch;
    size_t size = want.size;
    struct slot_pool pool = pool_for(ch, want.delayed);
    uint32_t index = *pool.cursor;
    if (unlikely(index >= pool.end || !slot_reclaim(ch, index, &storage->word)))
        return channel_damaged("its record of free slots makes no sense");
    *pool.cursor = index + 1 < pool.end ? index + 1 : pool.first;
    struct slot *slot = &ch->slots[index];
    write_ahead(ch, index, size);

    int rc = load_relaxed(&slot->extent) == NO_EXTENT ? SHMQ_OK : arena_forget(ch, index);
    uint32_t extent = size > INLINE_BYTES ? w->extent_floor : NO_EXTENT;
    if (rc == SHMQ_OK && size > INLINE_BYTES)
        rc = arena_take(ch, index, (uint32_t)granules_for(size), &extent);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    store_relaxed(&slot->extent, extent);
    store_relaxed(&slot->size, (uint32_t)size);
    store_relaxed(&slot->sender, w->sender);
    storage->index = index;
    storage->bytes =
        extent == NO_EXTENT ? slot->payload : ch->arena + (size_t)extent * GRANULE_BYTES;
    return SHMQ_OK;
}

/* Under the writers' lock, before it admits up to `most` messages, and after. */
HOT_INLINE void admissions_begin(const shmq_writer *w, size_t most)
{
    uint64_t admitted = load_relaxed(&w->handle.ch.shared->writers.admitted);
    store_relaxed(&w->handle.owner.self->last_id, admitted + most);
    if (unlikely(w->producer))
        producer_begin(w->producer, admitted);
}

HOT_INLINE void admissions_end(const shmq_writer *w)
{
    if (unlikely(w->producer))
        producer_end(w->producer, load_relaxed(&w->handle.ch.shared->writers.admitted));
}

/* Under the writers' lock, with a place found: admit a filled slot, and return its id. */
HOT_INLINE uint64_t enqueue(const struct channel *ch, uint32_t index, uint64_t word, unsigned flags,
                            uint64_t tag, int64_t now_ns)
{
    struct writer_side *writers = &ch->shared->writers;
    uint64_t tail = load_relaxed(&writers->tail);
    store_relaxed(&ch->slots[index].tag, tag);
    store_relaxed(&ch->slots[index].sent_ns, now_ns);
    uint64_t id = slot_admit(ch, index, word, flags);
    order_fill(ch, tail, index);
    store_release(&writers->tail, tail + 1);
    cpu_prefetch_for_write(order_entry(ch, tail + 4 * ENTRIES_PER_LINE));
    return id;
}

/* With no lock: free a reservation whose word is `word`. */
void reservation_free(shmq_writer *w, uint32_t index, uint64_t word);

/* Under the writers' lock: give back what the buffer has been lowered by. */
void reservation_trim(const struct channel *ch, const shmq_buffer *buffer);

#endif
