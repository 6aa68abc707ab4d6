/* A writer's handle: opening, copying sends, flushing and closing. */
#include "channel/writer.h"

#include "channel/pollable.h"
#include "os/minmax.h"
#include "os/options.h"

#include <stdlib.h>
#include <string.h>

enum {
    COPY_UNDER_LOCK_BYTES = 8192, /* a larger copy would keep the other writers out too long */
    SENDS_PER_LOCK = 256,
};

static int open_writer(const char *name, const shmq_writer_options *given, shmq_writer **out)
{
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    int rc = out ? options_import(&options, sizeof options, given)
                 : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return rc;
    shmq_writer *w = calloc(1, sizeof *w);
    if (!w)
        return error_from_errno("making a handle");
    struct attachment how = {SHMQ_ROLE_WRITER, options.create, options.wait_ns, options.cancel};
    rc = member_open(&w->member, name, &how);
    if (rc != SHMQ_OK) {
        free(w);
        return rc;
    }
    w->sender = w->member.ch.segment.serial << SENDER_PID_BITS |
                (uint64_t)sender_pid((uint64_t)load_relaxed(&w->member.row->pid));
    w->on_drop = options.on_drop;
    w->context = options.context;
    *out = w;
    return SHMQ_OK;
}

int shmq_writer_open(const char *name, const shmq_writer_options *options, shmq_writer **out)
{
    return error_context(open_writer(name, options, out), "write to", name);
}

const shmq_config *shmq_writer_config(const shmq_writer *w)
{
    return w ? &w->member.ch.config : NULL;
}

int shmq_writer_fd(shmq_writer *w, int *fd)
{
    return pollable_open(writer_member(w), fd);
}

HOT_INLINE int check_item(const struct channel *ch, const shmq_item *item)
{
    if (unlikely(!item->data && item->size))
        return error_set(SHMQ_EINVAL, "data is NULL");
    return check_size(ch, item->size);
}

HOT_INLINE bool copies_under_lock(const struct channel *ch, const shmq_item *item)
{
    return item->size <= COPY_UNDER_LOCK_BYTES && ch->config.capacity;
}

HOT_INLINE struct want want_for(const shmq_item *item)
{
    return (struct want){.place = true, .storage = true, .refusable = true, .size = item->size};
}

/* Under the writers' lock: whether a later item of a batch can be put there and then. */
HOT_INLINE bool fits_at_once(shmq_writer *w, const shmq_item *item, struct wait *wait)
{
    const struct channel *ch = &w->member.ch;
    struct want want = want_for(item);
    want.glance = true;
    return check_item(ch, item) == SHMQ_OK && copies_under_lock(ch, item) &&
           room_find(w, want, wait) == SHMQ_OK;
}

/* Under the writers' lock, with room found. */
HOT_INLINE int put(shmq_writer *w, shmq_item *item, int64_t now_ns)
{
    uint32_t index;
    unsigned char *bytes = storage_take(w, item->size, &index);
    if (unlikely(!bytes))
        return storage_damaged();
    if (item->size)
        memcpy(bytes, item->data, item->size);
    item->id = enqueue(&w->member.ch, index, item->tag, now_ns);
    w->member.pace.streak++;
    return SHMQ_OK;
}

/*
 * The inner loop of a batch: put() for as long as the items are small, there are places in sight,
 * and the next slot is free and has no extent to give back. Returns how many.
 */
static size_t put_small(shmq_writer *w, shmq_item *items, size_t count, int64_t now_ns)
{
    /* In locals, or each store to shared memory would have them read again. */
    const struct channel *whole = &w->member.ch;
    const struct channel ch = {.shared = whole->shared,
                               .slots = whole->slots,
                               .ring = whole->ring,
                               .slot_count = whole->slot_count,
                               .ring_mask = whole->ring_mask};
    const size_t size_most = MIN(whole->config.max_size, INLINE_BYTES);
    const uint64_t sender = w->sender;
    const uint32_t first = ch.shared->writers.slot_cursor;
    if (unlikely(first >= ch.slot_count))
        return 0;

    const uint32_t end =
        first + (uint32_t)MIN(MIN(count, places_in_sight(whole)), ch.slot_count - first);
    uint32_t index = first;
    for (shmq_item *item = items; index < end; index++, item++) {
        struct slot *slot = &ch.slots[index];
        size_t size = item->size;
        if (unlikely(!item->data || size > size_most || !word_is_spare(load_acquire(&slot->word)) ||
                     load_relaxed(&slot->extent) != NO_EXTENT))
            break;
        write_ahead(&ch, index, size);
        store_relaxed(&slot->size, (uint32_t)size);
        store_relaxed(&slot->sender, sender);
        memcpy(slot->payload, item->data, size);
        item->id = enqueue(&ch, index, item->tag, now_ns);
    }
    ch.shared->writers.slot_cursor = index < ch.slot_count ? index : 0;
    w->member.pace.streak += index - first;
    return index - first;
}

