/* Zero-copy sending: reserve, fill with no lock held, commit. */
#include "channel/writer.h"

#include <string.h>

static int reserve(shmq_writer *w, struct want want, shmq_buffer *buffer, struct wait *wait)
{
    struct member *m = &w->member;
    int rc = room_acquire(w, want, wait);
    if (rc != SHMQ_OK)
        return rc;

    uint32_t index;
    unsigned char *bytes = storage_take(w, want.size, &index);
    if (bytes) {
        struct slot *slot = &m->ch.slots[index];
        uint64_t word = word_next(load_relaxed(&slot->word), SLOT_RESERVED, 0, m->index, 0);
        store_relaxed(&slot->sent_ns, wait->now_ns);
        member_hold(m, index);
        store_release(&slot->word, word); /* COMMIT. After a death, reaping frees it. */
        *buffer = (shmq_buffer){
            .data = bytes, .size = want.size, .slot_ = index, .receipt_ = word, .writer_ = w};
    }
    unlock_writers(&m->ch);
    return bytes ? SHMQ_OK : storage_damaged();
}

void reservation_free(shmq_writer *w, uint32_t index, uint64_t word)
{
    const struct channel *ch = &w->member.ch;
    /* COMMIT. Nobody else changes a live writer's reservation, so it needs no lock. */
    store_release(&ch->slots[index].word, word_freed(word));
    member_let_go(&w->member, index);
    cpu_fence();
    cond_signal(&ch->shared->settled);
}

/* Returns REFUSED with the reservation still held. */
static int commit(shmq_writer *w, shmq_buffer *buffer, struct wait *wait)
{
    struct member *m = &w->member;
    const struct channel *ch = &m->ch;
    uint32_t index = buffer->slot_;
    if (ch->config.capacity == 0)
        return offer_and_wait(w, buffer, wait);

    int rc = room_acquire(w, (struct want){.place = true, .refusable = true}, wait);
    if (rc != SHMQ_OK)
        return rc;
    reservation_trim(ch, buffer);
    buffer->id = enqueue(ch, index, buffer->tag, wait->now_ns);
    member_let_go(m, index);
    unlock_writers(ch);
    cond_signal(&ch->shared->message);
    m->pace.streak++;
    return SHMQ_OK;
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

int send_by_reservation(shmq_writer *w, shmq_item *item, struct wait *wait)
{
    /* It asks for a place too, so as not to copy a message that would then have to wait. */
    struct want want = {
        .place = w->member.ch.config.capacity > 0,
        .storage = true,
        .refusable = true,
        .size = item->size,
    };
    shmq_buffer buffer;
    int rc = reserve(w, want, &buffer, wait);
    if (rc != SHMQ_OK)
        return rc;
    if (item->size)
        memcpy(buffer.data, item->data, item->size);
    buffer.tag = item->tag;

    wait_again(&w->member, wait, rc);
    rc = commit(w, &buffer, wait);
    if (rc == SHMQ_OK)
        item->id = buffer.id;
    else
        reservation_free(w, buffer.slot_, buffer.receipt_);
    return rc;
}

static int check_arguments(shmq_writer *w, const shmq_buffer *buffer)
{
    int rc = member_check(writer_member(w));
    return rc == SHMQ_OK && !buffer ? error_set(SHMQ_EINVAL, "buffer is NULL") : rc;
}

static int check_held(shmq_writer *w, const shmq_buffer *buffer)
{
    int rc = check_arguments(w, buffer);
    if (rc != SHMQ_OK)
        return rc;
    const struct channel *ch = &w->member.ch;
    if (buffer->writer_ != w || buffer->slot_ >= ch->slot_count)
        return error_set(SHMQ_EINVAL, "the buffer is not one of this writer's");
    if (load_relaxed(&ch->slots[buffer->slot_].word) != buffer->receipt_)
        return error_set(SHMQ_ESTALE, "the buffer was already committed or unreserved");
    return SHMQ_OK;
}

int shmq_reserve(shmq_writer *w, size_t size, shmq_buffer *buffer, int64_t timeout_ns)
{
    struct member *m = writer_member(w);
    int rc = check_arguments(w, buffer);
    if (rc == SHMQ_OK)
        rc = check_size(&m->ch, size);
    if (rc == SHMQ_OK) {
        struct wait wait;
        rc = wait_begin(m, &wait, timeout_ns);
        if (rc == SHMQ_OK)
            rc = reserve(w, (struct want){.storage = true, .size = size}, buffer, &wait);
        wait_end(m, &wait, rc);
    }
    return error_context(rc, "reserve in", member_name(m));
}

static int commit_or_drop(shmq_writer *w, shmq_buffer *buffer, int64_t timeout_ns)
{
    struct member *m = &w->member;
    size_t reserved;
    const unsigned char *bytes = slot_payload(&m->ch, &m->ch.slots[buffer->slot_], &reserved);
    if (!bytes)
        return channel_damaged("a reserved slot makes no sense");
    if (buffer->size > reserved)
        return error_set(SHMQ_EINVAL, "size is %zu, and only %zu bytes were reserved", buffer->size,
                         reserved);

    struct wait wait;
    int rc = wait_begin(m, &wait, timeout_ns);
    if (rc == SHMQ_OK)
        rc = commit(w, buffer, &wait);
    if (rc == REFUSED) {
        drop_incoming(w, bytes, buffer->size, buffer->tag);
        reservation_free(w, buffer->slot_, buffer->receipt_);
        rc = SHMQ_OK;
    }
    return wait_end(m, &wait, rc);
}

int shmq_commit(shmq_writer *w, shmq_buffer *buffer, int64_t timeout_ns)
{
    int rc = check_held(w, buffer);
    if (rc == SHMQ_OK)
        rc = commit_or_drop(w, buffer, timeout_ns);
    return error_context(rc, "commit to", member_name(writer_member(w)));
}

int shmq_unreserve(shmq_writer *w, const shmq_buffer *buffer)
{
    int rc = check_held(w, buffer);
    if (rc == SHMQ_OK)
        reservation_free(w, buffer->slot_, buffer->receipt_);
    return error_context(rc, "unreserve in", member_name(writer_member(w)));
}
