/*
 * Capacity 0.
 *
 * The writer turns its reservation into an offer and waits. A reader takes the offer, or the writer
 * withdraws it, each by a compare-and-swap, so exactly one of them does. An offer is in no ring,
 * has no id and is in no total until it is taken, so withdrawing needs no lock and leaves no trace.
 */
#include "channel/reader.h"
#include "channel/totals.h"
#include "channel/writer.h"

static int offer_is_wanted(const struct channel *ch, struct wait *wait)
{
    if (channel_has_ended(ch))
        return end_error(ch);
    for (uint32_t row = 0, rows = rows_used(ch); row < rows; row++)
        if (row_wants_offer(ch, row))
            return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_READER, NULL, 0);
}

static int offer(shmq_writer *w, shmq_buffer *buffer, struct wait *wait)
{
    struct member *m = &w->member;
    const struct channel *ch = &m->ch;
    struct slot *slot = &ch->slots[buffer->slot_];
    int rc = room_acquire(w, (struct want){0}, wait);
    if (rc != SHMQ_OK)
        return rc;
    reservation_trim(ch, buffer);
    store_relaxed(&slot->tag, buffer->tag);
    store_relaxed(&slot->sent_ns, clock_now_ns()); /* precise, since it orders the offers */
    store_relaxed(&m->row->offer, buffer->slot_);
    buffer->receipt_ = word_next(buffer->receipt_, SLOT_OFFERED, 0, m->index, 0);
    store_release(&slot->word, buffer->receipt_); /* pairs with the acquire in offer_find() */
    store_release(&ch->shared->writers.offers, load_relaxed(&ch->shared->writers.offers) + 1);
    unlock_writers(ch);
    cond_signal(&ch->shared->message);
    return SHMQ_OK;
}

static int test_taken(const struct channel *ch, const shmq_buffer *buffer, struct wait *wait)
{
    const _Atomic uint64_t *word = &ch->slots[buffer->slot_].word;
    if (load_acquire(word) != buffer->receipt_)
        return SHMQ_OK;
    if (channel_has_ended(ch))
        return end_error(ch);
    return blocked(wait, SHMQ_WAITING_READER, word, buffer->receipt_);
}

int offer_and_wait(shmq_writer *w, shmq_buffer *buffer, struct wait *wait)
{
    struct member *m = &w->member;
    int rc = SHMQ_OK;
    if (wait->deadline.timeout_ns == SHMQ_NOWAIT) {
        while (rc == SHMQ_OK && (rc = offer_is_wanted(&m->ch, wait)) == BLOCKED)
            rc = wait_step(m, wait);
        if (rc != SHMQ_OK)
            return rc;
        wait_again(m, wait, rc);
        wait->deadline.timeout_ns = LOCK_GRACE_NS;
        wait->deadline.at_ns = 0;
    }
    rc = offer(w, buffer, wait);
    if (rc != SHMQ_OK)
        return rc;
    while (rc == SHMQ_OK && (rc = test_taken(&m->ch, buffer, wait)) == BLOCKED)
        rc = wait_step(m, wait);

    uint64_t offered = buffer->receipt_;
    uint64_t withdrawn = word_next(offered, SLOT_RESERVED, 0, m->index, 0);
    if (rc != SHMQ_OK &&
        atomic_compare_exchange_strong(&m->ch.slots[buffer->slot_].word, &offered, withdrawn)) {
        buffer->receipt_ = withdrawn;
        return rc;
    }
    member_let_go(m, buffer->slot_);
    return SHMQ_OK;
}

bool offer_find(const struct channel *ch, struct pick *pick)
{
    int64_t oldest_ns = NEVER;
    for (uint32_t row = 0, rows = rows_used(ch); row < rows; row++) {
        uint32_t index = load_relaxed(&ch->rows[row].offer) % ch->slot_count;
        uint64_t word = load_acquire(&ch->slots[index].word);
        int64_t sent_ns = load_relaxed(&ch->slots[index].sent_ns);
        if (word_state(word) == SLOT_OFFERED && sent_ns < oldest_ns) {
            oldest_ns = sent_ns;
            *pick = (struct pick){index, word};
        }
    }
    return oldest_ns != NEVER;
}

bool offer_take(const struct channel *ch, struct pick pick, uint64_t leased)
{
    struct slot *slot = &ch->slots[pick.index];
    /* Should the offer have been withdrawn, this id is harmless: here only takers write ids. */
    store_relaxed(&slot->id, total_read(ch, TOTAL_HANDED) + 1);
    return change_counted(ch, &slot->word, pick.word, leased, TOTAL_HANDED); /* COMMIT */
}
