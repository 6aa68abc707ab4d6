/*
 * The messages that wait outside the order ring: redeliveries, and those sent with a delay or a
 * priority. All of these are called under the readers' lock.
 *
 * Readers take from the retry heap: the highest priority first, then the earliest due, then the
 * lowest id. A message that is not yet due waits in the delay heap, and moves over once it is.
 * Format 1 has no delay heap and no priorities, so there such messages simply sort last.
 */
#ifndef SHMQ_CHANNEL_INDEX_HEAPS_H
#define SHMQ_CHANNEL_INDEX_HEAPS_H

#include "channel/state/slot.h"

/* Whether the heaps hold anything. With no lock, it is a hint. */
HOT_INLINE bool heaps_hold_any(const struct channel *ch)
{
    /* This one first: a message that comes due enters the retry heap before it leaves the other. */
    uint32_t delayed = load_acquire(&ch->shared->status.delayed);
    return delayed | load_relaxed(&ch->shared->status.retries);
}

/* Whether a RETRY message has used up its deliveries in company, and must now be tried alone. */
static inline bool retry_is_last_try(const struct channel *ch, uint64_t word)
{
    return (word & FLAG_SUSPECT) && ch->config.max_deliveries &&
           word_deliveries(word) >= ch->config.max_deliveries;
}

/* Add a slot whose word has just become `word`, and whose due_ns is set. */
int heaps_push(const struct channel *ch, uint32_t index, uint64_t word, int64_t now_ns);

/* When the first message is due: NEVER if there is none, and 0 if a heap is damaged. */
HOT_INLINE int64_t heaps_first_due_ns(const struct channel *ch)
{
    if (likely(!heaps_hold_any(ch)))
        return NEVER;
    const uint32_t *heap =
        load_relaxed(&ch->shared->status.retries) ? ch->retry_heap : ch->delay_heap;
    uint32_t top = heap ? heap[0] : UINT32_MAX;
    return top < ch->slot_count ? load_relaxed(&ch->slots[top].due_ns) : 0;
}

struct heap_search {
    int64_t now_ns;
    bool skip_last_tries;
    /* The rest is set by the search. */
    uint32_t skipped; /* last tries that were due */
    int64_t due_ns;   /* if none was found, when another is due, or NEVER */
    uint32_t at, index;
    uint64_t word;
};

/* Find the first message that is due. Returns SHMQ_OK, BLOCKED or SHMQ_ECORRUPT. */
int heaps_search(const struct channel *ch, struct heap_search *search);

/* Take out what a search has just found. */
void heaps_remove(const struct channel *ch, const struct heap_search *found);

/* For repair, which then pushes each message again. */
void heaps_clear(const struct channel *ch);

/* Whether the lengths take in slots that are not there. */
bool heaps_are_too_long(const struct channel *ch);

#endif
