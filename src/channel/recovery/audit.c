/*
 * Auditing.
 *
 * A send or a receive checks what it reads, but cannot miss what is no longer there: a damaged
 * cursor just looks like an empty or a full queue. So sleepers, which have the time, compare a few
 * slots with the derived data. With no lock the comparison may be misled by traffic, so it is made
 * again under both, where it is exact.
 */
#include "channel/recovery/audit.h"

#include "channel/index/heaps.h"
#include "channel/index/order.h"
#include "channel/recovery/check.h"
#include "channel/recovery/locks.h"
#include "channel/recovery/repair.h"

enum {
    LATEST_SLOTS = 1 << 16, /* under a millisecond's work */
};

/* A lease that its holder does not count would not hold up the end. */
static bool lease_is_uncounted(const struct channel *ch, uint32_t index, uint64_t word)
{
    const struct channel_participant *owner =
        &ch->participants[word_owner(word) % ch->config.max_participants];
    return !load_acquire(&owner->holding) && slot_unchanged(&ch->slots[index], word);
}

static bool finds_fault(const struct channel *ch, uint32_t first, uint32_t count)
{
    uint64_t head = load_acquire(&ch->shared->readers.head);
    uint64_t entry = load_acquire(order_entry(ch, head));
    bool has_heap = heaps_hold_any(ch);
    bool filled = entry_is_for(entry, head) && entry_slot(entry) < ch->slot_count;
    if (order_length_is_wrong(ch, head) ||
        (filled && !word_is_queued(load_acquire(&ch->slots[entry_slot(entry)].word))))
        return true;

    /* The ring is in the order of ids, so a queued message before its first is not in it. */
    uint64_t first_id = filled ? load_relaxed(&ch->slots[entry_slot(entry)].id) : UINT64_MAX;
    for (uint32_t index = first; count > 0; count--, index++) {
        if (index >= ch->slot_count)
            index = 0;
        uint64_t word = load_acquire(&ch->slots[index].word);
        enum slot_state state = word_state(word);
        if (state == SLOT_FREE)
            continue;
        bool in_heap = slot_in_heap(ch, index, word);
        if ((state == SLOT_QUEUED && !in_heap &&
             (!filled || load_relaxed(&ch->slots[index].id) < first_id)) ||
            (in_heap && !has_heap) ||
            (state == SLOT_LEASED && lease_is_uncounted(ch, index, word)) ||
            slot_damaged(ch, index, word))
            return true;
    }
    return false;
}

bool audit(const struct channel *ch, uint32_t first, uint32_t count)
{
    count = MIN(count, ch->slot_count);
    first %= ch->slot_count;
    struct deadline briefly = {.timeout_ns = SHMQ_NOWAIT};
    bool has_heap = heaps_hold_any(ch) || load_relaxed(ch->placed);
    if (!(has_heap || finds_fault(ch, first, count)) || lock_both(ch, &briefly) != SHMQ_OK)
        return false;
    bool faulty = heaps_are_too_long(ch) || finds_fault(ch, first, count);
    if (faulty && repair(ch) == SHMQ_OK)
        recovery_check_locked(ch);
    unlock_both(ch);
    return faulty;
}

bool audit_latest(const struct channel *ch)
{
    uint32_t count = MIN(ch->slot_count, LATEST_SLOTS);
    /* After completion no writer moves the cursor. */
    return audit(ch, ch->shared->writers.slot_cursor + ch->slot_count - count, count);
}
