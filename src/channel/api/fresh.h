/* Leasing messages from the order ring: the inner loop of every receive. */
#ifndef SHMQ_CHANNEL_API_FRESH_H
#define SHMQ_CHANNEL_API_FRESH_H

#include "channel/api/reader.h"
#include "channel/state/transitions.h"

enum {
    READ_AHEAD = 8, /* how many messages ahead a reader asks for cache lines */
};

/* See whether the writer is well ahead. If not, cut a batch down to what is there now, for one that
 * took each message as it came would fight the writer for every line. */
HOT_INLINE size_t keep_distance(struct handle *h, uint64_t head, size_t max)
{
    const struct channel *ch = &h->ch;
    if (max == 1 && (head % ENTRIES_PER_LINE || h->waiter.pace.streak < STREAK_STREAMING))
        return max;
    uint64_t far = head + max + CLOSE_MESSAGES;
    if (order_filled(ch, far)) {
        for (size_t ahead = 0; ahead < max && ahead < CLOSE_MESSAGES; ahead += ENTRIES_PER_LINE)
            __builtin_prefetch(order_entry(ch, far + ahead + ENTRIES_PER_LINE));
        return max;
    }
    pace_too_close(&h->waiter.pace);
    if (max == 1 || !order_filled(ch, head + 1))
        return 1;
    uint64_t there = load_relaxed(&ch->shared->writers.tail) - head;
    return there && there < max ? there : max;
}

/*
 * Under the readers' lock: lease up to max messages, and return how many. It stops at anything
 * unusual, and leaves the explaining to its caller.
 */
HOT_INLINE size_t lease_fresh(struct handle *h, shmq_msg *msgs, size_t max, int64_t now_ns)
{
    const struct channel *ch = &h->ch;
    uint64_t head = load_relaxed(&ch->shared->readers.head);
    if (!order_filled(ch, head))
        return 0;
    max = keep_distance(h, head, max);

    /* In locals, or each store to shared memory would have them read again. */
    _Atomic uint64_t *const ring = ch->ring;
    _Atomic uint64_t *const marks = h->owner.marks;
    struct slot *const slots = ch->slots;
    const uint64_t mask = ch->ring_mask;
    const uint32_t slot_count = ch->slot_count;
    const uint64_t to_leased = word_leased(SLOT_QUEUED, h->owner.index) - SLOT_QUEUED;
    const int64_t due_ns = lease_end_ns(ch);
    store_relaxed(&h->owner.self->holding, h->owner.holding + 1);

    size_t count = 0;
    for (; count < max; count++, head++) {
        uint64_t entry = load_acquire(&ring[head & mask]); /* pairs with order_fill() */
        uint32_t index = entry_slot(entry);
        if (unlikely(!entry_is_for(entry, head) || index >= slot_count))
            break;
        struct slot *slot = &slots[index];
        __builtin_prefetch(slot->payload);
        uint64_t later = load_relaxed(&ring[(head + READ_AHEAD) & mask]);
        if (likely(entry_is_for(later, head + READ_AHEAD) && entry_slot(later) < slot_count)) {
            cpu_prefetch_for_write(&slots[entry_slot(later)]);
            __builtin_prefetch(slots[entry_slot(later)].payload);
            if (head % ENTRIES_PER_LINE == 0)
                store_relaxed(&ring[head & mask], entry); /* as cpu_take_line() */
        }

        uint64_t word = load_relaxed(&slot->word);
        shmq_msg *msg = &msgs[count];
        if (unlikely(!word_is_fresh(word) || !slot_message(ch, index, word + to_leased, msg)))
            break;
        store_relaxed(&slot->leased_ns, latency_leasing(ch, slot, index, word, now_ns));
        store_relaxed(&slot->due_ns, due_ns);
        owner_cover(&h->owner, index, !h->owner.holding && !count);
        store_relaxed(&marks[index / 64], load_relaxed(&marks[index / 64]) | mark_bit(index));
        slot_lease(slot, word, word + to_leased);
    }
    h->owner.holding += (uint32_t)count;
    store_relaxed(&h->owner.self->holding, h->owner.holding);
    store_release(&ch->shared->readers.head, head);
    return count;
}

#endif
