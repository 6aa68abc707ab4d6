/* Reading where the log stands: see log.h. */
#include "stream/log.h"

enum {
    SPARE_PARTS = 16,
};

#define ID_MOST ((uint64_t)1 << 62)

uint64_t log_admitted_end(const struct stream *s)
{
    uint64_t next = log_next_id(s);
    uint64_t end_id = load_acquire(&s->header->end_id);
    return end_id ? MIN(next, end_id) : next;
}

int log_read_span(const struct stream *s, struct log_span *span)
{
    /* Both ids only grow, so these orders keep a running writer from looking like damage. */
    uint64_t oldest = log_oldest_id(s);
    uint64_t next = log_next_id(s);
    const struct stream_entry *newest = log_entry(s, next - 1);
    bool is_empty = oldest == next;
    bool has_newest = is_empty || load_acquire(&newest->id) >= next - 1;
    uint64_t end_offset = log_offset(newest) + log_footprint(load_relaxed(&newest->size));
    uint64_t beyond = load_acquire(&log_entry(s, next)->id);
    cpu_fence_loads();
    uint64_t oldest_now = log_oldest_id(s);
    bool newest_is_kept = oldest_now < next;

    if (oldest == 0 || oldest > next || next > ID_MOST || !has_newest ||
        next > oldest_now + s->config.capacity || beyond >= log_next_id(s) ||
        (newest_is_kept && end_offset > s->config.memory))
        return stream_damaged("its record of which messages it has makes no sense");
    *span = (struct log_span){MIN(oldest_now, next), next, newest_is_kept ? end_offset : 0};
    return SHMQ_OK;
}

uint64_t log_bytes_from(const struct stream *s, const struct log_span *span, uint64_t id)
{
    if (id >= span->next)
        return 0;
    uint64_t start = MIN(log_offset(log_entry(s, id)), s->config.memory);
    return span->end_offset - start + (start < span->end_offset ? 0 : s->config.memory);
}

bool log_has_room(const struct stream *s, const struct log_span *span, uint64_t first,
                  uint64_t size, unsigned spare)
{
    uint64_t memory = s->config.memory;
    uint64_t bytes = log_footprint(size);
    if (span->end_offset + bytes > memory)
        bytes += memory - span->end_offset; /* what it has to pass over */
    return first >= span->next ||
           (span->next - first + spare * (s->config.capacity / SPARE_PARTS) < s->config.capacity &&
            log_bytes_from(s, span, first) + bytes + spare * (memory / SPARE_PARTS) <= memory);
}

struct laggard log_find_laggard(const struct stream *s, uint64_t limit)
{
    struct laggard laggard = {NULL, limit};
    FOR_EACH_RECORD (struct stream_subscription, subscription, &s->subscriptions) {
        if (!subscription_blocks(load_acquire(&subscription->word)))
            continue;
        uint64_t cursor = load_acquire(&subscription->cursor); /* pairs with state_ack() */
        if (cursor < laggard.cursor)
            laggard = (struct laggard){subscription, cursor};
    }
    return laggard;
}

uint32_t log_deliveries(const struct stream_subscription *subscription, uint64_t id)
{
    uint32_t count = 0;
    for (size_t i = 0; i < SHMQ_STREAM_DELIVERIES_MAX; i++)
        count += load_relaxed(&subscription->marks[i]) > id;
    return count;
}

uint64_t log_undelivered_id(const struct stream_subscription *subscription)
{
    uint64_t id = 0;
    for (size_t i = 0; i < SHMQ_STREAM_DELIVERIES_MAX; i++)
        id = MAX(id, load_relaxed(&subscription->marks[i]));
    return id;
}
