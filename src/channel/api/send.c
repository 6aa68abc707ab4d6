/* Sends that copy: one message or a batch. */
#include "channel/api/admission.h"
#include "channel/api/put.h"
#include "channel/api/reserve.h"
#include "os/options.h"

#include <inttypes.h>

enum {
    SENDS_PER_LOCK = 256,
};

/* Under the writers' lock: whether a later item of a batch can be put there and then. */
HOT_INLINE bool fits_at_once(shmq_writer *w, const shmq_item *item, struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    struct want want = want_for(item);
    want.glance = true;
    return check_item(ch, item) == SHMQ_OK && copies_under_lock(ch, item) &&
           room_find(w, want, wait) == SHMQ_OK;
}

/* Send items[0], and under the same lock as many after it as need no waiting. Adds to *sent. */
HOT_INLINE int send_some(shmq_writer *w, shmq_item *items, size_t count, size_t *sent,
                         struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    int rc = check_item(ch, items);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    rc = likely(copies_under_lock(ch, items)) ? room_acquire(w, want_for(items), wait)
                                              : send_by_reservation(w, items, NULL, wait);
    if (unlikely(rc == REFUSED)) {
        items->id = 0;
        drop_incoming(w, items->data, items->size, items->tag);
    } else if (unlikely(rc != SHMQ_OK)) {
        return rc;
    }
    if (unlikely(rc == REFUSED || !copies_under_lock(ch, items))) {
        ++*sent;
        return SHMQ_OK;
    }

    size_t done = 0;
    count = MIN(count, SENDS_PER_LOCK);
    admissions_begin(w, count);
    do
        rc = put(w, &items[done], count - done, &done, wait->now_ns);
    while (rc == SHMQ_OK && done < count && fits_at_once(w, &items[done], wait));
    admissions_end(w);
    unlock_side(ch, WRITERS);
    cond_signal(&ch->shared->message);
    *sent += done;
    return rc;
}

__attribute__((noinline)) static int send_items(shmq_writer *w, shmq_item *items, size_t count,
                                                size_t *sent, int64_t timeout_ns)
{
    struct handle *h = writer_handle(w);
    int rc = handle_check(h);
    if (likely(rc == SHMQ_OK)) {
        struct wait wait;
        rc = handle_begin(h, &wait, timeout_ns);
        while (rc == SHMQ_OK && *sent < count) {
            rc = send_some(w, items + *sent, count - *sent, sent, &wait);
            if (count > 1)
                wait_again(&h->waiter, &wait, rc);
        }
        wait_end(&h->waiter, &wait, rc);
    }
    return error_context(rc, "send to", handle_name(h));
}

/* The common case of send_items(), and nothing else: one small message, and room in plain sight. */
HOT_INLINE bool send_at_once(shmq_writer *w, shmq_item item)
{
    const struct channel *ch = &w->handle.ch;
    int64_t now_ns;
    if (unlikely(item.size > INLINE_BYTES || !begin_at_once(&w->handle, WRITERS, &now_ns)))
        return false;
    admissions_begin(w, 1);
    bool sent =
        likely(!channel_completed(ch) && places_in_sight(ch)) && put_small(w, &item, 1, now_ns);
    admissions_end(w);
    unlock_side(ch, WRITERS);
    if (likely(sent))
        cond_signal(&ch->shared->message);
    return sent;
}

HOT_INLINE int send_one(shmq_writer *w, const void *data, size_t size, uint64_t tag,
                        int64_t timeout_ns)
{
    if (likely(w && send_at_once(w, (shmq_item){data, size, tag, 0})))
        return SHMQ_OK;
    size_t sent = 0;
    return send_items(w, &(shmq_item){data, size, tag, 0}, 1, &sent, timeout_ns);
}

int shmq_send_tagged(shmq_writer *w, const void *data, size_t size, uint64_t tag,
                     int64_t timeout_ns)
{
    return send_one(w, data, size, tag, timeout_ns);
}

int shmq_send(shmq_writer *w, const void *data, size_t size, int64_t timeout_ns)
{
    return send_one(w, data, size, 0, timeout_ns);
}

int shmq_send_batch(shmq_writer *w, shmq_item *items, size_t count, size_t *sent,
                    int64_t timeout_ns)
{
    size_t done = 0;
    int rc = items || !count ? send_items(w, items, count, &done, timeout_ns)
                             : error_set(SHMQ_EINVAL, "cannot send a batch: items is NULL");
    if (sent)
        *sent = done;
    return rc;
}

static int check_options(const struct channel *ch, const shmq_send_options *o)
{
    if (o->priority > UINT8_MAX)
        return error_set(SHMQ_EINVAL, "the priority is %" PRIu32 ", and must be 0 to 255",
                         o->priority);
    if (o->delay_ns < 0 || o->ttl_ns < 0)
        return error_set(SHMQ_EINVAL, "the delay or the time to live is negative");
    if (o->ttl_ns && o->ttl_ns <= o->delay_ns)
        return error_set(SHMQ_EINVAL, "the time to live would be over before the delay");
    if (!ch->config.capacity)
        return error_set(SHMQ_EINVAL,
                         "capacity 0 leaves no queue for a delay, a priority or a time to live");
    return channel_require(ch, FEATURE_SCHEDULE, "a delay, a priority or a time to live");
}

static int send_scheduled(shmq_writer *w, shmq_item *item, const shmq_send_options *options,
                          int64_t timeout_ns)
{
    struct handle *h = writer_handle(w);
    int rc = handle_check(h);
    if (rc == SHMQ_OK)
        rc = check_options(&h->ch, options);
    if (rc == SHMQ_OK)
        rc = check_item(&h->ch, item);
    if (rc != SHMQ_OK)
        return rc;
    struct wait wait;
    rc = handle_begin(h, &wait, timeout_ns);
    if (rc == SHMQ_OK)
        rc = send_by_reservation(w, item, options, &wait);
    if (rc == REFUSED) {
        drop_incoming(w, item->data, item->size, item->tag);
        rc = SHMQ_OK;
    }
    return wait_end(&h->waiter, &wait, rc);
}

int shmq_send_with(shmq_writer *w, const void *data, size_t size, const shmq_send_options *options,
                   int64_t timeout_ns)
{
    shmq_send_options o = SHMQ_SEND_OPTIONS_INIT;
    int rc = options_import(&o, sizeof o, options);
    if (rc == SHMQ_OK && !o.priority && !o.delay_ns && !o.ttl_ns)
        return shmq_send_tagged(w, data, size, o.tag, timeout_ns);
    if (rc == SHMQ_OK)
        rc = send_scheduled(w, &(shmq_item){data, size, o.tag, 0}, &o, timeout_ns);
    return error_context(rc, "send to", handle_name(writer_handle(w)));
}
