/*
 * A slot's word, and checked access to what the slot holds.
 *
 *   FREE --> RESERVED --> QUEUED --> LEASED --> FREE
 *     |          |          ^         |  ^
 *     +----------|----------+         v  |
 *                +--> OFFERED --->   RETRY <-- DEAD
 *
 * A lease may also end in DEAD, and an offer is taken straight into LEASED. Dropping and draining
 * free a slot from any state.
 */
#ifndef SHMQ_CHANNEL_SLOT_H
#define SHMQ_CHANNEL_SLOT_H

#include "channel/channel.h"

enum slot_state {
    SLOT_FREE,
    SLOT_RESERVED, /* a writer's, to fill */
    SLOT_OFFERED,  /* still the writer's, until a reader takes it; at capacity 0 only */
    SLOT_QUEUED,   /* in the order ring, never yet delivered */
    SLOT_RETRY,    /* in the retry heap */
    SLOT_LEASED,
    SLOT_DEAD,
    SLOT_INVALID,
};

/* For sets of states. */
#define IN(state)    (1U << (state))
#define WAITING      (IN(SLOT_QUEUED) | IN(SLOT_RETRY))
#define UNFINISHED   (WAITING | IN(SLOT_LEASED))
#define ADMITTED     (UNFINISHED | IN(SLOT_DEAD))
#define WRITER_OWNED (IN(SLOT_RESERVED) | IN(SLOT_OFFERED))
#define OWNED        (WRITER_OWNED | IN(SLOT_LEASED))

/* Bits 0-2 are the state, 3-7 these flags, 8-19 the owner's row, 20-35 the deliveries, and the
 * rest a generation, which each change advances so that an old copy of the word never matches. */
enum {
    STATE_MASK = 7,
    FLAG_REVOKED = 1 << 3,        /* taken from a live reader, which may still be reading it */
    FLAG_SUSPECT = 1 << 4,        /* its latest failure was a crash or a lease running out */
    FLAG_HOLDER_CRASHED = 1 << 5, /* its latest holder crashed */
    FLAGS_MASK = 0xf8,
    OWNER_SHIFT = 8,
    OWNER_MASK = 0xfff,
    DELIVERIES_SHIFT = 20,
    GENERATION_SHIFT = 36,
};

static inline enum slot_state word_state(uint64_t word)
{
    return (enum slot_state)(word & STATE_MASK);
}

static inline bool word_in(uint64_t word, unsigned states)
{
    return IN(word_state(word)) & states;
}

static inline uint32_t word_owner(uint64_t word)
{
    return word >> OWNER_SHIFT & OWNER_MASK;
}

static inline uint32_t word_deliveries(uint64_t word)
{
    return word >> DELIVERIES_SHIFT & UINT16_MAX;
}

/* QUEUED, with no flags, no owner and no deliveries: the only way a writer leaves a word. */
static inline bool word_is_fresh(uint64_t word)
{
    return word % ((uint64_t)1 << GENERATION_SHIFT) == SLOT_QUEUED;
}

/* FREE, and nobody can still be reading it. */
static inline bool word_is_spare(uint64_t word)
{
    return !(word & (STATE_MASK | FLAG_REVOKED));
}

/* The word that follows `word`. FLAG_REVOKED carries over until slot_reusable() clears it. */
static inline uint64_t word_next(uint64_t word, enum slot_state state, unsigned flags,
                                 uint32_t owner, uint32_t deliveries)
{
    return ((word >> GENERATION_SHIFT) + 1) << GENERATION_SHIFT |
           (uint64_t)deliveries << DELIVERIES_SHIFT | (uint64_t)owner << OWNER_SHIFT |
           (word & FLAG_REVOKED) | flags | state;
}

static inline uint64_t word_freed(uint64_t word)
{
    return word_next(word, SLOT_FREE, 0, 0, 0);
}

/* A slot's sender: a pid in bits 0-21, a serial above it, and whether that writer has crashed. */
enum {
    SENDER_PID_BITS = 22,
};
#define SENDER_CRASHED ((uint64_t)1 << 63)

static inline int32_t sender_pid(uint64_t sender)
{
    return (int32_t)(sender & ((1 << SENDER_PID_BITS) - 1));
}

static inline uint64_t sender_serial(uint64_t sender)
{
    return (sender & ~SENDER_CRASHED) >> SENDER_PID_BITS;
}

static inline uint64_t granules_for(uint64_t size)
{
    return size ? (size + GRANULE_BYTES - 1) / GRANULE_BYTES : 1;
}

/* The slot's bytes and their number, or NULL if they would lie out of bounds. */
HOT_INLINE unsigned char *slot_payload(const struct channel *ch, struct slot *slot, size_t *size)
{
    uint64_t extent = load_relaxed(&slot->extent);
    *size = load_relaxed(&slot->size);
    if (unlikely(*size > ch->config.max_size))
        return NULL;
    if (extent == NO_EXTENT)
        return *size <= INLINE_BYTES ? slot->payload : NULL;
    return extent + granules_for(*size) <= ch->granules ? ch->arena + extent * GRANULE_BYTES : NULL;
}

/* Describe a slot that holds a message. False if it is damaged. */
HOT_INLINE bool slot_message(const struct channel *ch, uint32_t index, uint64_t word, shmq_msg *msg)
{
    struct slot *slot = &ch->slots[index];
    msg->data = slot_payload(ch, slot, &msg->size);
    msg->id = load_relaxed(&slot->id);
    msg->tag = load_relaxed(&slot->tag);
    msg->sent_ns = load_relaxed(&slot->sent_ns);
    msg->deliveries = word_deliveries(word);
    msg->slot_ = index;
    msg->receipt_ = word;
    msg->reader_ = ch;
    return msg->data != NULL;
}

/* With no lock: whether the word is still `word`, so that what was read since belongs to it. */
bool slot_unchanged(const struct slot *slot, uint64_t word);

/* Whether a slot in use, with this word, makes no sense. Safe with no lock. */
bool slot_damaged(const struct channel *ch, uint32_t index, uint64_t word);

/* Whether any participant may still be reading a FREE slot that was revoked. */
bool slot_pinned(const struct channel *ch, uint32_t index);

/* Under the writers' lock: whether the slot and its extent may be given to another message. */
HOT_INLINE bool slot_reusable(const struct channel *ch, uint32_t index)
{
    _Atomic uint64_t *at = &ch->slots[index].word;
    uint64_t word = load_acquire(at); /* pairs with the ack: its reader has finished reading */
    if (likely(word_is_spare(word)))
        return true;
    if (word_state(word) != SLOT_FREE || slot_pinned(ch, index))
        return false;
    store_release(at, word & ~(uint64_t)FLAG_REVOKED);
    return true;
}

/* Under the readers' lock, for the message whose word is `word`. */
void note_write(const struct channel *ch, uint32_t index, uint64_t word, const char *text);
void note_read(const struct channel *ch, uint32_t index, char text[SHMQ_NOTE_MAX + 1]);

#endif
