/*
 * The bytes of a channel, in every format. docs/format.md has the same as tables.
 *
 * A slot's word is the truth about its message. The order ring, the heaps, the arena's map and
 * the cursors are derived from the words, and recovery/repair.c computes them afresh after a death.
 *
 * A newer format moves nothing. It gives a meaning to bytes that were reserved, and adds side
 * tables, each under a feature bit. Code asks for a feature, and only geometry.c knows of versions.
 */
#ifndef SHMQ_CHANNEL_FORMAT_LAYOUT_H
#define SHMQ_CHANNEL_FORMAT_LAYOUT_H

#include "object/object.h"
#include "object/participants.h"

#include <stdalign.h>

enum {
    FORMAT_NEWEST = 2,
    INLINE_BYTES = 128, /* payloads up to this size sit in the slot */
    GRANULE_BYTES = 64, /* the arena's unit */
    ABORT_TEXTS = 4,
    CRASH_RECORDS = 8,

    APART = 128, /* what different processes write is kept two lines apart, for the prefetchers */
};

#define NO_EXTENT UINT32_MAX

/* What a segment has beyond format 1. A process that meets an unknown bit refuses to attach. */
enum feature {
    FEATURE_HINTS = 1 << 0, /* participants say where to look for what they hold and have sent */
    FEATURE_DEAD_INDEX = 1 << 1, /* a side table of bits, set for at least the dead letters */
    FEATURE_HISTORY = 1 << 2,    /* a side table of struct history */
    FEATURE_MOVES = 1 << 3,    /* payloads may move, and a claim on memory may be on a part of it */
    FEATURE_SCHEDULE = 1 << 4, /* a side table of struct schedule, the delay heap, and its slots */
    FEATURE_EXACTLY_ONCE = 1 << 5, /* the tables of forwards and of producers */
    FEATURE_LATENCY = 1 << 6,      /* sampled messages, and the histograms of their times */
    FEATURES_KNOWN = (1 << 7) - 1,
};

struct slot {
    const _Atomic uint64_t
        word; /* see word.h. It is const so that only state/transitions.h writes it */
    /* Written under the writers' lock before the word leaves FREE or RESERVED. */
    _Atomic uint64_t id; /* at capacity 0, by the reader that takes it, under the readers' lock */
    _Atomic uint64_t tag;
    _Atomic uint32_t size;
    _Atomic uint32_t extent; /* its first granule, or NO_EXTENT for a payload in the slot */
    _Atomic uint64_t sender; /* see word.h; marked under both locks */
    _Atomic int64_t sent_ns;
    /* Written under the readers' lock. */
    _Atomic int64_t leased_ns;
    _Atomic int64_t due_ns; /* when a lease runs out, or a retry may be delivered */
    unsigned char payload[INLINE_BYTES];
};
PINNED(sizeof(struct slot) == 192 && offsetof(struct slot, payload) == 64);

/* Words about a slot's message. Written under the readers' lock. */
struct note {
    _Atomic uint64_t id; /* the message that the text is about, or one of the two below */
    char text[SHMQ_NOTE_MAX + 1];
};
PINNED(sizeof(struct note) == 96);

#define NOTE_DRAINED    ((uint64_t)1 << 63) /* with an id: a drain freed it; see inspect/track.c */
#define NOTE_UNFINISHED (NOTE_DRAINED - 1)  /* being written, for a message later than any */

/*
 * A message that has come back at least once. A release takes one off the deliveries in the word,
 * and adds one here. The word says which count is current, so both changes commit at once.
 * Written under the readers' lock.
 */
struct history {
    _Atomic uint64_t id; /* if it is not the slot's, its message has never come back */
    _Atomic uint16_t releases[2];
    uint32_t unused;
};
PINNED(sizeof(struct history) == 16);

/* A message that was sent with options. Written under the writers' lock, before it is admitted. */
struct schedule {
    _Atomic int64_t expires_ns; /* or NEVER */
    _Atomic uint32_t priority;
    _Atomic uint32_t id; /* the low half of the message's */
};
PINNED(sizeof(struct schedule) == 16);

/* An input whose results this channel has admitted: see state/provenance.h. */
struct forward_record {
    _Atomic uint64_t result_id; /* of the last result. 0: free, and the rest means nothing */
    _Atomic uint64_t source;    /* the identity of the input's channel */
    _Atomic uint64_t input_id;
    _Atomic uint32_t input_slot;
    _Atomic uint32_t incarnation; /* of the source, in which input_slot holds */
};
PINNED(sizeof(struct forward_record) == 32);

