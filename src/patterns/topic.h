/*
 * A topic's segment, and one process's view of it.
 *
 * One word for each entry is the truth. The lock orders those who add entries, remove channels or
 * end the topic; publishers read and retire entries without it, so a stopped subscriber cannot hold
 * them up. Nothing is derived, so the lock's dirty flag is never looked at.
 */
#ifndef SHMQ_PATTERNS_TOPIC_H
#define SHMQ_PATTERNS_TOPIC_H

#include "object/failure.h"
#include "object/object.h"
#include "object/participants.h"

#include <shmq/topic.h>

enum entry_state {
    ENTRY_FREE,
    ENTRY_ACTIVE,
    ENTRY_RETIRED, /* a temporary one that gets no events, and whose channel is to come or to go */
};

/* An entry's word, from the low bits up: state 2, policy 2, lifetime 2, renewals 18, identity. */
#define WORD_RENEWAL  ((uint64_t)1 << 6)
#define WORD_IDENTITY ((uint64_t)1 << 24) /* counts the subscriptions that it has held */

static inline enum entry_state word_state(uint64_t word)
{
    return (enum entry_state)(word & 3);
}

static inline shmq_slow_policy word_policy(uint64_t word)
{
    return (shmq_slow_policy)MIN(word >> 2 & 3, SHMQ_SLOW_DISCONNECT);
}

static inline shmq_lifetime word_lifetime(uint64_t word)
{
    return (shmq_lifetime)MIN(word >> 4 & 3, SHMQ_TEMPORARY);
}

static inline uint64_t word_with_state(uint64_t word, enum entry_state state)
{
    return (word & ~(uint64_t)3) | state;
}

/* All that does not change during a subscription. Written under the lock, while the entry is free.
 */
struct subscriber {
    uint64_t serial; /* the presence that it is tied to, or 0 */
    int32_t pid;
    char channel[SHMQ_NAME_MAX + 4];
};

struct entry {
    _Atomic uint64_t word;
    struct subscriber subscriber;
    uint64_t reserved[11];
    _Atomic uint64_t dropped; /* added to by publishers */
};

enum topic_end {
    TOPIC_OPEN,
    TOPIC_COMPLETED,
    TOPIC_FAILED,
};

struct topic_shared {
    struct segment_header header;
    uint32_t flags; /* fixed, as is the next */
    uint32_t max_subscriptions;
    _Atomic uint32_t entries_used;  /* written under the lock; none beyond has ever been taken */
    _Atomic uint32_t end;           /* written under the lock, once */
    _Atomic uint32_t end_spread;    /* set by anybody, once every channel is completed */
    _Atomic uint32_t check_cursors; /* this and the next: see object/participants.h */
    _Atomic int64_t checked_ns;
    uint64_t reserved[4];
    struct lock lock;
    uint64_t reserved_after_lock[8];
    _Atomic uint64_t published, dropped, disconnected, crashes; /* added to by anybody */
    uint64_t reserved_totals[28];
    char error[SHMQ_ERROR_MAX + 1]; /* written before end is */
    uint64_t reserved_after_error[32];
    struct entry entries[];
};
static_assert(sizeof(struct entry) == 320, "layout changed: raise the format version");
static_assert(offsetof(struct topic_shared, lock) == 128, "layout changed: raise the version");
static_assert(offsetof(struct topic_shared, published) == 256, "layout changed: raise the version");
static_assert(offsetof(struct topic_shared, entries) == 1024, "layout changed: raise the version");

struct shmq_topic {
    struct segment segment; /* first, for object_check() */
    struct topic_shared *shared;
    struct participant_table table; /* of its entries */
    shmq_cancel *cancel;
    struct publisher *publisher; /* NULL until it publishes */
    bool has_ties;
    shmq_topic_config config; /* checked and private, so damage cannot move a bound */
    char name[SHMQ_NAME_MAX + 1];
};

#define FOR_EACH_ENTRY(e, t)                                                                       \
    for (struct entry *e = (t)->shared->entries, *end_ = e + participants_used(&(t)->table);       \
         e < end_; e++)

extern const struct segment_kind topic_kind;

/* Map and check it. Undone by segment_close(). */
int topic_map(const char *name, enum segment_access access, shmq_topic *t);

/* The same for a segment that t->segment has mapped. A failure closes it. */
int topic_adopt(shmq_topic *t, const char *name);

/* config is a shmq_topic_config, or NULL. */
int topic_create(const char *name, const void *config);

/* Copy an entry whole, with no lock, and return its word. */
uint64_t entry_read(const struct entry *entry, struct subscriber *subscriber);

/* Stop an active entry's events, with no lock. False if its word has changed. */
bool entry_retire(struct entry *entry, uint64_t word);

/* Whether it is tied to a process that has died. */
bool subscriber_is_dead(const shmq_topic *t, const struct subscriber *subscriber);

/* How it ended, and with what error. */
enum topic_end topic_end(const shmq_topic *t, char error[SHMQ_ERROR_MAX + 1]);

/* Complete the channels of a topic that has ended. Any number of processes may do so at once. */
int topic_spread_end(const shmq_topic *t);

/* Whether a later try, or one from elsewhere, might do what one that gave `rc` could not. */
static inline bool may_pass(int rc)
{
    return rc == SHMQ_EBUSY || rc == SHMQ_ENAMESPACE || rc == SHMQ_ESYSTEM;
}

/* SHMQ_OK while it is open. Otherwise finish spreading the end, and state it. */
int topic_check_open(const shmq_topic *t);

#endif
