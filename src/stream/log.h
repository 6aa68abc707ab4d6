/*
 * Reading where the log stands. Nothing here writes or locks.
 *
 * The kept messages have the ids from `oldest` up to `next`. Their payloads follow each other round
 * the memory, each in one piece: one that would pass the end starts at 0 instead.
 */
#ifndef SHMQ_STREAM_LOG_H
#define SHMQ_STREAM_LOG_H

#include "stream/stream.h"

HOT_INLINE struct stream_entry *log_entry(const struct stream *s, uint64_t id)
{
    return &s->entries[id & s->entry_mask];
}

/* The memory that a payload takes. Never 0, so that a full ring cannot look like an empty one. */
HOT_INLINE uint64_t log_footprint(uint64_t size)
{
    return ((size - (size != 0)) | (PAYLOAD_ALIGNMENT - 1)) + 1;
}

HOT_INLINE uint64_t log_offset(const struct stream_entry *entry)
{
    return (uint64_t)load_relaxed(&entry->place) * PAYLOAD_ALIGNMENT;
}

/* Whether it is completed or aborted. A hint, unless the caller has ordered it. */
HOT_INLINE bool log_has_ended(const struct stream *s)
{
    return load_relaxed(&s->header->completed) | load_relaxed(&s->header->aborted);
}

static inline uint64_t log_oldest_id(const struct stream *s)
{
    return load_acquire(&s->header->oldest) >> 1;
}

/* Above every id that was committed before the call. */
static inline uint64_t log_next_id(const struct stream *s)
{
    uint64_t head = load_acquire(&s->header->head);
    return head + (load_acquire(&log_entry(s, head)->id) >= head);
}

/* The same, but for commits that came too late for the stream's completion. */
uint64_t log_admitted_end(const struct stream *s);

/* The kept messages. Exact for the writer whose turn it is; for others it may be out of date. */
struct log_span {
    uint64_t oldest, next;
    uint64_t end_offset; /* just past the newest payload; 0 if there is none */
};

/* Returns SHMQ_OK or SHMQ_ECORRUPT. */
int log_read_span(const struct stream *s, struct log_span *span);

/* The memory from the start of a kept message, or of span->next, to the end of the newest. */
uint64_t log_bytes_from(const struct stream *s, const struct log_span *span, uint64_t id);

/* Whether a payload of `size` fits, with `spare` sixteenths of the stream, if messages before
 * `first` are freed. */
bool log_has_room(const struct stream *s, const struct log_span *span, uint64_t first,
                  uint64_t size, unsigned spare);

/* The blocking subscription that is furthest behind. */
struct laggard {
    struct stream_subscription *subscription; /* NULL if none has a cursor below the limit */
    uint64_t cursor;                          /* or else the limit */
};

struct laggard log_find_laggard(const struct stream *s, uint64_t limit);

/* How many readers of the subscription got this message, if it is not acked. */
uint32_t log_deliveries(const struct stream_subscription *subscription, uint64_t id);

/* The first id that no reader of the subscription has got. */
uint64_t log_undelivered_id(const struct stream_subscription *subscription);

#endif
