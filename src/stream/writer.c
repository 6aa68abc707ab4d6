/* A writer's calls. Each first tries its common case alone, and sets up a wait only if that fails.
 */
#include "stream/writer.h"

#include "os/options.h"
#include "stream/end.h"

#include <stdlib.h>
#include <string.h>

enum {
    SENDS_PER_TURN = 256, /* of a batch, so that other writers and sleeping readers get theirs */
    WRITE_AHEAD = 16,     /* how many cache lines ahead a writer asks for */
};

#define SEND "send to stream"

static struct stream_handle *handle_of(shmq_stream_writer *w)
{
    return (struct stream_handle *)w;
}

static void leave(struct stream_handle *h)
{
    const struct stream *s = &h->stream;
    if (load_relaxed(&s->header->owner) != s->segment.serial)
        return;
    signaller_leave(&s->header->appended);
    state_disown(s);
}

static int become_single_writer(shmq_stream_writer *w)
{
    const struct stream *s = &w->handle.stream;
    if (state_own(s)) {
        signaller_init(&w->handle.signaller, &s->header->appended);
        return SHMQ_OK;
    }
    uint64_t owner = load_relaxed(&s->header->owner);
    FOR_EACH_RECORD (const struct stream_participant, p, &s->participants)
        if (word_serial_of(load_acquire(&p->word)) == owner)
            return error_set(SHMQ_EBUSY, "it allows one writer, and pid %d (%.*s) is attached",
                             load_relaxed(&p->pid), COMMAND_BYTES - 1, p->command);
    return error_set(SHMQ_EBUSY, "it allows one writer, and another is attached");
}

static int open_writer(const char *name, const shmq_stream_writer_options *given,
                       shmq_stream_writer **out)
{
    shmq_stream_writer_options options = SHMQ_STREAM_WRITER_OPTIONS_INIT;
    int rc = out ? options_import(&options, sizeof options, given)
                 : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return rc;
    shmq_stream_writer *w = calloc(1, sizeof *w);
    if (!w)
        return error_from_errno("making a handle");
    struct stream_attachment how = {SHMQ_ROLE_WRITER, &stream_writer_ops, options.create,
                                    options.wait_ns, options.cancel};
    rc = stream_attach(&w->handle, name, &how);
    if (rc != SHMQ_OK) {
        free(w);
        return rc;
    }
    if (stream_has_single_writer(&w->handle.stream) && (rc = become_single_writer(w)) != SHMQ_OK) {
        shmq_stream_writer_close(w);
        return rc;
    }
    *out = w;
    return SHMQ_OK;
}

int shmq_stream_writer_open(const char *name, const shmq_stream_writer_options *options,
                            shmq_stream_writer **out)
{
    return error_context(open_writer(name, options, out), "write to stream", name);
}

void shmq_stream_writer_close(shmq_stream_writer *w)
{
    if (w)
        stream_detach(&w->handle, leave);
    free(w);
}

const shmq_stream_config *shmq_stream_writer_config(const shmq_stream_writer *w)
{
    return w ? &w->handle.stream.config : NULL;
}

int shmq_stream_writer_fd(shmq_stream_writer *w, int *fd)
{
    return stream_descriptor(handle_of(w), fd);
}

int shmq_stream_writer_complete(shmq_stream_writer *w, const char *error)
{
    int rc = stream_check_handle(handle_of(w));
    if (rc == SHMQ_OK)
        rc = stream_complete(&w->handle.stream, error);
    return stream_result(handle_of(w), rc, "complete stream");
}

/* ---- Appending ---- */

/* With the turn: commit the payload that is at room->offset. */
HOT_INLINE void append(const struct stream *s, struct stream_room *room, size_t size, uint64_t tag,
                       int64_t now_ns)
{
    uint64_t id = room->id;
    uint64_t offset = room->offset;
    room->id = id + 1;
    room->offset = offset + log_footprint(size);
    /* A prefetch past the end of the memory is harmless. */
    cpu_prefetch_for_write(s->memory + offset + WRITE_AHEAD * CACHE_LINE);
    cpu_prefetch_for_write(log_entry(s, id + WRITE_AHEAD));
    state_commit(s, id, offset, size, tag, now_ns);
}

HOT_INLINE void copy_payload(unsigned char *to, const void *from, size_t size)
{
    if (size)
        memcpy(to, from, size);
}