/* Send items[0], and under the same lock as many after it as need no waiting. Adds to *sent. */
HOT_INLINE int send_some(shmq_writer *w, shmq_item *items, size_t count, size_t *sent,
                         struct wait *wait)
{
    const struct channel *ch = &w->member.ch;
    int rc = check_item(ch, items);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    rc = likely(copies_under_lock(ch, items)) ? room_acquire(w, want_for(items), wait)
                                              : send_by_reservation(w, items, wait);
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
    while ((rc = put(w, &items[done], wait->now_ns)) == SHMQ_OK && ++done < count) {
        if (items[done].size <= INLINE_BYTES)
            done += put_small(w, &items[done], count - done, wait->now_ns);
        if (done == count || !fits_at_once(w, &items[done], wait))
            break;
    }
    unlock_writers(ch);
    cond_signal(&ch->shared->message);
    *sent += done;
    return rc;
}

__attribute__((noinline)) static int send_items(shmq_writer *w, shmq_item *items, size_t count,
                                                size_t *sent, int64_t timeout_ns)
{
    struct member *m = writer_member(w);
    int rc = member_check(m);
    if (likely(rc == SHMQ_OK)) {
        struct wait wait;
        rc = wait_begin(m, &wait, timeout_ns);
        while (rc == SHMQ_OK && *sent < count) {
            rc = send_some(w, items + *sent, count - *sent, sent, &wait);
            if (count > 1)
                wait_again(m, &wait, rc);
        }
        wait_end(m, &wait, rc);
    }
    return error_context(rc, "send to", member_name(m));
}

/* The common case of send_items(), and nothing else: one small message, and room in plain sight. */
HOT_INLINE bool send_at_once(shmq_writer *w, shmq_item item)
{
    const struct channel *ch = &w->member.ch;
    int64_t now_ns;
    if (unlikely(!item.data || item.size > INLINE_BYTES || item.size > ch->config.max_size ||
                 !begin_at_once(&w->member, &ch->shared->writers.lock, &now_ns)))
        return false;
    bool sent = likely(!channel_completed(ch) && places_in_sight(ch) && slot_in_sight(ch)) &&
                put(w, &item, now_ns) == SHMQ_OK;
    unlock_writers(ch);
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

/* Move *index past the slots that hold nothing of this writer's that is unfinished. */
static int skip_finished(const shmq_writer *w, uint32_t *index, struct wait *wait)
{
    const struct channel *ch = &w->member.ch;
    for (; *index < ch->slot_count; ++*index) {
        const struct slot *slot = &ch->slots[*index];
        uint64_t word = load_acquire(&slot->word);
        if (word_in(word, UNFINISHED) && load_relaxed(&slot->sender) == w->sender)
            return channel_aborted(ch) ? end_error(ch)
                                       : blocked(wait, SHMQ_WAITING_ACKS, &slot->word, word);
    }
    return SHMQ_OK;
}

int shmq_flush(shmq_writer *w, int64_t timeout_ns)
{
    struct member *m = writer_member(w);
    int rc = member_check(m);
    if (rc == SHMQ_OK) {
        struct wait wait;
        uint32_t index = 0;
        rc = wait_begin(m, &wait, timeout_ns);
        while (rc == SHMQ_OK && (rc = skip_finished(w, &index, &wait)) == BLOCKED)
            rc = wait_step(m, &wait);
        wait_end(m, &wait, rc);
    }
    return error_context(rc, "flush", member_name(m));
}

int shmq_writer_complete(shmq_writer *w, const char *error)
{
    struct member *m = writer_member(w);
    int rc = member_check(m);
    if (rc == SHMQ_OK)
        rc = end_complete(&m->ch, error);
    return error_context(rc, "complete", member_name(m));
}

static void close_writer(shmq_writer *w, enum row_state parting)
{
    if (w)
        member_close(&w->member, parting);
    free(w);
}

void shmq_writer_close(shmq_writer *w)
{
    close_writer(w, ROW_FINISHED);
}

void shmq_writer_abandon(shmq_writer *w)
{
    close_writer(w, ROW_LEFT);
}
