/* Looking ahead over the arena's map, and sliding payloads together. fragments.h has the rule. */
#include "channel/index/fragments.h"

#include "channel/state/transitions.h"

#include <string.h>

enum {
    /* Under the locks at one time, unless one payload is larger. */
    COMPACT_GRANULES = (16 << 20) / GRANULE_BYTES,
    COMPACT_MOVES = 16384,
};

enum fate {
    GOES,
    SLIDES,
    STAYS,
};

/* Whether a live process may be reading or writing the slot's bytes. */
static bool is_held(const struct channel *ch, uint32_t index, uint64_t word)
{
    return word_in(word, OWNED) || ((word & FLAG_REVOKED) && slot_pinned(ch, index));
}

static int64_t held_since_ns(const struct slot *slot, uint64_t word)
{
    return load_relaxed(word_in(word, WRITER_OWNED) ? &slot->sent_ns : &slot->leased_ns);
}

static enum fate fate_of(const struct channel *ch, uint32_t index, struct outlook outlook)
{
    uint64_t word = load_acquire(&ch->slots[index].word);
    if (is_held(ch, index, word) && held_since_ns(&ch->slots[index], word) <= outlook.held_since_ns)
        return STAYS;
    if (!slot_is_parked(ch, index, word))
        return word_state(word) == SLOT_QUEUED && !outlook.ring ? STAYS : GOES;
    if (outlook.heaps && word_state(word) != SLOT_DEAD)
        return GOES;
    return channel_has(ch, FEATURE_MOVES) ? SLIDES : STAYS;
}

/* A walk along the map, which ends at the anchor even if the map is damaged. */
struct walk {
    uint32_t at, steps;
};

static bool step(const struct channel *ch, struct walk *walk)
{
    uint32_t next = ch->extents[walk->at].next;
    walk->at = next < anchor(ch) && walk->steps++ < ch->slot_count ? next : anchor(ch);
    return walk->at != anchor(ch);
}

/* If it would fit, *after is the last extent below the gap that keeps its place. */
static bool find_gap(const struct channel *ch, uint32_t granules, struct outlook outlook,
                     uint32_t *after)
{
    uint64_t gap_start = 0;
    *after = anchor(ch);
    for (struct walk walk = {anchor(ch), 0}; step(ch, &walk);) {
        const struct extent *extent = &ch->extents[walk.at];
        if (extent->start >= gap_start + granules)
            return true;
        enum fate fate = fate_of(ch, walk.at, outlook);
        if (fate == SLIDES && gap_start + extent->length <= extent->start) {
            gap_start += extent->length;
        } else if (fate != GOES) {
            gap_start = end_of(extent);
            *after = walk.at;
        }
    }
    return gap_start + granules <= ch->granules;
}

bool arena_would_fit(const struct channel *ch, uint32_t granules, struct outlook outlook)
{
    return find_gap(ch, granules, outlook, &(uint32_t){0});
}

static int slide(const struct channel *ch, uint32_t index, uint64_t to)
{
    struct extent *extent = &ch->extents[index];
    uint64_t word = load_acquire(&ch->slots[index].word);
    size_t size;
    const unsigned char *bytes = slot_payload(ch, &ch->slots[index], &size);
    uint32_t from = load_relaxed(&ch->slots[index].extent);
    if (!bytes || from != extent->start || to + granules_for(size) > from ||
        !slot_is_parked(ch, index, word))
        return map_damaged();
    memcpy(ch->arena + to * GRANULE_BYTES, bytes, size);
    slot_move(ch, index, word, (uint32_t)to);
    extent->start = (uint32_t)to;
    return SHMQ_OK;
}

/* Under both locks a holder can only let go, so what find_gap() saw gets no worse. */
int arena_compact(const struct channel *ch, uint32_t granules)
{
    ASSERT_LOCKED(BOTH);
    uint32_t after;
    if (!find_gap(ch, granules, AS_IT_IS, &after))
        return SHMQ_OK;
    uint64_t moved = 0;
    for (uint32_t moves = 0, steps = 0; moved < COMPACT_GRANULES && moves < COMPACT_MOVES;
         steps++) {
        uint32_t next = ch->extents[after].next;
        uint64_t gap_start = end_of(&ch->extents[after]);
        if (next > anchor(ch) || steps > ch->slot_count)
            return map_damaged();
        if (start_of(ch, next) >= gap_start + granules)
            break;
        if (next == anchor(ch))
            return map_damaged();
        bool free = slot_reusable(ch, next);
        int rc = free ? arena_forget(ch, next) : slide(ch, next, gap_start);
        if (rc != SHMQ_OK)
            return rc;
        if (!free) {
            moves++;
            moved += ch->extents[next].length;
            after = next;
        }
    }
    ch->shared->writers.rover = after;
    return SHMQ_OK;
}

/* Step to the next extent that cannot move. */
static bool step_to_fixed(const struct channel *ch, struct walk *walk)
{
    while (step(ch, walk))
        if (fate_of(ch, walk->at, AS_IT_IS) == STAYS)
            return true;
    return false;
}

static uint32_t oldest_held_in(const struct channel *ch, struct region region)
{
    uint32_t oldest = ch->slot_count;
    int64_t oldest_ns = NEVER;
    for (struct walk walk = {anchor(ch), 0};
         step(ch, &walk) && start_of(ch, walk.at) < region.end;) {
        const struct slot *slot = &ch->slots[walk.at];
        uint64_t word = load_acquire(&slot->word);
        if (start_of(ch, walk.at) >= region.start && is_held(ch, walk.at, word) &&
            held_since_ns(slot, word) < oldest_ns) {
            oldest_ns = held_since_ns(slot, word);
            oldest = walk.at;
        }
    }
    return oldest;
}

/* Only a region that starts at 0, or just after an immovable extent, can be the best. */
struct region arena_emptiest(const struct channel *ch, uint32_t granules, uint32_t *oldest_held)
{
    struct walk first = {anchor(ch), 0};
    struct walk beyond = first;
    bool more = step_to_fixed(ch, &beyond);
    uint64_t best_start = 0;
    int64_t best = INT64_MAX;
    int64_t inside = 0;
    for (uint64_t start = 0; start + granules <= ch->granules; inside--) {
        for (; more && start_of(ch, beyond.at) < start + granules; inside++)
            more = step_to_fixed(ch, &beyond);
        if (inside < best) {
            best = inside;
            best_start = start;
        }
        if (inside <= 0 || !step_to_fixed(ch, &first))
            break;
        start = end_of(&ch->extents[first.at]);
    }
    struct region region = {(uint32_t)best_start, (uint32_t)(best_start + granules)};
    *oldest_held = oldest_held_in(ch, region);
    return region;
}
