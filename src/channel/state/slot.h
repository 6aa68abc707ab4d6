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

/* Whether a slot in use, with this word, makes no sense. Safe with no lock. */
bool slot_damaged(const struct channel *ch, uint32_t index, uint64_t word);

/* Whether any participant may still be reading a FREE slot that was revoked. */
bool slot_pinned(const struct channel *ch, uint32_t index);

#endif
