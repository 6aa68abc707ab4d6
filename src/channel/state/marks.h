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

/* A walk over one participant's marks. */
struct mark_walk {
    const _Atomic uint64_t *marks;
    uint32_t slot, end;
};

/* A mark that is set before this, and stays set, is among those that the walk finds. */
static inline struct mark_walk marks_walk(const struct channel *ch, uint32_t owner)
{
    struct mark_walk walk = {marks_of(ch, owner), 0, ch->slot_count};
    if (channel_has(ch, FEATURE_HINTS)) {
        uint64_t marked = load_acquire(&ch->participants[owner].marked);
        walk.slot = (uint32_t)MIN((marked & UINT32_MAX) * 64, walk.end);
        walk.end = (uint32_t)MIN((marked >> 32) * 64, walk.end);
    }
    return walk;
}

/* Set *slot to the next marked one. False at the end. */
static inline bool marks_next(struct mark_walk *walk, uint32_t *slot)
{
    for (; walk->slot < walk->end; walk->slot = (walk->slot / 64 + 1) * 64) {
        uint64_t bits = load_acquire(&walk->marks[walk->slot / 64]) >> walk->slot % 64;
        if (bits) {
            *slot = walk->slot + (uint32_t)__builtin_ctzll(bits);
            walk->slot = *slot + 1;
            return *slot < walk->end;
        }
    }
    return false;
}

#define FOR_EACH_MARK(slot, ch, owner)                                                             \
    for (struct mark_walk walk_ = marks_walk(ch, owner); walk_.marks; walk_.marks = NULL)          \
        for (uint32_t slot; marks_next(&walk_, &(slot));)

/* Under the lock of the participant's side: have walks look at all of its marks. */
static inline void marks_distrust_hint(const struct channel *ch, uint32_t owner)
{
    store_relaxed(&ch->participants[owner].marked, (uint64_t)ch->mark_words << 32);
}

/* A damaged hint would hide a lease for good. It shows as fewer marks than the record counts. */
static inline void marks_check_hint(const struct channel *ch, uint32_t owner)
{
    uint32_t marks = 0;
    FOR_EACH_MARK (index, ch, owner)
        marks++;
    if (marks < load_relaxed(&ch->participants[owner].holding))
        marks_distrust_hint(ch, owner);
}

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
    struct mark_walk walk = marks_walk(ch, owner);
    uint32_t slot;
    return marks_next(&walk, &slot) && !marks_next(&walk, &slot);
}

/* A live participant's own view of its record. */
struct owner {
    struct channel_participant *self;
    _Atomic uint64_t *marks;
    uint32_t index; /* in the table */
    uint32_t holding;
    uint32_t covered; /* 1 + a word of its marks that its hint takes in, or 0 */
};

/* Under both locks, with a free record: make it this owner's, though not yet taken. */
static inline void owner_init(struct owner *owner, const struct channel *ch, uint32_t index)
{
    *owner = (struct owner){
        .self = &ch->participants[index], .marks = marks_of(ch, index), .index = index};
    /* Only damage leaves anything in a free record, and then the hint may not tell of it. */
    marks_distrust_hint(ch, index);
    marks_clear(ch, index);
    store_relaxed(&owner->self->marked, 0);
    store_relaxed(&owner->self->last_id, 0);
}

/* Before a mark is set: have the hint take it in. With nothing else marked, the hint starts afresh.
 */
HOT_INLINE void owner_cover(struct owner *owner, uint32_t slot, bool marks_nothing)
{
    uint64_t first = slot / 64;
    uint64_t end = first + 1;
    if (likely(owner->covered == end))
        return;
    owner->covered = (uint32_t)end;
    uint64_t marked = load_relaxed(&owner->self->marked);
    if (!marks_nothing) {
        first = MIN(first, marked & UINT32_MAX);
        end = MAX(end, marked >> 32);
    }
    store_release(&owner->self->marked, end << 32 | first);
}

/* Before the store that makes a slot ours, which releases these. */
HOT_INLINE void owner_hold(struct owner *owner, uint32_t slot)
{
    _Atomic uint64_t *marks = &owner->marks[slot / 64];
    owner_cover(owner, slot, !owner->holding);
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
