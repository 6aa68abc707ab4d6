/* Restoring a stream, by appending to a segment that has no name yet. */
#include "saving/stream.h"
#include "stream/state.h"

struct stream_restore {
    struct stream s;
    struct archive *archive;
    const char *name;
    uint64_t identity;
    struct log_span span;
    uint64_t oldest_saved; /* span.oldest, had there been room for all */
};

/* Forget all before `id`: a writer freed the message before it while the stream was being saved. */
static void start_at(struct stream_restore *r, uint64_t id)
{
    r->span = (struct log_span){id, id, 0};
    r->oldest_saved = id;
}

static int restore_message(struct stream_restore *r, const struct saved_message *message,
                           int64_t now_ns)
{
    const struct stream *s = &r->s;
    struct log_span *span = &r->span;
    if (message->size > s->config.max_size)
        return does_not_fit("max-size", s->config.max_size);
    if (message->id != span->next)
        start_at(r, message->id);
    while (!log_has_room(s, span, span->oldest, message->size, 0))
        span->oldest++;
    uint64_t footprint = log_footprint(message->size);
    uint64_t offset = span->end_offset + footprint > s->config.memory ? 0 : span->end_offset;
    archive_bytes(r->archive, s->memory + offset, message->size);
    if (!archive_number(r->archive, 0, 1)) {
        start_at(r, message->id + 1);
        return r->archive->rc;
    }
    struct stream_entry *entry = log_entry(s, message->id);
    state_fill(entry, offset, message->size, message->tag);
    state_commit(s->header, entry, span->next++, restored_sent_ns(now_ns, message));
    span->end_offset = offset + footprint;
    return SHMQ_OK;
}

static int too_small(const struct stream *s)
{
    return error_set(SHMQ_ETOOBIG,
                     "memory is %llu and capacity is %llu, which is too little for the saved "
                     "messages that are not acked",
                     (unsigned long long)s->config.memory, (unsigned long long)s->config.capacity);
}

static int restore_subscriptions(struct stream_restore *r, uint64_t last_id)
{
    const struct stream *s = &r->s;
    bool has_dropped = r->span.oldest > r->oldest_saved;
    struct saved_subscription saved = {0};
    uint32_t count = 0;
    for (; record_subscription(r->archive, &saved, last_id); count++) {
        if (count == s->config.max_subscriptions)
            return does_not_fit("max-subscriptions", count);
        if (has_dropped && saved.cursor < r->span.oldest)
            return too_small(s);
        struct stream_subscription *subscription;
        int rc = state_subscribe(s, saved.name, saved.slow, saved.cursor, &subscription);
        if (rc != SHMQ_OK)
            return rc;
        store_relaxed(&subscription->missed, saved.missed);
        for (size_t i = 0; i < SHMQ_STREAM_DELIVERIES_MAX; i++)
            state_deliver(&subscription->marks[i], saved.marks[i]);
        state_release(subscription);
    }
    return r->archive->rc == SHMQ_OK && has_dropped && !count ? too_small(s) : r->archive->rc;
}

static void restore_ends(const struct stream *s, const struct saved_progress *progress)
{
    if (progress->completion.happened) {
        state_end(s, &s->header->completed, saved_end_error(&progress->completion));
        store_relaxed(&s->header->end_id, progress->last_id + 1);
    }
    if (progress->abort.happened)
        state_end(s, &s->header->aborted, saved_end_error(&progress->abort));
}

static int fill(const struct segment *segment, void *context)
{
    struct stream_restore *r = context;
    struct stream *s = &r->s;
    struct archive *a = r->archive;
    int rc = stream_adopt_new(s, r->name, segment, r->identity);
    if (rc != SHMQ_OK)
        return rc;
    struct saved_progress progress = {0};
    record_progress(a, &progress);
    store_relaxed(&s->header->crashes, archive_number(a, 0, UINT64_MAX));

    int64_t now_ns = clock_now_ns();
    struct saved_message message = {0};
    while (rc == SHMQ_OK && record_message(a, &message, progress.last_id))
        rc = restore_message(r, &message, now_ns);
    if (r->span.next != progress.last_id + 1)
        start_at(r, progress.last_id + 1);
    state_catch_up(s, r->span.next);
    state_free(s, state_begin_scan(s), r->span.oldest);
    if (rc == SHMQ_OK)
        rc = restore_subscriptions(r, progress.last_id);
    restore_ends(s, &progress);
    return rc == SHMQ_OK ? archive_finish(a) : rc;
}

int stream_restore(const char *name, struct restore *restore)
{
    const shmq_restore_options *options = &restore->options;
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    config.mode = restore->origin.mode;
    config.group = restore->origin.group;
    record_stream_config(&restore->archive, &config);
    int rc = restore->archive.rc;
    if (rc == SHMQ_OK && options->adjust_stream)
        rc = caller_result(options->adjust_stream(options->context, &config));
    if (rc != SHMQ_OK)
        return rc;
    struct stream_restore r = {
        .archive = &restore->archive, .name = name, .identity = restore->origin.identity};
    return stream_create_holding(name, &config,
                                 &(struct segment_contents){fill, &r, restore->origin.owner});
}
