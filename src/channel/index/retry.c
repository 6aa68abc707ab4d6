/* The retry heap: a binary heap of slots' indexes. */
#include "channel/index/retry.h"

static bool goes_before(const struct channel *ch, uint32_t a, uint32_t b)
{
    if (a >= ch->slot_count || b >= ch->slot_count)
        return false; /* damage, which retry_peek() reports when it reaches the top */
    int64_t a_due_ns = load_relaxed(&ch->slots[a].due_ns);
    int64_t b_due_ns = load_relaxed(&ch->slots[b].due_ns);
    if (a_due_ns != b_due_ns)
        return a_due_ns < b_due_ns;
    return load_relaxed(&ch->slots[a].id) < load_relaxed(&ch->slots[b].id);
}

static int heap_damaged(void)
{
    return channel_damaged("its list of redeliveries makes no sense");
}

int retry_push(const struct channel *ch, uint32_t index)
{
    uint32_t *heap = ch->retry_heap;
    uint32_t length = load_relaxed(&ch->shared->status.retries);
    if (length >= ch->slot_count)
        return heap_damaged();

    uint32_t at = length;
    for (; at > 0 && goes_before(ch, index, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = index;
    store_release(&ch->shared->status.retries, length + 1);
    return SHMQ_OK;
}

int retry_peek(const struct channel *ch, uint32_t *index)
{
    uint32_t top = ch->retry_heap[0];
    if (load_relaxed(&ch->shared->status.retries) > ch->slot_count || top >= ch->slot_count ||
        word_state(load_relaxed(&ch->slots[top].word)) != SLOT_RETRY)
        return heap_damaged();
    *index = top;
    return SHMQ_OK;
}

void retry_pop(const struct channel *ch)
{
    uint32_t *heap = ch->retry_heap;
    uint32_t length = load_relaxed(&ch->shared->status.retries) - 1;
    if (length >= ch->slot_count)
        return;

    uint32_t last = heap[length];
    uint32_t at = 0;
    for (uint32_t child = 1; child < length; at = child, child = 2 * at + 1) {
        if (child + 1 < length && goes_before(ch, heap[child + 1], heap[child]))
            child++;
        if (!goes_before(ch, heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    store_release(&ch->shared->status.retries, length);
}

bool retry_heap_is_too_long(const struct channel *ch)
{
    uint32_t retries = load_relaxed(&ch->shared->status.retries);
    if (retries == 0 || retries > ch->slot_count)
        return retries;
    uint32_t last = ch->retry_heap[retries - 1];
    return last >= ch->slot_count || word_state(load_relaxed(&ch->slots[last].word)) != SLOT_RETRY;
}
