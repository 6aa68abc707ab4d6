/*
 * Waiting for any of several handles: a short spin on all of their words, then sleep on all of
 * their condvars at once. It only ever watches, so it takes no wake-up from those that receive.
 */
#include "channel/pollable.h"
#include "channel/reader.h"
#include "channel/writer.h"
#include "os/minmax.h"

enum {
    LOCK_POLLS = 64,
};

/* A case that has a handle. */
struct candidate {
    const shmq_case *c;
    struct member *m;
    struct blocker *blocker; /* what its latest probe found */
};

struct selection {
    struct candidate candidates[SHMQ_SELECT_MAX];
    struct blocker blockers[SHMQ_SELECT_MAX];
    struct cond_ticket tickets[SHMQ_SELECT_MAX]; /* each armed before its latest probe, or NULL */
    size_t count;
    struct deadline deadline;
    int64_t began_ns; /* when it first found nothing ready, or 0 */
    bool announced;
};

#define FOR_EACH_CANDIDATE(k, s)                                                                   \
    for (struct candidate *k = (s)->candidates; k < (s)->candidates + (s)->count; k++)

/* The usual reason for a reader to wait, seen with no lock. False if there may be more to it. */
static bool plainly_empty(struct candidate *k)
{
    const struct channel *ch = &k->m->ch;
    const _Atomic uint64_t *head = &ch->shared->readers.head;
    if (!ch->config.capacity || channel_has_ended(ch) ||
        load_relaxed(&ch->shared->status.retries) || shmq_cancel_fired(k->m->cancel))
        return false;
    uint64_t position = load_acquire(head);
    uint64_t entry = load_acquire(order_entry(ch, position));
    *k->blocker =
        (struct blocker){SHMQ_WAITING_MESSAGE, order_entry(ch, position), entry, .due_ns = NEVER};
    return !entry_is_for(entry, position) && load_relaxed(head) == position;
}

static bool lock_stays_held(const struct candidate *k)
{
    const struct channel *ch = &k->m->ch;
    const struct lock *lock = k->c->reader ? &ch->shared->readers.lock : &ch->shared->writers.lock;
    for (int i = 0; i < LOCK_POLLS; i++) {
        if (!lock_holder(lock, &ch->segment))
            return false;
        cpu_relax();
    }
    return true;
}

/* A lock's release signals nobody, so the case is due for another probe at once. */
static bool locked_out(struct candidate *k)
{
    *k->blocker = (struct blocker){SHMQ_WAITING_LOCK, .due_ns = 0};
    return false;
}

static bool is_selected(struct selection *s, const struct channel *ch, uint32_t row)
{
    FOR_EACH_CANDIDATE (k, s)
        if (k->m->index == row &&
            k->m->ch.shared->settings.identity == ch->shared->settings.identity)
            return true;
    return false;
}

/* At capacity 0 the room is a waiting reader, but not one that waits in this very selection. */
static int find_taker(struct selection *s, const struct channel *ch, struct wait *wait)
{
    for (uint32_t row = 0, rows = rows_used(ch); row < rows; row++)
        if (row_wants_offer(ch, row) && !is_selected(s, ch, row))
            return SHMQ_OK;
    return blocked(wait, SHMQ_WAITING_READER, NULL, 0);
}

/* Whether a send of `size` would wait. Takes nothing. */
static int writer_probe(struct selection *s, shmq_writer *w, size_t size, struct wait *wait)
{
    const struct channel *ch = &w->member.ch;
    if (ch->config.full_mode != SHMQ_FULL_WAIT || size > ch->config.max_size)
        return SHMQ_OK;
    int rc = member_lock(&w->member, &ch->shared->writers.lock, wait);
    if (rc != SHMQ_OK)
        return rc;
    bool rendezvous = ch->config.capacity == 0;
    rc = room_find(w, (struct want){.place = !rendezvous, .storage = true, .size = size}, wait);
    unlock_writers(ch);
    return rc == SHMQ_OK && rendezvous ? find_taker(s, ch, wait) : rc;
}

/* Any result but BLOCKED, an error too, is for the caller's next call to meet. */
static bool probe_under_lock(struct selection *s, struct candidate *k, bool stranded)
{
    const shmq_case *c = k->c;
    struct wait wait;
    int rc = wait_begin(k->m, &wait, SHMQ_NOWAIT);
    if (rc == SHMQ_OK)
        rc =
            c->reader ? reader_probe(c->reader, &wait) : writer_probe(s, c->writer, c->size, &wait);
    if (rc == SHMQ_ETIMEDOUT)
        return locked_out(k);
    if (rc != BLOCKED || (stranded && wait_is_stranded(k->m, &wait.blocker)))
        return true;
    *k->blocker = wait.blocker;
    return false;
}

/* Does not wait for a lock, so that a stopped process on one channel cannot slow the others. */
static bool probe(struct selection *s, struct candidate *k, int64_t coarse_ns)
{
    patrol_if_due(&k->m->ch, coarse_ns);
    bool stranded = atomic_load(&k->m->stranded);
    if (k->c->reader && !stranded && plainly_empty(k))
        return false;
    return lock_stays_held(k) ? locked_out(k) : probe_under_lock(s, k, stranded);
}

/* With nothing else ready, the locks that were passed over are given their time. */
static struct candidate *wait_for_locks(struct selection *s)
{
    FOR_EACH_CANDIDATE (k, s) {
        if (k->blocker->why != SHMQ_WAITING_LOCK)
            continue;
        int64_t end_ns = deadline_at(&s->deadline, clock_now_ns());
        if (probe_under_lock(s, k, false))
            return k;
        if (k->blocker->why == SHMQ_WAITING_LOCK &&
            (clock_now_ns() >= end_ns || shmq_cancel_fired(s->deadline.cancel)))
            break;
    }
    return NULL;
}

