/* Reads a channel's status as someone on call would: what is wrong, and what to type next. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/messages.h"
#include "common/settings.h"
#include "verbs/stat/diagnosis.h"

#define RECENT_CRASH_NS SHMQ_MS(3600 * 1000)

struct diagnosis {
    const char *name;
    const shmq_status *status;
    struct problems found;
};

static void step_to_save_all(struct diagnosis *d)
{
    step(&d->found, "saves and frees what is left", "shmq-drain %s --all --print >> %s.left",
         d->name, d->name);
}

static void step_to_take_back(struct diagnosis *d, const shmq_participant *p)
{
    step(&d->found, "gives its messages to other readers", "shmq-drain %s --requeue --pid %d",
         d->name, p->pid);
}

static void look_at_channel(struct diagnosis *d)
{
    const shmq_status *s = d->status;

    if (s->damaged > 0) {
        problem(&d->found, "damaged", URGENT,
                "%" PRIu64 " slot%s damaged: something overwrote the segment", s->damaged,
                s->damaged == 1 ? " is" : "s are");
        step_to_save_all(d);
    }
    if (s->state == SHMQ_STATE_FAILED) {
        problem(&d->found, "failed", URGENT, "it was %s: %s",
                s->aborted ? "aborted" : "completed with an error", s->error);
        if (s->queued + s->leased + s->dead > 0)
            step_to_save_all(d);
        step(&d->found, "removes it, so that it can be made again", "shmq-rm %s", d->name);
    }
    if (s->needs_repair) {
        problem(&d->found, "needs-repair", PASSING,
                "a process died holding a lock; the next to take the lock repairs it");
        step(&d->found, "repairs it now", "shmq-drain %s", d->name);
    }
}

static const char *held_noun(const shmq_participant *p)
{
    return p->role == SHMQ_ROLE_WRITER ? "reservation" : "message";
}

static void describe_crashed(struct diagnosis *d, const shmq_participant *p)
{
    problem(&d->found, "crashed", URGENT, "%s %d (%s) crashed holding %" PRIu64 " %s%s",
            role_name(p->role), p->pid, p->command, p->holding, held_noun(p), plural(p->holding));
    step(&d->found,
         p->role == SHMQ_ROLE_READER && p->holding > 0 ? "requeues what it held" : "clears it away",
         "shmq-drain %s", d->name);
}

static void describe_stopped(struct diagnosis *d, const shmq_participant *p)
{
    problem(&d->found, "stopped", URGENT, "%s %d (%s) is stopped, holding %s%" PRIu64 " %s%s",
            role_name(p->role), p->pid, p->command,
            p->holds_lock ? "a lock that others need and " : "", p->holding, held_noun(p),
            plural(p->holding));
    step(&d->found, "lets it go on", "kill -CONT %d", p->pid);
    if (p->holds_lock)
        step(&d->found, "ends it; the others recover what it held", "kill -KILL %d", p->pid);
    else if (p->role == SHMQ_ROLE_READER && p->holding > 0)
        step_to_take_back(d, p);
}

static void describe_stuck(struct diagnosis *d, const shmq_participant *p)
{
    problem(&d->found, "stuck", PASSING, "%s %d (%s) has held a %s for %s, and may be stuck",
            role_name(p->role), p->pid, p->command, held_noun(p),
            time_text(p->oldest_held_ns).text);
    step(&d->found, "shows what it holds", "shmq-stat %s --messages", d->name);
    if (p->role == SHMQ_ROLE_READER)
        step_to_take_back(d, p);
}

static void look_at_participant(struct diagnosis *d, const shmq_participant *p)
{
    if (!p->alive) {
        describe_crashed(d, p);
    } else if (is_stopped(d->status->config->flags, p)) {
        describe_stopped(d, p);
    } else if (p->trouble[0] != '\0') {
        problem(&d->found, "trouble", URGENT,
                "%s %d (%s) cannot do its work, and says \"%s\"; its own log has more",
                role_name(p->role), p->pid, p->command, p->trouble);
    } else if (p->holds_lock) {
        problem(&d->found, "lock-held", PASSING, "%s %d (%s) had a lock for all of this look",
                role_name(p->role), p->pid, p->command);
        step(&d->found, "shows whether it still has; if so, it is frozen", "shmq-stat %s", d->name);
    } else if (p->holding > 0 && p->oldest_held_ns > LONG_WAIT_NS) {
        describe_stuck(d, p);
    }
}

static void look_at_recent_crashes(struct diagnosis *d)
{
    const shmq_participant *latest = d->status->recent_crashes;

    if (d->status->crash_count == 0 || latest->age_ns > RECENT_CRASH_NS)
        return;
    problem(&d->found, "recent-crash", PASSING,
            "%s %d (%s) crashed and was recovered %s ago; see that it was restarted",
            role_name(latest->role), latest->pid, latest->command, time_text(latest->age_ns).text);
}

/* Where a send waits, it fails with SHMQ_EDEADFULL. A dropping send succeeds, and nobody hears. */
static bool is_filled_by_dead(const shmq_status *s)
{
    const shmq_config *c = s->config;
    bool lacks_memory = s->memory_dead > 0 && s->memory_dead + c->max_size > c->memory;

    return c->full_mode != SHMQ_FULL_WAIT &&
           (s->dead >= c->capacity + c->spare_slots || (lacks_memory && s->dropped > 0));
}

