/* Zero-copy sending: reserve, fill with no lock held, commit. */
#include "channel/api/reserve.h"

#include "channel/api/admission.h"
#include "channel/api/rendezvous.h"
#include "channel/api/storage.h"
#include "channel/index/heaps.h"

#include <string.h>

int reserve_found(shmq_writer *w, struct want want, shmq_buffer *buffer, int64_t now_ns)
{
    struct handle *h = &w->handle;
    struct storage storage;
    int rc = storage_take(w, want, &storage);
    if (rc != SHMQ_OK)
        return rc;
    store_relaxed(&h->ch.slots[storage.index].sent_ns, now_ns);
    uint64_t word = slot_reserve(&h->ch, &h->owner, storage.index, storage.word);
    *buffer = (shmq_buffer){.data = storage.bytes,
                            .size = want.size,
                            .slot_ = storage.index,
                            .receipt_ = word,
                            .writer_ = w};
    return SHMQ_OK;
}

static int reserve(shmq_writer *w, struct want want, shmq_buffer *buffer, struct wait *wait)
{
    int rc = room_acquire(w, want, wait);
    if (rc != SHMQ_OK)
        return rc;
    rc = reserve_found(w, want, buffer, wait->now_ns);
    unlock_for_room(&w->handle.ch, want);
    return rc;
}

/* A message with a delay or a priority waits in a heap, and so is admitted under both locks. */
static bool goes_to_heap(const shmq_send_options *options)
{
    return options && (options->delay_ns || options->priority);
}

/* Returns whether it is a delayed message that is due before all the others. */
static bool admit_scheduled(const struct channel *ch, shmq_buffer *buffer,
                            const shmq_send_options *options, int64_t coarse_ns)
{
    uint32_t index = buffer->slot_;
    struct schedule *schedule = &ch->schedules[index];
    int64_t now_ns = clock_now_ns();
    store_relaxed(&schedule->expires_ns,
                  options->ttl_ns ? clock_after(now_ns, options->ttl_ns) : NEVER);
    store_relaxed(&schedule->priority, options->priority);
    store_relaxed(&schedule->id, (uint32_t)load_relaxed(&ch->shared->writers.admitted) + 1);
    if (options->ttl_ns && !load_relaxed(&ch->shared->status.has_ttl))
        store_relaxed(&ch->shared->status.has_ttl, 1);
    if (!goes_to_heap(options)) {
        buffer->id = enqueue(ch, index, buffer->receipt_, FLAG_SCHEDULED, buffer->tag, coarse_ns);
        return false;
    }

    struct slot *slot = &ch->slots[index];
    int64_t due_ns = clock_after(now_ns, options->delay_ns);
    store_relaxed(&slot->tag, buffer->tag);
    store_relaxed(&slot->sent_ns, coarse_ns);
    store_relaxed(&slot->due_ns, due_ns);
    buffer->id = slot_admit(ch, index, buffer->receipt_, FLAG_SCHEDULED);
    heaps_push(ch, index, load_relaxed(&slot->word), now_ns); /* a reader reports any damage */
    return options->delay_ns && ch->delay_heap[0] == index;
}

/*
 * Returns REFUSED with the reservation still held. So it does BLOCKED, for a delayed message whose
 * share of the memory other writers have taken since it was reserved.
 */
static int commit(shmq_writer *w, shmq_buffer *buffer, const shmq_send_options *options,
                  struct wait *wait)
{
    struct handle *h = &w->handle;
    const struct channel *ch = &h->ch;
    if (ch->config.capacity == 0)
        return offer_and_wait(w, buffer, wait);

