/* The seldom-used questions about a slot. */
#include "channel/state/slot.h"

#include "channel/state/marks.h"

bool slot_unchanged(const struct slot *slot, uint64_t word)
{
    cpu_fence();
    return load_relaxed(&slot->word) == word;
}

bool payload_unchanged(const struct channel *ch, uint32_t index, uint64_t word, const void *bytes)
{
    size_t size;
    return slot_unchanged(&ch->slots[index], word) &&
           slot_payload(ch, &ch->slots[index], &size) == bytes;
}

uint32_t slot_deliveries(const struct channel *ch, uint32_t index, uint64_t word)
{
    uint32_t deliveries = word_deliveries(word);
    const struct history *history = ch->histories ? &ch->histories[index] : NULL;
    if (history && load_acquire(&history->id) == load_relaxed(&ch->slots[index].id))
        deliveries += load_relaxed(&history->releases[!!(word & FLAG_RELEASES_ODD)]);
    return MIN(deliveries, UINT16_MAX);
}

static bool owner_is_wrong(const struct channel *ch, uint32_t index, uint64_t word)
{
    uint32_t owner = word_owner(word);
    shmq_role role = word_state(word) == SLOT_LEASED ? SHMQ_ROLE_READER : SHMQ_ROLE_WRITER;
    return owner >= participants_used(&ch->table) ||
           participant_role(load_acquire(&ch->participants[owner].word)) != role ||
           !mark_test(marks_of(ch, owner), index);
}

static bool state_is_wrong(const struct channel *ch, uint64_t word)
{
    if (word_state(word) == SLOT_QUEUED)
        return !word_is_queued(word) || !ch->config.capacity;
    return word_state(word) == SLOT_INVALID ||
           (word_state(word) == SLOT_OFFERED && ch->config.capacity);
}

bool slot_damaged(const struct channel *ch, uint32_t index, uint64_t word)
{
    struct slot *slot = &ch->slots[index];
    size_t size;
    bool wrong = state_is_wrong(ch, word) || !slot_payload(ch, slot, &size) ||
                 (word_in(word, OWNED) && owner_is_wrong(ch, index, word));
    return wrong && slot_unchanged(slot, word);
}

bool slot_pinned(const struct channel *ch, uint32_t index)
{
    for (uint32_t owner = 0, used = participants_used(&ch->table); owner < used; owner++)
        if (mark_test(marks_of(ch, owner), index) && load_acquire(&ch->participants[owner].word))
            return true;
    return false;
}
