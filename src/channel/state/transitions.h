/*
 * Every write of a slot's word, and so the whole argument for what a kill leaves.
 *
 * Each transition commits by one store or compare-and-swap (CAS) of the word. What a message needs
 * (its payload, its id, its owner's mark) is written before that, into a slot that nobody else can
 * use meanwhile. What is derived from the words (the order ring, the heaps, the arena's map,
 * the totals) is written after it, under a lock. So a death before a commit leaves the slot as it
 * was, and a death after it leaves at most these two things to mend:
 *
 *   repair  A lock was held, and is now dirty. Its next taker computes all derived data afresh from
 *           the words, and wakes everybody (recovery/repair.c).
 *   reap    The dead process has marks. Whoever finds it dead ends its leases and reservations,
 *           clears the marks, frees its record, and wakes everybody (recovery/reap.c).
 *
 * Every death under a lock brings a repair, and every dead participant is reaped. The last column
 * names the one that mends what the column before it lists.
 *
 * transition  from            to        lock     a death just after the commit leaves    mended by
 * ----------  --------------  --------  -------  --------------------------------------  ---------
 * admit       FREE, RESERVED  QUEUED    writers  a whole message, in no ring, uncounted  repair
 * keep        RESERVED        QUEUED    writers  the rest of a group that was promised   repair
 * reserve     FREE            RESERVED  writers  a reservation that nobody will fill     reap
 * unreserve   RESERVED        FREE      none     a needless mark, and a wake-up owed     reap
 * offer       RESERVED        OFFERED   writers  a whole message, which a reader may     reap
 *                                                still take until its writer is reaped
 * withdraw    OFFERED         RESERVED  none     a reservation (CAS, against take)       reap
 * take        OFFERED         LEASED    readers  a lease, uncounted (CAS)                both
 * lease       QUEUED          LEASED    readers  a lease that the ring or a heap lists   both
 * redeliver   RETRY           LEASED    readers  a lease that the heap still lists       both
 * ack         LEASED          FREE      none     a needless mark, and a wake-up owed     reap
 *                                                (CAS, against requeue)
 * ack_locked  LEASED          FREE      readers  the same, by a plain store              reap
 * requeue     LEASED          RETRY,    readers  a message that the heap lacks (CAS,     repair
 *                             DEAD               against ack)
 * evict       QUEUED          RESERVED  both     a reservation that the ring still       both
 *                                                lists, and a drop that is uncounted
 * abandon     RESERVED,       FREE      both     its dead owner's record, half reaped    reap
 *             OFFERED
 * revive      DEAD            RETRY     both     a message that the heap lacks           repair
 * drain       any but FREE    FREE      both     a free slot that is still listed, and   repair
 *                                                is uncounted
 * outlive     QUEUED, RETRY   FREE      both     the same                                repair
 * move        QUEUED, RETRY,  the same  both     a whole payload, at its old place or    repair
 *             DEAD                               its new one, and a map that is wrong
 * restore     FREE            QUEUED,   none     nothing: the segment has no name yet    -
 *                             RETRY, DEAD
 * reclaim     FREE, revoked   FREE      writers  nothing: its last reader has let go     -
 *
 * A lease that is taken from a live reader sets FLAG_REVOKED, which every transition but reclaim
 * carries over. Such a slot is not used again while anybody marks it, so its bytes stay whole.
 *
 * The callers have checked the word that they pass, and give an error code for one that is damaged.
 */
#ifndef SHMQ_CHANNEL_STATE_TRANSITIONS_H
#define SHMQ_CHANNEL_STATE_TRANSITIONS_H

#include "channel/state/marks.h"
#include "channel/state/slot.h"
#include "channel/state/totals.h"

/* The table's first columns, for the assertions. */
struct transition {
    unsigned from, to; /* sets of states */
    enum side lock;
};

#define RULE(from, to, lock) ((struct transition){from, to, lock})

/* The one place that gives write access to a slot's word. */
HOT_INLINE _Atomic uint64_t *word_to_change(struct slot *slot, struct transition rule,
                                            uint64_t from, uint64_t to)
{
    ASSERT(word_in(from, rule.from) && word_in(to, rule.to));
    ASSERT_LOCKED(rule.lock);
    return (_Atomic uint64_t *)&slot->word;
}

/* COMMIT, where nobody else may change the word. Pairs with every acquire of it. */
HOT_INLINE uint64_t commit_store(struct slot *slot, struct transition rule, uint64_t from,
                                 uint64_t to)
{
    store_release(word_to_change(slot, rule, from, to), to);
    return to;
}

/* COMMIT, unless a rival has changed the word first. */
HOT_INLINE bool commit_swap(struct slot *slot, struct transition rule, uint64_t from, uint64_t to)
{
    return atomic_compare_exchange_strong(word_to_change(slot, rule, from, to), &from, to);
}

/* COMMIT in the same way, and add one to a total, which stays exact whenever the caller dies. */
static inline bool commit_counted(const struct channel *ch, struct slot *slot,
                                  struct transition rule, uint64_t from, uint64_t to,
                                  enum total total)
{
    return change_counted(ch, word_to_change(slot, rule, from, to), from, to, total);
}

