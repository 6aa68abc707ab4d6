/* A writer's calls. Each first tries its common case alone, and sets up a wait only if that fails.
 */
#include "stream/writer.h"

#include "os/coarse_clock.h"
#include "os/options.h"
#include "stream/end.h"

#include <stdlib.h>
#include <string.h>

enum {
    SENDS_PER_TURN = 256, /* of a batch, so that other writers and sleeping readers get theirs */
    PIECE_BYTES = 16,
    WRITE_AHEAD = 16, /* how many small messages ahead a writer asks for cache lines */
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
                                    options.wait_ns,  options.cancel,     options.spin};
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

/* Whether a call for `size` bytes may take a short path, if it gets the turn and room at once. */
HOT_INLINE bool is_plain(const shmq_stream_writer *w, size_t size)
{
    return stream_is_undisturbed((const struct stream_handle *)w) && size < w->plain_sizes &&
           !w->has_reservation && !log_has_ended(&w->handle.stream);
}

/* With the turn: take room for a payload and fill its entry, which is then to be committed. */
HOT_INLINE struct stream_entry *take_room(const struct stream *s, struct stream_room *room,
                                          size_t size, uint64_t tag)
{
    struct stream_entry *entry = log_entry(s, room->id);
    uint64_t offset = room->offset;
    room->offset = offset + log_footprint(size);
    /* Readers have had these lines since the last lap. A prefetch past either end is harmless. */
    cpu_prefetch_for_write(s->memory + room->offset + WRITE_AHEAD * CACHE_LINE);
    cpu_prefetch_for_write(entry + WRITE_AHEAD);
    state_fill(entry, offset, size, tag);
    return entry;
}

HOT_INLINE void commit_entry(shmq_stream_writer *w, struct stream_entry *entry)
{
    int64_t now_ns = clock_coarse_ns();
    state_commit(w->handle.stream.header, entry, w->room.id++, now_ns);
}

/* A call would cost a small message as much as its copy does. These four pieces may overlap. */
HOT_INLINE void copy_payload(unsigned char *to, const unsigned char *from, size_t size)
{
    if (likely(size >= PIECE_BYTES && size <= 4 * PIECE_BYTES)) {
        size_t last = size - PIECE_BYTES;
        size_t second = MIN(last, PIECE_BYTES);
        memcpy(to, from, PIECE_BYTES);
        memcpy(to + second, from + second, PIECE_BYTES);
        memcpy(to + last - second, from + last - second, PIECE_BYTES);
        memcpy(to + last, from + last, PIECE_BYTES);
    } else if (size) {
        memcpy(to, from, size);
    }
}

/* The stream is completed. SHMQ_OK if the latest commit came in time; else ids from end_id on are
 * void. */
static int judge_commits(shmq_stream_writer *w, uint64_t *end_id)
{
    const struct stream *s = &w->handle.stream;
    int rc = state_seal(s, end_id);
    return rc != SHMQ_OK || w->room.id <= *end_id ? rc : stream_end_error(s);
}

/* After commits, with the turn released: wake readers. False if the commits are still to be judged.
 */
HOT_INLINE bool publish(shmq_stream_writer *w, bool is_single)
{
    struct stream_header *header = w->handle.stream.header;
    if (is_single)
        signaller_signal(&w->handle.signaller, &header->appended);
    else
        cond_signal(&header->appended); /* releasing the turn was the fence */
    return !load_acquire(&header->completed);
}

__attribute__((noinline)) static int judge_commit(shmq_stream_writer *w)
{
    uint64_t end_id;
    return stream_result(&w->handle, judge_commits(w, &end_id), SEND);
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
        size_t size = item->size;
        copy_payload(s->memory + room.offset, item->data, size);
        item->id = room.id;
        state_commit(s->header, take_room(s, &room, size, item->tag), room.id, now_ns);
        room.id++;
        item++;
    } while (item < end && item->size <= s->config.max_size && (item->data || !item->size) &&
             room_fits(&room, item->size));
    w->room = room;
    turn_release(s);

    uint64_t end_id = 0;
    int rc = publish(w, stream_has_single_writer(s)) ? SHMQ_OK : judge_commits(w, &end_id);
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
    rc = stream_begin_wait(&w->handle, &wait, timeout_ns);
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

/* With the turn and room. */
HOT_INLINE int send_plainly(shmq_stream_writer *w, const void *data, size_t size, uint64_t tag,
                            bool is_single)
{
    const struct stream *s = &w->handle.stream;
    unsigned char *payload = s->memory + w->room.offset;
    struct stream_entry *entry = take_room(s, &w->room, size, tag);
    copy_payload(payload, data, size);
    commit_entry(w, entry);
    if (!is_single)
        turn_release(s);
    return likely(publish(w, is_single)) ? SHMQ_OK : judge_commit(w);
}

__attribute__((noinline)) static int send_under_lock(shmq_stream_writer *w, const void *data,
                                                     size_t size, uint64_t tag, int64_t timeout_ns)
{
    return turn_lock_at_once(w, size) ? send_plainly(w, data, size, tag, false)
                                      : send_slowly(w, data, size, tag, timeout_ns);
}

