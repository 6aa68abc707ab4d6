/*
 * shmq_drain().
 *
 * One function says what becomes of each slot. It is asked with no lock, to show the caller what
 * will be freed or to make a dry run's report, and again under both locks, to do it. So no lock is
 * held while the caller writes, and a drain killed meanwhile has changed nothing.
 */
#include "channel/inspect/copies.h"
#include "channel/inspect/snapshot.h"
#include "channel/recovery/locks.h"
#include "channel/recovery/reap.h"
#include "channel/recovery/repair.h"
#include "channel/recovery/requeue.h"

#include "channel/state/transitions.h"
#include "os/options.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <stdlib.h>

enum fate {
    FATE_STAYS,
    FATE_DAMAGED,
    FATE_UNRESERVED, /* these three are what reaping does anyway */
    FATE_REQUEUED,
    FATE_DEAD_LETTERED,
    FATE_REVOKED,
    FATE_REVIVED,
    FATE_FREED,
};

struct drain {
    struct channel ch;
    shmq_drain_options options;
    shmq_drain_report report;
    struct liveness_snapshot snapshot;
    int64_t now_ns;
    uint64_t *shown; /* by slot, the id that the caller saved; NULL if it saves none */
    uint64_t shown_count;
    bool saved; /* the caller has made them safe */
};

static bool asked(const struct drain *d, unsigned flags)
{
    return d->options.flags & flags;
}

static bool lease_is_selected(const struct drain *d, const struct slot *slot, uint64_t word)
{
    const shmq_drain_options *o = &d->options;
    uint32_t owner = word_owner(word) % d->ch.config.max_participants;
    return asked(d, SHMQ_DRAIN_REQUEUE) && (!o->id || o->id == load_relaxed(&slot->id)) &&
           (!o->pid || o->pid == load_relaxed(&d->ch.participants[owner].pid)) &&
           clock_span(load_relaxed(&slot->leased_ns), d->now_ns) >= o->older_than_ns;
}

/* For a message that is queued, or about to be again. */
static bool queued_is_selected(const struct drain *d, const struct slot *slot, bool holder_crashed)
{
    return asked(d, SHMQ_DRAIN_ALL) || (asked(d, SHMQ_DRAIN_DISCARD) && holder_crashed) ||
           (asked(d, SHMQ_DRAIN_FROM_CRASHED) &&
            snapshot_sender_crashed(&d->snapshot, load_relaxed(&slot->sender)));
}

static enum fate fate_of_orphaned_lease(const struct drain *d, const struct slot *slot,
                                        uint64_t word)
{
    if (queued_is_selected(d, slot, true))
        return FATE_FREED;
    struct requeue_request crash = {.verdict = VERDICT_CRASHED, .alone = true};
    bool fatal = requeue_is_fatal(&d->ch, word, &crash) && marks_only_one(&d->ch, word_owner(word));
    return fatal ? FATE_DEAD_LETTERED : FATE_REQUEUED;
}

/* Its reader closed without getting the locks, so reaping has yet to queue it again. */
static bool lease_was_left(const struct drain *d, uint64_t word)
{
    uint32_t owner = word_owner(word) % d->ch.config.max_participants;
    return word_state(word) == SLOT_LEASED &&
           participant_state(load_acquire(&d->ch.participants[owner].word)) != PARTICIPANT_ACTIVE;
}

static enum fate fate_of(const struct drain *d, uint32_t index, uint64_t word)
{
    const struct slot *slot = &d->ch.slots[index];
    if (word_state(word) == SLOT_FREE)
        return FATE_STAYS;
    if (slot_damaged(&d->ch, index, word))
        return FATE_DAMAGED;
    bool orphaned = snapshot_orphaned(&d->ch, &d->snapshot, word);
    if (word_in(word, WRITER_OWNED))
        return orphaned ? FATE_UNRESERVED : FATE_STAYS;
    if (word_in(word, WAITING) || lease_was_left(d, word))
        return queued_is_selected(d, slot, word & FLAG_HOLDER_CRASHED) ? FATE_FREED : FATE_STAYS;
    if (word_state(word) == SLOT_LEASED && orphaned)
        return fate_of_orphaned_lease(d, slot, word);
    if (word_state(word) == SLOT_LEASED)
        return lease_is_selected(d, slot, word) ? FATE_REVOKED : FATE_STAYS;
    bool selected =
        !d->options.id || asked(d, SHMQ_DRAIN_REQUEUE) || d->options.id == load_relaxed(&slot->id);
    if (asked(d, SHMQ_DRAIN_ALL) || (selected && asked(d, SHMQ_DRAIN_PURGE_DEAD)))
        return FATE_FREED;
    return selected && asked(d, SHMQ_DRAIN_REQUEUE_DEAD) ? FATE_REVIVED : FATE_STAYS;
}

