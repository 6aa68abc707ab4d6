/* Copying messages into a channel under the writers' lock. */
#ifndef SHMQ_CHANNEL_API_PUT_H
#define SHMQ_CHANNEL_API_PUT_H

#include "channel/api/storage.h"

#include <string.h>

enum {
    COPY_UNDER_LOCK_BYTES = 8192, /* a larger copy would keep the other writers out too long */
};

HOT_INLINE int check_item(const struct channel *ch, const shmq_item *item)
{
    if (unlikely(!item->data && item->size))
        return error_set(SHMQ_EINVAL, "data is NULL");
    return check_size(ch, item->size);
}

HOT_INLINE bool copies_under_lock(const struct channel *ch, const shmq_item *item)
{
    return item->size <= COPY_UNDER_LOCK_BYTES && ch->config.capacity;
}

HOT_INLINE struct want want_for(const shmq_item *item)
{
    return (struct want){.place = true, .storage = true, .refusable = true, .size = item->size};
}

/*
 * Under the writers' lock, on an open channel with `count` places: put items for as long as they
 * fit in a slot and the next slot is free. Returns how many. Every small send is made here.
 */
HOT_INLINE size_t put_small(shmq_writer *w, shmq_item *items, size_t count, int64_t now_ns)
{
    /* In locals, or each store to shared memory would have them read again. */
    const struct channel *whole = &w->handle.ch;
    const struct channel ch = {.shared = whole->shared,
                               .slots = whole->slots,
                               .ring = whole->ring,
                               .ordinary_slots = whole->ordinary_slots,
                               .ring_mask = whole->ring_mask};
    const size_t size_most = MIN(whole->config.max_size, INLINE_BYTES);
    const uint64_t sender = w->sender;
    const uint32_t first = ch.shared->writers.slot_cursor;
    if (unlikely(first >= ch.ordinary_slots))
        return 0;
    count = MIN(count, ch.ordinary_slots - first);

    bool samples = latency_is_due(&w->sampler, now_ns);
    size_t done = 0;
    for (; done < count; done++) {
        shmq_item *item = &items[done];
        uint32_t index = first + (uint32_t)done;
        struct slot *slot = &ch.slots[index];
        size_t size = item->size;
        uint64_t word = load_acquire(&slot->word); /* as in slot_reclaim() */
        if (unlikely((!item->data && size) || size > size_most || !word_is_spare(word)))
            break;
        if (unlikely(load_relaxed(&slot->extent) != NO_EXTENT)) {
            if (arena_forget(whole, index) != SHMQ_OK)
                break;
            store_relaxed(&slot->extent, NO_EXTENT);
        }
        write_ahead(&ch, index, size);
        store_relaxed(&slot->size, (uint32_t)size);
        store_relaxed(&slot->sender, sender);
        if (likely(size))
            memcpy(slot->payload, item->data, size);
        if (unlikely(samples) && !done)
            latency_sample(whole, &w->sampler, slot, now_ns);
        item->id = enqueue(&ch, index, word, 0, item->tag, now_ns);
    }
    ch.shared->writers.slot_cursor = first + done < ch.ordinary_slots ? first + (uint32_t)done : 0;
    w->handle.waiter.pace.streak += (uint32_t)done;
    w->sampler.passed += (int64_t)done;
    return done;
}

/* Under the writers' lock, with room found for items[0]: put one or more, and add to *done. */
HOT_INLINE int put(shmq_writer *w, shmq_item *items, size_t count, size_t *done, int64_t now_ns)
{
    if (items->size <= INLINE_BYTES) {
        size_t small =
            put_small(w, items, MIN(count, MAX(places_in_sight(&w->handle.ch), 1)), now_ns);
        *done += small;
        return small ? SHMQ_OK : channel_damaged("its record of free memory makes no sense");
    }

    struct storage storage;
    int rc = storage_take(w, want_for(items), &storage);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    memcpy(storage.bytes, items->data, items->size);
    latency_sending(&w->handle.ch, &w->sampler, &w->handle.ch.slots[storage.index], now_ns);
    items->id = enqueue(&w->handle.ch, storage.index, storage.word, 0, items->tag, now_ns);
    w->handle.waiter.pace.streak++;
    ++*done;
    return SHMQ_OK;
}

#endif