    struct want want = {.place = buffer->slot_ < ch->ordinary_slots && !w->keeps_turn,
                        .refusable = true,
                        .readers_too = goes_to_heap(options)};
    int rc = room_acquire(w, want, wait);
    if (rc != SHMQ_OK)
        return rc;
    if (options && options->delay_ns &&
        (rc = room_check_delayed(ch, buffer->size, wait)) != SHMQ_OK) {
        unlock_for_room(ch, want);
        return rc;
    }
    reservation_trim(ch, buffer);
    bool due_first = false;
    latency_sending(ch, &w->sampler, &ch->slots[buffer->slot_], wait->now_ns);
    admissions_begin(w, 1);
    if (options)
        due_first = admit_scheduled(ch, buffer, options, wait->now_ns);
    else
        buffer->id = enqueue(ch, buffer->slot_, buffer->receipt_, 0, buffer->tag, wait->now_ns);
    admissions_end(w);
    owner_let_go(&h->owner, buffer->slot_);
    unlock_for_room(ch, want);
    if (due_first)
        cond_broadcast(&ch->shared->message); /* any of them may be the one asleep when it is due */
    else
        cond_signal(&ch->shared->message);
    h->waiter.pace.streak++;
    return SHMQ_OK;
}

static int reserve_and_commit(shmq_writer *w, shmq_item *item, const shmq_send_options *options,
                              struct wait *wait)
{
    bool delayed = options && options->delay_ns;
    /* It asks for a place too, so as not to copy a message that would then have to wait. */
    struct want want = {
        .place = w->handle.ch.config.capacity > 0 && !delayed,
        .delayed = delayed,
        .readers_too = delayed && item->size > INLINE_BYTES,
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
    rc = commit(w, &buffer, options, wait);
    if (rc == SHMQ_OK)
        item->id = buffer.id;
    else
        reservation_free(w, buffer.slot_, buffer.receipt_);
    return rc;
}

/* One that is BLOCKED starts again, so that it waits without keeping memory from the ready ones. */
int send_by_reservation(shmq_writer *w, shmq_item *item, const shmq_send_options *options,
                        struct wait *wait)
{
    int rc;
    do
        rc = reserve_and_commit(w, item, options, wait);
    while (rc == BLOCKED);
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
    if (buffer->writer_ != w || buffer->slot_ >= ch->ordinary_slots)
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
        struct want want = {.place = w->keeps_turn, .storage = true, .size = size};
        rc = handle_begin(h, &wait, timeout_ns);
        if (rc == SHMQ_OK)
            rc = reserve(w, want, buffer, &wait);
        wait_end(&h->waiter, &wait, rc);
    }
    return error_context(rc, "reserve in", handle_name(h));
}

int reservation_check(shmq_writer *w, const shmq_buffer *buffer)
{
    int rc = check_held(w, buffer);
    if (rc != SHMQ_OK)
        return rc;
    size_t reserved;
    if (!slot_payload(&w->handle.ch, &w->handle.ch.slots[buffer->slot_], &reserved))
        return channel_damaged("a reserved slot makes no sense");
    if (buffer->size > reserved)
        return error_set(SHMQ_EINVAL, "size is %zu, and only %zu bytes were reserved", buffer->size,
                         reserved);
    return SHMQ_OK;
}

static int commit_or_drop(shmq_writer *w, shmq_buffer *buffer, int64_t timeout_ns)
{
    struct handle *h = &w->handle;
    struct wait wait;
    int rc = handle_begin(h, &wait, timeout_ns);
    if (rc == SHMQ_OK)
        rc = commit(w, buffer, NULL, &wait);
    if (rc == REFUSED) {
        const unsigned char *bytes =
            slot_payload(&h->ch, &h->ch.slots[buffer->slot_], &(size_t){0});
        drop_incoming(w, bytes, bytes ? buffer->size : 0, buffer->tag);
        reservation_free(w, buffer->slot_, buffer->receipt_);
        rc = SHMQ_OK;
    }
    return wait_end(&h->waiter, &wait, rc);
}

int shmq_commit(shmq_writer *w, shmq_buffer *buffer, int64_t timeout_ns)
{
    int rc = reservation_check(w, buffer);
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
