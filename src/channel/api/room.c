/* Searching for room when it is not simply there. */
#include "channel/api/room.h"

#include "channel/api/line.h"
#include "channel/index/fragments.h"
#include "channel/index/heaps.h"
#include "channel/index/order.h"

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
    uint64_t placed = load_relaxed(ch->placed);
    if (length > ch->slot_count || placed > ch->slot_count)
        return channel_damaged("the length of its queue makes no sense");
    if (length + placed + CLOSE_MESSAGES > ch->config.capacity)
        pace_too_close(&h->waiter.pace);
    if (length + placed < ch->config.capacity)
        return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_CAPACITY, &ch->shared->readers.head,
                   ch->shared->writers.head_seen);
}

/*
 * Each delayed payload can strand a gap of less than its own size (fragments.h). So if they take
 * only half of what the largest ready message leaves, it still finds its memory in one piece. With
 * less than three times that much, even one large delayed payload could keep it out, and the bound
 * is simply half of the memory.
 */
static bool is_over_delayed_bound(const struct channel *ch, size_t size)
{
    uint64_t largest = granules_for(ch->config.max_size);
    uint64_t kept = ch->granules >= 3 * largest ? largest : 0;
    uint64_t taken = load_relaxed(&ch->shared->status.delayed_granules);
    return size > INLINE_BYTES && taken && load_relaxed(&ch->shared->status.delayed) &&
           taken + granules_for(size) > (ch->granules - kept) / 2;
}

int room_check_delayed(const struct channel *ch, size_t size, struct wait *wait)
{
    if (!is_over_delayed_bound(ch, size))
        return SHMQ_OK;
    /* A search takes those that have come due out of the count. There may be no reader to do it. */
    ASSERT_LOCKED(BOTH);
    struct heap_search search = {.now_ns = clock_now_ns()};
    if (heaps_search(ch, &search) == SHMQ_ECORRUPT)
        return SHMQ_ECORRUPT;
    if (!is_over_delayed_bound(ch, size))
        return SHMQ_OK;
    blocked(wait, SHMQ_WAITING_MEMORY, NULL, 0);
    wait->blocker.due_ns = search.due_ns;
    return BLOCKED;
}

int room_find_slot(const struct channel *ch, struct want want, struct wait *wait)
{
    int rc = want.delayed ? room_check_delayed(ch, want.size, wait) : SHMQ_OK;
    if (rc != SHMQ_OK)
        return rc;
    struct slot_pool pool = pool_for(ch, want.delayed);
    uint32_t count = pool.end - pool.first;
    uint32_t first = *pool.cursor;
    if (first < pool.first || first >= pool.end)
        first = pool.first;
    uint32_t dead = 0;
    for (uint32_t steps = 0, at = first; steps < count; steps++) {
        if (slot_reusable(ch, at)) {
            *pool.cursor = at;
            return SHMQ_OK;
        }
        dead += word_state(load_relaxed(&ch->slots[at].word)) == SLOT_DEAD;
        at = at + 1 < pool.end ? at + 1 : pool.first;
    }
    if (dead + want.taken == count)
        return full_of_dead(want.delayed ? "slots for delayed messages" : "slots");
    return blocked_by(ch, wait, SHMQ_WAITING_SLOT,
                      (struct obstacle){.slot = first, .steps = count});
}

/* False for a send that will not wait its turn. */
static bool join_line(shmq_writer *w, struct want want, const struct wait *wait)
{
    struct handle *h = &w->handle;
    if (want.glance || (wait->deadline.timeout_ns == SHMQ_NOWAIT && !w->keeps_turn) ||
        h->ch.config.full_mode != SHMQ_FULL_WAIT)
        return false;
    if (!h->in_line_since_ns)
        h->in_line_since_ns = clock_now_ns();
    return true;
}

int room_find_extent(shmq_writer *w, struct want want, struct wait *wait)
{
    struct handle *h = &w->handle;
    const struct channel *ch = &h->ch;
    uint32_t granules = (uint32_t)granules_for(want.size);
    struct region claimed = {0, 0};
    if (unlikely(load_relaxed(&ch->shared->writers.claimant)))
        claimed = line_claimed_ahead(h);
    struct obstacle obstacle = {0};
    int rc = claimed.end && claimed.end - claimed.start == ch->granules
                 ? BLOCKED
                 : arena_find(ch, granules, claimed, &w->extent_floor, &obstacle);
    if (likely(rc != BLOCKED))
        return rc;
    if (claimed.end) {
        join_line(w, want, wait);
        return line_wait(ch, wait);
    }

    if (obstacle.parked && channel_has(ch, FEATURE_MOVES) &&
        arena_would_fit(ch, granules, AS_IT_IS))
        return FRAGMENTED;
    if (!arena_would_fit(ch, granules, BUT_THE_DEAD))
        return full_of_dead("payload memory");
    if (join_line(w, want, wait))
        line_claim(h, want.size);
    return blocked_by(ch, wait, SHMQ_WAITING_MEMORY, obstacle);
}
