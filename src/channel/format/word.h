/* What the bits mean in a slot's word, in its sender, and in a participant's word. */
#ifndef SHMQ_CHANNEL_FORMAT_WORD_H
#define SHMQ_CHANNEL_FORMAT_WORD_H

#include "channel/format/layout.h"

enum slot_state {
    SLOT_FREE,
    SLOT_RESERVED, /* a writer's, to fill */
    SLOT_OFFERED,  /* still the writer's, until a reader takes it; at capacity 0 only */
    SLOT_QUEUED,   /* never yet delivered: in the order ring or, if scheduled, in a heap */
    SLOT_RETRY,    /* in a heap */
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

/* Bits 0-2 are the state, 3-7 these flags, 8-19 the owner's participant, 20-35 the deliveries, and
 * the rest a generation, which each change advances so that an old copy of the word never matches.
 */
enum {
    STATE_MASK = 7,
    FLAG_REVOKED = 1 << 3,        /* taken from a live reader, which may still be reading it */
    FLAG_SUSPECT = 1 << 4,        /* its latest failure was a crash or a lease running out */
    FLAG_HOLDER_CRASHED = 1 << 5, /* its latest holder crashed */
    FLAG_SCHEDULED = 1 << 6,      /* it has a struct schedule */
    FLAG_RELEASES_ODD = 1 << 7,   /* which of its history's counts is current */
    FLAGS_OF_MESSAGE = FLAG_SCHEDULED | FLAG_RELEASES_ODD, /* these last from lease to lease */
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

/* As the public header has it. 0 for a slot that is free or makes no sense. */
static inline shmq_message_state word_message_state(uint64_t word)
{
    static const shmq_message_state states[STATE_MASK + 1] = {
        [SLOT_RESERVED] = SHMQ_MESSAGE_RESERVED, [SLOT_OFFERED] = SHMQ_MESSAGE_RESERVED,
        [SLOT_QUEUED] = SHMQ_MESSAGE_QUEUED,     [SLOT_RETRY] = SHMQ_MESSAGE_QUEUED,
        [SLOT_LEASED] = SHMQ_MESSAGE_LEASED,     [SLOT_DEAD] = SHMQ_MESSAGE_DEAD,
    };
    return states[word_state(word)];
}

static inline uint32_t word_owner(uint64_t word)
{
    return word >> OWNER_SHIFT & OWNER_MASK;
}

static inline uint32_t word_deliveries(uint64_t word)
{
    return word >> DELIVERIES_SHIFT & UINT16_MAX;
}

/* QUEUED, with no flags, no owner and no deliveries: how a plain send leaves a word. */
static inline bool word_is_fresh(uint64_t word)
{
    return word % ((uint64_t)1 << GENERATION_SHIFT) == SLOT_QUEUED;
}

/* The same for any send. */
static inline bool word_is_queued(uint64_t word)
{
    return word_is_fresh(word & ~(uint64_t)FLAG_SCHEDULED);
}

/* FREE, and nobody can still be reading it. */
static inline bool word_is_spare(uint64_t word)
{
    return !(word & (STATE_MASK | FLAG_REVOKED));
}

/* The word that follows `word`. FLAG_REVOKED carries over until slot_reclaim() clears it. */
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

/* A slot's sender: a pid in bits 0-21, a serial above it, and two flags. */
enum {
    SENDER_PID_BITS = 22,
};
#define SENDER_SAMPLED ((uint64_t)1 << 62) /* the message is timed: see state/latency.h */
#define SENDER_CRASHED ((uint64_t)1 << 63)

static inline int32_t sender_pid(uint64_t sender)
{
    return (int32_t)(sender & ((1 << SENDER_PID_BITS) - 1));
}

static inline uint64_t sender_serial(uint64_t sender)
{
    return (sender & ~(SENDER_SAMPLED | SENDER_CRASHED)) >> SENDER_PID_BITS;
}

/* A participant's word: the role in bits 0-3, one of these in bits 4-7, and the owner's serial
 * above. */
enum participant_state {
    PARTICIPANT_ACTIVE,
    PARTICIPANT_LEFT,     /* closed: anybody may free the record */
    PARTICIPANT_FINISHED, /* the same, by a writer that counts towards settings.writers */
};

static inline uint64_t participant_word(uint64_t serial, enum participant_state state,
                                        shmq_role role)
{
    return serial << 8 | (uint64_t)state << 4 | role;
}

static inline shmq_role participant_role(uint64_t word)
{
    return (shmq_role)(word & 0xf);
}

static inline enum participant_state participant_state(uint64_t word)
{
    return (enum participant_state)(word >> 4 & 0xf);
}

static inline uint64_t participant_serial(uint64_t word)
{
    return word >> 8;
}

#endif
