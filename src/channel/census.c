/* Who has crashed, by the kernel's word and without changing anything. */
#include "channel/census.h"

#include "channel/row.h"
#include "os/presence.h"

void census_take(const struct channel *ch, struct census *census)
{
    census->rows = rows_used(ch);
    census->crashed_count = 0;
    for (uint32_t row = 0; row < census->rows; row++) {
        const _Atomic uint64_t *at = &ch->rows[row].word;
        uint64_t word = load_acquire(at);
        /* One that closed just before the probe has changed its word. */
        bool crashed = word && row_state(word) == ROW_ACTIVE &&
                       !presence_alive(&ch->segment, row_serial(word)) && load_acquire(at) == word;
        census->words[row] = word;
        census->crashed[row] = crashed;
        if (crashed)
            census->serials[census->crashed_count++] = row_serial(word);
    }
}

bool census_orphaned(const struct channel *ch, const struct census *census, uint64_t word)
{
    uint32_t row = word_owner(word);
    return word_in(word, OWNED) && row < census->rows && census->crashed[row] &&
           load_acquire(&ch->rows[row].word) == census->words[row];
}

bool census_sender_crashed(const struct census *census, uint64_t sender)
{
    for (uint32_t i = 0; i < census->crashed_count; i++)
        if (census->serials[i] == sender_serial(sender))
            return true;
    return sender & SENDER_CRASHED;
}