static void look_at_dead_letters(struct diagnosis *d)
{
    uint64_t dead = d->status->dead;

    if (dead == 0)
        return;
    if (is_filled_by_dead(d->status))
        problem(&d->found, "dead-full", URGENT,
                "dead letters have filled it, so new messages are dropped however fast it is read");
    problem(&d->found, "dead-letters", URGENT,
            "%" PRIu64 " dead letter%s will not be delivered again", dead, plural(dead));
    step(&d->found, "shows why each failed", "shmq-stat %s --messages", d->name);
    step(&d->found, "tries them again", "shmq-drain %s --requeue-dead", d->name);
    step(&d->found, "saves and frees them", "shmq-drain %s --purge-dead --print >> %s.dead",
         d->name, d->name);
}

static void look_at_readers(struct diagnosis *d)
{
    const shmq_status *s = d->status;
    uint64_t readers = count_alive(s, SHMQ_ROLE_READER);

    if (readers == 0 && (s->queued > 0 || count_blocked_writers(s) > 0)) {
        problem(&d->found, "no-readers", URGENT, "no reader is attached, and %" PRIu64 " %s queued",
                s->queued, s->queued == 1 ? "message is" : "messages are");
        step(&d->found, "takes and prints them, if their own reader will not be started",
             "shmq-recv %s", d->name);
    } else if (s->queued > s->delayed && s->oldest_queued_ns > LONG_WAIT_NS) {
        problem(&d->found, "behind", PASSING,
                "the readers are behind: the oldest message has waited %s",
                time_text(s->oldest_queued_ns).text);
        step(&d->found, "shows whether they are catching up; if not, start more",
             "shmq-stat %s --watch", d->name);
    }
}

static uint64_t count_waiting(const shmq_status *status, shmq_waiting waiting)
{
    uint64_t count = 0;

    for (size_t i = 0; i < status->participant_count; i++)
        count += status->participants[i].alive && status->participants[i].waiting == waiting;
    return count;
}

__attribute__((format(printf, 3, 4))) static void
blocked_on(struct diagnosis *d, shmq_waiting waiting, const char *format, ...)
{
    uint64_t count = count_waiting(d->status, waiting);
    va_list arguments;

    if (count == 0)
        return;
    va_start(arguments, format);
    char *why = formatted(format, arguments);
    va_end(arguments);
    problem(&d->found, "blocked", PASSING, "%" PRIu64 " %s blocked: %s", count,
            count == 1 ? "writer is" : "writers are", why);
    free(why);
    if (count_alive(d->status, SHMQ_ROLE_READER) > 0)
        step(&d->found, "shows whether the readers are moving; if so, start more",
             "shmq-stat %s --watch", d->name);
}

