/*
 * Counted changes.
 *
 * The intent is written first, then the word, then the total, and the intent is cleared. After a
 * death, the word tells whether the change was made: only the dead process could have changed it
 * again without first taking a lock that the death has left dirty. The intent holds the total's new
 * value, not a step, so settling it twice does no harm.
 */
#include "channel/state/totals.h"

bool change_counted(const struct channel *ch, _Atomic uint64_t *word, uint64_t before,
                    uint64_t after, enum total total)
{
    ASSERT_LOCKED(READERS);
    if (total == TOTAL_NONE)
        return atomic_compare_exchange_strong(word, &before, after);

    struct reader_side *readers = &ch->shared->readers;
    uint64_t value = load_relaxed(&readers->totals[total]) + 1;
    store_release(&readers->intent.offset, (uint64_t)((char *)word - (char *)ch->shared));
    store_release(&readers->intent.after, after);
    store_release(&readers->intent.value, value);
    store_release(&readers->intent.total, total);

    bool changed = atomic_compare_exchange_strong(word, &before, after);
    if (changed)
        store_release(&readers->totals[total], value);
    store_release(&readers->intent.total, TOTAL_NONE);
    return changed;
}

uint64_t total_read(const struct channel *ch, enum total total)
{
    const struct reader_side *readers = &ch->shared->readers;
    uint64_t value = load_acquire(&readers->totals[total]);
    if (load_acquire(&readers->intent.total) != total ||
        load_acquire(&readers->intent.value) != value + 1)
        return value;

    uint64_t offset = load_acquire(&readers->intent.offset);
    if (offset % sizeof(uint64_t) || offset >= ch->segment.bytes)
        return value;
    const _Atomic uint64_t *word = (const _Atomic uint64_t *)ch->shared + offset / sizeof(uint64_t);
    return value + (load_acquire(word) == load_acquire(&readers->intent.after));
}

void totals_settle(const struct channel *ch)
{
    ASSERT_LOCKED(BOTH);
    struct reader_side *readers = &ch->shared->readers;
    uint64_t total = load_relaxed(&readers->intent.total);
    if (total != TOTAL_NONE && total < TOTALS)
        store_release(&readers->totals[total], total_read(ch, (enum total)total));
    store_release(&readers->intent.total, TOTAL_NONE);
}
