/*
 * shmq_forward(): admit an input's results once, then ack it.
 *
 * Under the output's writers' lock, an attempt looks for the input's record, sees that its own
 * lease still holds, and admits its results together with a new record. Attempts at one input are
 * so put in an order, and all but the first find the record. Only then is the input acked, so a
 * death in between leads to another attempt, which has only the ack left to do.
 */
#include "channel/api/admission.h"
#include "channel/api/forward_records.h"
#include "channel/api/producer.h"
#include "channel/api/put.h"
#include "channel/api/reader.h"
#include "channel/api/reserve.h"

#include <inttypes.h>
#include <stdlib.h>

/* Not a failure: an earlier attempt's results were admitted. It never leaves this file. */
enum {
    ALREADY_SENT = REFUSED + 1,
};

struct attempt {
    shmq_reader *r;
    const shmq_msg *input;
    shmq_writer *w;
    struct forward_record *record; /* the input's, once there is one */
    uint64_t result_id;
};

/* Whether nobody else has ever had this input, so that it can have no record. */
HOT_INLINE bool is_first_and_only(const struct attempt *a)
{
    const struct channel *source = &a->r->handle.ch;
    return is_held(source, a->input) &&
           load_relaxed(&source->histories[a->input->slot_].id) != a->input->id;
}

/* Under the writers' lock. Returns SHMQ_OK if this attempt may send, ALREADY_SENT or SHMQ_ESTALE.
 */
HOT_INLINE int examine(struct attempt *a)
{
    const struct channel *source = &a->r->handle.ch;
    if (likely(is_first_and_only(a)))
        return SHMQ_OK;
    a->record = forward_record_find(&a->w->handle.ch, source, a->input->id);
    if (!a->record)
        return is_held(source, a->input) ? SHMQ_OK : SHMQ_ESTALE;
    a->result_id = load_relaxed(&a->record->result_id);
    return ALREADY_SENT;
}

/* An attempt that has nothing to send should not wait for room, nor fail for the lack of it. */
static int examine_early(struct attempt *a, struct wait *wait)
{
    if (is_first_and_only(a))
        return SHMQ_OK;
    int rc = handle_lock(&a->w->handle, WRITERS, wait);
    if (rc != SHMQ_OK)
        return rc;
    rc = examine(a);
    unlock_side(&a->w->handle.ch, WRITERS);
    return rc;
}

/* Under the writers' lock: examine, and write the record for the next `count` ids. */
HOT_INLINE int begin_results(struct attempt *a, size_t count)
{
    shmq_writer *w = a->w;
    int rc = examine(a);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    if (likely(w->forward_record && !load_acquire(&w->forward_record->result_id)))
        a->record = w->forward_record;
    else if ((rc = forward_record_spare(w, &a->r->handle.ch, &a->record)) != SHMQ_OK)
        return rc;
    a->result_id = load_relaxed(&w->handle.ch.shared->writers.admitted) + count;
    forward_record_fill(a->record, &a->r->handle.ch, a->input, a->result_id);
    admissions_begin(w, count);
    return SHMQ_OK;
}

static int unlock_and_announce(const struct attempt *a, int rc)
{
    const struct channel *ch = &a->w->handle.ch;
    unlock_side(ch, WRITERS);
    if (likely(rc == SHMQ_OK))
        cond_signal(&ch->shared->message);
    return rc;
}

/* With the writers' lock, which it releases, and with room found. */
HOT_INLINE int admit_item(struct attempt *a, shmq_item *item, int64_t now_ns)
{
    int rc = begin_results(a, 1);
    if (likely(rc == SHMQ_OK)) {
        rc = put(a->w, item, 1, &(size_t){0}, now_ns);
        admissions_end(a->w);
        if (unlikely(rc != SHMQ_OK))
            forward_record_free(a->record, a->result_id);
    }
    return unlock_and_announce(a, rc);
}

