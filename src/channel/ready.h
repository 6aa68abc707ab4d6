/* Questions about the queue as a whole. They are exact under the readers' lock, and hints without.
 */
#ifndef SHMQ_CHANNEL_READY_H
#define SHMQ_CHANNEL_READY_H

#include "channel/order.h"
#include "channel/row.h"
#include "channel/slot.h"

static inline bool anything_queued(const struct channel *ch)
{
    return order_filled(ch, load_relaxed(&ch->shared->readers.head)) ||
           load_relaxed(&ch->shared->status.retries);
}

/* Whether the slot, whose word it gives, is leased to this row. */
static inline bool leased_to(const struct channel *ch, uint32_t index, uint32_t row, uint64_t *word)
{
    *word = load_acquire(&ch->slots[index].word);
    return word_state(*word) == SLOT_LEASED && word_owner(*word) == row;
}

static inline bool anything_leased(const struct channel *ch)
{
    uint64_t word;
    for (uint32_t row = 0, rows = rows_used(ch); row < rows; row++) {
        if (!load_relaxed(&ch->rows[row].holding))
            continue;
        FOR_EACH_MARK (index, ch, row)
            if (leased_to(ch, index, row, &word))
                return true;
    }
    return false;
}

#endif