/* ---- Writers -------------------------------------------------------------------------------- */

/* The payload is whole. Returns the message's id, which repair counts if the caller does not. */
HOT_INLINE uint64_t slot_admit(const struct channel *ch, uint32_t index, uint64_t word,
                               unsigned flags)
{
    struct writer_side *writers = &ch->shared->writers;
    uint64_t id = load_relaxed(&writers->admitted) + 1;
    store_relaxed(&ch->slots[index].id, id);
    store_relaxed(&writers->committing, index);
    commit_store(&ch->slots[index],
                 RULE(IN(SLOT_FREE) | IN(SLOT_RESERVED), IN(SLOT_QUEUED), WRITERS), word,
                 word_next(word, SLOT_QUEUED, flags, 0, 0));
    store_release(&writers->admitted, id);
    return id;
}

/* Admit a reservation that has its id, as one of a group that was promised: see provenance.h. */
static inline void slot_keep(const struct channel *ch, uint32_t index, uint64_t word)
{
    commit_store(&ch->slots[index], RULE(IN(SLOT_RESERVED), IN(SLOT_QUEUED), WRITERS), word,
                 word_next(word, SLOT_QUEUED, 0, 0, 0));
}

/* This and the like return the new word. */
static inline uint64_t slot_reserve(const struct channel *ch, struct owner *owner, uint32_t index,
                                    uint64_t word)
{
    uint64_t reserved = word_next(word, SLOT_RESERVED, 0, owner->index, 0);
    store_relaxed(&ch->slots[index].id, 0); /* so that it is in no promised group */
    owner_hold(owner, index);
    commit_store(&ch->slots[index], RULE(IN(SLOT_FREE), IN(SLOT_RESERVED), WRITERS), word,
                 reserved);
    return reserved;
}

/* Nobody else changes a live writer's reservation, so this needs no lock. */
static inline void slot_unreserve(const struct channel *ch, struct owner *owner, uint32_t index,
                                  uint64_t word)
{
    commit_store(&ch->slots[index], RULE(IN(SLOT_RESERVED), IN(SLOT_FREE), NO_LOCK), word,
                 word_freed(word));
    owner_let_go(owner, index);
}

static inline uint64_t slot_offer(const struct channel *ch, uint32_t index, uint64_t word)
{
    return commit_store(&ch->slots[index], RULE(IN(SLOT_RESERVED), IN(SLOT_OFFERED), WRITERS), word,
                        word_next(word, SLOT_OFFERED, 0, word_owner(word), 0));
}

/* Updates *word. False if a reader took the offer first. */
static inline bool slot_withdraw(const struct channel *ch, uint32_t index, uint64_t *word)
{
    uint64_t reserved = word_next(*word, SLOT_RESERVED, 0, word_owner(*word), 0);
    if (!commit_swap(&ch->slots[index], RULE(IN(SLOT_OFFERED), IN(SLOT_RESERVED), NO_LOCK), *word,
                     reserved))
        return false;
    *word = reserved;
    return true;
}

/* A dropped message becomes the writer's reservation, so that on_drop can be shown it unlocked. */
static inline uint64_t slot_evict(const struct channel *ch, struct owner *owner, uint32_t index,
                                  uint64_t word)
{
    uint64_t reserved = word_next(word, SLOT_RESERVED, 0, owner->index, 0);
    owner_hold(owner, index);
    commit_counted(ch, &ch->slots[index], RULE(IN(SLOT_QUEUED), IN(SLOT_RESERVED), BOTH), word,
                   reserved, TOTAL_EVICTED);
    return reserved;
}

/* Whether the slot and its extent may be given to another message. If so, sets *word. */
HOT_INLINE bool slot_reclaim(const struct channel *ch, uint32_t index, uint64_t *word)
{
    *word = load_acquire(&ch->slots[index].word); /* pairs with the ack: its reader has finished */
    if (likely(word_is_spare(*word)))
        return true;
    if (word_state(*word) != SLOT_FREE || slot_pinned(ch, index))
        return false;
    *word = commit_store(&ch->slots[index], RULE(IN(SLOT_FREE), IN(SLOT_FREE), WRITERS), *word,
                         *word & ~(uint64_t)FLAG_REVOKED);
    return true;
}

HOT_INLINE bool slot_reusable(const struct channel *ch, uint32_t index)
{
    return slot_reclaim(ch, index, &(uint64_t){0});
}

/* ---- Readers. The reader marks the slot before a lease, and lets go of it after an ack. ------ */

/* The word that leasing a slot with this word will give it. */
HOT_INLINE uint64_t word_leased(uint64_t word, uint32_t owner)
{
    uint32_t deliveries = word_deliveries(word);
    return word_next(word, SLOT_LEASED, word & (FLAG_SUSPECT | FLAGS_OF_MESSAGE), owner,
                     deliveries + (deliveries < UINT16_MAX));
}

