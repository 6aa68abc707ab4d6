/*
 * Repair after a process died holding a lock.
 *
 * It reads the slots' words and writes only what is derived from them, so it does not matter what
 * the dead process was doing, and dying here is no worse. Holders may ack or unreserve meanwhile;
 * that only leaves an extent for the rover to find, as it always does.
 */
#include "channel/repair.h"

#include "channel/arena.h"
#include "channel/end.h"
#include "channel/order.h"
#include "channel/retry.h"
#include "channel/totals.h"

#include <stdlib.h>

struct slot_list {
    struct keyed_slot *slots;
    size_t count;
};

static int by_key(const void *a, const void *b)
{
    uint64_t a_key = ((const struct keyed_slot *)a)->key;
    uint64_t b_key = ((const struct keyed_slot *)b)->key;
    return (a_key > b_key) - (a_key < b_key);
}

static void reverse(struct keyed_slot *first, struct keyed_slot *end)
{
    while (end - first > 1) {
        struct keyed_slot swapped = *first;
        *first++ = *--end;
        *end = swapped;
    }
}

/* The length of the ascending run that starts the list. */
static size_t run_length(const struct keyed_slot *slots, size_t count)
{
    size_t length = count > 0;
    while (length < count && slots[length - 1].key <= slots[length].key)
        length++;
    return length;
}

/* Slots and memory are handed out in a circle, so a rotation is most often all that it takes. */
void sort_by_key(struct keyed_slot *slots, size_t count)
{
    size_t run = run_length(slots, count);
    if (run == count)
        return;
    reverse(slots, slots + run);
    reverse(slots + run, slots + count);
    reverse(slots, slots + count);
    if (run_length(slots, count) < count)
        qsort(slots, count, sizeof *slots, by_key);
}

static void add(struct slot_list *list, uint64_t key, uint32_t slot)
{
    list->slots[list->count++] = (struct keyed_slot){key, slot};
}

/* One pass over the slots: list the queued ones and the extents, and refill the retry heap. */
static int survey(const struct channel *ch, struct slot_list *queued, struct slot_list *extents)
{
    store_release(&ch->shared->status.retries, 0);
    uint32_t oldest = ch->shared->writers.slot_cursor %= ch->slot_count;
    for (uint32_t step = 0; step < ch->slot_count; step++) {
        uint32_t index = (oldest + step) % ch->slot_count;
        struct slot *slot = &ch->slots[index];
        uint64_t word = load_acquire(&slot->word);
        if (word_state(word) == SLOT_FREE && slot_reusable(ch, index))
            continue;
        if (word_state(word) != SLOT_FREE && slot_damaged(ch, index, word))
            return channel_damaged("a slot makes no sense");

        uint32_t extent = load_relaxed(&slot->extent);
        if (extent != NO_EXTENT)
            add(extents, extent, index);
        if (word_state(word) == SLOT_QUEUED)
            add(queued, load_relaxed(&slot->id), index);
        if (word_state(word) == SLOT_RETRY && retry_push(ch, index) != SHMQ_OK)
            return SHMQ_ECORRUPT;
    }
    return SHMQ_OK;
}

static void rebuild_order(const struct channel *ch, struct slot_list *queued)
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

static int rebuild_arena(const struct channel *ch, struct slot_list *extents)
{
    sort_by_key(extents->slots, extents->count);
    arena_clear(ch);
    for (size_t i = 0; i < extents->count; i++) {
        struct keyed_slot extent = extents->slots[i];
        uint32_t granules = (uint32_t)granules_for(load_relaxed(&ch->slots[extent.slot].size));
        if (!arena_append(ch, extent.slot, (uint32_t)extent.key, granules))
            return channel_damaged("two payloads overlap");
    }
    return SHMQ_OK;
}

/* A writer that died just after its commit has not counted it. Nobody can have taken that message,
 * which goes into the ring only once it is counted. */
static void count_last_commit(const struct channel *ch)
{
    struct writer_side *writers = &ch->shared->writers;
    const struct slot *slot = &ch->slots[load_relaxed(&writers->committing) % ch->slot_count];
    uint64_t next_id = load_relaxed(&writers->admitted) + 1;
    if (word_state(load_relaxed(&slot->word)) == SLOT_QUEUED && load_relaxed(&slot->id) == next_id)
        store_release(&writers->admitted, next_id);
}

void repair_begin(const struct channel *ch)
{
    store_release(&ch->shared->writers.lock.dirty, 1);
    store_release(&ch->shared->readers.lock.dirty, 1);
    totals_settle(ch);
    count_last_commit(ch);
}

int repair(const struct channel *ch)
{
    repair_begin(ch);
    struct keyed_slot *scratch = malloc(2 * (size_t)ch->slot_count * sizeof *scratch);
    if (!scratch)
        return error_from_errno("repairing it");
    struct slot_list queued = {scratch, 0};
    struct slot_list extents = {scratch + ch->slot_count, 0};

    int rc = survey(ch, &queued, &extents);
    if (rc == SHMQ_OK) {
        rebuild_order(ch, &queued);
        rc = rebuild_arena(ch, &extents);
    }
    free(scratch);
    if (rc != SHMQ_OK)
        return rc;

    end_if_writers_finished(ch);
    channel_wake_all(ch); /* the dead process may have owed a wake-up */
    store_release(&ch->shared->readers.lock.dirty, 0);
    store_release(&ch->shared->writers.lock.dirty, 0);
    return SHMQ_OK;
}
