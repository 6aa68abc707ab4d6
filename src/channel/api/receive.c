/* Receiving. settle.c ends the leases that start here. */
#include "channel/api/fresh.h"
#include "channel/recovery/audit.h"
#include "channel/recovery/outlive.h"

/* Not a failure: the next message's time to live has passed. It never leaves this file. */
enum {
    OUTLIVED = BLOCKED + 1,
};

enum {
    SKIPS_PER_RECEIVE = 16, /* on average, however many last tries a reader has to look past */
};

#define COARSE_LAG_NS (20 * NS_PER_MS) /* more than the coarse clock is ever behind */

/* The message that a reader would get next, and where it waits. */
struct choice {
    struct pick pick;
    bool in_heap;
    struct heap_search search;
};

/* Under the readers' lock, as are all the picks. They give SHMQ_OK, BLOCKED or SHMQ_ECORRUPT. */
static int pick_fresh(const struct channel *ch, struct pick *pick, struct wait *wait)
{
    uint64_t entry;
    int rc = order_first(ch, pick, &entry);
    return rc != BLOCKED ? rc
                         : blocked(wait, SHMQ_WAITING_MESSAGE,
                                   order_entry(ch, load_relaxed(&ch->shared->readers.head)), entry);
}

static int pick_offer(const struct channel *ch, struct pick *pick, struct wait *wait)
{
    const _Atomic uint64_t *offers = &ch->shared->writers.offers;
    uint64_t seen = load_acquire(offers);
    if (!channel_completed(ch) && offer_find(ch, pick))
        return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_MESSAGE, offers, seen);
}

/* What is due in the heaps goes first, except a last try while this reader's hands are full. */
static int choose(shmq_reader *r, struct choice *choice, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    struct heap_search *search = &choice->search;
    *search = (struct heap_search){.skip_last_tries = r->handle.owner.holding, .due_ns = NEVER};
    int rc = BLOCKED;
    if (!r->on_last_try && heaps_hold_any(ch)) {
        search->now_ns = clock_now_ns();
        rc = heaps_search(ch, search);
        r->unsearched = rc == BLOCKED ? search->skipped / SKIPS_PER_RECEIVE : 0;
    }
    choice->in_heap = rc == SHMQ_OK;
    choice->pick = (struct pick){search->index, search->word};
    if (rc == BLOCKED)
        rc = r->on_last_try        ? blocked(wait, SHMQ_WAITING_MESSAGE, NULL, 0)
             : ch->config.capacity ? pick_fresh(ch, &choice->pick, wait)
                                   : pick_offer(ch, &choice->pick, wait);
    if (rc == BLOCKED) {
        wait->blocker.due_ns = search->due_ns;
        wait->blocker.watch_only = r->held_up = r->on_last_try || search->skipped;
    }
    return rc == SHMQ_OK && is_outlived(ch, choice->pick.index, choice->pick.word) ? OUTLIVED : rc;
}

/* Whether the heaps can be left for now, though their first message is due, or nearly. */
static bool heaps_can_wait(shmq_reader *r, int64_t due_ns, int64_t coarse_ns)
{
    if (r->unsearched && r->handle.owner.holding) {
        r->unsearched--;
        return true;
    }
    return due_ns > coarse_ns && due_ns > clock_now_ns();
}

/* Whether the order ring has the next message, if there is one. */
HOT_INLINE bool is_plain(shmq_reader *r, int64_t coarse_ns)
{
    int64_t due_ns = heaps_first_due_ns(&r->handle.ch);
    return !r->on_last_try &&
           (likely(due_ns > coarse_ns + COARSE_LAG_NS) || heaps_can_wait(r, due_ns, coarse_ns));
}

static int slot_nonsense(void)
{
    return channel_damaged("a queued slot makes no sense");
}

