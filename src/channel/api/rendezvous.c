/*
 * Capacity 0.
 *
 * The writer turns its reservation into an offer and waits. A reader takes the offer, or the writer
 * withdraws it, each by a compare-and-swap, so exactly one of them does. An offer is in no ring,
 * has no id and is in no total until it is taken, so withdrawing needs no lock and leaves no trace.
 */
#include "channel/api/rendezvous.h"

#include "channel/api/admission.h"
#include "channel/api/storage.h"
#include "channel/index/queue.h"

static int offer_is_wanted(const struct channel *ch, struct wait *wait)
{
    if (channel_has_ended(ch))
        return end_error(ch);
    for (uint32_t owner = 0, used = participants_used(&ch->table); owner < used; owner++)
        if (wants_offer(ch, owner))
            return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_READER, NULL, 0);
}

static int offer(shmq_writer *w, shmq_buffer *buffer, struct wait *wait)
{
    struct handle *h = &w->handle;
    const struct channel *ch = &h->ch;
    struct slot *slot = &ch->slots[buffer->slot_];
    int rc = room_acquire(w, (struct want){0}, wait);
    if (rc != SHMQ_OK)
        return rc;
    reservation_trim(ch, buffer);
    store_relaxed(&slot->tag, buffer->tag);
    store_relaxed(&slot->sent_ns, clock_now_ns()); /* precise, since it orders the offers */
    store_relaxed(&h->owner.self->offer, buffer->slot_);
    latency_sending(ch, &w->sampler, slot, wait->now_ns);
    buffer->receipt_ = slot_offer(ch, buffer->slot_, buffer->receipt_);
    store_release(&ch->shared->writers.offers, load_relaxed(&ch->shared->writers.offers) + 1);
    unlock_side(ch, WRITERS);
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
    struct handle *h = &w->handle;
    int rc = SHMQ_OK;
    if (wait->deadline.timeout_ns == SHMQ_NOWAIT) {
        while (rc == SHMQ_OK && (rc = offer_is_wanted(&h->ch, wait)) == BLOCKED)
            rc = wait_step(&h->waiter, wait);
        if (rc != SHMQ_OK)
            return rc;
        wait_again(&h->waiter, wait, rc);
        wait->deadline.timeout_ns = LOCK_GRACE_NS;
        wait->deadline.at_ns = 0;
    }
    rc = offer(w, buffer, wait);
    if (rc != SHMQ_OK)
        return rc;
    while (rc == SHMQ_OK && (rc = test_taken(&h->ch, buffer, wait)) == BLOCKED)
        rc = wait_step(&h->waiter, wait);

    if (rc != SHMQ_OK && slot_withdraw(&h->ch, buffer->slot_, &buffer->receipt_))
        return rc;
    owner_let_go(&h->owner, buffer->slot_);
    return SHMQ_OK;
}
