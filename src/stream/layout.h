/*
 * The bytes of a stream, format 1: a header, the participants, the subscriptions, a ring of entries
 * and a ring of payload memory. state.h has every write that the promises rest on.
 */
#ifndef SHMQ_STREAM_LAYOUT_H
#define SHMQ_STREAM_LAYOUT_H

#include "object/object.h"
#include "object/participants.h"

#include <shmq/stream.h>
#include <stddef.h>

enum {
    STREAM_FORMAT = 1,
    PAYLOAD_ALIGNMENT = 64,
    LINE_PAIR = 2 * CACHE_LINE, /* what two cores write is this far apart */
    END_TEXTS = 8,
};

/* Never changes. */
struct stream_settings {
    uint64_t memory; /* a multiple of PAYLOAD_ALIGNMENT */
    uint64_t max_size;
    uint64_t capacity;
    uint32_t flags;
    uint32_t max_subscriptions;
    uint32_t max_participants;
    uint32_t unused[3];
    uint64_t identity;
    uint64_t checksum;
};

/* The values of `completed` and of `aborted`. */
enum {
    END_NOT,
    END_NORMAL,
    END_ERROR, /* plus the index of its text; END_TEXTS for none */
};

/* `oldest` is an id shifted left by one, over this bit. */
enum {
    OLDEST_RESCAN = 1, /* a cursor may have appeared or moved back since the writer last looked */
};

struct stream_header {
    struct segment_header segment;
    struct stream_settings settings;

    /* Read by every call, and seldom written. */
    _Alignas(LINE_PAIR) _Atomic uint32_t completed;
    _Atomic uint32_t aborted;
    _Atomic uint64_t end_id; /* once completed, the first id that was not admitted; 0 until known */
    _Atomic uint32_t texts_claimed;
    _Atomic uint32_t participants_used;
    _Atomic uint32_t subscriptions_used;

    _Alignas(LINE_PAIR) struct cond appended; /* readers wait here */

    /* Moved forward by the writer whose turn it is. Readers only set OLDEST_RESCAN. */
    _Alignas(LINE_PAIR) _Atomic uint64_t oldest;

    /* The writers' lines. A writer has the turn while it holds the lock or is the owner. */
    _Alignas(LINE_PAIR) _Atomic uint64_t head; /* the next id, or one less just after a commit */
    _Alignas(LINE_PAIR) struct lock writers_lock;
    _Atomic uint64_t owner; /* the serial of the single writer or of a reservation's; or 0 */
    struct cond disowned;

    /* Upkeep, by anybody. */
    _Alignas(LINE_PAIR) struct lock naming_lock; /* keeps two subscribers from making one name */
    _Atomic int64_t checked_ns;
    _Atomic uint32_t participant_cursors;
    _Atomic uint32_t subscription_cursors;
    _Atomic uint64_t crashes;

    _Alignas(1024) char end_texts[END_TEXTS][SHMQ_ERROR_MAX + 1];
};
PINNED(offsetof(struct stream_header, settings) == 64);
PINNED(offsetof(struct stream_header, completed) == 128);
PINNED(offsetof(struct stream_header, appended) == 256);
PINNED(offsetof(struct stream_header, oldest) == 384);
PINNED(offsetof(struct stream_header, head) == 512);
PINNED(offsetof(struct stream_header, writers_lock) == 640);
PINNED(offsetof(struct stream_header, naming_lock) == 768);
PINNED(offsetof(struct stream_header, end_texts) == 1024);

/* The word of a participant or a subscription has its process's serial above these bits. */
enum {
    WORD_FLAG_BITS = 8,
    WORD_FLAGS = (1 << WORD_FLAG_BITS) - 1,
};

/* An open handle, for inspection. Only its own process writes it, until that dies. */
struct stream_participant {
    _Alignas(LINE_PAIR) _Atomic uint64_t word; /* 0 if free. Its flags are a shmq_role, or 0 */
    _Atomic int64_t attached_ns;
    _Atomic int32_t pid;
    _Atomic uint32_t waiting; /* a shmq_waiting */
    char command[COMMAND_BYTES];
    _Atomic uint32_t standby_for; /* 1 + the index of a subscription that it waited to take, or 0 */
};
PINNED(sizeof(struct stream_participant) == 128);

enum {
    SUBSCRIPTION_ACTIVE = 1 << 0, /* else it is still being filled in */
    SUBSCRIPTION_DURABLE = 1 << 1,
    SUBSCRIPTION_SLOW_SHIFT = 2, /* of a shmq_stream_slow */
};

/* Only the process whose serial is in the word writes the rest: its reader, or an operator. */
struct stream_subscription {
    _Alignas(LINE_PAIR) _Atomic uint64_t word; /* 0 if free */
    _Atomic int32_t pid;
    uint32_t unused;
    struct cond vacated; /* standbys wait here */
    _Alignas(CACHE_LINE) char name[SHMQ_STREAM_SUBSCRIPTION_MAX + 1];

    _Alignas(LINE_PAIR) _Atomic uint64_t cursor; /* the first id that is not acked */
    _Atomic uint64_t missed;
    _Alignas(CACHE_LINE) struct cond advanced; /* the writers that it holds back wait here */

    /* For each of its latest readers, the first id that the reader did not get. */
    _Alignas(LINE_PAIR) _Atomic uint64_t marks[SHMQ_STREAM_DELIVERIES_MAX];
};
PINNED(offsetof(struct stream_subscription, cursor) == 128);
PINNED(sizeof(struct stream_subscription) == 384);

/* Message n has entry n modulo the ring's length. A lapped reader may read one as it changes. */
struct stream_entry {
    _Atomic uint64_t id; /* the rest is valid while this is the id that the reader wants */
    _Atomic uint64_t tag;
    _Atomic int64_t sent_ns;
    _Atomic uint32_t size;
    _Atomic uint32_t place; /* the payload's offset, divided by PAYLOAD_ALIGNMENT */
};
PINNED(sizeof(struct stream_entry) == 32);

static inline uint64_t word_serial_of(uint64_t word)
{
    return word >> WORD_FLAG_BITS;
}

static inline shmq_stream_slow subscription_policy(uint64_t word)
{
    return (shmq_stream_slow)((word & WORD_FLAGS) >> SUBSCRIPTION_SLOW_SHIFT);
}

static inline bool subscription_blocks(uint64_t word)
{
    return (word & SUBSCRIPTION_ACTIVE) && subscription_policy(word) == SHMQ_STREAM_BLOCK;
}

#endif