/* The ready case that was chosen longest ago, or NULL. */
static struct candidate *find_ready(struct selection *s)
{
    int64_t coarse_ns = clock_coarse_ns();
    struct candidate *best = NULL;
    FOR_EACH_CANDIDATE (k, s)
        if ((!best || k->m->selected < best->m->selected) && probe(s, k, coarse_ns))
            best = k;
    return best ? best : wait_for_locks(s);
}

static void send_to_the_back(struct selection *s, struct member *chosen)
{
    uint64_t latest = 0;
    FOR_EACH_CANDIDATE (k, s)
        latest = MAX(latest, k->m->selected);
    chosen->selected = latest + 1;
}

static struct cond *cond_of(const struct candidate *k)
{
    return wait_cond(&k->m->ch, k->blocker->why);
}

/* Arm whatever is not armed. Returns whether all already was, before the latest probes. */
static bool arm(struct selection *s)
{
    bool was_armed = true;
    s->announced = true;
    FOR_EACH_CANDIDATE (k, s) {
        struct cond_ticket *ticket = &s->tickets[k - s->candidates];
        struct cond *cond = cond_of(k);
        wait_announce(k->m, k->blocker->why);
        if (ticket->word != &cond->words[COND_WATCHER] || cond_signalled(*ticket)) {
            *ticket = cond_arm(cond, COND_WATCHER);
            was_armed = false;
        }
    }
    return was_armed;
}

/* A selection has no handle of its own, so its first case's remembers whether spinning pays. */
static struct pace *pace_of(struct selection *s)
{
    return &s->candidates[0].m->pace;
}

static bool spin(struct selection *s, int64_t now_ns)
{
    return s->count && !s->announced &&
           pace_spin(pace_of(s), s->blockers, s->count, s->began_ns, now_ns, s->deadline.at_ns);
}

static void sleep_on_all(struct selection *s, int64_t now_ns)
{
    int64_t until_ns = s->deadline.at_ns;
    FOR_EACH_CANDIDATE (k, s)
        until_ns = MIN(until_ns, MIN(k->blocker->due_ns, wait_slice_end(&k->m->ch, now_ns)));
    cond_sleep(s->tickets, s->count, until_ns, s->deadline.cancel);

    now_ns = clock_now_ns();
    const struct cond *woken_by = NULL;
    FOR_EACH_CANDIDATE (k, s) {
        if (!woken_by || cond_signalled(s->tickets[k - s->candidates]))
            woken_by = cond_of(k);
        wait_after_sleep(k->m, k->blocker->why, now_ns);
    }
    if (woken_by)
        pace_learn(pace_of(s), woken_by, now_ns - s->began_ns);
}

static int select_ready(struct selection *s, const shmq_case *cases, size_t *ready)
{
    for (;;) {
        if (shmq_cancel_fired(s->deadline.cancel))
            return cancel_error();
        struct candidate *found = find_ready(s);
        if (found) {
            send_to_the_back(s, found->m);
            *ready = (size_t)(found->c - cases);
            return SHMQ_OK;
        }
        int64_t now_ns = clock_now_ns();
        if (now_ns >= deadline_at(&s->deadline, now_ns))
            return error_set(SHMQ_ETIMEDOUT, "cannot select: no case became ready");
        if (!s->began_ns)
            s->began_ns = now_ns;
        if (!spin(s, now_ns) && arm(s))
            sleep_on_all(s, now_ns);
    }
}

/* A descriptor's wait was shown in the same row, so its owner must call again to show it. */
static void stop_waiting(struct member *m)
{
    wait_announce(m, SHMQ_WAITING_NOT);
    if (m->pollable)
        pollable_raise(m->pollable);
}

static int gather(struct selection *s, const shmq_case *cases, size_t count)
{
    s->count = 0;
    for (size_t i = 0; i < count; i++) {
        const shmq_case *c = &cases[i];
        struct member *m = c->reader ? reader_member(c->reader) : writer_member(c->writer);
        if (c->reader && c->writer)
            return error_set(SHMQ_EINVAL, "cannot select: case %zu has two handles", i);
        if (!m)
            continue;
        if (member_check(m) != SHMQ_OK)
            return error_context(SHMQ_EFORKED, "select on", m->ch.name);
        s->tickets[s->count].word = NULL;
        s->candidates[s->count] = (struct candidate){c, m, &s->blockers[s->count]};
        s->count++;
    }
    return SHMQ_OK;
}

int shmq_select(const shmq_case *cases, size_t count, size_t *ready, shmq_cancel *cancel,
                int64_t timeout_ns)
{
    if (!ready || (count && !cases))
        return error_set(SHMQ_EINVAL, "cannot select: an argument is NULL");
    if (count > SHMQ_SELECT_MAX)
        return error_set(SHMQ_EINVAL, "cannot select: there are %zu cases, and the most is %d",
                         count, SHMQ_SELECT_MAX);
    struct selection s;
    s.deadline = (struct deadline){.timeout_ns = timeout_ns, .cancel = cancel};
    s.began_ns = 0;
    s.announced = false;
    int rc = gather(&s, cases, count);
    if (rc == SHMQ_OK)
        rc = select_ready(&s, cases, ready);
    if (s.announced)
        FOR_EACH_CANDIDATE (k, &s)
            stop_waiting(k->m);
    return rc;
}
