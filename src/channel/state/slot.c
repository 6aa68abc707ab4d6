/* The seldom-used questions about a slot. */
#include "channel/state/slot.h"

#include "channel/state/marks.h"

bool slot_unchanged(const struct slot *slot, uint64_t word)
{
    cpu_fence();
    return load_relaxed(&slot->word) == word;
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
        return !word_is_fresh(word) || !ch->config.capacity;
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
