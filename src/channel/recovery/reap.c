/*
 * Reaping.
 *
 * A participant's record is freed last, after all that it held, and each step before that can be
 * repeated. So the next reaper simply finishes the work of one that was killed.
 */
#include "channel/recovery/reap.h"

#include "channel/index/messages.h"
#include "channel/index/queue.h"
#include "channel/recovery/requeue.h"
#include "channel/state/end.h"
#include "channel/state/transitions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    REAP_BATCH = 512, /* crashed writers whose messages one walk marks */
};

static void describe(const struct channel_participant *participant, const char *deed,
                     char note[SHMQ_NOTE_MAX + 1])
{
    snprintf(note, SHMQ_NOTE_MAX + 1, "pid %d (%.*s) %s", (int)load_relaxed(&participant->pid),
             COMMAND_BYTES - 1, participant->command, deed);
}

/* Give back what the participant holds, and count it. */
static int release_holdings(const struct channel *ch, uint32_t owner, bool crashed, uint64_t *held)
{
    char note[SHMQ_NOTE_MAX + 1];
    describe(&ch->participants[owner], crashed ? "crashed holding it" : "closed holding it", note);
    struct requeue_request request = {
        .verdict = crashed ? VERDICT_CRASHED : VERDICT_RELEASED,
        .alone = marks_only_one(ch, owner),
        .note = note,
    };
    FOR_EACH_MARK (index, ch, owner) {
        uint64_t word = load_acquire(&ch->slots[index].word);
        if (!word_in(word, OWNED) || word_owner(word) != owner)
            continue;
        ++*held;
        if (word_state(word) != SLOT_LEASED)
            slot_abandon(ch, index, word);
        else if (requeue(ch, index, word, &request) == SHMQ_ECORRUPT)
            return SHMQ_ECORRUPT;
    }
    return SHMQ_OK;
}

