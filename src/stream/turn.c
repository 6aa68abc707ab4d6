/*
 * All that a writer may have to wait for: the turn, and room.
 *
 * What ends a wait for somebody who is dead? The writer asks the kernel about that one process,
 * every PROBE_PERIOD_NS and after each sleep. A durable subscription holds it back regardless.
 */
#include "stream/writer.h"

#include "stream/end.h"
#include "stream/subscription.h"

#include <inttypes.h>

#define PROBE_PERIOD_NS (10 * NS_PER_MS)

static bool probe_is_due(shmq_stream_writer *w, int64_t now_ns)
{
    if (now_ns < w->next_probe_ns)
        return false;
    w->next_probe_ns = now_ns + PROBE_PERIOD_NS;
    return presence_can_probe(&w->handle.stream.segment);
}

/* Whether it is temporary, and its process is dead. */
static bool is_abandoned(const struct stream *s, uint64_t word)
{
    return !(word & SUBSCRIPTION_DURABLE) && !presence_alive(&s->segment, word_serial_of(word));
}

/* End the abandoned subscriptions that are behind `id`, as far as the first that is not. */
static bool end_abandoned(const struct stream *s, uint64_t id)
{
    bool ended = false;
    FOR_EACH_RECORD (struct stream_subscription, subscription, &s->subscriptions) {
        uint64_t word = load_acquire(&subscription->word);
        if (!subscription_blocks(word) || load_relaxed(&subscription->cursor) >= id)
            continue;
        if (!is_abandoned(s, word))
            break;
        state_unsubscribe(subscription, word);
        ended = true;
    }
    return ended;
}

/* The writer needs every cursor at `id`. SHMQ_OK means that it should look again. */
static int held_back(shmq_stream_writer *w, struct laggard laggard, uint64_t id, shmq_waiting why,
                     struct wait *wait)
{
    if (probe_is_due(w, wait->now_ns) && end_abandoned(&w->handle.stream, id)) {
        w->next_probe_ns = 0;
        return SHMQ_OK;
    }
    wait->blocker = blocker_on(why, &laggard.subscription->cursor, laggard.cursor);
    wait->blocker.cond = &laggard.subscription->advanced;
    return BLOCKED;
}

/* The lowest id, from `low` to `high`, for which log_has_room(); or else `high`. */
static uint64_t first_with_room(const struct stream *s, const struct log_span *span, uint64_t low,
                                uint64_t high, size_t size, unsigned spare)
{
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (log_has_room(s, span, middle, size, spare))
            high = middle;
        else
            low = middle + 1;
    }
    return high;
}

/* Find the first id that must be kept, waiting until that leaves room. Frees nothing. */
static int find_room(shmq_stream_writer *w, const struct log_span *span, size_t size,
                     struct wait *wait, uint64_t *keep_id)
{
    const struct stream *s = &w->handle.stream;
    for (;;) {
        struct laggard laggard = log_find_laggard(s, span->next);
        if (laggard.subscription)
            w->handle.waiter.pace.peer = &laggard.subscription->cursor;
        *keep_id = MAX(laggard.cursor, span->oldest);
        if (!laggard.subscription || log_has_room(s, span, *keep_id, size, 0))
            return SHMQ_OK;
        uint64_t needed_id = first_with_room(s, span, *keep_id, span->next, size, 0);
        int rc = held_back(w, laggard, needed_id, SHMQ_WAITING_MEMORY, wait);
        if (rc != SHMQ_OK)
            return rc;
    }
}

/* Free what the message needs, and as much of a sixteenth more as no subscription holds. */
static int free_oldest(shmq_stream_writer *w, struct log_span *span, size_t size, struct wait *wait)
{
    const struct stream *s = &w->handle.stream;
    uint64_t scan, keep_id, id;
    do {
        scan = state_begin_scan(s);
        int rc = find_room(w, span, size, wait, &keep_id);
        if (rc != SHMQ_OK)
            return rc;
        id = keep_id;
        if (log_has_room(s, span, id, size, 1)) {
            id = first_with_room(s, span, span->oldest, keep_id, size, 1);
            id -= log_has_room(s, span, id - 1, size, 0);
        }
    } while (!state_free(s, scan, id));

    if (id == keep_id && id < span->next && id - span->oldest < CLOSE_MESSAGES)
        pace_too_close(&w->handle.waiter.pace);
    span->oldest = id;
    return SHMQ_OK;
}

/* The span has room for `size`. */
static struct stream_room room_in(const struct stream *s, const struct log_span *span, size_t size)
{
    uint64_t memory = s->config.memory;
    struct stream_room room = {span->next, span->oldest + s->config.capacity, 0, memory};
    if (span->oldest == span->next)
        return room;
    uint64_t oldest_offset = log_offset(log_entry(s, span->oldest));
    if (span->end_offset + log_footprint(size) <= memory)
        room.offset = span->end_offset;
    if (oldest_offset >= room.offset)
        room.offset_end = MIN(oldest_offset, memory);
    return room;
}