/* Under the writers' lock: admit all the buffers, or after a death have repair admit the rest. */
static void admit_group(shmq_writer *w, shmq_buffer *buffers, size_t count, int64_t now_ns)
{
    const struct channel *ch = &w->handle.ch;
    struct writer_side *writers = &ch->shared->writers;
    uint64_t id = load_relaxed(&writers->admitted);
    for (shmq_buffer *b = buffers; b < buffers + count; b++) {
        reservation_trim(ch, b);
        latency_sending(ch, &w->sampler, &ch->slots[b->slot_], now_ns);
        b->id = ++id;
        store_relaxed(&ch->slots[b->slot_].id, id);
        store_relaxed(&ch->slots[b->slot_].tag, b->tag);
        store_relaxed(&ch->slots[b->slot_].sent_ns, now_ns);
    }
    promise_group(ch, w->handle.owner.index, id);
    for (const shmq_buffer *b = buffers; b < buffers + count; b++)
        slot_keep(ch, b->slot_, b->receipt_);
    store_release(&writers->admitted, id);

    uint64_t tail = load_relaxed(&writers->tail);
    for (const shmq_buffer *b = buffers; b < buffers + count; b++) {
        owner_let_go(&w->handle.owner, b->slot_);
        order_fill(ch, tail++, b->slot_);
    }
    store_release(&writers->tail, tail);
}

static int admit_buffers(struct attempt *a, shmq_buffer *buffers, size_t count, struct wait *wait)
{
    int rc = room_acquire(a->w, (struct want){.place = true}, wait);
    if (rc != SHMQ_OK)
        return rc;
    rc = begin_results(a, count);
    if (rc == SHMQ_OK) {
        admit_group(a->w, buffers, count, wait->now_ns);
        admissions_end(a->w);
    }
    return unlock_and_announce(a, rc);
}

static void unreserve_all(shmq_writer *w, const shmq_buffer *buffers, size_t count)
{
    for (const shmq_buffer *b = buffers; b < buffers + count; b++)
        reservation_free(w, b->slot_, b->receipt_);
}

static uint64_t memory_for(const shmq_item *items, size_t count)
{
    uint64_t granules = 0;
    for (const shmq_item *item = items; item < items + count; item++)
        granules += item->size > INLINE_BYTES ? granules_for(item->size) : 0;
    return granules * GRANULE_BYTES;
}

/* Under the writers' lock: reserve for all the items, or for none. */
static int reserve_at_once(shmq_writer *w, const shmq_item *items, shmq_buffer *buffers,
                           size_t count, struct wait *wait)
{
    int rc = SHMQ_OK;
    size_t done = 0;
    while (rc == SHMQ_OK && done < count) {
        struct want want = {
            .storage = true, .glance = true, .taken = (uint32_t)done, .size = items[done].size};
        rc = room_find(w, want, wait);
        if (rc == SHMQ_OK)
            rc = reserve_found(w, want, &buffers[done], wait->now_ns);
        done += rc == SHMQ_OK;
    }
    while (rc != SHMQ_OK && done-- > 0)
        slot_unreserve(&w->handle.ch, &w->handle.owner, buffers[done].slot_,
                       buffers[done].receipt_);
    return rc == FRAGMENTED ? blocked(wait, SHMQ_WAITING_MEMORY, NULL, 0) : rc;
}

/*
 * Two workers that each held part of what they need could wait for each other for ever. So it waits
 * for the memory of all the items in one piece, holding nothing, and then takes all or none.
 */
static int reserve_all(shmq_writer *w, const shmq_item *items, shmq_buffer *buffers, size_t count,
                       struct wait *wait)
{
    struct want all = {.place = true, .storage = true, .size = memory_for(items, count)};
    int rc;
    while ((rc = room_acquire(w, all, wait)) == SHMQ_OK) {
        rc = reserve_at_once(w, items, buffers, count, wait);
        unlock_side(&w->handle.ch, WRITERS);
        if (rc != BLOCKED || (rc = wait_step(&w->handle.waiter, wait)) != SHMQ_OK)
            break;
    }
    return rc;
}

