/*
 * A topic's segment, and one process's view of it.
 *
 * One word for each entry is the truth. The lock orders those who add entries, remove channels or
 * end the topic; publishers read and retire entries without it, so a stopped subscriber cannot hold
 * them up. Nothing is derived, so the lock's dirty flag is never looked at.
 */
#ifndef SHMQ_PATTERNS_TOPIC_H
#define SHMQ_PATTERNS_TOPIC_H

#include "os/minmax.h"
#include "patterns/object.h"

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
    _Atomic uint32_t entries_used; /* written under the lock; none beyond has ever been taken */
    _Atomic uint32_t end;          /* written under the lock, once */
    _Atomic uint32_t end_spread;   /* set by anybody, once every channel is completed */
    uint32_t unused;
    _Atomic int64_t patrolled_ns; /* written by anybody */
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
    shmq_cancel *cancel;
    struct publisher *publisher; /* NULL until it publishes */
    bool has_ties;
    shmq_topic_config config; /* checked and private, so damage cannot move a bound */
    char name[SHMQ_NAME_MAX + 1];
};

static inline uint32_t entries_used(const shmq_topic *t)
{
    uint32_t used = load_acquire(&t->shared->entries_used);
    return MIN(used, t->config.max_subscriptions);
}

#define FOR_EACH_ENTRY(e, t)                                                                       \
    for (struct entry *e = (t)->shared->entries, *end_ = e + entries_used(t); e < end_; e++)

/* topic.c. Map and check it. Undone by segment_close(). */
int topic_map(const char *name, enum segment_access access, shmq_topic *t);

/* topic.c. How it ended, and with what error. */
enum topic_end topic_end(const shmq_topic *t, char error[SHMQ_ERROR_MAX + 1]);

/* topic.c. SHMQ_OK while it is open. Otherwise finish spreading the end, and state it. */
int topic_check_open(const shmq_topic *t);

/* subscribe.c. Copy an entry whole, with no lock, and return its word. */
uint64_t entry_read(const struct entry *entry, struct subscriber *subscriber);

/* subscribe.c. Stop an active entry's events, with no lock. False if its word has changed. */
bool entry_retire(struct entry *entry, uint64_t word);

/* subscribe.c. Whether it is tied to a process that has died. */
bool subscriber_is_dead(const shmq_topic *t, const struct subscriber *subscriber);

/* subscribe.c. End the subscriptions of the dead. It waits for nobody. */
void subscriptions_patrol(const shmq_topic *t);

/* subscribe.c. End those that are tied to this handle. */
void subscriptions_untie(const shmq_topic *t);

/* publish.c. p may be NULL. */
void publisher_free(struct publisher *p);

#endif
