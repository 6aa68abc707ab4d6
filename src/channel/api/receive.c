/* Receiving. settle.c ends the leases that start here. */
#include "channel/api/fresh.h"
#include "channel/index/retry.h"
#include "channel/recovery/audit.h"

/* Under the readers' lock, as are all the picks. They give SHMQ_OK, BLOCKED or SHMQ_ECORRUPT. */
static int pick_fresh(const struct channel *ch, struct pick *pick, struct wait *wait)
{
    uint64_t head = load_relaxed(&ch->shared->readers.head);
    const _Atomic uint64_t *at = order_entry(ch, head);
    uint64_t entry = load_acquire(at);
    if (!entry_is_for(entry, head))
        return blocked(wait, SHMQ_WAITING_MESSAGE, at, entry);
    pick->index = entry_slot(entry);
    if (pick->index >= ch->slot_count)
        return channel_damaged("its order ring makes no sense");
    pick->word = load_relaxed(&ch->slots[pick->index].word);
    if (!word_is_fresh(pick->word))
        return channel_damaged("its order ring names a slot that is not queued");
    return SHMQ_OK;
}

static int pick_offer(const struct channel *ch, struct pick *pick, struct wait *wait)
{
    const _Atomic uint64_t *offers = &ch->shared->writers.offers;
    uint64_t seen = load_acquire(offers);
    if (!channel_completed(ch) && offer_find(ch, pick))
        return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_MESSAGE, offers, seen);
}

/* A redelivery that is due goes first, unless it is a last try and this reader's hands are full. */
static int pick_any(shmq_reader *r, struct pick *pick, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    bool held_up = r->on_last_try;
    int64_t due_ns = NEVER;
    if (!held_up && load_relaxed(&ch->shared->status.retries)) {
        int rc = retry_peek(ch, &pick->index);
        if (rc != SHMQ_OK)
            return rc;
        pick->word = load_relaxed(&ch->slots[pick->index].word);
        due_ns = load_relaxed(&ch->slots[pick->index].due_ns);
        bool due = due_ns <= wait->now_ns || due_ns <= clock_now_ns();
        held_up = due && r->handle.owner.holding && retry_is_last_try(ch, pick->word);
        if (due && !held_up)
            return SHMQ_OK;
    }

    int rc = r->on_last_try        ? blocked(wait, SHMQ_WAITING_MESSAGE, NULL, 0)
             : ch->config.capacity ? pick_fresh(ch, pick, wait)
                                   : pick_offer(ch, pick, wait);
    if (rc == BLOCKED) {
        wait->blocker.due_ns = held_up ? NEVER : due_ns;
        wait->blocker.watch_only = held_up;
        r->held_up = held_up;
    }
    return rc;
}

HOT_INLINE bool is_plain(const shmq_reader *r)
{
    const struct channel *ch = &r->handle.ch;
    return !load_relaxed(&ch->shared->status.retries) && !r->on_last_try;
}

static int slot_nonsense(void)
{
    return channel_damaged("a queued slot makes no sense");
}

/* A redelivery or an offer. Returns BLOCKED for an offer that was withdrawn just now. */
static int lease_picked(shmq_reader *r, struct pick pick, shmq_msg *msg, int64_t now_ns)
{
    const struct channel *ch = &r->handle.ch;
    struct slot *slot = &ch->slots[pick.index];
    uint64_t leased = word_leased(pick.word, r->handle.owner.index);
    shmq_msg taken;
    if (!slot_message(ch, pick.index, leased, &taken) && slot_unchanged(slot, pick.word))
        return slot_nonsense();
    store_relaxed(&slot->leased_ns, now_ns);
    reader_hold(r, pick);

    if (word_state(pick.word) == SLOT_RETRY) {
        slot_redeliver(ch, pick.index, pick.word, leased);
        retry_pop(ch);
        r->on_last_try = retry_is_last_try(ch, pick.word);
    } else if (slot_take(ch, pick.index, pick.word, leased)) {
        taken.id = load_relaxed(&slot->id);
    } else {
        reader_let_go(r, pick.index);
        return BLOCKED;
    }
    store_relaxed(&slot->due_ns, lease_end_ns(ch));
    *msg = taken;
    return SHMQ_OK;
}

/*
 * Under the readers' lock, with nothing to pick. `completed` was read before the picking: whatever
 * was admitted was in the ring by then.
 */
static int end_or_blocked(const shmq_reader *r, bool completed, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    if (completed && !anything_queued(ch)) {
        /* Two readers that each waited for the other's leases would wait for ever. */
        if (r->handle.owner.holding || !anything_leased(ch))
            return end_error(ch);
        return blocked(wait, SHMQ_WAITING_END, NULL, 0);
    }
    if (wait->blocker.watch_only && wait->for_ever)
        return error_set(SHMQ_ETIMEDOUT, "a message must be tried alone: settle what this reader "
                                         "holds, then receive again");
    return BLOCKED;
}

