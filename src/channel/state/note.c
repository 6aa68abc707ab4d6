/* Writing and reading a slot's note. */
#include "channel/state/note.h"

#include "channel/state/slot.h"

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