/* A named producer: see state/provenance.h. Written under the writers' lock. */
struct producer_record {
    _Atomic uint64_t count;
    _Atomic uint64_t serial; /* of its latest writer. 0: free, and the rest means nothing */
    char name[SHMQ_PRODUCER_MAX + 1];
};
PINNED(sizeof(struct producer_record) == 128);

/* A slot's extent, in a ring of them in address order. Under the writers' lock. */
struct extent {
    uint32_t previous;
    uint32_t next;
    uint32_t start;  /* in granules */
    uint32_t length; /* 0: not in the ring */
};
PINNED(sizeof(struct extent) == 16);

/* One open handle. Taken and freed under both locks; in between, written by its owner alone. */
struct channel_participant {
    alignas(APART) _Atomic uint64_t word; /* see word.h; 0: free */
    _Atomic int64_t attached_ns;
    _Atomic int32_t pid;
    _Atomic uint32_t troubled; /* trouble_mark() of its serial while `trouble` holds */
    char command[COMMAND_BYTES];
    alignas(CACHE_LINE) _Atomic uint32_t holding; /* its marks, roughly; never 0 with any */
    _Atomic uint32_t waiting;                     /* a shmq_waiting */
    _Atomic uint32_t offer;                       /* at capacity 0, the slot it last offered */
    /* FEATURE_HINTS. Each is raised before the commit that it covers. */
    _Atomic uint64_t marked;  /* its marks lie in the words from the low half to before the high */
    _Atomic uint64_t last_id; /* no message that it has sent has a higher id */
    alignas(32) char trouble[SHMQ_TROUBLE_MAX + 1];
};
PINNED(sizeof(struct channel_participant) == 128 &&
       offsetof(struct channel_participant, holding) == 64 &&
       offsetof(struct channel_participant, trouble) == 96);

/* A mark that an earlier owner of the record has left is not this one, so nobody need clear it. */
static inline uint32_t trouble_mark(uint64_t serial)
{
    return (uint32_t)serial << 1 | 1;
}

/* Fixed at creation. The places of all the parts follow from these. */
struct settings {
    uint64_t capacity;
    uint64_t max_size;
    uint64_t memory;
    int64_t lease_ns;
    uint32_t flags;
    uint32_t full_mode;
    uint32_t max_deliveries;
    uint32_t writers;
    uint32_t spare_slots;
    uint32_t max_participants;
    uint64_t identity; /* random */
    uint64_t features;
    int64_t retry_delay_ns;
    int64_t retry_delay_max_ns;
    uint32_t max_delayed;
    uint32_t incarnation; /* random too, but a channel that is restored gets a new one */
    uint64_t reserved[11];
    uint64_t checksum; /* of the format version and all the above: see settings.c */
};

enum end {
    END_NOT,
    END_NORMAL,
    END_ERROR, /* with the text in shared.error */
};

/* Read by every call and seldom written, so that it stays in every cache. */
struct status {
    _Atomic uint32_t end;      /* set once, under the writers' lock */
    _Atomic uint32_t aborted;  /* set once, with no lock: 1 + the index of its text, if any */
    _Atomic uint32_t aborters; /* how many have claimed a text */
    _Atomic uint32_t participants_used; /* see object/participants.h; under both locks */
    _Atomic uint32_t retries;           /* the retry heap's length; under the readers' lock */
    _Atomic uint32_t check_cursors;     /* this and the next: see object/participants.h */
    _Atomic int64_t checked_ns;
    /* FEATURE_SCHEDULE. Under the readers' lock: see index/heaps.h. */
    _Atomic uint32_t delayed;          /* the delay heap's length */
    _Atomic uint32_t placed;           /* how many in the two heaps count against the capacity */
    _Atomic uint64_t delayed_granules; /* of those that were sent with a delay, and are not due */
    _Atomic uint32_t
        has_ttl; /* a message has been sent with a time to live; under the writers' lock */
};