static int by_serial(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

struct crashed_writers {
    const struct channel *ch;
    size_t count;
    uint64_t serials[REAP_BATCH]; /* in order */
};

static bool mark_if_theirs(void *context, uint32_t index)
{
    const struct crashed_writers *crashed = context;
    _Atomic uint64_t *at = &crashed->ch->slots[index].sender;
    uint64_t sender = load_relaxed(at);
    uint64_t serial = sender_serial(sender);
    if (bsearch(&serial, crashed->serials, crashed->count, sizeof serial, by_serial))
        store_relaxed(at, sender | SENDER_CRASHED);
    return false;
}

/* Once its record is free nothing else will say that a writer crashed, so its messages must. */
static void mark_senders_crashed(const struct channel *ch, const uint16_t *indexes, uint32_t count)
{
    struct crashed_writers crashed; /* large, so only what is used is set */
    crashed.ch = ch;
    crashed.count = 0;
    uint64_t last_id = channel_has(ch, FEATURE_HINTS) ? 0 : UINT64_MAX;
    for (uint32_t i = 0; i < count; i++) {
        const struct channel_participant *record = &ch->participants[indexes[i]];
        uint64_t word = load_acquire(&record->word);
        if (participant_state(word) == PARTICIPANT_ACTIVE &&
            participant_role(word) == SHMQ_ROLE_WRITER) {
            crashed.serials[crashed.count++] = participant_serial(word);
            last_id = MAX(last_id, load_relaxed(&record->last_id));
        }
    }
    if (!crashed.count)
        return;
    qsort(crashed.serials, crashed.count, sizeof *crashed.serials, by_serial);
    visit_unfinished(ch, last_id, mark_if_theirs, &crashed);
    visit_dead_letters(ch, mark_if_theirs, &crashed);
}

static void record_crash(const struct channel *ch, const struct channel_participant *participant,
                         uint64_t held)
{
    uint64_t number = total_read(ch, TOTAL_CRASHES);
    struct crash_record *record = &ch->shared->crashes[number % CRASH_RECORDS];
    atomic_exchange(&record->number, 0);
    record->recovered_ns = clock_coarse_ns();
    record->pid = load_relaxed(&participant->pid);
    record->role = participant_role(load_relaxed(&participant->word));
    record->holding = held;
    memcpy(record->command, participant->command, sizeof record->command);
    store_release(&record->number, number + 1);
}

static int reap_one(const struct channel *ch, uint32_t owner)
{
    struct channel_participant *record = &ch->participants[owner];
    uint64_t word = load_acquire(&record->word);
    bool crashed = participant_state(word) == PARTICIPANT_ACTIVE;
    uint64_t held = 0;
    marks_check_hint(ch, owner);
    int rc = release_holdings(ch, owner, crashed, &held);
    if (rc != SHMQ_OK)
        return rc;

    if (crashed)
        record_crash(ch, record, held);
    if (load_relaxed(&ch->shared->writers.claimant) == participant_serial(word))
        store_relaxed(&ch->shared->writers.claimant, 0);
    marks_clear(ch, owner);

    enum total total = TOTAL_NONE;
    if (crashed || participant_state(word) == PARTICIPANT_FINISHED)
        total = crashed ? TOTAL_CRASHES : TOTAL_FINISHED;
    change_counted(ch, &record->word, word, 0, total); /* COMMIT */
    return SHMQ_OK;
}

/* A handle that closes with nothing in hand owes nobody a wake-up, and a thousand may close at
 * once. */
static bool may_be_awaited(const struct channel *ch, uint32_t owner)
{
    const struct channel_participant *record = &ch->participants[owner];
    uint64_t word = load_relaxed(&record->word);
    return participant_state(word) == PARTICIPANT_ACTIVE || load_relaxed(&record->holding) ||
           load_relaxed(&ch->shared->writers.claimant) == participant_serial(word);
}

int reap(const struct channel *ch, const uint16_t *indexes, uint32_t count)
{
    ASSERT_LOCKED(BOTH);
    bool was_completed = channel_completed(ch);
    bool awaited = false;
    int rc = SHMQ_OK;
    for (uint32_t i = 0; i < count && rc == SHMQ_OK; i++) {
        if (i % REAP_BATCH == 0)
            mark_senders_crashed(ch, indexes + i, MIN(count - i, REAP_BATCH));
        awaited |= may_be_awaited(ch, indexes[i]);
        rc = reap_one(ch, indexes[i]);
    }
    end_if_writers_finished(ch);
    if (awaited || channel_completed(ch) != was_completed)
        channel_wake_all(ch);
    return rc;
}

/* Since the list was made, another process may have reaped one, and a newcomer taken its record. */
int reap_if_gone(const struct channel *ch, struct participant_list *list)
{
    uint32_t gone = 0;
    for (uint32_t i = 0; i < list->count; i++)
        if (participant_is_gone(&ch->table, participant_read(&ch->table, list->indexes[i])))
            list->indexes[gone++] = list->indexes[i];
    list->count = gone;
    return reap(ch, list->indexes, gone);
}

static bool is_overdue(const struct channel *ch, uint32_t index, uint32_t owner, int64_t now_ns,
                       uint64_t *word)
{
    return leased_to(ch, index, owner, word) && load_relaxed(&ch->slots[index].due_ns) <= now_ns;
}

bool has_overdue_lease(const struct channel *ch, uint32_t owner, int64_t now_ns)
{
    uint64_t word;
    FOR_EACH_MARK (index, ch, owner)
        if (is_overdue(ch, index, owner, now_ns, &word))
            return true;
    return false;
}

bool expire_leases(const struct channel *ch, uint32_t owner, int64_t now_ns)
{
    char note[SHMQ_NOTE_MAX + 1];
    describe(&ch->participants[owner], "let its lease run out", note);
    struct requeue_request request = {
        .verdict = VERDICT_EXPIRED, .alone = marks_only_one(ch, owner), .note = note};
    bool any = false;
    uint64_t word;
    FOR_EACH_MARK (index, ch, owner)
        if (is_overdue(ch, index, owner, now_ns, &word))
            any |= requeue(ch, index, word, &request) != SHMQ_ESTALE;
    return any;
}