/* With the turn. The room that the writer knew of no longer holds. */
static int read_span(shmq_stream_writer *w, struct log_span *span)
{
    int rc = log_read_span(&w->handle.stream, span);
    w->room.id_end = 0;
    if (rc == SHMQ_OK)
        state_catch_up(&w->handle.stream, span->next);
    return rc;
}

/* After another writer's commit: set w->room to what is already free. */
static bool follow(shmq_stream_writer *w, size_t size)
{
    const struct stream *s = &w->handle.stream;
    struct log_span span;
    if (read_span(w, &span) != SHMQ_OK || !log_has_room(s, &span, span.oldest, size, 0))
        return false;
    w->room = room_in(s, &span, size);
    return room_fits(&w->room, size);
}

bool turn_lock_at_once(shmq_stream_writer *w, size_t size)
{
    const struct stream *s = &w->handle.stream;
    if (unlikely(!lock_at_once(&s->header->writers_lock, &s->segment)))
        return false;
    if (likely(!load_acquire(&s->header->owner) &&
               (log_next_id(s) == w->room.id ? room_fits(&w->room, size) : follow(w, size))))
        return true;
    turn_release(s);
    return false;
}

static int make_room(shmq_stream_writer *w, size_t size, struct wait *wait)
{
    const struct stream *s = &w->handle.stream;
    struct log_span span;
    int rc = read_span(w, &span);
    if (rc == SHMQ_OK && !log_has_room(s, &span, span.oldest, size, 0))
        rc = free_oldest(w, &span, size, wait);
    if (rc != SHMQ_OK)
        return rc;
    w->room = room_in(s, &span, size);
    return room_fits(&w->room, size) ? SHMQ_OK : stream_damaged("its messages overlap");
}

/* SHMQ_OK unless another writer has a reservation. Under the writers' lock it frees a dead one's.
 */
static int await_owner(shmq_stream_writer *w, bool locked, struct wait *wait)
{
    const struct stream *s = &w->handle.stream;
    uint64_t owner = load_acquire(&s->header->owner);
    if (!owner || stream_has_single_writer(s))
        return SHMQ_OK;
    if (!probe_is_due(w, wait->now_ns) || (locked ? !state_own(s) : stream_is_rival(s, owner)))
        return blocked(wait, SHMQ_WAITING_LOCK, &s->header->owner, owner);
    if (locked)
        state_disown(s);
    w->next_probe_ns = 0;
    return SHMQ_OK;
}

static int lock_writers(shmq_stream_writer *w, struct wait *wait)
{
    const struct stream *s = &w->handle.stream;
    struct lock *lock = &s->header->writers_lock;
    if (stream_has_single_writer(s) || lock_at_once(lock, &s->segment))
        return SHMQ_OK;
    stream_announce(&w->handle.waiter, SHMQ_WAITING_LOCK);
    int rc = lock_acquire(lock, &s->segment, &wait->deadline);
    stream_announce(&w->handle.waiter, SHMQ_WAITING_NOT);
    wait->now_ns = clock_coarse_ns();
    if (rc == SHMQ_OK)
        store_relaxed(&lock->dirty, 0);
    if (rc == SHMQ_ETIMEDOUT) {
        wait->blocker.cond = NULL;
        wait_timed_out(&w->handle.waiter, wait, SHMQ_WAITING_LOCK);
    }
    return rc == SHMQ_EFAILED ? stream_end_error(s) : rc;
}

int turn_end_error(const struct stream *s)
{
    uint64_t end_id;
    if (load_acquire(&s->header->completed))
        state_seal(s, &end_id);
    return stream_end_error(s);
}

static int attempt(shmq_stream_writer *w, size_t size, struct wait *wait)
{
    const struct stream *s = &w->handle.stream;
    int rc = log_has_ended(s) ? turn_end_error(s) : lock_writers(w, wait);
    if (rc != SHMQ_OK)
        return rc;
    /* Again, since a commit that came too late must not make this writer free what did not. */
    rc = log_has_ended(s) ? turn_end_error(s) : await_owner(w, true, wait);
    if (rc == SHMQ_OK && !(log_next_id(s) == w->room.id && room_fits(&w->room, size)))
        rc = make_room(w, size, wait);
    if (rc != SHMQ_OK)
        turn_release(s);
    return rc;
}

