/*
 * The participant table, and each participant's marks.
 *
 * A row has a bit for every slot. Its owner sets the bit before a slot becomes its own and clears
 * it after it has let go, so the marks cover all it holds, and all it may still be reading after a
 * lease was taken back. Only the owner writes them, or whoever frees its row once it is gone.
 */
#ifndef SHMQ_CHANNEL_ROW_H
#define SHMQ_CHANNEL_ROW_H

#include "channel/channel.h"

/* A row's word: the role in bits 0-3, one of these in bits 4-7, and the owner's serial above. */
enum row_state {
    ROW_ACTIVE,
    ROW_LEFT,     /* closed: anybody may free the row */
    ROW_FINISHED, /* the same, by a writer that counts towards settings.writers */
};

static inline uint64_t row_word(uint64_t serial, enum row_state state, shmq_role role)
{
    return serial << 8 | (uint64_t)state << 4 | role;
}

static inline shmq_role row_role(uint64_t word)
{
    return (shmq_role)(word & 0xf);
}

static inline enum row_state row_state(uint64_t word)
{
    return (enum row_state)(word >> 4 & 0xf);
}

static inline uint64_t row_serial(uint64_t word)
{
    return word >> 8;
}

static inline uint32_t rows_used(const struct channel *ch)
{
    uint32_t used = load_acquire(&ch->shared->status.rows_used);
    return used < ch->config.max_participants ? used : ch->config.max_participants;
}

static inline _Atomic uint64_t *row_marks(const struct channel *ch, uint32_t row)
{
    return ch->marks + (size_t)row * ch->mark_words;
}

static inline uint64_t mark_bit(uint32_t slot)
{
    return (uint64_t)1 << slot % 64;
}

static inline bool mark_test(const _Atomic uint64_t *marks, uint32_t slot)
{
    return load_acquire(&marks[slot / 64]) & mark_bit(slot);
}

/* The first marked slot from `slot` on, or slot_count. */
static inline uint32_t mark_next(const struct channel *ch, uint32_t row, uint32_t slot)
{
    const _Atomic uint64_t *marks = row_marks(ch, row);
    for (; slot < ch->slot_count; slot = (slot / 64 + 1) * 64) {
        uint64_t bits = load_acquire(&marks[slot / 64]) >> slot % 64;
        if (bits)
            return slot + (uint32_t)__builtin_ctzll(bits);
    }
    return ch->slot_count;
}

#define FOR_EACH_MARK(slot, ch, row)                                                               \
    for (uint32_t slot = mark_next(ch, row, 0); (slot) < (ch)->slot_count;                         \
         (slot) = mark_next(ch, row, (slot) + 1))

/* Under both locks, for a row that has no live owner. */
static inline void row_clear(const struct channel *ch, uint32_t row)
{
    FOR_EACH_MARK (index, ch, row)
        store_release(&row_marks(ch, row)[index / 64], 0);
    store_release(&ch->rows[row].holding, 0);
    store_release(&ch->rows[row].waiting, SHMQ_WAITING_NOT);
}

/* Whether the row's owner marks exactly one slot. */
static inline bool row_holds_one(const struct channel *ch, uint32_t row)
{
    uint32_t first = mark_next(ch, row, 0);
    return first < ch->slot_count && mark_next(ch, row, first + 1) >= ch->slot_count;
}

#endif
