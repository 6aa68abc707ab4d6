/* An observer: a lasting, read-only view of a channel. */
#include "channel/inspect/observer.h"

#include "channel/state/end.h"
#include "channel/state/slot.h"
#include "channel/state/totals.h"

#include <stdlib.h>

struct observer {
    struct channel ch;
};

int observer_open(const char *name, struct observer **out)
{
    struct observer *observer = malloc(sizeof *observer);
    int rc =
        observer ? channel_open(name, SEGMENT_READ, &observer->ch) : error_from_errno("opening it");
    if (rc == SHMQ_OK)
        *out = observer;
    else
        free(observer);
    return error_context(rc, "inspect", name);
}

void observer_close(struct observer *observer)
{
    if (observer)
        channel_close(&observer->ch);
    free(observer);
}

const shmq_config *observer_config(const struct observer *observer)
{
    return &observer->ch.config;
}

enum observed_end observer_end(const struct observer *observer, char error[SHMQ_ERROR_MAX + 1])
{
    const struct channel *ch = &observer->ch;
    bool completed = channel_completed(ch);
    if (end_failure(ch, error))
        return channel_aborted(ch) ? OBSERVED_ABORTED : OBSERVED_FAILED;
    return completed ? OBSERVED_COMPLETED : OBSERVED_OPEN;
}

uint64_t observer_admitted(const struct observer *observer)
{
    return totals_last_id(&observer->ch);
}

unsigned observer_writers_waiting(const struct observer *observer)
{
    const struct channel *ch = &observer->ch;
    unsigned waits = 0;
    for (uint32_t index = 0; index < participants_used(&ch->table); index++) {
        struct participant participant = participant_read(&ch->table, index);
        uint32_t waiting = load_relaxed(&ch->participants[index].waiting);
        if (participant_role(participant.word) == SHMQ_ROLE_WRITER && waiting != SHMQ_WAITING_NOT &&
            waiting <= SHMQ_WAITING_LOCK && !(waits & 1U << waiting) &&
            !participant_is_gone(&ch->table, participant))
            waits |= 1U << waiting;
    }
    return waits;
}

static struct observed_message observe(const struct channel *ch, uint32_t index, uint64_t word,
                                       int64_t now_ns)
{
    const struct slot *slot = &ch->slots[index];
    struct observed_message message = {
        .id = load_relaxed(&slot->id),
        .state = word_state(word) == SLOT_DEAD ? SHMQ_MESSAGE_DEAD : SHMQ_MESSAGE_QUEUED,
        .deliveries = slot_deliveries(ch, index, word),
        .is_delayed = slot_in_heap(ch, index, word) && load_relaxed(&slot->due_ns) > now_ns,
        .holder_crashed = word & FLAG_HOLDER_CRASHED,
        .age_ns = clock_span(load_relaxed(&slot->sent_ns), now_ns),
    };
    if (word_state(word) == SLOT_LEASED) {
        message.state = SHMQ_MESSAGE_LEASED;
        message.age_ns = clock_span(load_relaxed(&slot->leased_ns), now_ns);
        if (word_owner(word) < ch->config.max_participants)
            message.holder_pid = load_relaxed(&ch->participants[word_owner(word)].pid);
    }
    return message;
}

struct observed_tally observer_tally(const struct observer *observer,
                                     void (*visit)(void *context, const struct observed_message *),
                                     void *context)
{
    const struct channel *ch = &observer->ch;
    struct observed_tally tally = {0};
    uint64_t last_id = totals_last_id(ch), unfinished = 0;
    int64_t now_ns = segment_now_ns(&ch->segment);
    for (uint32_t index = 0; index < ch->slot_count; index++) {
        uint64_t word = load_acquire(&ch->slots[index].word);
        tally.reserved += word_in(word, WRITER_OWNED);
        if (!word_in(word, ADMITTED))
            continue;
        struct observed_message message = observe(ch, index, word, now_ns);
        tally.queued += message.state == SHMQ_MESSAGE_QUEUED;
        tally.leased += message.state == SHMQ_MESSAGE_LEASED;
        tally.dead += message.state == SHMQ_MESSAGE_DEAD;
        unfinished += message.id <= last_id;
        if (visit)
            visit(context, &message);
    }
    tally.acked = totals_acked(ch, last_id, unfinished);
    tally.drained = total_read(ch, TOTAL_DRAINED);
    return tally;
}