int turn_take(shmq_stream_writer *w, size_t size, struct wait *wait)
{
    uint64_t max_size = w->handle.stream.config.max_size;
    if (size > max_size)
        return error_set(SHMQ_ETOOBIG, "the message has %zu bytes, and its max-size is %" PRIu64,
                         size, max_size);
    if (w->has_reservation)
        return error_set(SHMQ_EINVAL,
                         "this writer has a reservation: commit or unreserve it first");
    stream_count_streak(&w->handle, w->room.id);
    int rc = SHMQ_OK;
    while (rc == SHMQ_OK && (rc = attempt(w, size, wait)) == BLOCKED)
        rc = wait_step(&w->handle.waiter, wait);
    return rc;
}

int turn_find_unacked(shmq_stream_writer *w, uint64_t id, struct wait *wait)
{
    const struct stream *s = &w->handle.stream;
    int rc = load_acquire(&s->header->aborted) ? stream_end_error(s) : SHMQ_OK;
    /* Readers may be waiting for this writer to seal the end, and they ack nothing beyond it. */
    uint64_t end_id = id;
    if (rc == SHMQ_OK && load_acquire(&s->header->completed))
        rc = state_seal(s, &end_id);
    id = MIN(id, end_id);
    while (rc == SHMQ_OK) {
        struct laggard laggard = log_find_laggard(s, id);
        if (!laggard.subscription)
            break;
        rc = held_back(w, laggard, id, SHMQ_WAITING_ACKS, wait);
    }
    return rc;
}

static const struct stream_subscription *laggard_of(const struct blocker *blocker)
{
    return (const void *)((const char *)blocker->cond -
                          offsetof(struct stream_subscription, advanced));
}

int turn_end_wait(shmq_stream_writer *w, struct wait *wait, int rc)
{
    if (rc == SHMQ_ETIMEDOUT && wait->began_ns && wait->blocker.cond)
        error_state("%s: %s is behind", stream_wait_reasons[wait->blocker.why].timed_out,
                    subscription_title(laggard_of(&wait->blocker)).text);
    /* A first turn looks for the end under the lock, since a remover may not have seen us. */
    bool has_had_turn = w->room.id != 0;
    bool is_plain = rc == SHMQ_OK && has_had_turn && !w->handle.waiter.pace.close;
    w->plain_sizes = is_plain ? w->handle.stream.config.max_size + 1 : 0;
    return wait_end(&w->handle.waiter, wait, rc);
}

/* ---- For src/wait ---- */

static bool has_company(const struct waiter *waiter, shmq_waiting why)
{
    const struct stream *s = &((const struct stream_handle *)waiter)->stream;
    const struct stream_subscription *laggard = log_find_laggard(s, log_next_id(s)).subscription;
    if (why == SHMQ_WAITING_LOCK || !laggard)
        return true;
    uint64_t word = load_acquire(&laggard->word);
    return !(word & SUBSCRIPTION_DURABLE) || stream_is_rival(s, word_serial_of(word)) ||
           stream_has_standby(s, laggard);
}

static bool plainly_blocked(const struct waiter *waiter, const struct blocker *blocker)
{
    const struct stream *s = &((const struct stream_handle *)waiter)->stream;
    if (blocker->why != SHMQ_WAITING_ACKS && log_has_ended(s))
        return false;
    if (!blocker->cond)
        return stream_is_rival(s, blocker->seen);
    uint64_t word = load_acquire(&laggard_of(blocker)->word);
    return subscription_blocks(word) && !is_abandoned(s, word);
}

/* With no lock: other writers can only take room away, and then the send finds that out. */
bool stream_writer_is_ready(const struct select_probe *probe)
{
    shmq_stream_writer *w = (shmq_stream_writer *)probe->chosen->waiter;
    const struct stream *s = &w->handle.stream;
    size_t size = probe->chosen->size;
    struct wait wait = {.now_ns = clock_coarse_ns()};
    struct log_span span;
    uint64_t keep_id;
    if (size > s->config.max_size || w->has_reservation || log_has_ended(s) ||
        shmq_cancel_fired(w->handle.waiter.cancel))
        return true;
    int rc = await_owner(w, false, &wait);
    if (rc == SHMQ_OK)
        rc = log_read_span(s, &span);
    if (rc == SHMQ_OK && !log_has_room(s, &span, span.oldest, size, 0))
        rc = find_room(w, &span, size, &wait, &keep_id);
    *probe->blocker = wait.blocker;
    return rc != BLOCKED ||
           (probe->stranded && waiter_is_stranded(&w->handle.waiter, &wait.blocker));
}

const struct waiter_ops stream_writer_ops = {
    .reasons = stream_wait_reasons,
    .announce = stream_announce,
    .check = stream_check_if_due,
    .has_company = has_company,
    .plainly_blocked = plainly_blocked,
};