static int admit_by_reservation(struct attempt *a, shmq_item *items, size_t count,
                                struct wait *wait)
{
    shmq_buffer *buffers = calloc(count, sizeof *buffers);
    if (!buffers)
        return error_from_errno("listing the results");
    int rc = reserve_all(a->w, items, buffers, count, wait);
    if (rc == SHMQ_OK) {
        for (size_t i = 0; i < count; i++) {
            if (items[i].size)
                memcpy(buffers[i].data, items[i].data, items[i].size);
            buffers[i].tag = items[i].tag;
        }
        wait_again(&a->w->handle.waiter, wait, rc);
        rc = admit_buffers(a, buffers, count, wait);
        if (rc != SHMQ_OK)
            unreserve_all(a->w, buffers, count);
    }
    for (size_t i = 0; i < count && rc == SHMQ_OK; i++)
        items[i].id = buffers[i].id;
    free(buffers);
    return rc;
}

static int admit_items(struct attempt *a, shmq_item *items, size_t count, struct wait *wait)
{
    if (count > 1 || !copies_under_lock(&a->w->handle.ch, items))
        return admit_by_reservation(a, items, count, wait);
    int rc = room_acquire(a->w, want_for(items), wait);
    return rc == SHMQ_OK ? admit_item(a, items, wait->now_ns) : rc;
}

/* Send the items or, if those are NULL, the buffers. */
static int admit(struct attempt *a, shmq_item *items, shmq_buffer *buffers, size_t count,
                 int64_t timeout_ns)
{
    struct handle *h = &a->w->handle;
    struct wait wait;
    int rc = handle_begin(h, &wait, timeout_ns);
    if (rc == SHMQ_OK)
        rc = examine_early(a, &wait);
    if (rc == SHMQ_OK && count)
        rc = items ? admit_items(a, items, count, &wait) : admit_buffers(a, buffers, count, &wait);
    return wait_end(&h->waiter, &wait, rc);
}

/* After an attempt that gave `rc`: ack the input, and free its record if nobody can need that. */
HOT_INLINE int finish(const struct attempt *a, int rc)
{
    if (unlikely(rc < 0 && rc != SHMQ_ESTALE))
        return rc;
    const shmq_msg *input = a->input;
    int acked = shmq_ack(a->r, input);
    if (!a->record)
        return acked;
    if ((likely(acked == SHMQ_OK) && !(input->receipt_ & FLAG_REVOKED)) ||
        !input_is_live(&a->r->handle.ch, input->slot_, input->id))
        forward_record_free(a->record, a->result_id);
    return SHMQ_OK;
}

HOT_INLINE int check_ends(const shmq_reader *r, const shmq_writer *w)
{
    if (unlikely(!r || !w))
        return error_set(SHMQ_EINVAL, "a handle is NULL");
    int rc = handle_check(&r->handle);
    if (likely(rc == SHMQ_OK))
        rc = handle_check(&w->handle);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    const struct channel *output = &w->handle.ch;
    if (likely(r->handle.ch.histories && output->forwards && output->config.capacity &&
               output->config.full_mode == SHMQ_FULL_WAIT))
        return SHMQ_OK;
    rc = channel_require(&r->handle.ch, FEATURE_HISTORY, "forwarding");
    return rc == SHMQ_OK ? exactly_once_check(output, "forwarding") : rc;
}

HOT_INLINE int check_attempt(const struct attempt *a, const void *results, size_t count)
{
    int rc = check_ends(a->r, a->w);
    if (likely(rc == SHMQ_OK))
        rc = check_message(a->r, a->input);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    if (unlikely(!results && count))
        return error_set(SHMQ_EINVAL, "the results are NULL");
    uint32_t most = a->w->handle.ch.config.spare_slots;
    if (unlikely(count > most))
        return error_set(SHMQ_ETOOBIG, "there are %zu results, and its spare-slots allows %" PRIu32,
                         count, most);
    return SHMQ_OK;
}

