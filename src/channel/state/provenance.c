/* Settling the records that a dead writer left open. provenance.h has the argument. */
#include "channel/state/provenance.h"

#include "channel/state/transitions.h"

static void keep_promise(const struct channel *ch)
{
    struct writer_side *writers = &ch->shared->writers;
    uint64_t admitted = load_relaxed(&writers->admitted);
    uint64_t promised = load_relaxed(&writers->promised);
    uint32_t owner = load_relaxed(&writers->promiser);
    if (promised <= admitted || promised - admitted > ch->slot_count ||
        owner >= participants_used(&ch->table))
        return;
    FOR_EACH_MARK (index, ch, owner) {
        uint64_t word = load_acquire(&ch->slots[index].word);
        uint64_t id = load_relaxed(&ch->slots[index].id);
        if (word_state(word) == SLOT_RESERVED && word_owner(word) == owner && id > admitted &&
            id <= promised)
            slot_keep(ch, index, word);
    }
    store_release(&writers->admitted, promised);
}

void provenance_settle(const struct channel *ch)
{
    if (!channel_has(ch, FEATURE_EXACTLY_ONCE))
        return;
    keep_promise(ch);
    uint64_t admitted = load_relaxed(&ch->shared->writers.admitted);
    for (uint32_t i = 0; i < ch->config.max_participants; i++)
        if (load_relaxed(&ch->producers[i].count) & PRODUCER_OPEN)
            producer_end(&ch->producers[i], admitted);
    for (uint32_t i = 0, used = forwards_used(ch); i < used; i++)
        if (load_relaxed(&ch->forwards[i].result_id) > admitted)
            store_release(&ch->forwards[i].result_id, 0);
}
