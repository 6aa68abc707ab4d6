/*
 * The arena's allocator.
 *
 * The extents form a ring in address order, with an empty anchor at address 0, and the gaps between
 * them are the free memory. A rover goes round: it takes the first gap that is big enough, unlinks
 * the extents it meets whose slots have been freed, and steps over those still in use. So an ack
 * need not touch the map, messages read in order cost one step each, and a message that is held for
 * long keeps only its own bytes.
 */
#include "channel/index/arena.h"

#include "channel/state/transitions.h"

#include <string.h>

enum {
    LARGE_FRACTION = 64,
};

static void link_after(const struct channel *ch, uint32_t previous, uint32_t next, uint32_t slot,
                       uint32_t start, uint32_t granules)
{
    ch->extents[slot] = (struct extent){previous, next, start, granules};
    ch->extents[previous].next = slot;
    ch->extents[next].previous = slot;
}

int arena_forget(const struct channel *ch, uint32_t slot)
{
    struct extent extent = ch->extents[slot];
    if (extent.length == 0)
        return SHMQ_OK;
    if (extent.previous > anchor(ch) || extent.next > anchor(ch))
        return map_damaged();
    ch->extents[extent.previous].next = extent.next;
    ch->extents[extent.next].previous = extent.previous;
    ch->extents[slot].length = 0;
    if (ch->shared->writers.rover == slot)
        ch->shared->writers.rover = extent.previous;
    return SHMQ_OK;
}

int arena_find(const struct channel *ch, uint32_t granules, struct region keep_out, uint32_t *floor,
               struct obstacle *obstacle)
{
    uint32_t at = ch->shared->writers.rover;
    if (at > anchor(ch))
        return map_damaged();
    /* With the latest extent free, most likely all are. Starting again from the bottom keeps the
     * free memory in one piece, and warm. For small extents that is not worth the look. */
    if (granules >= ch->granules / LARGE_FRACTION && at != anchor(ch) && slot_reusable(ch, at))
        at = anchor(ch);
    uint64_t origin = end_of(&ch->extents[at]);
    bool wrapped = false;
    *obstacle = (struct obstacle){.slot = ch->slot_count};

    for (uint32_t steps = 0; steps <= 2 * ch->slot_count + 2; steps++) {
        uint32_t next = ch->extents[at].next;
        uint64_t gap_start = end_of(&ch->extents[at]);
        if (next > anchor(ch) || gap_start > start_of(ch, next))
            break;
        uint32_t least =
            unlikely(keep_out.end) && gap_start + granules > keep_out.start ? keep_out.end : 0;
        if (MAX(gap_start, least) + granules <= start_of(ch, next)) {
            *floor = least;
            ch->shared->writers.rover = at;
            __builtin_prefetch(&ch->slots[next]); /* the next search will ask about it */
            return SHMQ_OK;
        }
        uint64_t word = SLOT_QUEUED;
        if (next != anchor(ch) && slot_reclaim(ch, next, &word)) {
            if (arena_forget(ch, next) != SHMQ_OK)
                break;
            continue;
        }
        if (wrapped && start_of(ch, next) >= origin) {
            obstacle->steps = steps;
            return end_of(&ch->extents[anchor(ch)]) == 0 ? BLOCKED : map_damaged();
        }
        if (obstacle->slot == ch->slot_count)
            obstacle->slot = next;
        if (unlikely(!word_is_fresh(word)) && slot_is_parked(ch, next, word))
            obstacle->parked = true;
        wrapped |= next == anchor(ch);
        at = next;
    }
    return map_damaged();
}

int arena_take(const struct channel *ch, uint32_t slot, uint32_t granules, uint32_t *start)
{
    uint32_t at = ch->shared->writers.rover;
    if (at > anchor(ch))
        return map_damaged();
    struct extent before = ch->extents[at];
    uint64_t first = MAX(end_of(&before), *start);
    if (before.next > anchor(ch) || first + granules > ch->granules)
        return map_damaged();
    link_after(ch, at, before.next, slot, (uint32_t)first, granules);
    ch->shared->writers.rover = slot;
    *start = (uint32_t)first;
    return SHMQ_OK;
}

void arena_shrink(const struct channel *ch, uint32_t slot, uint32_t granules)
{
    if (ch->extents[slot].length > granules)
        ch->extents[slot].length = granules;
}

void arena_look_at(const struct channel *ch, uint32_t slot)
{
    if (ch->extents[slot].length)
        ch->shared->writers.rover = ch->extents[slot].previous;
}

void arena_init(const struct channel *ch)
{
    ch->extents[anchor(ch)] = (struct extent){anchor(ch), anchor(ch), 0, 0};
    ch->shared->writers.rover = anchor(ch);
}

int arena_rebuild(const struct channel *ch, struct slot_list *extents)
{
    sort_by_key(extents->slots, extents->count);
    memset(ch->extents, 0, ch->slot_count * sizeof *ch->extents);
    arena_init(ch);
    uint32_t last = anchor(ch);
    for (const struct keyed_slot *e = extents->slots; e < extents->slots + extents->count; e++) {
        if (e->key < end_of(&ch->extents[last]))
            return channel_damaged("two payloads overlap");
        uint32_t granules = (uint32_t)granules_for(load_relaxed(&ch->slots[e->slot].size));
        link_after(ch, last, anchor(ch), e->slot, (uint32_t)e->key, granules);
        last = e->slot;
    }
    return SHMQ_OK;
}
