/* A message's slot and memory, from the writer's side. */
#include "channel/api/storage.h"

void reservation_free(shmq_writer *w, uint32_t index, uint64_t word)
{
    slot_unreserve(&w->handle.ch, &w->handle.owner, index, word);
    cpu_fence();
    cond_signal(&w->handle.ch.shared->settled);
}

void reservation_trim(const struct channel *ch, const shmq_buffer *buffer)
{
    struct slot *slot = &ch->slots[buffer->slot_];
    if (buffer->size == load_relaxed(&slot->size))
        return;
    store_relaxed(&slot->size, (uint32_t)buffer->size);
    arena_shrink(ch, buffer->slot_, (uint32_t)granules_for(buffer->size));
    cpu_fence();
    cond_signal(&ch->shared->settled);
}
