/* The seldom-used questions about a slot, and its note. */
#include "channel/slot.h"

#include "channel/row.h"

bool slot_unchanged(const struct slot *slot, uint64_t word)
{
    cpu_fence();
    return load_relaxed(&slot->word) == word;
}

static bool owner_is_wrong(const struct channel *ch, uint32_t index, uint64_t word)
{
    uint32_t owner = word_owner(word);
    shmq_role role = word_state(word) == SLOT_LEASED ? SHMQ_ROLE_READER : SHMQ_ROLE_WRITER;
    return owner >= rows_used(ch) || row_role(load_acquire(&ch->rows[owner].word)) != role ||
           !mark_test(row_marks(ch, owner), index);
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
    for (uint32_t row = 0, rows = rows_used(ch); row < rows; row++)
        if (mark_test(row_marks(ch, row), index) && load_acquire(&ch->rows[row].word))
            return true;
    return false;
}

void note_write(const struct channel *ch, uint32_t index, uint64_t word, const char *text)
{
    struct note *note = &ch->notes[index];
    uint64_t id = load_relaxed(&ch->slots[index].id);
    if (!slot_unchanged(&ch->slots[index], word))
        return; /* it was acked, and the id may be the next message's */
    store_relaxed(&note->id, NOTE_UNFINISHED);
    atomic_signal_fence(memory_order_seq_cst); /* a death leaves no note, not half of one */
    copy_text_whole(note->text, text, sizeof note->text);
    store_release(&note->id, id);
}

void note_read(const struct channel *ch, uint32_t index, char text[SHMQ_NOTE_MAX + 1])
{
    struct note *note = &ch->notes[index];
    uint64_t id = load_acquire(&note->id);
    text[0] = '\0';
    if (id && id == load_relaxed(&ch->slots[index].id))
        copy_shared_text(text, note->text, sizeof note->text);
}
