/* Two binary heaps of slots' indexes. heaps.h says what each holds. */
#include "channel/index/heaps.h"

enum {
    PROMOTIONS_MAX = 1024, /* in one search, however many have come due at once */
};

struct heap {
    const struct channel *ch;
    uint32_t *slots;
    _Atomic uint32_t *length;
    bool by_priority;
};

static struct heap retry_heap(const struct channel *ch)
{
    return (struct heap){ch, ch->retry_heap, &ch->shared->status.retries, ch->schedules != NULL};
}

static struct heap delay_heap(const struct channel *ch)
{
    return (struct heap){ch, ch->delay_heap, &ch->shared->status.delayed, false};
}

static int heap_damaged(void)
{
    return channel_damaged("its list of redeliveries makes no sense");
}

static bool goes_before(const struct heap *heap, uint32_t a, uint32_t b)
{
    const struct channel *ch = heap->ch;
    if (a >= ch->slot_count || b >= ch->slot_count)
        return false; /* damage, which heap_entry() reports once a search gets that far */
    if (heap->by_priority) {
        uint32_t a_priority = slot_priority(ch, a, load_relaxed(&ch->slots[a].word));
        uint32_t b_priority = slot_priority(ch, b, load_relaxed(&ch->slots[b].word));
        if (a_priority != b_priority)
            return a_priority > b_priority;
    }
    int64_t a_due_ns = load_relaxed(&ch->slots[a].due_ns);
    int64_t b_due_ns = load_relaxed(&ch->slots[b].due_ns);
    if (a_due_ns != b_due_ns)
        return a_due_ns < b_due_ns;
    return load_relaxed(&ch->slots[a].id) < load_relaxed(&ch->slots[b].id);
}

/* Put a slot in the hole at `at`, or as far above or below it as the order has it. */
static void settle(const struct heap *heap, uint32_t at, uint32_t index, uint32_t length)
{
    uint32_t *slots = heap->slots;
    for (; at > 0 && goes_before(heap, index, slots[(at - 1) / 2]); at = (at - 1) / 2)
        slots[at] = slots[(at - 1) / 2];
    for (uint32_t child = 2 * at + 1; child < length; at = child, child = 2 * at + 1) {
        if (child + 1 < length && goes_before(heap, slots[child + 1], slots[child]))
            child++;
        if (!goes_before(heap, slots[child], index))
            break;
        slots[at] = slots[child];
    }
    slots[at] = index;
}

static int heap_add(const struct heap *heap, uint32_t index)
{
    uint32_t length = load_relaxed(heap->length);
    if (length >= heap->ch->slot_count)
        return heap_damaged();
    settle(heap, length, index, length + 1);
    store_release(heap->length, length + 1);
    return SHMQ_OK;
}

static void heap_take(const struct heap *heap, uint32_t at)
{
    uint32_t length = load_relaxed(heap->length) - 1;
    if (length >= heap->ch->slot_count)
        return;
    if (at < length)
        settle(heap, at, heap->slots[length], length);
    store_release(heap->length, length);
}

/* The slot at a place in a heap, and its word. False if that is damaged. */
static bool heap_entry(const struct heap *heap, uint32_t at, uint32_t *index, uint64_t *word)
{
    const struct channel *ch = heap->ch;
    if (!heap->slots || at >= ch->slot_count || heap->slots[at] >= ch->slot_count)
        return false;
    *index = heap->slots[at] % ch->slot_count;
    *word = load_relaxed(&ch->slots[*index].word);
    return slot_in_heap(ch, *index, *word);
}

/* Nothing that was sent with a delay takes a place, nor does a redelivery in a dropping mode. */
static void count_place(const struct channel *ch, uint32_t index, uint64_t word, int change)
{
    _Atomic uint32_t *placed = &ch->shared->status.placed;
    if (ch->delay_heap && index < ch->ordinary_slots &&
        (ch->config.full_mode == SHMQ_FULL_WAIT || word_state(word) == SLOT_QUEUED))
        store_relaxed(placed, load_relaxed(placed) + (uint32_t)change);
}

