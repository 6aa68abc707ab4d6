/* The dropping modes. Only a message that was never delivered is dropped, and never in place. */
#include "channel/totals.h"
#include "channel/writer.h"

void drop_incoming(shmq_writer *w, const void *data, size_t size, uint64_t tag)
{
    /* COMMIT. This one count is both its being sent and its being dropped. */
    atomic_fetch_add(&w->member.ch.shared->writers.refused, 1);
    if (w->on_drop)
        w->on_drop(
            w->context,
            &(shmq_msg){.data = data, .size = size, .tag = tag, .sent_ns = clock_coarse_ns()});
}

/* Whether dropping enough of the ring would make room, so that none is dropped in vain. */
static bool dropping_helps(const struct channel *ch, struct want want)
{
    if (order_length(ch) == 0)
        return false;
    if (want.place && load_relaxed(&ch->shared->status.retries) >= ch->config.capacity)
        return false;
    return !wants_extent(want) ||
           arena_would_fit(ch, (uint32_t)granules_for(want.size), IN(SLOT_QUEUED));
}

/* Under both locks: make one end of the ring this writer's reservation, and describe it. */
static int evict(shmq_writer *w, shmq_msg *victim)
{
    struct member *m = &w->member;
    const struct channel *ch = &m->ch;
    struct shared *shared = ch->shared;
    bool oldest = ch->config.full_mode == SHMQ_FULL_DROP_OLDEST;
    uint64_t position =
        oldest ? load_relaxed(&shared->readers.head) : load_relaxed(&shared->writers.tail) - 1;
    uint64_t entry = load_relaxed(order_entry(ch, position));
    uint32_t index = entry_slot(entry);
    if (!entry_is_for(entry, position) || index >= ch->slot_count)
        return channel_damaged("its order ring makes no sense");
    uint64_t word = load_relaxed(&ch->slots[index].word);
    uint64_t ours = word_next(word, SLOT_RESERVED, 0, m->index, 0);
    if (word_state(word) != SLOT_QUEUED || !slot_message(ch, index, ours, victim))
        return channel_damaged("a queued slot makes no sense");

    member_hold(m, index);
    change_counted(ch, &ch->slots[index].word, word, ours, TOTAL_EVICTED); /* COMMIT */
    if (oldest) {
        store_release(&shared->readers.head, position + 1);
    } else {
        order_empty(ch, position);
        store_release(&shared->writers.tail, position);
    }
    arena_look_at(ch, index);
    return SHMQ_OK;
}

int drop_one(shmq_writer *w, struct want want, struct wait *wait)
{
    const struct channel *ch = &w->member.ch;
    int rc = lock_both(ch, &wait->deadline);
    if (rc != SHMQ_OK)
        return rc == SHMQ_EFAILED ? end_error(ch) : rc;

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
    return rc == SHMQ_EDEADFULL ? SHMQ_OK : rc; /* the next attempt meets it too */
}
