/*
 * Repair after a process died holding a lock.
 *
 * It reads the slots' words and writes only what is derived from them, so it does not matter what
 * the dead process was doing, and dying here is no worse. Holders may ack or unreserve meanwhile;
 * that only leaves an extent for the rover to find, as it always does.
 */
#include "channel/recovery/repair.h"

#include "channel/index/arena.h"
#include "channel/index/heaps.h"
#include "channel/index/order.h"
#include "channel/state/end.h"
#include "channel/state/provenance.h"
#include "channel/state/transitions.h"

#include <stdlib.h>

/* One pass over the slots: list the queued ones and the extents, and refill the heaps. */
static int survey(const struct channel *ch, struct slot_list *queued, struct slot_list *extents)
{
    heaps_clear(ch);
    int64_t now_ns = clock_now_ns();
    uint32_t oldest = ch->shared->writers.slot_cursor %= ch->ordinary_slots;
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
            slot_list_add(extents, extent, index);
        bool in_heap = slot_in_heap(ch, index, word);
        if (word_state(word) == SLOT_QUEUED && !in_heap)
            slot_list_add(queued, load_relaxed(&slot->id), index);
        if (in_heap && heaps_push(ch, index, word, now_ns) != SHMQ_OK)
            return SHMQ_ECORRUPT;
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
    provenance_settle(ch);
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
        order_rebuild(ch, &queued);
        rc = arena_rebuild(ch, &extents);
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