struct writer_side {
    struct lock lock;
    /* Written under the lock. */
    _Atomic uint64_t admitted;   /* the latest id */
    _Atomic uint64_t tail;       /* the next position of the order ring to fill */
    uint64_t head_seen;          /* never ahead of readers.head */
    uint32_t slot_cursor;        /* where the search for a free slot starts */
    uint32_t rover;              /* the extent after which the search for memory starts */
    _Atomic uint64_t claimant;   /* the serial of the writer first in line for memory, or 0 */
    int64_t claimed_ns;          /* when it last said so */
    _Atomic uint64_t offers;     /* at capacity 0, how many there have been */
    _Atomic uint64_t refused;    /* dropped on arrival; added to with no lock */
    _Atomic uint32_t committing; /* the slot of the latest commit, set before it is made */
    int64_t claim_since_ns;      /* when the claimant joined the line */
    /* FEATURE_MOVES. What the claimant waits for. */
    uint32_t claim_start, claim_end; /* the granules that others must leave to it */
    _Atomic uint32_t claim_bytes;
    _Atomic uint32_t claim_blocker; /* 1 + the slot of a held message that is in its way, or 0 */
    /* FEATURE_SCHEDULE. */
    uint32_t delay_cursor; /* as slot_cursor, among the slots for delayed messages */
    /* FEATURE_EXACTLY_ONCE: see state/provenance.h. */
    _Atomic uint32_t forwards_used; /* no record from here on was ever taken */
    _Atomic uint64_t promised;      /* the last id of a group that is admitted as one */
    _Atomic uint32_t promiser;      /* the participant whose reservations they are */
};

enum total {
    TOTAL_NONE,
    TOTAL_EVICTED, /* dropped from the queue */
    TOTAL_DRAINED,
    TOTAL_REDELIVERED,
    TOTAL_EXPIRED,
    TOTAL_HANDED, /* offers taken, at capacity 0 */
    TOTAL_CRASHES,
    TOTAL_FINISHED, /* writers that closed */
    TOTAL_OUTLIVED, /* freed once their time to live had passed */
    TOTALS = 16,
};

/* "If the word at offset is `after`, then totals[total] is `value`": see state/totals.c. */
struct intent {
    _Atomic uint64_t total; /* TOTAL_NONE: no intent */
    _Atomic uint64_t offset;
    _Atomic uint64_t after;
    _Atomic uint64_t value;
};

/* All written under the lock. */
struct reader_side {
    struct lock lock;
    struct intent intent;
    alignas(
        APART) _Atomic uint64_t head; /* the next position to take; writers learn of room here */
    alignas(APART) _Atomic uint64_t totals[TOTALS];
};

/* Crash n is kept in record n % CRASH_RECORDS. Under both locks. */
struct crash_record {
    _Atomic uint64_t number; /* n + 1 once the rest is whole */
    int64_t recovered_ns;
    int32_t pid;
    uint32_t role;
    uint64_t holding;
    char command[COMMAND_BYTES];
};
PINNED(sizeof(struct crash_record) == 64);

/* As shmq_latency. Added to by any reader, with no lock. */
struct histogram {
    _Atomic uint64_t counts[SHMQ_LATENCY_BUCKETS];
    _Atomic uint64_t sum_us;
};

struct shared {
    struct segment_header header;
    struct settings settings;
    alignas(APART) struct status status;
    alignas(APART) struct cond message; /* there is one to take, or the end may have come */
    struct cond room;                   /* one has left the queue */
    struct cond settled;                /* a slot has been let go of; only watchers wait here */
    alignas(2 * APART) struct writer_side writers;
    alignas(2 * APART) struct reader_side readers;
    alignas(1024) char error[SHMQ_ERROR_MAX + 1]; /* written before status.end */
    char abort_texts[ABORT_TEXTS][SHMQ_ERROR_MAX + 1];
    struct crash_record crashes[CRASH_RECORDS];
    alignas(4096) struct settings spare_settings; /* a copy on another page, for salvage */
    alignas(APART) struct histogram queue_time;   /* FEATURE_LATENCY: see state/latency.h */
    struct histogram ack_time;
};
PINNED(offsetof(struct shared, settings) == 64 && offsetof(struct shared, status) == 256);
PINNED(offsetof(struct shared, message) == 384 && offsetof(struct shared, writers) == 512);
PINNED(offsetof(struct shared, readers) == 768 && offsetof(struct shared, readers.head) == 896);
PINNED(offsetof(struct shared, error) == 2048 && offsetof(struct shared, crashes) == 3328);
PINNED(offsetof(struct shared, spare_settings) == 4096 && sizeof(struct shared) == 8192);
PINNED(offsetof(struct shared, settings.features) == 128 &&
       offsetof(struct shared, status.delayed) == 288);
PINNED(offsetof(struct shared, writers.claim_start) == 656 &&
       offsetof(struct shared, writers.promised) == 680);
PINNED(offsetof(struct channel_participant, marked) == 80 &&
       offsetof(struct shared, queue_time) == 4352);

#endif
