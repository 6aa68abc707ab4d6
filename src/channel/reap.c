/*
 * Recovery.
 *
 * A row is freed last, after all that it held, and each step before that can be repeated. So the
 * next reaper simply finishes the work of one that was killed.
 */
#include "channel/reap.h"

#include "channel/end.h"
#include "channel/ready.h"
#include "channel/retry.h"
#include "channel/totals.h"
#include "os/presence.h"

#include <stdio.h>
#include <string.h>

bool row_is_gone(const struct channel *ch, uint64_t word)
{
    return word &&
           (row_state(word) != ROW_ACTIVE || !presence_alive(&ch->segment, row_serial(word)));
}

static void describe(const struct row *row, const char *deed, char note[SHMQ_NOTE_MAX + 1])
{
    snprintf(note, SHMQ_NOTE_MAX + 1, "pid %d (%.*s) %s", (int)load_relaxed(&row->pid),
             COMMAND_BYTES - 1, row->command, deed);
}

/* Give back what the row holds, and count it. */
static int release_holdings(const struct channel *ch, uint32_t row, bool crashed, uint64_t *held)
{
    char note[SHMQ_NOTE_MAX + 1];
    describe(&ch->rows[row], crashed ? "crashed holding it" : "closed holding it", note);
    struct comeback comeback = {
        .verdict = crashed ? VERDICT_CRASHED : VERDICT_RELEASED,
        .alone = row_holds_one(ch, row),
        .note = note,
    };
    FOR_EACH_MARK (index, ch, row) {
        uint64_t word = load_acquire(&ch->slots[index].word);
        if (!word_in(word, OWNED) || word_owner(word) != row)
            continue;
        ++*held;
        if (word_state(word) != SLOT_LEASED)
            store_release(&ch->slots[index].word, word_freed(word));
        else if (retry_return(ch, index, word, &comeback) == SHMQ_ECORRUPT)
            return SHMQ_ECORRUPT;
    }
    return SHMQ_OK;
}

/* Once the row is free nothing else will say who crashed, so its messages must. */
static void mark_sender_crashed(const struct channel *ch, uint64_t serial)
{
    for (uint32_t index = 0; index < ch->slot_count; index++) {
        struct slot *slot = &ch->slots[index];
        uint64_t sender = load_relaxed(&slot->sender);
        if (sender_serial(sender) == serial)
            store_relaxed(&slot->sender, sender | SENDER_CRASHED);
    }
}

static void record_crash(const struct channel *ch, const struct row *row, uint64_t held)
{
    uint64_t number = total_read(ch, TOTAL_CRASHES);
    struct crash_record *record = &ch->shared->crashes[number % CRASH_RECORDS];
    atomic_exchange(&record->number, 0);
    record->recovered_ns = clock_coarse_ns();
    record->pid = load_relaxed(&row->pid);
    record->role = row_role(load_relaxed(&row->word));
    record->holding = held;
    memcpy(record->command, row->command, sizeof record->command);
    store_release(&record->number, number + 1);
}

int reap_row(const struct channel *ch, uint32_t row)
{
    struct row *entry = &ch->rows[row];
    uint64_t word = load_acquire(&entry->word);
    bool crashed = row_state(word) == ROW_ACTIVE;
    uint64_t held = 0;
    int rc = release_holdings(ch, row, crashed, &held);
    if (rc != SHMQ_OK)
        return rc;

    if (crashed && row_role(word) == SHMQ_ROLE_WRITER)
        mark_sender_crashed(ch, row_serial(word));
    if (crashed)
        record_crash(ch, entry, held);
    if (load_relaxed(&ch->shared->writers.claimant) == row_serial(word))
        store_relaxed(&ch->shared->writers.claimant, 0);
    row_clear(ch, row);

    enum total total = TOTAL_NONE;
    if (crashed || row_state(word) == ROW_FINISHED)
        total = crashed ? TOTAL_CRASHES : TOTAL_FINISHED;
    change_counted(ch, &entry->word, word, 0, total); /* COMMIT */
    end_if_writers_finished(ch);
    channel_wake_all(ch);
    return SHMQ_OK;
}

int reap_all(const struct channel *ch)
{
    int rc = SHMQ_OK;
    for (uint32_t row = 0; row < rows_used(ch) && rc == SHMQ_OK; row++)
        if (row_is_gone(ch, load_acquire(&ch->rows[row].word)))
            rc = reap_row(ch, row);
    return rc;
}

static bool needs_recovery(const struct channel *ch)
{
    if (lock_needs_repair(&ch->shared->writers.lock, &ch->segment) ||
        lock_needs_repair(&ch->shared->readers.lock, &ch->segment))
        return true;
    for (uint32_t row = 0; row < rows_used(ch); row++)
        if (row_is_gone(ch, load_acquire(&ch->rows[row].word)))
            return true;
    return false;
}

/* Under the readers' lock. Returns whether it took any back. */
static bool expire_leases_of(const struct channel *ch, uint32_t row, int64_t now_ns)
{
    char note[SHMQ_NOTE_MAX + 1];
    struct comeback comeback = {.verdict = VERDICT_EXPIRED};
    FOR_EACH_MARK (index, ch, row) {
        uint64_t word;
        if (!leased_to(ch, index, row, &word) || load_relaxed(&ch->slots[index].due_ns) > now_ns)
            continue;
        if (!comeback.note) {
            describe(&ch->rows[row], "let its lease run out", note);
            comeback.note = note;
            comeback.alone = row_holds_one(ch, row);
        }
        retry_return(ch, index, word, &comeback);
    }
    return comeback.note;
}

static void expire_leases(const struct channel *ch, int64_t now_ns, struct deadline *deadline)
{
    if (!anything_leased(ch) || lock_side(ch, &ch->shared->readers.lock, deadline) != SHMQ_OK)
        return;
    bool any = false;
    for (uint32_t row = 0; row < rows_used(ch); row++)
        if (load_relaxed(&ch->rows[row].holding))
            any |= expire_leases_of(ch, row, now_ns);
    if (any)
        channel_wake_all(ch);
    unlock_readers(ch);
}

void patrol(const struct channel *ch, int64_t now_ns)
{
    /* Just ahead of now_ns, the stamp is a rival's, read from the same clock a moment later. */
    _Atomic int64_t *stamp = &ch->shared->status.patrolled_ns;
    int64_t last_ns = load_relaxed(stamp);
    bool recent = last_ns > now_ns - ch->patrol_ns && last_ns < now_ns + ch->patrol_ns;
    if (recent || !atomic_compare_exchange_strong(stamp, &last_ns, now_ns))
        return;

    /* The caller has its own work to do, so a stopped holder of a lock is not waited out. */
    struct deadline briefly = {.timeout_ns = SHMQ_NOWAIT};
    if (needs_recovery(ch) && lock_both(ch, &briefly) == SHMQ_OK) {
        reap_all(ch);
        unlock_both(ch);
    }
    if (ch->config.lease_ns)
        expire_leases(ch, now_ns, &briefly);
}