HOT_INLINE int in_context(const struct attempt *a, int rc)
{
    /* A stale ack has said what it has to, about the input's channel. */
    return rc == SHMQ_ESTALE ? rc
                             : error_context(rc, "forward to", handle_name(writer_handle(a->w)));
}

int shmq_forward_batch(shmq_reader *r, const shmq_msg *input, shmq_writer *w, shmq_item *items,
                       size_t count, int64_t timeout_ns)
{
    struct attempt a = {r, input, w, NULL, 0};
    int rc = check_attempt(&a, items, count);
    for (size_t i = 0; i < count && rc == SHMQ_OK; i++)
        rc = check_item(&w->handle.ch, &items[i]);
    if (rc == SHMQ_OK && memory_for(items, count) > (uint64_t)w->handle.ch.granules * GRANULE_BYTES)
        rc = error_set(SHMQ_ETOOBIG,
                       "the results take %" PRIu64 " bytes, and its memory is %" PRIu64,
                       memory_for(items, count), w->handle.ch.config.memory);
    if (rc == SHMQ_OK)
        rc = finish(&a, admit(&a, items, NULL, count, timeout_ns));
    return in_context(&a, rc);
}

int shmq_forward(shmq_reader *r, const shmq_msg *input, shmq_writer *w, const void *data,
                 size_t size, int64_t timeout_ns)
{
    struct attempt a = {r, input, w, NULL, 0};
    shmq_item item = {data, size, 0, 0};
    int64_t now_ns;
    /* The common case, as in shmq_send(): one small result, and room in plain sight. */
    if (likely(size <= INLINE_BYTES && check_attempt(&a, &item, 1) == SHMQ_OK &&
               check_item(&w->handle.ch, &item) == SHMQ_OK &&
               begin_at_once(&w->handle, WRITERS, &now_ns))) {
        const struct channel *ch = &w->handle.ch;
        if (likely(!channel_completed(ch) && places_in_sight(ch) && slot_in_sight(ch)))
            return in_context(&a, finish(&a, admit_item(&a, &item, now_ns)));
        unlock_side(ch, WRITERS);
    }
    return shmq_forward_batch(r, input, w, &item, 1, timeout_ns);
}

/* A buffer that is listed twice would be queued twice. Its slot's tag, as yet unused, shows it. */
static int check_buffers(shmq_writer *w, const shmq_buffer *buffers, size_t count)
{
    struct slot *slots = w->handle.ch.slots;
    int rc = SHMQ_OK;
    for (size_t i = 0; i < count && rc == SHMQ_OK; i++)
        if ((rc = reservation_check(w, &buffers[i])) == SHMQ_OK)
            store_relaxed(&slots[buffers[i].slot_].tag, i);
    for (size_t i = 0; i < count && rc == SHMQ_OK; i++)
        if (load_relaxed(&slots[buffers[i].slot_].tag) != i)
            rc = error_set(SHMQ_EINVAL, "buffer %zu is listed twice", i);
    return rc == SHMQ_ESTALE ? SHMQ_EINVAL : rc; /* here that code speaks of the input */
}

int shmq_forward_buffers(shmq_reader *r, const shmq_msg *input, shmq_writer *w,
                         shmq_buffer *buffers, size_t count, int64_t timeout_ns)
{
    struct attempt a = {r, input, w, NULL, 0};
    int rc = check_attempt(&a, buffers, count);
    if (rc == SHMQ_OK)
        rc = check_buffers(w, buffers, count);
    if (rc == SHMQ_OK) {
        rc = admit(&a, NULL, buffers, count, timeout_ns);
        if (rc == ALREADY_SENT)
            unreserve_all(w, buffers, count);
        rc = finish(&a, rc);
    }
    return in_context(&a, rc);
}

int shmq_can_forward(const shmq_reader *r, const shmq_writer *w)
{
    return error_context(check_ends(r, w), "forward to", w ? w->handle.ch.name : NULL);
}
