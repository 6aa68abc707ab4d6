/* Ending or prolonging a lease: ack, nack, suspect, dead-letter, release, renew and annotate. */
#include "channel/api/reader.h"
#include "channel/recovery/requeue.h"
#include "channel/state/note.h"
#include "channel/state/transitions.h"

#include <inttypes.h>

enum {
    ACKS_WORTH_A_LOCK = 3,
    ACKS_PER_LOCK = 1024,
};

/* For a message whose word has moved on: whether it is still unsettled, and so still marked. */
static bool was_taken_back(const shmq_reader *r, const shmq_msg *msg)
{
    const struct handle *h = &r->handle;
    uint64_t word;
    if (load_relaxed(&h->ch.slots[msg->slot_].id) != msg->id)
        return false; /* a marked slot is never reused, so any mark is a later message's */
    if (leased_to(&h->ch, msg->slot_, h->owner.index, &word))
        return r->extra_holds[msg->slot_] > 0; /* else the one mark is the later lease's */
    return (word & FLAG_REVOKED) && mark_test(h->owner.marks, msg->slot_);
}

static int stale(const shmq_reader *r, const shmq_msg *msg)
{
    return error_set(SHMQ_ESTALE, "message %" PRIu64 " %s", msg->id,
                     was_taken_back(r, msg)
                         ? "was taken back: its lease ran out, or an operator requeued it"
                         : "was already settled");
}

static int settle_stale(shmq_reader *r, const shmq_msg *msg)
{
    int rc = stale(r, msg);
    if (was_taken_back(r, msg))
        reader_let_go(r, msg->slot_);
    cpu_fence();
    return rc;
}

/* After a fence that follows the settling. */
HOT_INLINE void announce_settled(shmq_reader *r)
{
    struct shared *shared = r->handle.ch.shared;
    bool unblocked = unlikely(r->on_last_try || r->held_up) && !r->handle.owner.holding;
    if (unblocked)
        r->on_last_try = r->held_up = false;
    cond_signal(&shared->settled);
    if (unblocked || unlikely(channel_completed(&r->handle.ch)))
        cond_signal(&shared->message);
}

/* Larger payloads, in the arena, are written fast enough without this. */
HOT_INLINE void take_payload_lines(struct slot *slot, size_t size)
{
    if (size > INLINE_BYTES)
        return;
    cpu_take_line(slot->payload);
    if (size > CACHE_LINE)
        cpu_take_line(slot->payload + CACHE_LINE);
}

HOT_INLINE int ack_one(shmq_reader *r, const shmq_msg *msg)
{
    int rc = check_message(r, msg);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    struct slot *slot = &r->handle.ch.slots[msg->slot_];
    uint64_t word = msg->receipt_;
    if (unlikely(load_relaxed(&slot->word) != word))
        return settle_stale(r, msg);
    take_payload_lines(slot, msg->size); /* even if the lease is lost now, our mark keeps them */

    latency_acking(&r->handle.ch, slot);
    if (unlikely(!slot_ack(slot, word)))
        return settle_stale(r, msg);
    reader_let_go(r, msg->slot_);
    if (unlikely(word & FLAG_REVOKED))
        cpu_fence(); /* for this slot the mark, too, keeps a writer waiting */
    return SHMQ_OK;
}

HOT_INLINE int ack_all(shmq_reader *r, const shmq_msg *msgs, size_t count)
{
    int rc = handle_check(reader_handle(r));
    if (likely(rc == SHMQ_OK)) {
        for (size_t i = 0; i < count; i++) {
            int acked = ack_one(r, msgs ? &msgs[i] : NULL);
            if (unlikely(acked != SHMQ_OK))
                rc = acked;
        }
        cpu_fence_after_rmw();
        announce_settled(r);
    }
    return error_context(rc, "ack on", handle_name(reader_handle(r)));
}

int shmq_ack(shmq_reader *r, const shmq_msg *msg)
{
    return ack_all(r, msg, 1);
}

/*
 * A lease is taken back only under the readers' lock. So if that is free, a batch can be acked by
 * plain stores, for two atomic instructions in all. Returns how many, up to the first unusual one.
 */
static size_t ack_under_lock(shmq_reader *r, const shmq_msg *msgs, size_t count)
{
    struct handle *h = &r->handle;
    const struct channel *ch = &h->ch;
    if (r->extra_total || !lock_side_at_once(ch, READERS))
        return 0;
    size_t acked = 0;
    for (; acked < count && is_ours(r, &msgs[acked]); acked++) {
        const shmq_msg *msg = &msgs[acked];
        struct slot *slot = &ch->slots[msg->slot_];
        if (unlikely(load_relaxed(&slot->word) != msg->receipt_))
            break;
        take_payload_lines(slot, msg->size);
        latency_acking(ch, slot);
        slot_ack_locked(slot, msg->receipt_);
        owner_let_go(&h->owner, msg->slot_);
    }
    unlock_side(ch, READERS);
    return acked;
}

