/*
 * Marks: which slots each participant holds.
 *
 * A participant has a bit for every slot. It sets the bit before a slot becomes its own and clears
 * it after it has let go, so the marks cover all it holds, and all it may still be reading after a
 * lease was taken back. Only the participant writes its marks, or whoever reaps it once it is gone.
 */
#ifndef SHMQ_CHANNEL_STATE_MARKS_H
#define SHMQ_CHANNEL_STATE_MARKS_H

#include "channel/format/channel.h"

static inline _Atomic uint64_t *marks_of(const struct channel *ch, uint32_t owner)
{
    return ch->marks + (size_t)owner * ch->mark_words;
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
static inline uint32_t mark_next(const struct channel *ch, uint32_t owner, uint32_t slot)
{
    const _Atomic uint64_t *marks = marks_of(ch, owner);
    for (; slot < ch->slot_count; slot = (slot / 64 + 1) * 64) {
        uint64_t bits = load_acquire(&marks[slot / 64]) >> slot % 64;
        if (bits)
            return slot + (uint32_t)__builtin_ctzll(bits);
    }
    return ch->slot_count;
}

#define FOR_EACH_MARK(slot, ch, owner)                                                             \
    for (uint32_t slot = mark_next(ch, owner, 0); (slot) < (ch)->slot_count;                       \
         (slot) = mark_next(ch, owner, (slot) + 1))

/* Under both locks, for a record that no live process has. */
static inline void marks_clear(const struct channel *ch, uint32_t owner)
{
    FOR_EACH_MARK (index, ch, owner)
        store_release(&marks_of(ch, owner)[index / 64], 0);
    store_release(&ch->participants[owner].holding, 0);
    store_release(&ch->participants[owner].waiting, SHMQ_WAITING_NOT);
}

/* Whether the participant marks exactly one slot. */
static inline bool marks_only_one(const struct channel *ch, uint32_t owner)
{
    uint32_t first = mark_next(ch, owner, 0);
    return first < ch->slot_count && mark_next(ch, owner, first + 1) >= ch->slot_count;
}

/* A live participant's own view of its record. */
struct owner {
    struct channel_participant *self;
    _Atomic uint64_t *marks;
    uint32_t index; /* in the table */
    uint32_t holding;
};

/* Before the store that makes a slot ours, which releases these. */
HOT_INLINE void owner_hold(struct owner *owner, uint32_t slot)
{
    _Atomic uint64_t *marks = &owner->marks[slot / 64];
    store_relaxed(&owner->self->holding, ++owner->holding);
    store_relaxed(marks, load_relaxed(marks) | mark_bit(slot));
}

/* After the last use of a slot's bytes. Pairs with the acquire in slot_pinned(). */
HOT_INLINE void owner_let_go(struct owner *owner, uint32_t slot)
{
    _Atomic uint64_t *marks = &owner->marks[slot / 64];
    store_release(marks, load_relaxed(marks) & ~mark_bit(slot));
    store_release(&owner->self->holding, --owner->holding);
}

#endif
