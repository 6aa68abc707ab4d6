/*
 * Where messages came from: the records behind shmq_forward() and named producers.
 *
 * A record must become true in the same instant as its messages are admitted, and a commit is one
 * store. So it is written first, under the writers' lock, in terms of writers.admitted. If its
 * writer dies, the lock is dirty, and repair settles the record before any other id is given out.
 *
 * record    written before the commit               true if, or worth   after a death, repair
 * --------  --------------------------------------  ------------------  ------------------------
 * forward   the input, and the last result's id     admitted >= the id  frees it if that is false
 * producer  its count less admitted, marked "open"  that plus admitted  closes it at that sum
 * promise   an id in each reservation of a group,   promised > admitted admits the rest of the
 *           then the last id, which is the COMMIT                       group, and counts it
 *
 * A forward's record is freed, with no lock, once its input can never be in a reader's hands again.
 */
#ifndef SHMQ_CHANNEL_STATE_PROVENANCE_H
#define SHMQ_CHANNEL_STATE_PROVENANCE_H

#include "channel/state/sides.h"

#define PRODUCER_OPEN ((uint64_t)1 << 63)

/* With no lock it may be a moment out of date. */
static inline uint64_t producer_count(const struct producer_record *producer, uint64_t admitted)
{
    uint64_t count = load_acquire(&producer->count);
    return count & PRODUCER_OPEN ? (count + admitted) & ~PRODUCER_OPEN : count;
}

/* Under the writers' lock: every message that is admitted between these two is the producer's. */
static inline void producer_begin(struct producer_record *producer, uint64_t admitted)
{
    store_release(&producer->count,
                  (producer_count(producer, admitted) - admitted) | PRODUCER_OPEN);
}

static inline void producer_end(struct producer_record *producer, uint64_t admitted)
{
    store_release(&producer->count, producer_count(producer, admitted));
}

static inline uint32_t forwards_used(const struct channel *ch)
{
    return MIN(load_acquire(&ch->shared->writers.forwards_used),
               forwards_most(ch->config.max_participants));
}

/* Under the writers' lock, before the results are admitted. The record is free, or of no more use.
 */
HOT_INLINE void forward_record_fill(struct forward_record *record, const struct channel *source,
                                    const shmq_msg *input, uint64_t result_id)
{
    store_relaxed(&record->result_id, 0);
    store_release(&record->source, source->identity);
    store_release(&record->input_id, input->id);
    store_release(&record->input_slot, input->slot_);
    store_release(&record->incarnation, source->incarnation);
    store_release(&record->result_id, result_id);
}

/* Takes no lock. A result's id is never used again, so this cannot free a later record. */
static inline void forward_record_free(struct forward_record *record, uint64_t result_id)
{
    atomic_compare_exchange_strong(&record->result_id, &result_id, 0);
}

/* Under the writers' lock: COMMIT the owner's reservations with ids after admitted, to last_id. */
static inline void promise_group(const struct channel *ch, uint32_t owner, uint64_t last_id)
{
    store_relaxed(&ch->shared->writers.promiser, owner);
    store_release(&ch->shared->writers.promised, last_id);
}

/* Under both locks, after a death and once the last commit is counted. It may be repeated. */
void provenance_settle(const struct channel *ch);

#endif
