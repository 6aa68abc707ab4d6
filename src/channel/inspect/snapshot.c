/* Who has crashed, by the kernel's word and without changing anything. */
#include "channel/inspect/snapshot.h"

void snapshot_take(const struct channel *ch, struct liveness_snapshot *snapshot)
{
    snapshot->count = participants_used(&ch->table);
    for (uint32_t index = 0; index < snapshot->count; index++) {
        struct participant participant = participant_read(&ch->table, index);
        snapshot->words[index] = participant.word;
        snapshot->crashed[index] = participant_has_crashed(&ch->table, index, participant);
    }
    snapshot_refresh(ch, snapshot);
}

void snapshot_refresh(const struct channel *ch, struct liveness_snapshot *snapshot)
{
    snapshot->crashed_count = 0;
    for (uint32_t index = 0; index < snapshot->count; index++) {
        uint64_t word = snapshot->words[index];
        snapshot->crashed[index] &= load_acquire(&ch->participants[index].word) == word;
        if (snapshot->crashed[index])
            snapshot->serials[snapshot->crashed_count++] = participant_serial(word);
    }
}

bool snapshot_orphaned(const struct channel *ch, const struct liveness_snapshot *snapshot,
                       uint64_t word)
{
    uint32_t owner = word_owner(word);
    return word_in(word, OWNED) && owner < snapshot->count && snapshot->crashed[owner] &&
           load_acquire(&ch->participants[owner].word) == snapshot->words[owner];
}

bool snapshot_sender_crashed(const struct liveness_snapshot *snapshot, uint64_t sender)
{
    for (uint32_t i = 0; i < snapshot->crashed_count; i++)
        if (snapshot->serials[i] == sender_serial(sender))
            return true;
    return sender & SENDER_CRASHED;
}