/* The stream has ended. Returns SHMQ_OK if all of this writer's commits came in time. */
__attribute__((cold)) static int judge_commits(shmq_stream_writer *w, uint64_t *end_id)
{
    const struct stream *s = &w->handle.stream;
    if (!load_acquire(&s->header->completed))
        return SHMQ_OK;
    int rc = state_seal(s, end_id);
    return rc != SHMQ_OK || w->room.id <= *end_id ? rc : stream_end_error(s);
}

/* After commits, with the turn released. On failure, ids from *end_id on were not admitted. */
HOT_INLINE int publish(shmq_stream_writer *w, uint64_t *end_id)
{
    const struct stream *s = &w->handle.stream;
    if (stream_has_single_writer(s))
        signaller_signal(&w->handle.signaller, &s->header->appended);
    else
        cond_signal(&s->header->appended); /* releasing the turn was the fence */
    return likely(!load_relaxed(&s->header->completed)) ? SHMQ_OK : judge_commits(w, end_id);
}

/* With the turn, and room for the first item: send as many as fit, and add them to *sent. */
static int send_some(shmq_stream_writer *w, shmq_item *items, size_t count, size_t *sent)
{
    const struct stream *s = &w->handle.stream;
    struct stream_room room = w->room; /* a local, which stores to shared memory cannot change */
    int64_t now_ns = clock_coarse_ns();
    shmq_item *item = items;
    shmq_item *end = items + MIN(count, SENDS_PER_TURN);
    do {
        copy_payload(s->memory + room.offset, item->data, item->size);
        item->id = room.id;
        append(s, &room, item->size, item->tag, now_ns);
        item++;
    } while (item < end && item->size <= s->config.max_size && (item->data || !item->size) &&
             room_fits(&room, item->size));
    w->room = room;
    turn_release(s);

    uint64_t end_id = 0;
    int rc = publish(w, &end_id);
    while (rc != SHMQ_OK && item > items && item[-1].id >= end_id)
        (--item)->id = 0;
    *sent += (size_t)(item - items);
    return rc;
}

static int send_items(shmq_stream_writer *w, shmq_item *items, size_t count, size_t *sent,
                      int64_t timeout_ns)
{
    struct wait wait;
    int rc = stream_check_handle(handle_of(w));
    if (rc != SHMQ_OK || (count && !items))
        return rc != SHMQ_OK ? rc : error_set(SHMQ_EINVAL, "items is NULL");
    rc = wait_begin(&w->handle.waiter, &wait, timeout_ns);
    while (rc == SHMQ_OK && *sent < count) {
        shmq_item *item = &items[*sent];
        rc = item->data || !item->size ? turn_take(w, item->size, &wait)
                                       : error_set(SHMQ_EINVAL, "data is NULL");
        if (rc == SHMQ_OK)
            rc = send_some(w, item, count - *sent, sent);
        wait_again(&w->handle.waiter, &wait, rc);
    }
    return turn_end_wait(w, &wait, rc);
}

int shmq_stream_send_batch(shmq_stream_writer *w, shmq_item *items, size_t count, size_t *sent,
                           int64_t timeout_ns)
{
    size_t done = 0;
    int rc = send_items(w, items, count, &done, timeout_ns);
    if (sent)
        *sent = done;
    return stream_result(handle_of(w), rc, SEND);
}

__attribute__((noinline)) static int send_slowly(shmq_stream_writer *w, const void *data,
                                                 size_t size, uint64_t tag, int64_t timeout_ns)
{
    return shmq_stream_send_batch(w, &(shmq_item){data, size, tag, 0}, 1, NULL, timeout_ns);
}

int shmq_stream_send_tagged(shmq_stream_writer *w, const void *data, size_t size, uint64_t tag,
                            int64_t timeout_ns)
{
    if (unlikely(!stream_is_unhindered(handle_of(w)) || !data || !turn_at_once(w, size)))
        return send_slowly(w, data, size, tag, timeout_ns);
    const struct stream *s = &w->handle.stream;
    uint64_t end_id;
    int64_t now_ns = clock_coarse_ns();
    copy_payload(s->memory + w->room.offset, data, size);
    append(s, &w->room, size, tag, now_ns);
    turn_release(s);
    return stream_result(&w->handle, publish(w, &end_id), SEND);
}

int shmq_stream_send(shmq_stream_writer *w, const void *data, size_t size, int64_t timeout_ns)
{
    return shmq_stream_send_tagged(w, data, size, 0, timeout_ns);
}

/* ---- Reservations. The writer keeps its turn as the owner, since a mutex belongs to a thread.
 * ---- */