static void look(struct drain *d)
{
    snapshot_take(&d->ch, &d->snapshot);
    d->now_ns = segment_now_ns(&d->ch.segment);
}

/* Whether it may hold a message that is about to be freed. A damaged slot's bytes may be whole. */
static bool worth_showing(void *drain, uint32_t index, uint64_t word)
{
    const struct drain *d = drain;
    enum fate fate = fate_of(d, index, word);
    return fate == FATE_FREED || (fate == FATE_DAMAGED && asked(d, SHMQ_DRAIN_ALL) &&
                                  load_relaxed(&d->ch.slots[index].id));
}

static int saving_result(int rc)
{
    return rc == SHMQ_OK ? rc : error_set(rc, "its messages could not be saved, so none was freed");
}

static int show(void *drain, const struct message_copy *copy)
{
    struct drain *d = drain;
    d->shown[copy->index] = copy->msg.id;
    d->shown_count++;
    return saving_result(d->options.save(d->options.context, &copy->msg, copy->note));
}

static int show_all(struct drain *d)
{
    d->shown = calloc(d->ch.slot_count, sizeof *d->shown);
    if (!d->shown)
        return error_from_errno("copying its messages");
    look(d);
    int rc = show_copies(&d->ch, &(struct copy_request){worth_showing, show, d});
    if (rc == SHMQ_OK)
        rc = saving_result(d->options.save(d->options.context, NULL, NULL));
    d->saved = rc == SHMQ_OK;
    return rc;
}

/* Under both locks, between repair_begin() and repair(). False if the holder acked first. */
static bool carry_out(const struct drain *d, uint32_t index, uint64_t word, enum fate fate)
{
    const struct channel *ch = &d->ch;
    switch (fate) {
    case FATE_DAMAGED:
        return !asked(d, SHMQ_DRAIN_ALL) || slot_drain(ch, index, word);
    case FATE_FREED:
        return slot_drain(ch, index, word);
    case FATE_REVIVED:
        slot_revive(ch, index, word);
        return true;
    case FATE_REVOKED:
        return requeue(ch, index, word,
                       &(struct requeue_request){.verdict = VERDICT_REVOKED,
                                                 .note = "an operator took its lease back"}) !=
               SHMQ_ESTALE;
    default:
        return true;
    }
}

static void go_through(struct drain *d)
{
    shmq_drain_report *r = &d->report;
    uint64_t ignored = 0;
    uint64_t shown_damaged = 0;
    uint64_t *const counts[] = {
        [FATE_STAYS] = &ignored,
        [FATE_DAMAGED] = &r->damaged,
        [FATE_UNRESERVED] = &r->reservations_freed,
        [FATE_REQUEUED] = &r->requeued,
        [FATE_DEAD_LETTERED] = &r->dead_lettered,
        [FATE_REVOKED] = &r->revoked,
        [FATE_REVIVED] = &r->dead_requeued,
        [FATE_FREED] = &r->freed,
    };
    r->crashed = d->snapshot.crashed_count;
    for (uint32_t index = 0; index < d->ch.slot_count; index++) {
        const struct slot *slot = &d->ch.slots[index];
        uint64_t word = load_acquire(&slot->word);
        enum fate fate = fate_of(d, index, word);
        bool unsaved = d->shown && d->shown[index] != load_relaxed(&slot->id);
        if ((fate == FATE_FREED && unsaved) ||
            (!asked(d, SHMQ_DRAIN_DRY_RUN) && !carry_out(d, index, word, fate)))
            continue;
        ++*counts[fate];
        shown_damaged += fate == FATE_DAMAGED && d->shown && d->shown[index];
        if (fate == FATE_FREED)
            r->freed_bytes += load_relaxed(&slot->size);
    }
    r->escaped = d->shown_count - MIN(d->shown_count, r->freed + shown_damaged);
}

/* Under both locks: reap those that crashed, and those that closed without getting the locks. */
static int reap_departed(const struct drain *d)
{
    struct participant_list gone = {0};
    for (uint32_t index = 0; index < participants_used(&d->ch.table); index++)
        if ((index < d->snapshot.count && d->snapshot.crashed[index]) ||
            participant_read(&d->ch.table, index).standing == STANDING_LEFT)
            gone.indexes[gone.count++] = (uint16_t)index;
    return reap(&d->ch, gone.indexes, gone.count);
}

