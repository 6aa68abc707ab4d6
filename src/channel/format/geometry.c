/* The formats' features, and the layout that follows from a channel's settings. */
#include "channel/format/geometry.h"

enum {
    PAGE_BYTES = 4096,
};

uint64_t geometry_features(uint32_t format)
{
    static const uint64_t features[FORMAT_NEWEST + 1] = {
        [1] = 0,
        [2] = FEATURES_KNOWN,
    };
    return features[format];
}

static void *place(char *base, uint64_t *offset, uint64_t bytes)
{
    void *part = base ? base + *offset : NULL;
    *offset += roundup(bytes, PAGE_BYTES);
    return part;
}

/* A slot's header is full, so what a feature keeps for each slot goes in a side table. */
static void lay_out_features(struct channel *ch, const struct settings *s, char *base, uint64_t *at)
{
#define PLACE(part, feature, count)                                                                \
    ch->part =                                                                                     \
        channel_has(ch, feature) ? place(base, at, (uint64_t)(count) * sizeof *ch->part) : NULL
    PLACE(dead_index, FEATURE_DEAD_INDEX, howmany(ch->slot_count, 64));
    PLACE(histories, FEATURE_HISTORY, ch->slot_count);
    PLACE(schedules, FEATURE_SCHEDULE, ch->slot_count);
    PLACE(delay_heap, FEATURE_SCHEDULE, ch->slot_count);
    PLACE(forwards, FEATURE_EXACTLY_ONCE, forwards_most(s->max_participants));
    PLACE(producers, FEATURE_EXACTLY_ONCE, s->max_participants);
#undef PLACE
}

uint64_t geometry_lay_out(struct channel *ch, const struct settings *s, void *base)
{
    ch->ordinary_slots = (uint32_t)(s->capacity + s->spare_slots);
    uint64_t slots = (uint64_t)ch->ordinary_slots + s->max_delayed;
    uint64_t ring_entries = 2;
    while (ring_entries < ch->ordinary_slots)
        ring_entries *= 2;
    ch->features = s->features;
    ch->slot_count = (uint32_t)slots;
    ch->ring_mask = (uint32_t)(ring_entries - 1);
    ch->mark_words = (uint32_t)(roundup(howmany(slots, 8), APART) / sizeof *ch->marks);
    ch->granules = (uint32_t)howmany(s->memory, GRANULE_BYTES);

    uint64_t at = 0;
    ch->shared = place(base, &at, sizeof *ch->shared);
    ch->participants = place(base, &at, s->max_participants * sizeof *ch->participants);
    ch->marks = place(base, &at, s->max_participants * sizeof *ch->marks * ch->mark_words);
    ch->ring = place(base, &at, ring_entries * sizeof *ch->ring);
    ch->retry_heap = place(base, &at, slots * sizeof *ch->retry_heap);
    ch->extents = place(base, &at, (slots + 1) * sizeof *ch->extents);
    ch->notes = place(base, &at, slots * sizeof *ch->notes);
    lay_out_features(ch, s, base, &at);
    ch->slots = place(base, &at, slots * sizeof *ch->slots);
    ch->arena = place(base, &at, (uint64_t)ch->granules * GRANULE_BYTES);
    return at;
}

bool geometry_cut_to_file(struct channel *ch)
{
    size_t slots_at = (size_t)((char *)ch->slots - (char *)ch->shared);
    size_t arena_at = (size_t)((char *)ch->arena - (char *)ch->shared);
    size_t bytes = ch->segment.bytes;
    ch->slot_count = MIN(ch->slot_count, (bytes - MIN(bytes, slots_at)) / sizeof *ch->slots);
    ch->ordinary_slots = MIN(ch->ordinary_slots, ch->slot_count);
    ch->granules = MIN(ch->granules, (bytes - MIN(bytes, arena_at)) / GRANULE_BYTES);
    return ch->slot_count > 0;
}
