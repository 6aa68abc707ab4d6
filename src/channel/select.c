/* Waiting for any of several handles, on all of their condvars at once. */
#include "channel/reader.h"
#include "channel/writer.h"

#include <sys/param.h>

struct selection {
    const shmq_case *cases;
    size_t count;
    struct blocker blockers[SHMQ_SELECT_MAX];
    struct cond_ticket
        tickets[SHMQ_SELECT_MAX]; /* by case; armed before its latest probe, or NULL */
    int64_t due_ns;               /* when to probe again, whatever the condvars say */
};

static struct member *member_of(const shmq_case *c)
{
    return c->reader ? reader_member(c->reader) : writer_member(c->writer);
}

/* Any result but BLOCKED, an error too, is for the caller's next call to meet. */
static bool probe(struct selection *s, size_t i)
{
    const shmq_case *c = &s->cases[i];
    struct member *m = member_of(c);
    bool stranded = atomic_load(&m->stranded);
    struct wait wait;
    int rc = wait_begin(m, &wait, SHMQ_NOWAIT);
    if (rc == SHMQ_OK)
        rc = c->reader ? reader_probe(c->reader, &wait) : writer_probe(c->writer, c->size, &wait);
    if (rc == SHMQ_ETIMEDOUT) { /* a stopped process has the lock, and its release signals nobody */
        rc = blocked(&wait, SHMQ_WAITING_LOCK, NULL, 0);
        wait.blocker.due_ns = clock_now_ns();
    }
    if (rc != BLOCKED || (stranded && wait.blocker.due_ns == NEVER))
        return true;
    s->blockers[i] = wait.blocker;
    s->due_ns = MIN(s->due_ns, wait.blocker.due_ns);
    return false;
}

/* The ready case that was chosen longest ago, or count. */
static size_t find_ready(struct selection *s)
{
    size_t best = s->count;
    s->due_ns = NEVER;
    for (size_t i = 0; i < s->count; i++) {
        const struct member *m = member_of(&s->cases[i]);
        if (m && (best == s->count || m->selected < member_of(&s->cases[best])->selected) &&
            probe(s, i))
            best = i;
    }
    return best;
}

static void choose(const struct selection *s, size_t chosen)
{
    uint64_t latest = 0;
    for (size_t i = 0; i < s->count; i++)
        if (member_of(&s->cases[i]))
            latest = MAX(latest, member_of(&s->cases[i])->selected);
    member_of(&s->cases[chosen])->selected = latest + 1;
}

/* Arm whatever is not armed. Returns whether all already was, before the latest probes. */
static bool arm(struct selection *s)
{
    bool was_armed = true;
    for (size_t i = 0; i < s->count; i++) {
        struct member *m = member_of(&s->cases[i]);
        if (!m)
            continue;
        struct cond *cond = wait_cond(&m->ch, s->blockers[i].why);
        wait_announce(m, s->blockers[i].why);
        if (s->tickets[i].word != &cond->words[COND_WATCHER] || cond_signalled(s->tickets[i])) {
            s->tickets[i] = cond_arm(cond, COND_WATCHER);
            was_armed = false;
        }
    }
    return was_armed;
}

static bool any_word_changed(const struct selection *s)
{
    for (size_t i = 0; i < s->count; i++)
        if (member_of(&s->cases[i]) && s->blockers[i].word &&
            load_relaxed(s->blockers[i].word) != s->blockers[i].seen)
            return true;
    return false;
}

static bool spin(const struct selection *s, int64_t until_ns)
{
    while (clock_now_ns() < until_ns) {
        if (any_word_changed(s))
            return true;
        cpu_relax();
    }
    return false;
}

static void sleep_on_all(const struct selection *s, const struct deadline *deadline, int64_t now_ns)
{
    struct cond_ticket tickets[SHMQ_SELECT_MAX];
    size_t count = 0;
    int64_t slice_end_ns = NEVER;
    for (size_t i = 0; i < s->count; i++) {
        const struct member *m = member_of(&s->cases[i]);
        if (m) {
            tickets[count++] = s->tickets[i];
            slice_end_ns = MIN(slice_end_ns, wait_slice_end(&m->ch, now_ns));
        }
    }
    cond_sleep(tickets, count, MIN(MIN(slice_end_ns, s->due_ns), deadline->at_ns),
               deadline->cancel);
    now_ns = clock_now_ns();
    for (size_t i = 0; i < s->count; i++)
        if (member_of(&s->cases[i]))
            wait_after_sleep(member_of(&s->cases[i]), s->blockers[i].why, now_ns);
}

static int select_ready(struct selection *s, size_t *ready, struct deadline *deadline)
{
    int64_t spun_ns = 0;
    for (;;) {
        if (shmq_cancel_fired(deadline->cancel))
            return cancel_error();
        size_t found = find_ready(s);
        if (found < s->count) {
            choose(s, found);
            *ready = found;
            return SHMQ_OK;
        }
        int64_t now_ns = clock_now_ns();
        if (now_ns >= deadline_at(deadline, now_ns))
            return error_set(SHMQ_ETIMEDOUT, "cannot select: no case became ready");
        if (!spun_ns)
            spun_ns = MIN(now_ns + SPIN_MAX_NS / 10, deadline->at_ns);
        if (!spin(s, spun_ns) && arm(s))
            sleep_on_all(s, deadline, now_ns);
    }
}

static int check_cases(const shmq_case *cases, size_t count, const size_t *ready)
{
    if (!ready || (count && !cases))
        return error_set(SHMQ_EINVAL, "cannot select: an argument is NULL");
    if (count > SHMQ_SELECT_MAX)
        return error_set(SHMQ_EINVAL, "cannot select: there are %zu cases, and the most is %d",
                         count, SHMQ_SELECT_MAX);
    for (size_t i = 0; i < count; i++) {
        const struct member *m = member_of(&cases[i]);
        if (cases[i].reader && cases[i].writer)
            return error_set(SHMQ_EINVAL, "cannot select: case %zu has two handles", i);
        if (m && member_check(m) != SHMQ_OK)
            return error_context(SHMQ_EFORKED, "select on", m->ch.name);
    }
    return SHMQ_OK;
}

int shmq_select(const shmq_case *cases, size_t count, size_t *ready, shmq_cancel *cancel,
                int64_t timeout_ns)
{
    int rc = check_cases(cases, count, ready);
    if (rc != SHMQ_OK)
        return rc;
    struct selection s;
    s.cases = cases;
    s.count = count;
    for (size_t i = 0; i < count; i++) {
        s.blockers[i].why = SHMQ_WAITING_NOT;
        s.tickets[i].word = NULL;
    }

    rc = select_ready(&s, ready, &(struct deadline){.timeout_ns = timeout_ns, .cancel = cancel});
    for (size_t i = 0; i < count; i++)
        if (member_of(&cases[i]))
            wait_announce(member_of(&cases[i]), SHMQ_WAITING_NOT);
    return rc;
}
