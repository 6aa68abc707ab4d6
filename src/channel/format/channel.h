/* One process's view of a channel: its checked settings, and where the parts are. */
#ifndef SHMQ_CHANNEL_FORMAT_CHANNEL_H
#define SHMQ_CHANNEL_FORMAT_CHANNEL_H

#include "channel/format/word.h"
#include "os/text.h"

/* Fixed once open, and private, so that damage to the segment cannot move a bound. */
struct channel {
    struct shared *shared;
    struct slot *slots;
    _Atomic uint64_t *ring; /* see index/order.h */
    struct channel_participant *participants;
    _Atomic uint64_t *marks; /* see state/marks.h */
    uint32_t *retry_heap;    /* see index/heaps.h */
    struct extent *extents;  /* one a slot, then the ring's anchor; see index/arena.c */
    struct note *notes;
    unsigned char *arena;
    /* Each of these is NULL without its feature. */
    _Atomic uint64_t *dead_index;
    struct history *histories;
    struct schedule *schedules;
    uint32_t *delay_heap;
    struct forward_record *forwards;   /* forwards_most() of them */
    struct producer_record *producers; /* max_participants of them */
    const _Atomic uint32_t *placed;    /* how many outside the ring count against the capacity */
    uint32_t slot_count;
    uint32_t ordinary_slots; /* those after them are for messages that are sent with a delay */
    uint32_t ring_mask;
    uint32_t mark_words; /* for each participant */
    uint32_t granules;
    uint32_t incarnation;
    uint64_t identity;
    uint64_t features;
    struct participant_table table;
    struct segment segment;
    shmq_config config;
    char name[SHMQ_NAME_MAX + 1];
};

extern const struct segment_kind channel_kind;

/* With SEGMENT_SALVAGE it needs only one good copy of the settings, and takes a file cut short. */
int channel_open(const char *name, enum segment_access access, struct channel *ch);
void channel_close(struct channel *ch);

/* Check the segment that ch->segment has mapped, and fill in the rest. A failure closes it. */
int channel_adopt(struct channel *ch, const char *name, bool salvage);

static inline bool channel_has(const struct channel *ch, enum feature feature)
{
    return ch->features & feature;
}

/* For a call that needs a feature. `what` is its subject: "forwarding needs ...". */
int channel_require(const struct channel *ch, enum feature feature, const char *what);

static inline uint32_t forwards_most(uint32_t max_participants)
{
    return 4 * max_participants;
}

/* State the cause and, after a semicolon, what to do. */
static inline int channel_damaged(const char *what)
{
    return error_set(SHMQ_ECORRUPT,
                     "it is damaged: %s; shmq-drain --all --print saves what can still be read",
                     what);
}

#endif
