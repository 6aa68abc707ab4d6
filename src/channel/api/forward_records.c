/* An output's table of forwarded inputs. It holds few at a time, so it is searched in order. */
#include "channel/api/forward_records.h"

#include "channel/state/slot.h"

#include <inttypes.h>

struct forward_record *forward_record_find(const struct channel *output,
                                           const struct channel *source, uint64_t input_id)
{
    for (struct forward_record *r = output->forwards, *end = r + forwards_used(output); r < end;
         r++)
        if (load_acquire(&r->result_id) && load_relaxed(&r->input_id) == input_id &&
            load_relaxed(&r->source) == source->identity)
            return r;
    return NULL;
}

/* Ids are never reused, so if the id still matches, the word that was read before it is its own. */
bool input_is_live(const struct channel *source, uint32_t index, uint64_t id)
{
    uint64_t word = load_acquire(&source->slots[index].word);
    if (load_acquire(&source->slots[index].id) != id)
        return false;
    return word_state(word) != SLOT_FREE || ((word & FLAG_REVOKED) && slot_pinned(source, index));
}

/* A source that was saved and restored has its messages in other slots. Look, and note where. */
static bool is_still_needed(struct forward_record *record, const struct channel *source)
{
    uint64_t id = load_relaxed(&record->input_id);
    if (load_relaxed(&record->source) != source->identity)
        return true; /* only a process that has that source open can tell */
    if (load_relaxed(&record->incarnation) == source->incarnation)
        return input_is_live(source, load_relaxed(&record->input_slot) % source->slot_count, id);
    for (uint32_t index = 0; index < source->slot_count; index++)
        if (input_is_live(source, index, id)) {
            store_relaxed(&record->input_slot, index);
            store_release(&record->incarnation, source->incarnation);
            return true;
        }
    return false;
}

int forward_record_spare(shmq_writer *w, const struct channel *source,
                         struct forward_record **record)
{
    const struct channel *ch = &w->handle.ch;
    uint32_t used = forwards_used(ch);
    uint32_t at = 0;
    while (at < used && load_acquire(&ch->forwards[at].result_id) &&
           is_still_needed(&ch->forwards[at], source))
        at++;
    if (at == forwards_most(ch->config.max_participants))
        return error_set(
            SHMQ_EBUSY,
            "it remembers its most inputs that are forwarded and not yet acked (%" PRIu32
            "): finish or drain them, or make it forget those of channels that are gone",
            at);
    if (at == used)
        store_release(&ch->shared->writers.forwards_used, used + 1);
    *record = w->forward_record = &ch->forwards[at];
    return SHMQ_OK;
}

static int forget(const struct channel *ch, uint64_t source)
{
    int rc = channel_require(ch, FEATURE_EXACTLY_ONCE, "forwarding");
    if (rc == SHMQ_OK)
        rc = lock_side_or_busy(ch, WRITERS);
    if (rc != SHMQ_OK)
        return rc;
    for (struct forward_record *r = ch->forwards, *end = r + forwards_used(ch); r < end; r++)
        if (!source || load_relaxed(&r->source) == source)
            store_release(&r->result_id, 0); /* COMMIT, each on its own */
    unlock_side(ch, WRITERS);
    return SHMQ_OK;
}

int shmq_forget_forwards(const char *name, uint64_t source_identity)
{
    struct channel ch;
    int rc = channel_open(name, SEGMENT_WRITE, &ch);
    if (rc == SHMQ_OK) {
        rc = forget(&ch, source_identity);
        channel_close(&ch);
    }
    return error_context(rc, "forget the forwards to", name);
}
