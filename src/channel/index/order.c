/* Rebuilding and checking the order ring. */
#include "channel/index/order.h"

void order_rebuild(const struct channel *ch, struct slot_list *queued)
{
    struct writer_side *writers = &ch->shared->writers;
    uint64_t head = load_relaxed(&ch->shared->readers.head);
    sort_by_key(queued->slots, queued->count);
    for (size_t i = 0; i < queued->count; i++)
        order_fill(ch, head + i, queued->slots[i].slot);
    for (size_t i = queued->count; i <= ch->ring_mask; i++)
        order_empty(ch, head + i);
    store_relaxed(&writers->tail, head + queued->count);
    writers->head_seen = head;
}

bool order_length_is_wrong(const struct channel *ch, uint64_t head)
{
    uint64_t tail = load_acquire(&ch->shared->writers.tail);
    return tail - head > ch->slot_count || order_filled(ch, head) != (tail != head) ||
           (tail != head && !order_filled(ch, tail - 1));
}