HOT_INLINE int send_one(shmq_stream_writer *w, const void *data, size_t size, uint64_t tag,
                        int64_t timeout_ns)
{
    if (unlikely(!is_plain(w, size) || !data))
        return send_slowly(w, data, size, tag, timeout_ns);
    if (unlikely(!stream_has_single_writer(&w->handle.stream)))
        return send_under_lock(w, data, size, tag, timeout_ns);
    return likely(room_fits(&w->room, size)) ? send_plainly(w, data, size, tag, true)
                                             : send_slowly(w, data, size, tag, timeout_ns);
}

int shmq_stream_send_tagged(shmq_stream_writer *w, const void *data, size_t size, uint64_t tag,
                            int64_t timeout_ns)
{
    return send_one(w, data, size, tag, timeout_ns);
}

int shmq_stream_send(shmq_stream_writer *w, const void *data, size_t size, int64_t timeout_ns)
{
    return send_one(w, data, size, 0, timeout_ns);
}

/* ---- Reservations. The writer keeps its turn as the owner, since a mutex belongs to a thread.
 * ---- */

/* With the turn and room. */
HOT_INLINE void lend(shmq_stream_writer *w, size_t size, shmq_buffer *buffer)
{
    w->has_reservation = true;
    w->reserved_size = size;
    *buffer = (shmq_buffer){.data = w->handle.stream.memory + w->room.offset,
                            .size = size,
                            .receipt_ = ++w->reservations,
                            .writer_ = w};
}

static int take_turn_to_reserve(shmq_stream_writer *w, size_t size, int64_t timeout_ns)
{
    struct wait wait;
    if (is_plain(w, size) && !stream_has_single_writer(&w->handle.stream) &&
        turn_lock_at_once(w, size))
        return SHMQ_OK;
    int rc = stream_begin_wait(&w->handle, &wait, timeout_ns);
    return turn_end_wait(w, &wait, rc == SHMQ_OK ? turn_take(w, size, &wait) : rc);
}

__attribute__((noinline)) static int reserve_slowly(shmq_stream_writer *w, size_t size,
                                                    shmq_buffer *buffer, int64_t timeout_ns)
{
    int rc = stream_check_handle(handle_of(w));
    if (rc == SHMQ_OK)
        rc = buffer ? take_turn_to_reserve(w, size, timeout_ns)
                    : error_set(SHMQ_EINVAL, "buffer is NULL");
    if (rc != SHMQ_OK)
        return stream_result(handle_of(w), rc, "reserve in stream");
    if (!stream_has_single_writer(&w->handle.stream))
        state_own_locked(&w->handle.stream);
    turn_release(&w->handle.stream);
    lend(w, size, buffer);
    return SHMQ_OK;
}

int shmq_stream_reserve(shmq_stream_writer *w, size_t size, shmq_buffer *buffer, int64_t timeout_ns)
{
    if (unlikely(!is_plain(w, size) || !buffer || !stream_has_single_writer(&w->handle.stream) ||
                 !room_fits(&w->room, size)))
        return reserve_slowly(w, size, buffer, timeout_ns);
    lend(w, size, buffer);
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

/* SHMQ_OK if the reservation may be committed. */
HOT_INLINE int check_commit(shmq_stream_writer *w, const shmq_buffer *buffer)
{
    int rc = check_reservation(w, buffer);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    if (unlikely(buffer->size > w->reserved_size))
        return error_set(SHMQ_EINVAL, "the buffer's size was raised from %zu to %zu",
                         w->reserved_size, buffer->size);
    shmq_cancel *cancel = w->handle.waiter.cancel;
    if (likely(!log_has_ended(&w->handle.stream) && !(cancel && shmq_cancel_fired(cancel))))
        return SHMQ_OK;
    end_reservation(w);
    return shmq_cancel_fired(cancel) ? cancel_error() : turn_end_error(&w->handle.stream);
}

int shmq_stream_commit(shmq_stream_writer *w, shmq_buffer *buffer)
{
    int rc = check_commit(w, buffer);
    if (unlikely(rc != SHMQ_OK))
        return stream_result(handle_of(w), rc, SEND);
    const struct stream *s = &w->handle.stream;
    commit_entry(w, take_room(s, &w->room, buffer->size, buffer->tag));
    end_reservation(w);
    rc = likely(publish(w, stream_has_single_writer(s))) ? SHMQ_OK : judge_commit(w);
    if (likely(rc == SHMQ_OK))
        buffer->id = w->room.id - 1;
    return rc;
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
        rc = stream_begin_wait(&w->handle, &wait, timeout_ns);
        while (rc == SHMQ_OK && (rc = turn_find_unacked(w, id, &wait)) == BLOCKED)
            rc = wait_step(&w->handle.waiter, &wait);
        rc = turn_end_wait(w, &wait, rc);
    }
    return stream_result(handle_of(w), rc, "flush stream");
}