__attribute__((noinline)) static int turn_for_reservation(shmq_stream_writer *w, size_t size,
                                                          const shmq_buffer *buffer,
                                                          int64_t timeout_ns)
{
    struct wait wait;
    int rc = stream_check_handle(handle_of(w));
    if (rc != SHMQ_OK || !buffer)
        return rc != SHMQ_OK ? rc : error_set(SHMQ_EINVAL, "buffer is NULL");
    rc = wait_begin(&w->handle.waiter, &wait, timeout_ns);
    return turn_end_wait(w, &wait, rc == SHMQ_OK ? turn_take(w, size, &wait) : rc);
}

int shmq_stream_reserve(shmq_stream_writer *w, size_t size, shmq_buffer *buffer, int64_t timeout_ns)
{
    if (unlikely(!stream_is_unhindered(handle_of(w)) || !buffer || !turn_at_once(w, size))) {
        int rc = turn_for_reservation(w, size, buffer, timeout_ns);
        if (rc != SHMQ_OK)
            return stream_result(handle_of(w), rc, "reserve in stream");
    }
    const struct stream *s = &w->handle.stream;
    if (!stream_has_single_writer(s))
        state_own_locked(s);
    turn_release(s);
    w->has_reservation = true;
    w->reserved_size = size;
    *buffer = (shmq_buffer){.data = s->memory + w->room.offset,
                            .size = size,
                            .receipt_ = ++w->reservations,
                            .writer_ = w};
    return SHMQ_OK;
}

HOT_INLINE int check_reservation(shmq_stream_writer *w, const shmq_buffer *buffer)
{
    int rc = stream_check_handle(handle_of(w));
    if (unlikely(rc != SHMQ_OK))
        return rc;
    if (unlikely(!buffer || buffer->writer_ != w))
        return error_set(SHMQ_EINVAL, "the buffer is not this writer's");
    if (unlikely(!w->has_reservation || buffer->receipt_ != w->reservations))
        return error_set(SHMQ_ESTALE, "the buffer was already committed or unreserved");
    return SHMQ_OK;
}

HOT_INLINE void end_reservation(shmq_stream_writer *w)
{
    w->has_reservation = false;
    if (!stream_has_single_writer(&w->handle.stream))
        state_disown(&w->handle.stream);
}

HOT_INLINE int commit(shmq_stream_writer *w, shmq_buffer *buffer)
{
    const struct stream *s = &w->handle.stream;
    shmq_cancel *cancel = w->handle.waiter.cancel;
    uint64_t end_id;
    if (unlikely(buffer->size > w->reserved_size))
        return error_set(SHMQ_EINVAL, "the buffer's size was raised from %zu to %zu",
                         w->reserved_size, buffer->size);
    if (unlikely(log_has_ended(s) || (cancel && shmq_cancel_fired(cancel)))) {
        end_reservation(w);
        return shmq_cancel_fired(cancel) ? cancel_error() : turn_refuse_after_end(s);
    }
    append(s, &w->room, buffer->size, buffer->tag, clock_coarse_ns());
    end_reservation(w);
    int rc = publish(w, &end_id);
    if (likely(rc == SHMQ_OK))
        buffer->id = w->room.id - 1;
    return rc;
}

int shmq_stream_commit(shmq_stream_writer *w, shmq_buffer *buffer)
{
    int rc = check_reservation(w, buffer);
    return stream_result(handle_of(w), rc == SHMQ_OK ? commit(w, buffer) : rc, SEND);
}

int shmq_stream_unreserve(shmq_stream_writer *w, const shmq_buffer *buffer)
{
    int rc = check_reservation(w, buffer);
    if (rc == SHMQ_OK)
        end_reservation(w);
    return stream_result(handle_of(w), rc, "unreserve in stream");
}

int shmq_stream_flush(shmq_stream_writer *w, int64_t timeout_ns)
{
    int rc = stream_check_handle(handle_of(w));
    if (rc == SHMQ_OK) {
        struct wait wait;
        uint64_t id = log_admitted_end(&w->handle.stream);
        rc = wait_begin(&w->handle.waiter, &wait, timeout_ns);
        while (rc == SHMQ_OK && (rc = turn_find_unacked(w, id, &wait)) == BLOCKED)
            rc = wait_step(&w->handle.waiter, &wait);
        rc = turn_end_wait(w, &wait, rc);
    }
    return stream_result(handle_of(w), rc, "flush stream");
}
