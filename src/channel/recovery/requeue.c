/* What becomes of a message whose lease ends badly. */
#include "channel/recovery/requeue.h"

#include "channel/index/heaps.h"
#include "channel/index/messages.h"
#include "channel/state/note.h"
#include "channel/state/transitions.h"

bool requeue_is_fatal(const struct channel *ch, uint64_t word,
                      const struct requeue_request *request)
{
    bool spent = ch->config.max_deliveries && word_deliveries(word) >= ch->config.max_deliveries;
    switch (request->verdict) {
    case VERDICT_HOPELESS:
        return true;
    case VERDICT_NACKED:
        return spent;
    case VERDICT_SUSPECTED:
    case VERDICT_CRASHED:
    case VERDICT_EXPIRED:
        return spent && request->alone; /* in company, any of the others may be the poison */
    default:
        return false;
    }
}

static unsigned flags_after(uint64_t word, enum verdict verdict)
{
    switch (verdict) {
    case VERDICT_RELEASED:
        return word & FLAG_SUSPECT;
    case VERDICT_REVOKED:
        return (word & FLAG_SUSPECT) | FLAG_REVOKED;
    case VERDICT_SUSPECTED:
        return FLAG_SUSPECT;
    case VERDICT_CRASHED:
        return FLAG_SUSPECT | FLAG_HOLDER_CRASHED;
    case VERDICT_EXPIRED:
        return FLAG_SUSPECT | FLAG_REVOKED;
    default:
        return 0;
    }
}

/* The channel's retry delay doubles with each attempt. Nobody is blamed for the other verdicts. */
static int64_t due_after(const struct channel *ch, uint64_t word,
                         const struct requeue_request *request)
{
    int64_t delay_ns = ch->config.retry_delay_ns;
    if (request->due_ns || !delay_ns || request->verdict == VERDICT_RELEASED ||
        request->verdict == VERDICT_REVOKED)
        return request->due_ns;
    int64_t most_ns = ch->config.retry_delay_max_ns;
    for (uint32_t attempt = 1; attempt < word_deliveries(word) && delay_ns < most_ns; attempt++)
        delay_ns = clock_after(delay_ns, delay_ns);
    return clock_after(clock_now_ns(), MIN(delay_ns, most_ns));
}

/* Note that the message has come back, and give a release its attempt back. Returns the word for
 * the new one to follow from. Only the count that the present word does not name is changed. */
static uint64_t add_to_history(const struct channel *ch, uint32_t index, uint64_t word,
                               enum verdict verdict)
{
    if (!ch->histories)
        return word;
    struct history *history = &ch->histories[index];
    uint64_t id = load_relaxed(&ch->slots[index].id);
    if (load_relaxed(&history->id) != id) {
        store_relaxed(&history->releases[0], 0);
        store_release(&history->id, id);
    }
    if (verdict != VERDICT_RELEASED || !word_deliveries(word))
        return word;
    bool odd = word & FLAG_RELEASES_ODD;
    store_relaxed(&history->releases[!odd],
                  MIN(load_relaxed(&history->releases[odd]) + 1, UINT16_MAX));
    return (word ^ FLAG_RELEASES_ODD) - ((uint64_t)1 << DELIVERIES_SHIFT);
}

int requeue(const struct channel *ch, uint32_t index, uint64_t word,
            const struct requeue_request *request)
{
    bool fatal = requeue_is_fatal(ch, word, request);

    /* A live holder may ack at any moment. All these then land on a slot that has no use for them,
     * since it can neither be leased nor scheduled while we have the lock. */
    if (request->note)
        note_write(ch, index, word, request->note);
    int64_t due_ns = due_after(ch, word, request);
    due_ns = MIN(due_ns, slot_expires_ns(ch, index, word)); /* it is then freed on time */
    store_relaxed(&ch->slots[index].due_ns, due_ns);
    uint64_t counted = add_to_history(ch, index, word, request->verdict);
    if (fatal)
        dead_index_add(ch, index);

    uint64_t after = word_next(counted, fatal ? SLOT_DEAD : SLOT_RETRY,
                               flags_after(word, request->verdict) | (counted & FLAGS_OF_MESSAGE),
                               0, word_deliveries(counted));
    if (!slot_requeue(ch, index, word, after,
                      request->verdict == VERDICT_EXPIRED ? TOTAL_EXPIRED : TOTAL_NONE))
        return SHMQ_ESTALE;
    return fatal ? SHMQ_OK : heaps_push(ch, index, after, 0);
}