/* Under the readers' lock: the general case of which lease_fresh() is the common one. */
__attribute__((noinline)) static int lease_any(shmq_reader *r, shmq_msg *msgs, size_t max,
                                               size_t *count, struct wait *wait)
{
    bool completed = channel_completed(&r->handle.ch);
    size_t leased = 0;
    struct pick pick;
    int rc = SHMQ_OK;
    while (leased < max && rc >= 0 && (rc = pick_any(r, &pick, wait)) == SHMQ_OK) {
        if (word_state(pick.word) == SLOT_QUEUED) {
            size_t fresh = lease_fresh(&r->handle, msgs + leased, max - leased, wait->now_ns);
            leased += fresh;
            rc = fresh ? SHMQ_OK : slot_nonsense();
            break;
        }
        bool suspect = pick.word & FLAG_SUSPECT; /* it travels alone */
        if (suspect && leased)
            break;
        rc = lease_picked(r, pick, &msgs[leased], wait->now_ns);
        leased += rc == SHMQ_OK;
        if (suspect)
            break;
    }
    *count = leased;
    if (leased)
        return SHMQ_OK;
    return rc == BLOCKED ? end_or_blocked(r, completed, wait) : rc;
}

/* After the release of the lock, which is the fence. */
HOT_INLINE void announce_taken(struct handle *h, size_t count)
{
    cond_signal(&h->ch.shared->room);
    h->waiter.pace.streak += (uint32_t)count;
}

HOT_INLINE int attempt(shmq_reader *r, shmq_msg *msgs, size_t max, size_t *count, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    if (unlikely(channel_aborted(ch)))
        return end_error(ch);
    int rc = handle_lock(&r->handle, READERS, wait);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    *count = likely(is_plain(r)) ? lease_fresh(&r->handle, msgs, max, wait->now_ns) : 0;
    if (unlikely(!*count))
        rc = lease_any(r, msgs, max, count, wait);
    unlock_side(ch, READERS);
    if (likely(rc == SHMQ_OK))
        announce_taken(&r->handle, *count);
    return rc;
}

int reader_probe(shmq_reader *r, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    if (channel_aborted(ch))
        return SHMQ_OK;
    int rc = handle_lock(&r->handle, READERS, wait);
    if (rc != SHMQ_OK)
        return rc;
    bool completed = channel_completed(ch);
    struct pick pick;
    rc = pick_any(r, &pick, wait);
    if (rc == BLOCKED)
        rc = end_or_blocked(r, completed, wait);
    unlock_side(ch, READERS);
    return rc;
}

/* Whether the end that an attempt has just met came early, because damage had hidden a message. */
__attribute__((cold)) static bool end_was_false(shmq_reader *r, int rc)
{
    const struct channel *ch = &r->handle.ch;
    if ((rc != SHMQ_ECLOSED && rc != SHMQ_EFAILED) || r->end_audited || r->handle.owner.holding ||
        channel_aborted(ch))
        return false;
    r->end_audited = true;
    bool repaired = audit_latest(ch);
    end_error(ch); /* the audit may have replaced the sentence */
    return repaired;
}

__attribute__((noinline)) static int receive(shmq_reader *r, shmq_msg *msgs, size_t max,
                                             size_t *count, int64_t timeout_ns)
{
    struct handle *h = reader_handle(r);
    int rc = handle_check(h);
    if (unlikely(!msgs || !max))
        rc = error_set(SHMQ_EINVAL, "there is nowhere to put a message");
    if (likely(rc == SHMQ_OK)) {
        struct wait wait;
        rc = handle_begin(h, &wait, timeout_ns);
        while (rc == SHMQ_OK && (rc = attempt(r, msgs, max, count, &wait)) != SHMQ_OK)
            rc = rc == BLOCKED ? wait_step(&h->waiter, &wait) : end_was_false(r, rc) ? SHMQ_OK : rc;
        wait_end(&h->waiter, &wait, rc);
    }
    return error_context(rc, "receive from", handle_name(h));
}

/* The common case of receive(), and nothing else. */
HOT_INLINE bool receive_at_once(shmq_reader *r, shmq_msg *msg)
{
    struct handle *h = &r->handle;
    const struct channel *ch = &h->ch;
    int64_t now_ns;
    if (unlikely(!begin_at_once(h, READERS, &now_ns)))
        return false;
    bool leased = likely(is_plain(r)) && lease_fresh(h, msg, 1, now_ns);
    unlock_side(ch, READERS);
    if (likely(leased))
        announce_taken(h, 1);
    return leased;
}

int shmq_recv(shmq_reader *r, shmq_msg *msg, int64_t timeout_ns)
{
    if (likely(r && msg && receive_at_once(r, msg)))
        return SHMQ_OK;
    size_t count;
    return receive(r, msg, 1, &count, timeout_ns);
}

int shmq_recv_batch(shmq_reader *r, shmq_msg *msgs, size_t max, size_t *count, int64_t timeout_ns)
{
    if (!count)
        return error_set(SHMQ_EINVAL, "cannot receive a batch: count is NULL");
    *count = 0;
    return receive(r, msgs, max, count, timeout_ns);
}
