/* Claiming the next turn at memory. line.h has the rule. */
#include "channel/api/line.h"

#include "channel/index/fragments.h"
#include "channel/state/slot.h"

/* A claimant renews at each attempt, so at least once a slice, unless it is stopped. */
#define CLAIM_LAPSES_NS (200 * NS_PER_MS)
/* A message that was taken during the wait is in the way too, once it has been held this long. */
#define HELD_LONG_NS (100 * NS_PER_MS)

/* A claim does not hold up a writer with reservations, which may be the very memory it waits for.
 */
struct region line_claimed_ahead(const struct handle *h)
{
    const struct channel *ch = &h->ch;
    const struct writer_side *writers = &ch->shared->writers;
    uint64_t claimant = load_relaxed(&writers->claimant);
    if (!claimant || claimant == ch->segment.serial || h->owner.holding ||
        (h->in_line_since_ns && h->in_line_since_ns < writers->claim_since_ns))
        return (struct region){0, 0};
    int64_t now_ns = clock_coarse_ns();
    if (writers->claimed_ns > now_ns || writers->claimed_ns <= now_ns - CLAIM_LAPSES_NS)
        return (struct region){0, 0};
    if (channel_has(ch, FEATURE_MOVES))
        return (struct region){writers->claim_start, writers->claim_end};
    return (struct region){0, ch->granules};
}

int line_wait(const struct channel *ch, struct wait *wait)
{
    const _Atomic uint64_t *claimant = &ch->shared->writers.claimant;
    uint64_t seen = load_relaxed(claimant);
    blocked(wait, SHMQ_WAITING_MEMORY, claimant, seen);
    wait->blocker.due_ns = seen ? clock_now_ns() + CLAIM_LAPSES_NS : 0; /* it may have just left */
    return BLOCKED;
}

void line_claim(const struct handle *h, size_t size)
{
    const struct channel *ch = &h->ch;
    struct writer_side *writers = &ch->shared->writers;
    int64_t now_ns = clock_coarse_ns();
    if (channel_has(ch, FEATURE_MOVES)) {
        uint32_t granules = (uint32_t)granules_for(size);
        struct outlook once_drained = {
            .ring = true, .held_since_ns = MAX(h->in_line_since_ns, now_ns - HELD_LONG_NS)};
        uint32_t blocker = ch->slot_count;
        struct region region = arena_would_fit(ch, granules, once_drained)
                                   ? (struct region){0, ch->granules}
                                   : arena_emptiest(ch, granules, &blocker);
        writers->claim_start = region.start;
        writers->claim_end = region.end;
        store_relaxed(&writers->claim_bytes, (uint32_t)size);
        store_relaxed(&writers->claim_blocker, blocker < ch->slot_count ? blocker + 1 : 0);
    }
    writers->claimed_ns = now_ns;
    writers->claim_since_ns = h->in_line_since_ns;
    store_relaxed(&writers->claimant, ch->segment.serial);
}