HOT_INLINE void slot_lease(struct slot *slot, uint64_t word, uint64_t leased)
{
    commit_store(slot, RULE(IN(SLOT_QUEUED), IN(SLOT_LEASED), READERS), word, leased);
}

static inline void slot_redeliver(const struct channel *ch, uint32_t index, uint64_t word,
                                  uint64_t leased)
{
    commit_counted(ch, &ch->slots[index], RULE(IN(SLOT_RETRY), IN(SLOT_LEASED), READERS), word,
                   leased, TOTAL_REDELIVERED);
}

/* False if the offer was withdrawn first. The id is then harmless: here only takers write ids. */
static inline bool slot_take(const struct channel *ch, uint32_t index, uint64_t word,
                             uint64_t leased)
{
    store_relaxed(&ch->slots[index].id, total_read(ch, TOTAL_HANDED) + 1);
    return commit_counted(ch, &ch->slots[index], RULE(IN(SLOT_OFFERED), IN(SLOT_LEASED), READERS),
                          word, leased, TOTAL_HANDED);
}

/* False if the lease was taken back first. The acked total is what no other total accounts for. */
HOT_INLINE bool slot_ack(struct slot *slot, uint64_t word)
{
    return commit_swap(slot, RULE(IN(SLOT_LEASED), IN(SLOT_FREE), NO_LOCK), word, word_freed(word));
}

/* A lease is taken back only under the readers' lock, so its holder has no rival there. */
HOT_INLINE void slot_ack_locked(struct slot *slot, uint64_t word)
{
    commit_store(slot, RULE(IN(SLOT_LEASED), IN(SLOT_FREE), READERS), word, word_freed(word));
}

/* End a lease in `after`, a RETRY or DEAD word. False if its holder acked first. */
static inline bool slot_requeue(const struct channel *ch, uint32_t index, uint64_t word,
                                uint64_t after, enum total total)
{
    return commit_counted(ch, &ch->slots[index],
                          RULE(IN(SLOT_LEASED), IN(SLOT_RETRY) | IN(SLOT_DEAD), READERS), word,
                          after, total);
}

/* ---- Recovery and operators ----------------------------------------------------------------- */

/* For a slot whose writer is gone. */
static inline void slot_abandon(const struct channel *ch, uint32_t index, uint64_t word)
{
    commit_store(&ch->slots[index], RULE(WRITER_OWNED, IN(SLOT_FREE), BOTH), word,
                 word_freed(word));
}

/* For a segment that nobody else can open yet. Returns the new word. */
static inline uint64_t slot_restore(const struct channel *ch, uint32_t index, enum slot_state state,
                                    unsigned flags, uint32_t deliveries)
{
    return commit_store(&ch->slots[index], RULE(IN(SLOT_FREE), WAITING | IN(SLOT_DEAD), NO_LOCK),
                        load_relaxed(&ch->slots[index].word),
                        word_next(0, state, flags, 0, deliveries));
}

static inline void slot_revive(const struct channel *ch, uint32_t index, uint64_t word)
{
    store_relaxed(&ch->slots[index].due_ns, 0);
    if (ch->histories)
        store_relaxed(&ch->histories[index].releases[0], 0);
    commit_store(&ch->slots[index], RULE(IN(SLOT_DEAD), IN(SLOT_RETRY), BOTH), word,
                 word_next(word, SLOT_RETRY, word & FLAG_SCHEDULED, 0, 0));
}

/*
 * The note first records that nobody acked the message (inspect/track.c). It takes both locks since
 * a writer that reused the slot before the count would hide that the change was made.
 */
static inline bool slot_drain(const struct channel *ch, uint32_t index, uint64_t word)
{
    struct slot *slot = &ch->slots[index];
    store_release(&ch->notes[index].id, load_relaxed(&slot->id) | NOTE_DRAINED);
    return commit_counted(ch, slot, RULE(~IN(SLOT_FREE), IN(SLOT_FREE), BOTH), word,
                          word_freed(word), TOTAL_DRAINED);
}

/* Both locks, for the same reason as a drain. */
static inline void slot_outlive(const struct channel *ch, uint32_t index, uint64_t word)
{
    commit_counted(ch, &ch->slots[index], RULE(WAITING, IN(SLOT_FREE), BOTH), word,
                   word_freed(word), TOTAL_OUTLIVED);
}

/*
 * Give a payload that nobody holds its new place, where a whole copy already is. The store of the
 * extent is the COMMIT. The word changes first, so that whoever copies the payload with no lock and
 * then finds both as they were knows that it has not gone away and come back.
 */
static inline void slot_move(const struct channel *ch, uint32_t index, uint64_t word,
                             uint32_t extent)
{
    unsigned unheld = WAITING | IN(SLOT_DEAD);
    commit_store(&ch->slots[index], RULE(unheld, unheld, BOTH), word,
                 word + ((uint64_t)1 << GENERATION_SHIFT));
    store_release(&ch->slots[index].extent, extent);
    cpu_fence(); /* before the old place is written over; pairs with slot_unchanged() */
}

#endif