/* Any message but a plain one. Returns BLOCKED for an offer that was withdrawn just now. */
static int lease_chosen(shmq_reader *r, const struct choice *choice, shmq_msg *msg, int64_t now_ns)
{
    const struct channel *ch = &r->handle.ch;
    struct pick pick = choice->pick;
    struct slot *slot = &ch->slots[pick.index];
    uint64_t leased = word_leased(pick.word, r->handle.owner.index);
    shmq_msg taken;
    if (!slot_message(ch, pick.index, leased, &taken) && slot_unchanged(slot, pick.word))
        return slot_nonsense();
    store_relaxed(&slot->leased_ns, latency_leasing(ch, slot, pick.index, pick.word, now_ns));
    reader_hold(r, pick);

    if (word_state(pick.word) == SLOT_RETRY) {
        slot_redeliver(ch, pick.index, pick.word, leased);
        taken.deliveries = slot_deliveries(ch, pick.index, leased);
        r->on_last_try = retry_is_last_try(ch, pick.word);
    } else if (word_state(pick.word) == SLOT_QUEUED) {
        slot_lease(slot, pick.word, leased);
    } else if (slot_take(ch, pick.index, pick.word, leased)) {
        taken.id = load_relaxed(&slot->id);
    } else {
        reader_let_go(r, pick.index);
        return BLOCKED;
    }
    if (choice->in_heap)
        heaps_remove(ch, &choice->search);
    else if (word_state(pick.word) == SLOT_QUEUED)
        order_drop_first(ch);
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
    struct choice choice;
    int rc = SHMQ_OK;
    while (leased < max && rc >= 0 && (rc = choose(r, &choice, wait)) == SHMQ_OK) {
        if (!choice.in_heap && word_is_fresh(choice.pick.word)) {
            size_t fresh = lease_fresh(&r->handle, msgs + leased, max - leased, wait->now_ns);
            leased += fresh;
            rc = fresh ? SHMQ_OK : slot_nonsense();
            break;
        }
        bool suspect = choice.pick.word & FLAG_SUSPECT; /* it travels alone */
        if (suspect && leased)
            break;
        rc = lease_chosen(r, &choice, &msgs[leased], wait->now_ns);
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

/* With no lock held. SHMQ_OK means attempt again. */
static int pass_outlived(shmq_reader *r, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    if (wait_is_overrun(wait)) {
        blocked(wait, SHMQ_WAITING_MESSAGE, NULL, 0);
        wait->blocker.due_ns = 0;
        return BLOCKED;
    }
    int rc = handle_lock_both(&r->handle, wait);
    if (rc != SHMQ_OK)
        return rc;
    rc = free_outlived(ch, r->handle.owner.holding);
    unlock_both(ch);
    return rc;
}

HOT_INLINE int attempt(shmq_reader *r, shmq_msg *msgs, size_t max, size_t *count, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    int rc;
    do {
        rc = unlikely(channel_aborted(ch)) ? end_error(ch) : handle_lock(&r->handle, READERS, wait);
        if (unlikely(rc != SHMQ_OK))
            return rc;
        *count = likely(is_plain(r, wait->now_ns))
                     ? lease_fresh(&r->handle, msgs, max, wait->now_ns)
                     : 0;
        if (unlikely(!*count))
            rc = lease_any(r, msgs, max, count, wait);
        unlock_side(ch, READERS);
    } while (unlikely(rc == OUTLIVED) && (rc = pass_outlived(r, wait)) == SHMQ_OK);
    if (likely(rc == SHMQ_OK))
        announce_taken(&r->handle, *count);
    return rc;
}

int reader_probe(shmq_reader *r, struct wait *wait)
{
    const struct channel *ch = &r->handle.ch;
    if (channel_aborted(ch))
        return SHMQ_OK;
    int rc;
    do {
        rc = handle_lock(&r->handle, READERS, wait);
        if (rc != SHMQ_OK)
            return rc;
        bool completed = channel_completed(ch);
        struct choice choice;
        rc = choose(r, &choice, wait);
        if (rc == BLOCKED)
            rc = end_or_blocked(r, completed, wait);
        unlock_side(ch, READERS);
    } while (rc == OUTLIVED && (rc = pass_outlived(r, wait)) == SHMQ_OK);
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
    bool leased = likely(is_plain(r, now_ns)) && lease_fresh(h, msg, 1, now_ns);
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

uint32_t shmq_attempt(const shmq_msg *msg)
{
    return msg ? word_deliveries(msg->receipt_) : 0;
}
