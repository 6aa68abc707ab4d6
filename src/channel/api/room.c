/* Searching for room when it is not simply there. */
#include "channel/api/room.h"

#include "channel/index/arena.h"
#include "channel/index/order.h"

/* A claimant renews at each attempt, so at least once a slice. */
#define CLAIM_LAPSES_NS (200 * NS_PER_MS)

enum {
    CHEAP_SEARCH_STEPS = 8192,
    REST_PER_STEP_NS = 100,
};

/*
 * A search that fails has looked at everything. After a long one the writer rests in proportion, so
 * that it does not search again for each ack. A backlog that long keeps the readers busy meanwhile.
 */
static int blocked_by(const struct channel *ch, struct wait *wait, shmq_waiting why,
                      struct obstacle obstacle)
{
    if (obstacle.slot >= ch->slot_count)
        return blocked(wait, why, NULL, 0);
    const _Atomic uint64_t *word = &ch->slots[obstacle.slot].word;
    uint64_t seen = load_relaxed(word);
    /* It may have been freed since the search passed it. */
    blocked(wait, why, word, word_state(seen) == SLOT_FREE ? seen ^ FLAG_SUSPECT : seen);
    if (obstacle.steps > CHEAP_SEARCH_STEPS)
        wait->blocker.rest_ns = (int64_t)obstacle.steps * REST_PER_STEP_NS;
    return BLOCKED;
}

static int full_of_dead(const char *what)
{
    return error_set(SHMQ_EDEADFULL,
                     "dead letters take up its %s: shmq-drain --purge-dead frees them, and "
                     "--requeue-dead retries them",
                     what);
}

int room_find_place(struct handle *h, struct wait *wait)
{
    const struct channel *ch = &h->ch;
    uint64_t length = order_length(ch);
    uint64_t retries = load_relaxed(&ch->shared->status.retries);
    if (length > ch->slot_count || retries > ch->slot_count)
        return channel_damaged("the length of its queue makes no sense");
    if (length + retries + CLOSE_MESSAGES > ch->config.capacity)
        pace_too_close(&h->waiter.pace);
    if (length + retries < ch->config.capacity)
        return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_CAPACITY, &ch->shared->readers.head,
                   ch->shared->writers.head_seen);
}

int room_find_slot(const struct channel *ch, struct wait *wait)
{
    uint32_t first = ch->shared->writers.slot_cursor % ch->slot_count;
    uint32_t dead = 0;
    for (uint32_t steps = 0, at = first; steps < ch->slot_count; steps++) {
        if (slot_reusable(ch, at)) {
            ch->shared->writers.slot_cursor = at;
            return SHMQ_OK;
        }
        dead += word_state(load_relaxed(&ch->slots[at].word)) == SLOT_DEAD;
        at = at + 1 < ch->slot_count ? at + 1 : 0;
    }
    if (dead == ch->slot_count)
        return full_of_dead("slots");
    return blocked_by(ch, wait, SHMQ_WAITING_SLOT, (struct obstacle){first, ch->slot_count});
}

/*
 * Small messages would take each gap before it grew big enough for a large one. So a writer that
 * waits for memory claims the next turn, and one that has waited longer takes the claim from it. A
 * claim lapses should its writer be stopped. It does not hold up a writer with reservations, since
 * those may be the very memory that it waits for.
 */
static bool behind_claim(const shmq_writer *w, struct wait *wait)
{
    const struct writer_side *writers = &w->handle.ch.shared->writers;
    uint64_t claimant = load_relaxed(&writers->claimant);
    if (likely(!claimant) || claimant == sender_serial(w->sender) || w->handle.owner.holding)
        return false;
    if (w->handle.in_line_since_ns && w->handle.in_line_since_ns < writers->claim_since_ns)
        return false;
    int64_t now_ns = clock_coarse_ns();
    if (writers->claimed_ns > now_ns || writers->claimed_ns <= now_ns - CLAIM_LAPSES_NS)
        return false;
    blocked(wait, SHMQ_WAITING_MEMORY, &writers->claimant, claimant);
    wait->blocker.due_ns = clock_now_ns() + CLAIM_LAPSES_NS;
    return true;
}

/* False for a send that will not wait its turn. */
static bool join_line(shmq_writer *w, struct want want, const struct wait *wait)
{
    if (want.glance || wait->deadline.timeout_ns == SHMQ_NOWAIT ||
        w->handle.ch.config.full_mode != SHMQ_FULL_WAIT)
        return false;
    if (!w->handle.in_line_since_ns)
        w->handle.in_line_since_ns = clock_now_ns();
    return true;
}

static void claim(const shmq_writer *w)
{
    struct writer_side *writers = &w->handle.ch.shared->writers;
    writers->claimed_ns = clock_coarse_ns();
    writers->claim_since_ns = w->handle.in_line_since_ns;
    store_relaxed(&writers->claimant, sender_serial(w->sender));
}

int room_find_extent(shmq_writer *w, struct want want, struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    if (behind_claim(w, wait)) {
        join_line(w, want, wait);
        return BLOCKED;
    }
    uint32_t granules = (uint32_t)granules_for(want.size);
    struct obstacle obstacle;
    int rc = arena_find(ch, granules, &obstacle);
    if (likely(rc != BLOCKED))
        return rc;
    if (!arena_would_fit(ch, granules, ~IN(SLOT_DEAD)))
        return full_of_dead("payload memory");
    if (join_line(w, want, wait))
        claim(w);
    return blocked_by(ch, wait, SHMQ_WAITING_MEMORY, obstacle);
}
