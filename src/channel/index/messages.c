/* Walks over the ring, the heaps, the marks and the index of dead letters. */
#include "channel/index/messages.h"

#include "channel/index/queue.h"

static uint32_t slot_at(const struct channel *ch, uint64_t position)
{
    return entry_slot(load_acquire(order_entry(ch, position))) % ch->slot_count;
}

static bool visit_ring(const struct channel *ch, uint64_t last_id, message_visitor *visit,
                       void *context)
{
    uint64_t head = load_relaxed(&ch->shared->readers.head);
    uint64_t tail = load_acquire(&ch->shared->writers.tail);
    /* The ring is in the order of ids, so halving finds how many are at or below last_id. */
    uint64_t low = 0;
    for (uint64_t high = tail > head ? MIN(tail - head, ch->slot_count) : 0; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (load_relaxed(&ch->slots[slot_at(ch, head + middle)].id) <= last_id)
            low = middle + 1;
        else
            high = middle;
    }
    while (low > 0)
        if (visit(context, slot_at(ch, head + --low)))
            return true;
    return false;
}

static bool visit_heap(const struct channel *ch, const uint32_t *heap, uint32_t length,
                       message_visitor *visit, void *context)
{
    for (uint32_t at = heap ? MIN(length, ch->slot_count) : 0; at > 0; at--)
        if (visit(context, heap[at - 1] % ch->slot_count))
            return true;
    return false;
}

bool visit_unfinished(const struct channel *ch, uint64_t last_id, message_visitor *visit,
                      void *context)
{
    const struct status *status = &ch->shared->status;
    if (visit_ring(ch, last_id, visit, context) ||
        visit_heap(ch, ch->delay_heap, load_relaxed(&status->delayed), visit, context) ||
        visit_heap(ch, ch->retry_heap, load_relaxed(&status->retries), visit, context))
        return true;
    for (uint32_t owner = 0, used = participants_used(&ch->table); owner < used; owner++) {
        if (!load_relaxed(&ch->participants[owner].holding))
            continue;
        FOR_EACH_MARK (index, ch, owner)
            if (visit(context, index))
                return true;
    }
    return false;
}

void dead_index_add(const struct channel *ch, uint32_t index)
{
    if (ch->dead_index)
        store_release(&ch->dead_index[index / 64],
                      load_relaxed(&ch->dead_index[index / 64]) | mark_bit(index));
}

/* Nobody clears a bit as a dead letter goes, so this does once it finds one gone. */
void visit_dead_letters(const struct channel *ch, message_visitor *visit, void *context)
{
    for (uint32_t group = 0; group < howmany(ch->slot_count, 64); group++) {
        uint64_t listed = ch->dead_index ? load_relaxed(&ch->dead_index[group]) : UINT64_MAX;
        uint64_t dead = 0;
        for (uint64_t left = listed; left; left &= left - 1) {
            uint32_t index = group * 64 + (uint32_t)__builtin_ctzll(left);
            if (index >= ch->slot_count ||
                word_state(load_relaxed(&ch->slots[index].word)) != SLOT_DEAD)
                continue;
            dead |= mark_bit(index);
            if (visit(context, index))
                return;
        }
        if (ch->dead_index && dead != listed)
            store_relaxed(&ch->dead_index[group], dead);
    }
}
