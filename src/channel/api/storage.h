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
int storage_take(shmq_writer *w, struct want want, struct storage *storage);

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
