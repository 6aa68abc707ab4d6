/* A writer's handle. */
#ifndef SHMQ_CHANNEL_API_WRITER_H
#define SHMQ_CHANNEL_API_WRITER_H

#include "channel/state/latency.h"
#include "channel/wait/handle.h"

struct shmq_writer {
    struct handle handle;
    uint64_t sender; /* as in a slot */
    struct sampler sampler;
    uint32_t extent_floor;                 /* from room_find(), for storage_take() */
    bool keeps_turn;                       /* see writer_keep_turns() */
    struct forward_record *forward_record; /* the one that it used last, or NULL */
    struct producer_record *producer;      /* or NULL */
    void (*on_drop)(void *context, const shmq_msg *dropped);
    void *context;
};

static inline struct handle *writer_handle(shmq_writer *w)
{
    return (struct handle *)w;
}

static inline int check_size(const struct channel *ch, size_t size)
{
    if (likely(size <= ch->config.max_size))
        return SHMQ_OK;
    return error_set(SHMQ_ETOOBIG, "the message has %zu bytes, and its max-size is %zu", size,
                     (size_t)ch->config.max_size);
}

#endif