static int drain_locked(struct drain *d)
{
    const struct channel *ch = &d->ch;
    look(d); /* before the locks, since asking about thousands of participants takes time */
    int rc = lock_both_unrepaired_or_busy(ch);
    if (rc != SHMQ_OK)
        return rc;
    snapshot_refresh(ch, &d->snapshot);
    d->now_ns = segment_now_ns(&d->ch.segment);
    d->report.locks_repaired = locks_needing_repair(ch);
    repair_begin(ch);
    go_through(d);
    rc = repair(ch);
    if (rc == SHMQ_OK)
        rc = reap_departed(d);
    unlock_both(ch);
    return rc;
}

static int check_options(const shmq_drain_options *o)
{
    bool names_dead_letter = !(o->flags & (SHMQ_DRAIN_REQUEUE | SHMQ_DRAIN_ALL)) &&
                             (o->flags & (SHMQ_DRAIN_PURGE_DEAD | SHMQ_DRAIN_REQUEUE_DEAD));
    bool selects = (o->id && !names_dead_letter) || o->pid || o->older_than_ns >= 0;
    if (o->flags >= 2 * SHMQ_DRAIN_DRY_RUN)
        return error_set(SHMQ_EINVAL, "the flags are not all known");
    if ((o->flags & SHMQ_DRAIN_REQUEUE_DEAD) &&
        (o->flags & (SHMQ_DRAIN_PURGE_DEAD | SHMQ_DRAIN_ALL)))
        return error_set(SHMQ_EINVAL, "dead letters cannot be both requeued and freed");
    if (selects != !!(o->flags & SHMQ_DRAIN_REQUEUE))
        return error_set(SHMQ_EINVAL, "requeueing live leases needs an id, a pid or an age, and "
                                      "nothing else takes them, except dead letters an id");
    return SHMQ_OK;
}

/* For a channel that will not open, with the error `refusal`: show what can be read of it. */
static int salvage(struct drain *d, const char *name, int refusal)
{
    char cause[CAUSE_BYTES];
    strlcpy(cause, shmq_last_error(), sizeof cause);
    int rc = channel_open(name, SEGMENT_SALVAGE, &d->ch);
    if (rc != SHMQ_OK)
        return rc == SHMQ_ECORRUPT ? error_set(refusal, "%s", cause) : rc;
    rc = show_all(d);
    channel_close(&d->ch);
    return rc == SHMQ_OK ? error_set(refusal, "%s", cause) : rc;
}

/* The advice to save what can be read has been followed, so say what came of it instead. */
static void report_saved(const struct drain *d, int rc)
{
    char cause[CAUSE_BYTES];
    strlcpy(cause, shmq_last_error(), sizeof cause);
    error_set(rc, "%.*s; %" PRIu64 " message%s saved", (int)strcspn(cause, ";"), cause,
              d->shown_count, d->shown_count == 1 ? " was" : "s were");
}

static int drain(struct drain *d, const char *name, const shmq_drain_options *options)
{
    d->options = (shmq_drain_options)SHMQ_DRAIN_OPTIONS_INIT;
    int rc = options_import(&d->options, sizeof d->options, options);
    if (rc == SHMQ_OK)
        rc = check_options(&d->options);
    bool dry = asked(d, SHMQ_DRAIN_DRY_RUN);
    if (rc == SHMQ_OK)
        rc = channel_open(name, dry ? SEGMENT_READ : SEGMENT_WRITE, &d->ch);
    if ((rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION) && d->options.save)
        return salvage(d, name, rc);
    if (rc != SHMQ_OK)
        return rc;

    if (d->options.save)
        rc = show_all(d);
    if (rc == SHMQ_OK && dry) {
        look(d);
        d->report.locks_repaired = locks_needing_repair(&d->ch);
        go_through(d);
    } else if (rc == SHMQ_OK) {
        rc = drain_locked(d);
    }
    channel_close(&d->ch);
    return rc;
}

int shmq_drain(const char *name, const shmq_drain_options *options, shmq_drain_report *report)
{
    int rc = options_check(report);
    if (rc != SHMQ_OK)
        return error_context(rc, "drain", name);
    struct drain *d = calloc(1, sizeof *d);
    rc = d ? drain(d, name, options) : error_from_errno("starting");
    if (rc == SHMQ_OK)
        options_export(report, &d->report, sizeof d->report);
    if (d && d->saved && (rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION) && asked(d, SHMQ_DRAIN_ALL))
        report_saved(d, rc);
    if (d)
        free(d->shown);
    free(d);
    return error_context(rc, "drain", name);
}
