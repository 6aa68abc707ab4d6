/* Waiting for room, and the dropping modes. Only a message that was never delivered is dropped, and
 * never in place. */
#include "channel/api/admission.h"

#include "channel/api/storage.h"
#include "channel/index/fragments.h"

void drop_incoming(shmq_writer *w, const void *data, size_t size, uint64_t tag)
{
    /* COMMIT. This one count is both its being sent and its being dropped. */
    atomic_fetch_add(&w->handle.ch.shared->writers.refused, 1);
    if (w->on_drop)
        w->on_drop(
            w->context,
            &(shmq_msg){.data = data, .size = size, .tag = tag, .sent_ns = clock_coarse_ns()});
}

/* Whether dropping enough of the ring would make room, so that none is dropped in vain. */
static bool dropping_helps(const struct channel *ch, struct want want)
{
    if (order_length(ch) == 0 || want.delayed)
        return false;
    if (want.place && load_relaxed(ch->placed) >= ch->config.capacity)
        return false;
    return !wants_extent(want) ||
           arena_would_fit(ch, (uint32_t)granules_for(want.size), AFTER_DROPS);
}

/* Under both locks: make one end of the ring this writer's reservation, and describe it. */
static int evict(shmq_writer *w, shmq_msg *victim)
{
    struct handle *h = &w->handle;
    const struct channel *ch = &h->ch;
    struct shared *shared = ch->shared;
    bool oldest = ch->config.full_mode == SHMQ_FULL_DROP_OLDEST;
    uint64_t position =
        oldest ? load_relaxed(&shared->readers.head) : load_relaxed(&shared->writers.tail) - 1;
    uint64_t entry = load_relaxed(order_entry(ch, position));
    uint32_t index = entry_slot(entry);
    if (!entry_is_for(entry, position) || index >= ch->slot_count)
        return channel_damaged("its order ring makes no sense");
    uint64_t word = load_relaxed(&ch->slots[index].word);
    if (word_state(word) != SLOT_QUEUED || !slot_message(ch, index, word, victim))
        return channel_damaged("a queued slot makes no sense");

    victim->receipt_ = slot_evict(ch, &h->owner, index, word);
    if (oldest) {
        store_release(&shared->readers.head, position + 1);
    } else {
        order_empty(ch, position);
        store_release(&shared->writers.tail, position);
    }
    arena_look_at(ch, index);
    return SHMQ_OK;
}

/* With no lock held: drop one queued message to make room. BLOCKED if none would. */
static int drop_one(shmq_writer *w, struct want want, struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    int rc = handle_lock_both(&w->handle, wait);
    if (rc != SHMQ_OK)
        return rc;

    shmq_msg victim = {0};
    rc = room_find(w, want, wait); /* readers may have made room while no lock was held */
    if (rc == BLOCKED && dropping_helps(ch, want))
        rc = evict(w, &victim);
    unlock_both(ch);

    if (rc == SHMQ_OK && victim.data) {
        if (w->on_drop)
            w->on_drop(w->context, &victim);
        reservation_free(w, victim.slot_, victim.receipt_);
    }
    return rc == SHMQ_EDEADFULL || rc == FRAGMENTED ? SHMQ_OK : rc; /* the next attempt meets it */
}

/* With no lock held: slide some payloads together. A dropping mode has no timeout to keep. */
static int compact(struct handle *h, struct want want, struct wait *wait)
{
    if (h->ch.config.full_mode == SHMQ_FULL_WAIT && wait_is_overrun(wait)) {
        wait_timed_out(&h->waiter, wait, SHMQ_WAITING_MEMORY);
        return error_set(SHMQ_ETIMEDOUT,
                         "its payloads are still being moved together to make room");
    }
    int rc = handle_lock_both(h, wait);
    if (rc != SHMQ_OK)
        return rc;
    rc = arena_compact(&h->ch, (uint32_t)granules_for(want.size));
    unlock_both(&h->ch);
    return rc;
}

/* What to do about a room_find() that gave `found`. SHMQ_OK means try again. */
static int make_room(shmq_writer *w, struct want want, struct wait *wait, int found)
{
    shmq_full_mode mode = w->handle.ch.config.full_mode;
    if (found == FRAGMENTED)
        return compact(&w->handle, want, wait);
    if (mode != SHMQ_FULL_WAIT && (found == BLOCKED || found == SHMQ_EDEADFULL)) {
        int rc =
            mode == SHMQ_FULL_DROP_WRITE || found != BLOCKED ? BLOCKED : drop_one(w, want, wait);
        if (rc != BLOCKED)
            return rc;
        if (want.refusable)
            return REFUSED;
    }
    return found == BLOCKED ? wait_step(&w->handle.waiter, wait) : found;
}

int room_acquire_slowly(shmq_writer *w, struct want want, struct wait *wait, int found)
{
    const struct channel *ch = &w->handle.ch;
    int rc;
    while ((rc = make_room(w, want, wait, found)) == SHMQ_OK &&
           (rc = lock_for_room(w, want, wait)) == SHMQ_OK &&
           (found = room_find(w, want, wait)) != SHMQ_OK)
        unlock_for_room(ch, want);
    if (rc != SHMQ_ETIMEDOUT || !(w->handle.waiter.pause_ns || w->keeps_turn))
        handle_leave_line(&w->handle);
    return rc;
}
