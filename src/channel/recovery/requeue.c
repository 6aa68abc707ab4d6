/* What becomes of a message whose lease ends badly. */
#include "channel/recovery/requeue.h"

#include "channel/index/retry.h"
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
    case VERDICT_CRASHED:
        return FLAG_SUSPECT | FLAG_HOLDER_CRASHED;
    case VERDICT_EXPIRED:
        return FLAG_SUSPECT | FLAG_REVOKED;
    default:
        return 0;
    }
}

int requeue(const struct channel *ch, uint32_t index, uint64_t word,
            const struct requeue_request *request)
{
    struct slot *slot = &ch->slots[index];
    bool fatal = requeue_is_fatal(ch, word, request);
    uint64_t after = word_next(word, fatal ? SLOT_DEAD : SLOT_RETRY,
                               flags_after(word, request->verdict), 0, word_deliveries(word));

    /* A live holder may ack at any moment. These two then land on a slot that has no use for them,
     * since it cannot be leased again while we have the lock. */
    if (request->note)
        note_write(ch, index, word, request->note);
    store_relaxed(&slot->due_ns, request->due_ns);

    if (!slot_requeue(ch, index, word, after,
                      request->verdict == VERDICT_EXPIRED ? TOTAL_EXPIRED : TOTAL_NONE))
        return SHMQ_ESTALE;
    return fatal ? SHMQ_OK : retry_push(ch, index);
}