static void look_at_memory(struct diagnosis *d)
{
    const shmq_status *s = d->status;
    struct short_text used = size_text(s->memory_used), memory = size_text(s->config->memory);
    bool is_split =
        s->memory_blocker_pid != 0 && s->memory_used + s->memory_wanted <= s->config->memory;

    if (is_split)
        blocked_on(
            d, SHMQ_WAITING_MEMORY,
            "a send needs %s in one piece, and %s%s, which pid %d holds, is in the way; only "
            "%s of %s is used",
            size_text(s->memory_wanted).text,
            s->memory_blocker_id != 0 ? "message " : "a reservation",
            s->memory_blocker_id != 0 ? number_text(s->memory_blocker_id).text : "",
            s->memory_blocker_pid, used.text, memory.text);
    else if (s->memory_wanted == 0 && s->delayed_held > 0)
        blocked_on(d, SHMQ_WAITING_MEMORY,
                   "delayed messages have taken their share of its memory, and %s of %s is used",
                   used.text, memory.text);
    else
        blocked_on(d, SHMQ_WAITING_MEMORY,
                   "payload memory is full: %s of %s is used, %s of it by dead letters", used.text,
                   memory.text, size_text(s->memory_dead).text);
}

static void look_at_slots(struct diagnosis *d)
{
    const shmq_status *s = d->status;

    if (s->delayed_held > 0 && s->delayed_held >= s->config->max_delayed)
        blocked_on(d, SHMQ_WAITING_SLOT, "it holds its max-delayed of %" PRIu32 " delayed messages",
                   s->config->max_delayed);
    else
        blocked_on(d, SHMQ_WAITING_SLOT,
                   "all %" PRIu64 " slots are taken, %" PRIu64 " by leases and %" PRIu64
                   " by dead letters",
                   s->config->capacity + s->config->spare_slots, s->leased, s->dead);
}

static void look_at_forwards(struct diagnosis *d)
{
    const shmq_status *s = d->status;

    if (s->forwards_remembered == 0 || s->forwards_remembered < s->forwards_most)
        return;
    problem(&d->found, "forwards-full", URGENT,
            "it remembers its most forwarded inputs, %" PRIu64 ", so forwarding to it may fail",
            s->forwards_most);
    step(&d->found, "forgets them; do this only if their channels have been removed",
         "shmq-drain %s --forget-forwards", d->name);
}

static void look_at_writers(struct diagnosis *d)
{
    const shmq_status *s = d->status;

    blocked_on(d, SHMQ_WAITING_CAPACITY, "the queue is full, at its capacity of %" PRIu64,
               s->config->capacity);
    look_at_memory(d);
    look_at_slots(d);
    blocked_on(d, SHMQ_WAITING_READER, "at capacity 0, a send waits until a reader takes it");
    if (s->dropped > 0)
        problem(&d->found, "dropped", PASSING, "it has been full, and has dropped %" PRIu64 " (%s)",
                s->dropped, full_mode_name(s->config->full_mode));
    if (s->state == SHMQ_STATE_OPEN && s->sent > 0 && s->queued == 0 &&
        count_alive(s, SHMQ_ROLE_WRITER) == 0 && count_waiting(s, SHMQ_WAITING_MESSAGE) > 0) {
        problem(&d->found, "no-writers", PASSING, "readers are waiting, and no writer is attached");
        step(&d->found, "ends them, if no writer will come", "shmq-complete %s", d->name);
    }
}

struct problems find_problems(const struct channel *channel)
{
    struct diagnosis d = {.name = channel->name, .status = channel->status};

    if (d.status == NULL) {
        problem(&d.found, "unreadable", URGENT, "%s", channel->error);
        return d.found;
    }
    if (d.status->is_orphan) {
        problem(&d.found, "orphan", PASSING,
                "it is temporary, and the processes that used it have gone");
        step(&d.found, "removes it, and any other orphans", "shmq-rm --orphans");
        return d.found;
    }
    if (is_reply_channel(channel))
        return d.found;
    look_at_channel(&d);
    for (size_t i = 0; i < d.status->participant_count; i++)
        look_at_participant(&d, &d.status->participants[i]);
    look_at_recent_crashes(&d);
    if (!d.status->aborted) {
        look_at_dead_letters(&d);
        look_at_readers(&d);
        look_at_writers(&d);
        look_at_forwards(&d);
    }
    return d.found;
}
