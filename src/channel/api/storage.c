/* A message's slot and memory, from the writer's side. */
#include "channel/api/storage.h"

int storage_take(shmq_writer *w, struct want want, struct storage *storage)
{
    const struct channel *ch = &w->handle.ch;
    size_t size = want.size;
    struct slot_pool pool = pool_for(ch, want.delayed);
    uint32_t index = *pool.cursor;
    if (unlikely(index >= pool.end || !slot_reclaim(ch, index, &storage->word)))
        return channel_damaged("its record of free slots makes no sense");
    *pool.cursor = index + 1 < pool.end ? index + 1 : pool.first;
    struct slot *slot = &ch->slots[index];
    write_ahead(ch, index, size);

    int rc = load_relaxed(&slot->extent) == NO_EXTENT ? SHMQ_OK : arena_forget(ch, index);
    uint32_t extent = size > INLINE_BYTES ? w->extent_floor : NO_EXTENT;
    if (rc == SHMQ_OK && size > INLINE_BYTES)
        rc = arena_take(ch, index, (uint32_t)granules_for(size), &extent);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    store_relaxed(&slot->extent, extent);
    store_relaxed(&slot->size, (uint32_t)size);
    store_relaxed(&slot->sender, w->sender);
    storage->index = index;
    storage->bytes =
        extent == NO_EXTENT ? slot->payload : ch->arena + (size_t)extent * GRANULE_BYTES;
    return SHMQ_OK;
}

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