int shmq_ack_batch(shmq_reader *r, const shmq_msg *msgs, size_t count)
{
    size_t acked = 0;
    if (count >= ACKS_WORTH_A_LOCK && msgs && handle_check(reader_handle(r)) == SHMQ_OK)
        acked = ack_under_lock(r, msgs, MIN(count, ACKS_PER_LOCK));
    return ack_all(r, acked ? msgs + acked : msgs, count - acked);
}

/* Returns SHMQ_OK with the readers' lock held, under which a lease cannot be taken back. */
static int lock_for(shmq_reader *r, const shmq_msg *msg)
{
    int rc = handle_check(reader_handle(r));
    if (rc == SHMQ_OK)
        rc = check_message(r, msg);
    if (rc != SHMQ_OK)
        return rc;
    const struct channel *ch = &r->handle.ch;
    recovery_check_if_due(ch, clock_coarse_ns());
    return lock_side_or_busy(ch, READERS);
}

static int hand_back(shmq_reader *r, const shmq_msg *msg, struct requeue_request request)
{
    int rc = lock_for(r, msg);
    if (rc != SHMQ_OK)
        return rc;
    const struct channel *ch = &r->handle.ch;
    if (request.verdict == VERDICT_SUSPECTED) {
        /* The last of a batch to be handed back was in company too. */
        request.alone = r->handle.owner.holding == 1 && !r->suspects_more;
        r->suspects_more = r->handle.owner.holding > 1;
    }
    if (is_held(ch, msg)) {
        rc = requeue(ch, msg->slot_, msg->receipt_, &request);
        reader_let_go(r, msg->slot_);
    } else {
        rc = settle_stale(r, msg);
    }
    unlock_side(ch, READERS);
    announce_settled(r);
    bool is_retry = request.verdict == VERDICT_NACKED || request.verdict == VERDICT_SUSPECTED;
    if (request.due_ns || (is_retry && ch->config.retry_delay_ns))
        cond_broadcast(&ch->shared->message); /* any of them may be the one asleep when it is due */
    else
        cond_signal(&ch->shared->message);
    return rc;
}

int shmq_nack(shmq_reader *r, const shmq_msg *msg, int64_t delay_ns, const char *reason)
{
    struct requeue_request request = {
        .verdict = VERDICT_NACKED,
        .due_ns = delay_ns > 0 ? clock_after(clock_now_ns(), delay_ns) : 0,
        .note = reason ? reason : "",
    };
    int rc =
        delay_ns < 0 ? error_set(SHMQ_EINVAL, "the delay is negative") : hand_back(r, msg, request);
    return error_context(rc, "nack on", handle_name(reader_handle(r)));
}

int shmq_suspect(shmq_reader *r, const shmq_msg *msg, const char *reason)
{
    struct requeue_request request = {.verdict = VERDICT_SUSPECTED, .note = reason ? reason : ""};
    return error_context(hand_back(r, msg, request), "hand back on", handle_name(reader_handle(r)));
}

int shmq_dead_letter(shmq_reader *r, const shmq_msg *msg, const char *reason)
{
    struct requeue_request request = {.verdict = VERDICT_HOPELESS, .note = reason ? reason : ""};
    return error_context(hand_back(r, msg, request), "dead-letter on",
                         handle_name(reader_handle(r)));
}

int shmq_release(shmq_reader *r, const shmq_msg *msg)
{
    struct requeue_request request = {.verdict = VERDICT_RELEASED, .note = ""};
    return error_context(hand_back(r, msg, request), "release on", handle_name(reader_handle(r)));
}

/* Renew a lease if note is NULL, else annotate it. */
static int amend(shmq_reader *r, const shmq_msg *msg, const char *note)
{
    int rc = lock_for(r, msg);
    if (rc != SHMQ_OK)
        return rc;
    const struct channel *ch = &r->handle.ch;
    if (!is_held(ch, msg))
        rc = stale(r, msg);
    else if (note)
        note_write(ch, msg->slot_, msg->receipt_, note);
    else
        store_relaxed(&ch->slots[msg->slot_].due_ns, lease_end_ns(ch));
    unlock_side(ch, READERS);
    return rc;
}

int shmq_renew(shmq_reader *r, const shmq_msg *msg)
{
    return error_context(amend(r, msg, NULL), "renew on", handle_name(reader_handle(r)));
}

int shmq_annotate(shmq_reader *r, const shmq_msg *msg, const char *note)
{
    return error_context(amend(r, msg, note ? note : ""), "annotate on",
                         handle_name(reader_handle(r)));
}
