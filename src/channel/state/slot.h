/* Checked reading of what a slot holds. */
#ifndef SHMQ_CHANNEL_STATE_SLOT_H
#define SHMQ_CHANNEL_STATE_SLOT_H

#include "channel/format/channel.h"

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

/* The same for the payload that slot_payload() gave as `bytes`, which may have been moved since. */
bool payload_unchanged(const struct channel *ch, uint32_t index, uint64_t word, const void *bytes);

/* How often the message with this word has been delivered, its releases included. */
uint32_t slot_deliveries(const struct channel *ch, uint32_t index, uint64_t word);

/* The options that the message with this word was sent with, or NULL. */
static inline const struct schedule *slot_schedule(const struct channel *ch, uint32_t index,
                                                   uint64_t word)
{
    if (likely(!(word & FLAG_SCHEDULED)) || !ch->schedules)
        return NULL;
    const struct schedule *schedule = &ch->schedules[index];
    return load_relaxed(&schedule->id) == (uint32_t)load_relaxed(&ch->slots[index].id) ? schedule
                                                                                       : NULL;
}

static inline uint32_t slot_priority(const struct channel *ch, uint32_t index, uint64_t word)
{
    const struct schedule *schedule = slot_schedule(ch, index, word);
    return schedule ? load_relaxed(&schedule->priority) : 0;
}

static inline int64_t slot_expires_ns(const struct channel *ch, uint32_t index, uint64_t word)
{
    const struct schedule *schedule = slot_schedule(ch, index, word);
    return schedule ? load_relaxed(&schedule->expires_ns) : NEVER;
}

/* Whether the message with this word waits in a heap. The other QUEUED ones are in the ring. */
static inline bool slot_in_heap(const struct channel *ch, uint32_t index, uint64_t word)
{
    return word_state(word) == SLOT_RETRY ||
           (word_state(word) == SLOT_QUEUED &&
            (index >= ch->ordinary_slots || slot_priority(ch, index, word)));
}

/* Whether the message with this word is one that no reader is about to take in its turn. */
static inline bool slot_is_parked(const struct channel *ch, uint32_t index, uint64_t word)
{
    return word_state(word) == SLOT_DEAD || slot_in_heap(ch, index, word);
}

/* Whether a slot in use, with this word, makes no sense. Safe with no lock. */
bool slot_damaged(const struct channel *ch, uint32_t index, uint64_t word);

/* Whether any participant may still be reading a FREE slot that was revoked. */
bool slot_pinned(const struct channel *ch, uint32_t index);

#endif
