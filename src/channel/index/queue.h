/* Questions about the queue as a whole. They are exact under the readers' lock, and hints without.
 */
#ifndef SHMQ_CHANNEL_INDEX_QUEUE_H
#define SHMQ_CHANNEL_INDEX_QUEUE_H

#include "channel/index/heaps.h"
#include "channel/index/order.h"
#include "channel/state/marks.h"

static inline bool anything_queued(const struct channel *ch)
{
    return order_filled(ch, load_relaxed(&ch->shared->readers.head)) || heaps_hold_any(ch);
}

/* Whether the slot, whose word it gives, is leased to this participant. */
static inline bool leased_to(const struct channel *ch, uint32_t index, uint32_t owner,
                             uint64_t *word)
{
    *word = load_acquire(&ch->slots[index].word);
    return word_state(*word) == SLOT_LEASED && word_owner(*word) == owner;
}

/* Only under the readers' lock. */
static inline bool anything_leased(const struct channel *ch)
{
    uint64_t word;
    for (uint32_t owner = 0, used = participants_used(&ch->table); owner < used; owner++) {
        const struct channel_participant *reader = &ch->participants[owner];
        if (!load_relaxed(&reader->holding) ||
            participant_role(load_relaxed(&reader->word)) != SHMQ_ROLE_READER)
            continue;
        marks_check_hint(ch, owner);
        FOR_EACH_MARK (index, ch, owner)
            if (leased_to(ch, index, owner, &word))
                return true;
    }
    return false;
}

/* With no lock: how many messages count against the capacity. */
static inline uint64_t queue_length(const struct channel *ch)
{
    /* A reader may take a message before its writer has moved the tail past it. */
    uint64_t head = load_acquire(&ch->shared->readers.head);
    uint64_t tail = load_acquire(&ch->shared->writers.tail);
    return (tail > head ? tail - head : 0) + load_relaxed(ch->placed);
}

/* A slot that could be leased, and the word that it was seen with. */
struct pick {
    uint32_t index;
    uint64_t word;
};

/* Under the readers' lock: the head of the ring. SHMQ_OK, BLOCKED or SHMQ_ECORRUPT. */
static inline int order_first(const struct channel *ch, struct pick *pick, uint64_t *entry)
{
    uint64_t head = load_relaxed(&ch->shared->readers.head);
    *entry = load_acquire(order_entry(ch, head));
    if (!entry_is_for(*entry, head))
        return BLOCKED;
    pick->index = entry_slot(*entry);
    if (pick->index >= ch->slot_count)
        return channel_damaged("its order ring makes no sense");
    pick->word = load_relaxed(&ch->slots[pick->index].word);
    if (!word_is_queued(pick->word))
        return channel_damaged("its order ring names a slot that is not queued");
    return SHMQ_OK;
}

static inline void order_drop_first(const struct channel *ch)
{
    store_release(&ch->shared->readers.head, load_relaxed(&ch->shared->readers.head) + 1);
}

/* At capacity 0 there is no ring, and each writer's record names its offer. Find the oldest. */
static inline bool offer_find(const struct channel *ch, struct pick *pick)
{
    int64_t oldest_ns = NEVER;
    for (uint32_t owner = 0, used = participants_used(&ch->table); owner < used; owner++) {
        uint32_t index = load_relaxed(&ch->participants[owner].offer) % ch->slot_count;
        uint64_t word = load_acquire(&ch->slots[index].word);
        int64_t sent_ns = load_relaxed(&ch->slots[index].sent_ns);
        if (word_state(word) == SLOT_OFFERED && sent_ns < oldest_ns) {
            oldest_ns = sent_ns;
            *pick = (struct pick){index, word};
        }
    }
    return oldest_ns != NEVER;
}

static inline bool wants_offer(const struct channel *ch, uint32_t owner)
{
    return load_relaxed(&ch->participants[owner].waiting) == SHMQ_WAITING_MESSAGE;
}

#endif
