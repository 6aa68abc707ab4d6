/* Sends that copy: one message or a batch. */
#include "channel/api/admission.h"
#include "channel/api/reserve.h"
#include "channel/api/storage.h"

#include <string.h>

enum {
    COPY_UNDER_LOCK_BYTES = 8192, /* a larger copy would keep the other writers out too long */
    SENDS_PER_LOCK = 256,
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

/* Under the writers' lock: whether a later item of a batch can be put there and then. */
HOT_INLINE bool fits_at_once(shmq_writer *w, const shmq_item *item, struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    struct want want = want_for(item);
    want.glance = true;
    return check_item(ch, item) == SHMQ_OK && copies_under_lock(ch, item) &&
           room_find(w, want, wait) == SHMQ_OK;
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
                               .slot_count = whole->slot_count,
                               .ring_mask = whole->ring_mask};
    const size_t size_most = MIN(whole->config.max_size, INLINE_BYTES);
    const uint64_t sender = w->sender;
    const uint32_t first = ch.shared->writers.slot_cursor;
    if (unlikely(first >= ch.slot_count))
        return 0;
    count = MIN(count, ch.slot_count - first);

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
        item->id = enqueue(&ch, index, word, item->tag, now_ns);
    }
    ch.shared->writers.slot_cursor = first + done < ch.slot_count ? first + (uint32_t)done : 0;
    w->handle.waiter.pace.streak += (uint32_t)done;
    return done;
}

/* Under the writers' lock, with room found for items[0]: put one or more, and add to *done. */
static int put(shmq_writer *w, shmq_item *items, size_t count, size_t *done, int64_t now_ns)
{
    if (items->size <= INLINE_BYTES) {
        size_t small =
            put_small(w, items, MIN(count, MAX(places_in_sight(&w->handle.ch), 1)), now_ns);
        *done += small;
        return small ? SHMQ_OK : channel_damaged("its record of free memory makes no sense");
    }

    struct storage storage;
    int rc = storage_take(w, items->size, &storage);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    memcpy(storage.bytes, items->data, items->size);
    items->id = enqueue(&w->handle.ch, storage.index, storage.word, items->tag, now_ns);
    w->handle.waiter.pace.streak++;
    ++*done;
    return SHMQ_OK;
}

/* Send items[0], and under the same lock as many after it as need no waiting. Adds to *sent. */
HOT_INLINE int send_some(shmq_writer *w, shmq_item *items, size_t count, size_t *sent,
                         struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    int rc = check_item(ch, items);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    rc = likely(copies_under_lock(ch, items)) ? room_acquire(w, want_for(items), wait)
                                              : send_by_reservation(w, items, wait);
    if (unlikely(rc == REFUSED)) {
        items->id = 0;
        drop_incoming(w, items->data, items->size, items->tag);
    } else if (unlikely(rc != SHMQ_OK)) {
        return rc;
    }
    if (unlikely(rc == REFUSED || !copies_under_lock(ch, items))) {
        ++*sent;
        return SHMQ_OK;
    }

    size_t done = 0;
    count = MIN(count, SENDS_PER_LOCK);
    do
        rc = put(w, &items[done], count - done, &done, wait->now_ns);
    while (rc == SHMQ_OK && done < count && fits_at_once(w, &items[done], wait));
    unlock_side(ch, WRITERS);
    cond_signal(&ch->shared->message);
    *sent += done;
    return rc;
}

__attribute__((noinline)) static int send_items(shmq_writer *w, shmq_item *items, size_t count,
                                                size_t *sent, int64_t timeout_ns)
{
    struct handle *h = writer_handle(w);
    int rc = handle_check(h);
    if (likely(rc == SHMQ_OK)) {
        struct wait wait;
        rc = handle_begin(h, &wait, timeout_ns);
        while (rc == SHMQ_OK && *sent < count) {
            rc = send_some(w, items + *sent, count - *sent, sent, &wait);
            if (count > 1)
                wait_again(&h->waiter, &wait, rc);
        }
        wait_end(&h->waiter, &wait, rc);
    }
    return error_context(rc, "send to", handle_name(h));
}

/* The common case of send_items(), and nothing else: one small message, and room in plain sight. */
HOT_INLINE bool send_at_once(shmq_writer *w, shmq_item item)
{
    const struct channel *ch = &w->handle.ch;
    int64_t now_ns;
    if (unlikely(item.size > INLINE_BYTES || !begin_at_once(&w->handle, WRITERS, &now_ns)))
        return false;
    bool sent =
        likely(!channel_completed(ch) && places_in_sight(ch)) && put_small(w, &item, 1, now_ns);
    unlock_side(ch, WRITERS);
    if (likely(sent))
        cond_signal(&ch->shared->message);
    return sent;
}

HOT_INLINE int send_one(shmq_writer *w, const void *data, size_t size, uint64_t tag,
                        int64_t timeout_ns)
{
    if (likely(w && send_at_once(w, (shmq_item){data, size, tag, 0})))
        return SHMQ_OK;
    size_t sent = 0;
    return send_items(w, &(shmq_item){data, size, tag, 0}, 1, &sent, timeout_ns);
}

int shmq_send_tagged(shmq_writer *w, const void *data, size_t size, uint64_t tag,
                     int64_t timeout_ns)
{
    return send_one(w, data, size, tag, timeout_ns);
}

int shmq_send(shmq_writer *w, const void *data, size_t size, int64_t timeout_ns)
{
    return send_one(w, data, size, 0, timeout_ns);
}

int shmq_send_batch(shmq_writer *w, shmq_item *items, size_t count, size_t *sent,
                    int64_t timeout_ns)
{
    size_t done = 0;
    int rc = items || !count ? send_items(w, items, count, &done, timeout_ns)
                             : error_set(SHMQ_EINVAL, "cannot send a batch: items is NULL");
    if (sent)
        *sent = done;
    return rc;
}
