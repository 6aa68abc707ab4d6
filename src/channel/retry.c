/* What becomes of a message whose lease ends badly, and the heap in which it waits. */
#include "channel/retry.h"

#include "channel/totals.h"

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

bool retry_is_fatal(const struct channel *ch, uint64_t word, const struct comeback *comeback)
{
    bool spent = ch->config.max_deliveries && word_deliveries(word) >= ch->config.max_deliveries;
    switch (comeback->verdict) {
    case VERDICT_HOPELESS:
        return true;
    case VERDICT_NACKED:
        return spent;
    case VERDICT_CRASHED:
    case VERDICT_EXPIRED:
        return spent && comeback->alone; /* in company, any of the others may be the poison */
    default:
        return false;
    }
}

static unsigned flags_after(uint64_t word, enum verdict verdict)
{
    switch (verdict) {
    case VERDICT_RELEASED:
        return word & FLAG_SUSPECT;
    case VERDICT_REVOKED:
        return (word & FLAG_SUSPECT) | FLAG_REVOKED;
    case VERDICT_CRASHED:
        return FLAG_SUSPECT | FLAG_HOLDER_CRASHED;
    case VERDICT_EXPIRED:
        return FLAG_SUSPECT | FLAG_REVOKED;
    default:
        return 0;
    }
}

int retry_return(const struct channel *ch, uint32_t index, uint64_t word,
                 const struct comeback *comeback)
{
    struct slot *slot = &ch->slots[index];
    bool fatal = retry_is_fatal(ch, word, comeback);
    uint64_t after = word_next(word, fatal ? SLOT_DEAD : SLOT_RETRY,
                               flags_after(word, comeback->verdict), 0, word_deliveries(word));

    /* A live holder may ack at any moment. These two then land on a slot that has no use for them,
     * since it cannot be leased again while we have the lock. */
    if (comeback->note)
        note_write(ch, index, word, comeback->note);
    store_relaxed(&slot->due_ns, comeback->due_ns);

    /* COMMIT. Death after it leaves the heap short of a message, which repair puts in. */
    if (!change_counted(ch, &slot->word, word, after,
                        comeback->verdict == VERDICT_EXPIRED ? TOTAL_EXPIRED : TOTAL_NONE))
        return SHMQ_ESTALE;
    return fatal ? SHMQ_OK : retry_push(ch, index);
}
