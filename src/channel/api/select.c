/* shmq_select(): whether a receive or a send would wait. src/wait/select.c does the waiting. */
#include "channel/api/internal.h"
#include "channel/api/reader.h"
#include "channel/api/room.h"

enum {
    LOCK_POLLS = 64,
};

/* The usual reason for a reader to wait, seen with no lock. False if there may be more to it. */
HOT_INLINE bool plainly_empty(const struct handle *h, struct blocker *blocker)
{
    const struct channel *ch = &h->ch;
    const _Atomic uint64_t *head = &ch->shared->readers.head;
    if (!ch->config.capacity || channel_has_ended(ch) || heaps_hold_any(ch))
        return false;
    uint64_t position = load_acquire(head);
    uint64_t entry = load_acquire(order_entry(ch, position));
    *blocker = blocker_on(SHMQ_WAITING_MESSAGE, order_entry(ch, position), entry);
    return !entry_is_for(entry, position) && load_relaxed(head) == position;
}

static bool lock_stays_held(const struct channel *ch, enum side side)
{
    for (int i = 0; i < LOCK_POLLS; i++) {
        if (!lock_holder(lock_of(ch, side), &ch->segment))
            return false;
        cpu_relax();
    }
    return true;
}

static bool is_ready(const struct select_probe *probe);

static bool is_selected(const struct select_probe *probe, const struct channel *ch, uint32_t owner)
{
    for (const struct select_case *c = probe->cases; c < probe->cases + probe->count; c++) {
        const struct handle *h = (const struct handle *)c->waiter;
        if (h && c->is_ready == is_ready && h->owner.index == owner &&
            h->ch.identity == ch->identity)
            return true;
    }
    return false;
}

/* At capacity 0 the room is a waiting reader, but not one that waits in this very selection. */
static int find_taker(const struct select_probe *probe, const struct channel *ch, struct wait *wait)
{
    for (uint32_t owner = 0, used = participants_used(&ch->table); owner < used; owner++)
        if (wants_offer(ch, owner) && !is_selected(probe, ch, owner))
            return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_READER, NULL, 0);
}

/* Whether a send would wait. Takes nothing. */
static int writer_probe(const struct select_probe *probe, shmq_writer *w, struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    size_t size = probe->chosen->size;
    if (ch->config.full_mode != SHMQ_FULL_WAIT || size > ch->config.max_size)
        return SHMQ_OK;
    int rc = handle_lock(&w->handle, WRITERS, wait);
    if (rc != SHMQ_OK)
        return rc;
    bool rendezvous = ch->config.capacity == 0;
    rc = room_find(w, (struct want){.place = !rendezvous, .storage = true, .size = size}, wait);
    unlock_side(ch, WRITERS);
    return rc == SHMQ_OK && rendezvous ? find_taker(probe, ch, wait) : rc;
}

/* A lock's release signals nobody, so the case is due for another probe at once. */
static bool locked_out(const struct select_probe *probe)
{
    *probe->blocker = (struct blocker){SHMQ_WAITING_LOCK, .due_ns = 0};
    return false;
}

/* Any result but BLOCKED, an error too, is for the caller's next call to meet. */
__attribute__((noinline)) static bool is_ready_under_lock(const struct select_probe *probe)
{
    struct handle *h = (struct handle *)probe->chosen->waiter;
    bool reads = h->role == SHMQ_ROLE_READER;
    if (!probe->waits_for_lock && lock_stays_held(&h->ch, reads ? READERS : WRITERS))
        return locked_out(probe);

    struct wait wait;
    int rc = handle_begin(h, &wait, SHMQ_NOWAIT);
    if (rc == SHMQ_OK)
        rc = reads ? reader_probe((shmq_reader *)h, &wait)
                   : writer_probe(probe, (shmq_writer *)h, &wait);
    if (rc == SHMQ_ETIMEDOUT)
        return locked_out(probe);
    if (rc != BLOCKED || (probe->stranded && waiter_is_stranded(&h->waiter, &wait.blocker)))
        return true;
    *probe->blocker = wait.blocker;
    return false;
}

static bool is_ready(const struct select_probe *probe)
{
    const struct handle *h = (const struct handle *)probe->chosen->waiter;
    if (!probe->waits_for_lock && !probe->stranded && h->role == SHMQ_ROLE_READER &&
        plainly_empty(h, probe->blocker))
        return h->waiter.cancel && shmq_cancel_fired(h->waiter.cancel);
    return is_ready_under_lock(probe);
}

HOT_INLINE int make_case(const shmq_case *given, size_t index, struct select_case *made)
{
    struct handle *h = given->reader ? reader_handle(given->reader) : writer_handle(given->writer);
    if (given->reader && given->writer)
        return error_set(SHMQ_EINVAL, "cannot select: case %zu has two handles", index);
    *made = (struct select_case){h ? &h->waiter : NULL, given->size, is_ready};
    return h ? error_context(handle_check(h), "select on", h->ch.name) : SHMQ_OK;
}

int channel_select_case(const shmq_case *given, size_t index, struct select_case *made)
{
    return make_case(given, index, made);
}

int shmq_select(const shmq_case *cases, size_t count, size_t *ready, shmq_cancel *cancel,
                int64_t timeout_ns)
{
    struct select_case made[SHMQ_SELECT_MAX];
    int rc = select_check_arguments(cases, count, ready);
    for (size_t i = 0; i < count && rc == SHMQ_OK; i++)
        rc = make_case(&cases[i], i, &made[i]);
    return rc == SHMQ_OK ? select_wait(made, count, ready, cancel, timeout_ns) : rc;
}
