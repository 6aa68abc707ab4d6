/*
 * Saving a stream. It is read as by a reader that does not block: a copy counts if `oldest` has not
 * passed it. The subscriptions come last, so that under traffic none is behind what was freed.
 */
#include "saving/stream.h"
#include "stream/end.h"
#include "stream/state.h"

#include "os/text.h"

static void read_end(const struct stream_header *header, const _Atomic uint32_t *which,
                     struct saved_end *saved)
{
    uint32_t end = load_acquire(which);
    bool has_text = end >= END_ERROR && end < END_ERROR + END_TEXTS;
    if (end != END_NOT)
        saved_end_note(saved, end >= END_ERROR,
                       has_text ? header->end_texts[end - END_ERROR] : NULL);
}

/* Whether all that has been read of a message is its own. Pairs with state_free(). */
static bool is_still_kept(const struct stream *s, uint64_t id)
{
    cpu_fence_loads();
    return log_oldest_id(s) <= id;
}

static void save_message(const struct stream *s, struct archive *a, uint64_t id, int64_t now_ns)
{
    const struct stream_entry *entry = log_entry(s, id);
    bool is_there = load_acquire(&entry->id) == id;
    uint64_t offset = log_offset(entry);
    struct saved_message saved = {id, load_relaxed(&entry->tag), load_relaxed(&entry->size),
                                  time_from(now_ns, load_relaxed(&entry->sent_ns))};
    if (!is_still_kept(s, id))
        return;
    if (!is_there || saved.size > s->config.max_size || offset + saved.size > s->config.memory)
        archive_refuse(a, "a message's entry makes no sense");
    if (!record_message(a, &saved, id))
        return;
    archive_bytes(a, s->memory + offset, saved.size);
    archive_number(a, is_still_kept(s, id), 1);
}

static void save_subscriptions(const struct stream *s, struct archive *a, uint64_t last_id)
{
    FOR_EACH_RECORD (const struct stream_subscription, subscription, &s->subscriptions) {
        uint64_t word = load_acquire(&subscription->word);
        struct saved_subscription saved = {
            .slow = subscription_policy(word),
            .cursor = MIN(load_acquire(&subscription->cursor), last_id + 1),
            .missed = load_relaxed(&subscription->missed),
        };
        copy_shared_text(saved.name, subscription->name, sizeof saved.name);
        for (size_t i = 0; i < SHMQ_STREAM_DELIVERIES_MAX; i++)
            saved.marks[i] = MIN(load_relaxed(&subscription->marks[i]), last_id + 1);
        cpu_fence_loads();
        if ((word & load_relaxed(&subscription->word) & SUBSCRIPTION_DURABLE) && saved.name[0])
            record_subscription(a, &saved, last_id);
    }
    record_list_end(a);
}

static int write_contents(struct stream *s, struct save *save)
{
    struct archive *a = &save->archive;
    struct saved_progress progress = {0};
    struct log_span span;
    read_end(s->header, &s->header->completed, &progress.completion);
    read_end(s->header, &s->header->aborted, &progress.abort);
    int rc = log_read_span(s, &span);
    if (rc != SHMQ_OK)
        return rc;
    progress.last_id = MIN(span.next, log_admitted_end(s)) - 1;

    save_origin(save, SAVED_STREAM, s->header->settings.identity, &s->segment);
    record_stream_config(a, &s->config);
    record_progress(a, &progress);
    archive_number(a, load_relaxed(&s->header->crashes), UINT64_MAX);
    int64_t now_ns = segment_now_ns(&s->segment);
    for (uint64_t id = span.oldest; id <= progress.last_id && a->rc == SHMQ_OK; id++)
        save_message(s, a, id, now_ns);
    record_list_end(a);
    save_subscriptions(s, a, progress.last_id);
    return save_finish(save);
}

/* A single writer takes no lock, so only completion can say which of its sends are in time. */
static int write_file(struct stream *s, struct save *save)
{
    int rc = archive_open(&save->archive, save->archive.fd, false);
    if (rc == SHMQ_OK && save->removing)
        rc = stream_complete(s, CLOSED_BY_SAVE);
    if (rc == SHMQ_OK)
        rc = write_contents(s, save);
    if (rc != SHMQ_OK || !save->removing)
        return rc;
    state_end(s, &s->header->aborted, CLOSED_BY_SAVE);
    return save_unlink(&stream_kind, s->name, &s->segment);
}

int stream_save(const char *name, struct save *save)
{
    struct stream s;
    int rc = stream_map(&s, name, save->removing ? SEGMENT_SIGNAL : SEGMENT_READ);
    if (rc != SHMQ_OK)
        return rc;
    rc = write_file(&s, save);
    segment_close(&s.segment);
    return rc;
}
