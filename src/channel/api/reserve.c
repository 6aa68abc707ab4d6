/* Zero-copy sending: reserve, fill with no lock held, commit. */
#include "channel/api/reserve.h"

#include "channel/api/admission.h"
#include "channel/api/rendezvous.h"
#include "channel/api/storage.h"

#include <string.h>

static int reserve(shmq_writer *w, struct want want, shmq_buffer *buffer, struct wait *wait)
{
    struct handle *h = &w->handle;
    int rc = room_acquire(w, want, wait);
    if (rc != SHMQ_OK)
        return rc;

    struct storage storage;
    rc = storage_take(w, want.size, &storage);
    if (rc == SHMQ_OK) {
        store_relaxed(&h->ch.slots[storage.index].sent_ns, wait->now_ns);
        uint64_t word = slot_reserve(&h->ch, &h->owner, storage.index, storage.word);
        *buffer = (shmq_buffer){.data = storage.bytes,
                                .size = want.size,
                                .slot_ = storage.index,
                                .receipt_ = word,
                                .writer_ = w};
    }
    unlock_side(&h->ch, WRITERS);
    return rc;
}

/* Returns REFUSED with the reservation still held. */
static int commit(shmq_writer *w, shmq_buffer *buffer, struct wait *wait)
{
    struct handle *h = &w->handle;
    const struct channel *ch = &h->ch;
    uint32_t index = buffer->slot_;
    if (ch->config.capacity == 0)
        return offer_and_wait(w, buffer, wait);

    int rc = room_acquire(w, (struct want){.place = true, .refusable = true}, wait);
    if (rc != SHMQ_OK)
        return rc;
    reservation_trim(ch, buffer);
    buffer->id = enqueue(ch, index, buffer->receipt_, buffer->tag, wait->now_ns);
    owner_let_go(&h->owner, index);
    unlock_side(ch, WRITERS);
    cond_signal(&ch->shared->message);
    h->waiter.pace.streak++;
    return SHMQ_OK;
}

int send_by_reservation(shmq_writer *w, shmq_item *item, struct wait *wait)
{
    /* It asks for a place too, so as not to copy a message that would then have to wait. */
    struct want want = {
        .place = w->handle.ch.config.capacity > 0,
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

    wait_again(&w->handle.waiter, wait, rc);
    rc = commit(w, &buffer, wait);
    if (rc == SHMQ_OK)
        item->id = buffer.id;
    else
        reservation_free(w, buffer.slot_, buffer.receipt_);
    return rc;
}

static int check_arguments(shmq_writer *w, const shmq_buffer *buffer)
{
    int rc = handle_check(writer_handle(w));
    return rc == SHMQ_OK && !buffer ? error_set(SHMQ_EINVAL, "buffer is NULL") : rc;
}

static int check_held(shmq_writer *w, const shmq_buffer *buffer)
{
    int rc = check_arguments(w, buffer);
    if (rc != SHMQ_OK)
        return rc;
    const struct channel *ch = &w->handle.ch;
    if (buffer->writer_ != w || buffer->slot_ >= ch->slot_count)
        return error_set(SHMQ_EINVAL, "the buffer is not one of this writer's");
    if (load_relaxed(&ch->slots[buffer->slot_].word) != buffer->receipt_)
        return error_set(SHMQ_ESTALE, "the buffer was already committed or unreserved");
    return SHMQ_OK;
}

int shmq_reserve(shmq_writer *w, size_t size, shmq_buffer *buffer, int64_t timeout_ns)
{
    struct handle *h = writer_handle(w);
    int rc = check_arguments(w, buffer);
    if (rc == SHMQ_OK)
        rc = check_size(&h->ch, size);
    if (rc == SHMQ_OK) {
        struct wait wait;
        rc = handle_begin(h, &wait, timeout_ns);
        if (rc == SHMQ_OK)
            rc = reserve(w, (struct want){.storage = true, .size = size}, buffer, &wait);
        wait_end(&h->waiter, &wait, rc);
    }
    return error_context(rc, "reserve in", handle_name(h));
}

static int commit_or_drop(shmq_writer *w, shmq_buffer *buffer, int64_t timeout_ns)
{
    struct handle *h = &w->handle;
    size_t reserved;
    const unsigned char *bytes = slot_payload(&h->ch, &h->ch.slots[buffer->slot_], &reserved);
    if (!bytes)
        return channel_damaged("a reserved slot makes no sense");
    if (buffer->size > reserved)
        return error_set(SHMQ_EINVAL, "size is %zu, and only %zu bytes were reserved", buffer->size,
                         reserved);

    struct wait wait;
    int rc = handle_begin(h, &wait, timeout_ns);
    if (rc == SHMQ_OK)
        rc = commit(w, buffer, &wait);
    if (rc == REFUSED) {
        drop_incoming(w, bytes, buffer->size, buffer->tag);
        reservation_free(w, buffer->slot_, buffer->receipt_);
        rc = SHMQ_OK;
    }
    return wait_end(&h->waiter, &wait, rc);
}

int shmq_commit(shmq_writer *w, shmq_buffer *buffer, int64_t timeout_ns)
{
    int rc = check_held(w, buffer);
    if (rc == SHMQ_OK)
        rc = commit_or_drop(w, buffer, timeout_ns);
    return error_context(rc, "commit to", handle_name(writer_handle(w)));
}

int shmq_unreserve(shmq_writer *w, const shmq_buffer *buffer)
{
    int rc = check_held(w, buffer);
    if (rc == SHMQ_OK)
        reservation_free(w, buffer->slot_, buffer->receipt_);
    return error_context(rc, "unreserve in", handle_name(writer_handle(w)));
}
