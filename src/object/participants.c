/* Taking a record of a participant table, and finding the dead. participants.h has the argument. */
#include "object/participants.h"

#include "os/text.h"

#include <bsd/stdlib.h>
#include <inttypes.h>

enum {
    CHECK_SHARE =
        8,          /* a periodic check may take one part in this many of the time since the last */
    IDLE_SHARE = 4, /* the holders leave one part in this many of a check's time to the idle */
    CURSOR_BITS = 16,
    SMALL_TABLE = 128, /* so few cost well under a millisecond, and are always checked whole */
};

#define CHECK_AT_OPEN_NS (2 * NS_PER_MS)

bool participant_is_gone(const struct participant_table *table, struct participant participant)
{
    if (participant.standing == STANDING_FREE || participant.standing == STANDING_LEFT)
        return participant.standing == STANDING_LEFT;
    return participant.serial && !presence_alive(table->segment, participant.serial);
}

bool participant_has_crashed(const struct participant_table *table, uint32_t index,
                             struct participant participant)
{
    /* A participant that closed just before the probe has changed its word. */
    return participant.standing != STANDING_LEFT && participant_is_gone(table, participant) &&
           participant_read(table, index).word == participant.word;
}

static uint32_t first_free(const struct participant_table *table)
{
    uint32_t used = participants_used(table);
    uint32_t at = 0;
    while (at < used && participant_read(table, at).standing != STANDING_FREE)
        at++;
    return at;
}

int participants_find_free(const struct participant_table *table, uint32_t *index)
{
    uint32_t at = first_free(table);
    if (at == table->most)
        return error_set(SHMQ_EBUSY, "it has its most %s (max-%s is %" PRIu32 ")",
                         table->kind->plural, table->kind->plural, at);
    *index = at;
    return SHMQ_OK;
}

int participants_claim(const struct participant_table *table, uint64_t word, uint32_t *index)
{
    int rc;
    while ((rc = participants_find_free(table, index)) == SHMQ_OK) {
        /* The count goes first, so that a check reaches the record whenever the caller dies. */
        uint32_t used = load_relaxed(table->used);
        uint64_t free_word = 0;
        if ((*index < used || atomic_compare_exchange_strong(table->used, &used, *index + 1)) &&
            atomic_compare_exchange_strong((_Atomic uint64_t *)participant_record(table, *index),
                                           &free_word, word))
            break;
    }
    return rc;
}

void participant_enter(const struct participant_table *table, uint32_t index, uint64_t word,
                       pid_t pid)
{
    char *record = participant_record(table, index);
    store_relaxed((_Atomic int32_t *)(record + table->kind->pid_at), pid);
    if (table->kind->command_at)
        copy_text_whole(record + table->kind->command_at, getprogname(), COMMAND_BYTES);
    if (index >= participants_used(table))
        store_release(table->used, index + 1);
    /* COMMIT. From here a death is a crash, which a check finds. Pairs with the kind's read(). */
    store_release((_Atomic uint64_t *)record, word);
}

struct check {
    const struct participant_table *table;
    participant_visitor *visit;
    void *context;
};

/* Go once round the holders or the idle, and stop early at end_ns. Returns where to go on from. */
static uint32_t check_round(const struct check *check, bool idle, uint32_t first, int64_t end_ns)
{
    uint32_t used = participants_used(check->table);
    for (uint32_t step = 0; step < used; step++) {
        uint32_t index = (first + step) % used;
        struct participant participant = participant_read(check->table, index);
        if (participant.standing == STANDING_FREE ||
            (participant.standing == STANDING_IDLE) != idle)
            continue;
        check->visit(check->context, index, participant,
                     participant_is_gone(check->table, participant));
        if (used > SMALL_TABLE && clock_now_ns() >= end_ns)
            return index + 1;
    }
    return first;
}

void participants_check(const struct participant_table *table, int64_t budget_ns,
                        participant_visitor *visit, void *context)
{
    struct check check = {table, visit, context};
    uint32_t cursors = load_relaxed(table->cursors);
    int64_t idle_ns = budget_ns / IDLE_SHARE;
    int64_t holders_end_ns = clock_after(clock_now_ns(), budget_ns - idle_ns);
    uint32_t holders = check_round(&check, false, cursors & UINT16_MAX, holders_end_ns);
    uint32_t idle =
        check_round(&check, true, cursors >> CURSOR_BITS, clock_after(clock_now_ns(), idle_ns));
    uint32_t moved = idle << CURSOR_BITS | holders;
    if (moved != cursors) /* it shares a cache line with what every call reads */
        store_relaxed(table->cursors, moved);
}

void participants_check_at_open(const struct participant_table *table, participant_visitor *visit,
                                void *context)
{
    participants_check(table, first_free(table) == table->most ? NEVER : CHECK_AT_OPEN_NS, visit,
                       context);
}

int64_t check_begin(const struct participant_table *table, int64_t now_ns)
{
    /* Just ahead of now_ns, the stamp is a rival's, read from the same clock a moment later. */
    int64_t last_ns = load_relaxed(table->checked_ns);
    bool recent = last_ns > now_ns - table->period_ns && last_ns < now_ns + table->period_ns;
    if (recent || !presence_can_probe(table->segment) ||
        !atomic_compare_exchange_strong(table->checked_ns, &last_ns, now_ns))
        return 0;
    int64_t since_ns = MAX(clock_span(last_ns, now_ns), table->period_ns);
    return MIN(since_ns, 2 * table->period_ns) / CHECK_SHARE;
}

/* Recovery, or a wait for a lock, can outlast the period. The next call must not check again. */
void check_end(const struct participant_table *table)
{
    int64_t now_ns = clock_coarse_ns();
    if (clock_span(load_relaxed(table->checked_ns), now_ns) > table->period_ns / 2)
        store_relaxed(table->checked_ns, now_ns);
}