static void count_delayed_memory(const struct channel *ch, uint32_t index, uint64_t word, int sign)
{
    _Atomic uint64_t *granules = &ch->shared->status.delayed_granules;
    uint64_t size = load_relaxed(&ch->slots[index].size);
    if (word_state(word) == SLOT_QUEUED && size > INLINE_BYTES)
        store_relaxed(granules, load_relaxed(granules) + (uint64_t)sign * granules_for(size));
}

int heaps_push(const struct channel *ch, uint32_t index, uint64_t word, int64_t now_ns)
{
    bool early = ch->delay_heap && load_relaxed(&ch->slots[index].due_ns) > now_ns;
    struct heap heap = early ? delay_heap(ch) : retry_heap(ch);
    count_place(ch, index, word, 1);
    if (early)
        count_delayed_memory(ch, index, word, 1);
    return heap_add(&heap, index);
}

/* Move what has come due to the retry heap, and note when the next of the rest is due. */
static int promote(const struct channel *ch, struct heap_search *search)
{
    struct heap delayed = delay_heap(ch);
    struct heap retries = retry_heap(ch);
    for (int moved = 0; load_relaxed(delayed.length); moved++) {
        uint32_t index;
        uint64_t word;
        if (!heap_entry(&delayed, 0, &index, &word))
            return heap_damaged();
        int64_t due_ns = load_relaxed(&ch->slots[index].due_ns);
        if (due_ns > search->now_ns || moved == PROMOTIONS_MAX) {
            search->due_ns = due_ns;
            break;
        }
        /* In this order, so that a look with no lock never finds both heaps empty. */
        if (heap_add(&retries, index) != SHMQ_OK)
            return SHMQ_ECORRUPT;
        heap_take(&delayed, 0);
        count_delayed_memory(ch, index, word, -1);
    }
    return SHMQ_OK;
}

/* Only the entries below one that is skipped can go before the best so far. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the heap, which is at most 26
static bool search_from(const struct heap *heap, uint32_t at, struct heap_search *search)
{
    uint32_t index;
    uint64_t word;
    if (at >= load_relaxed(heap->length))
        return true;
    if (!heap_entry(heap, at, &index, &word))
        return false;
    int64_t due_ns = load_relaxed(&heap->ch->slots[index].due_ns);
    if (due_ns > search->now_ns) {
        search->due_ns = MIN(search->due_ns, due_ns);
    } else if (search->skip_last_tries && retry_is_last_try(heap->ch, word)) {
        search->skipped++;
        return search_from(heap, 2 * at + 1, search) && search_from(heap, 2 * at + 2, search);
    } else if (!search->word || goes_before(heap, index, search->index)) {
        search->at = at;
        search->index = index;
        search->word = word;
    }
    return true;
}

int heaps_search(const struct channel *ch, struct heap_search *search)
{
    struct heap retries = retry_heap(ch);
    search->skipped = 0;
    search->due_ns = NEVER;
    search->word = 0;
    if (promote(ch, search) != SHMQ_OK || !search_from(&retries, 0, search))
        return heap_damaged();
    return search->word ? SHMQ_OK : BLOCKED;
}

void heaps_remove(const struct channel *ch, const struct heap_search *found)
{
    struct heap retries = retry_heap(ch);
    heap_take(&retries, found->at);
    count_place(ch, found->index, found->word, -1);
}

void heaps_clear(const struct channel *ch)
{
    struct status *status = &ch->shared->status;
    store_release(&status->retries, 0);
    store_release(&status->delayed, 0);
    store_release(&status->placed, 0);
    store_release(&status->delayed_granules, 0);
}

static bool is_too_long(const struct heap *heap)
{
    uint32_t length = load_relaxed(heap->length);
    return length && !heap_entry(heap, length - 1, &(uint32_t){0}, &(uint64_t){0});
}

bool heaps_are_too_long(const struct channel *ch)
{
    struct heap retries = retry_heap(ch);
    struct heap delayed = delay_heap(ch);
    return is_too_long(&retries) || is_too_long(&delayed) ||
           load_relaxed(ch->placed) >
               (uint64_t)load_relaxed(retries.length) + load_relaxed(delayed.length);
}
