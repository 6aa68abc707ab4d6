/* Describing a stream through a read-only mapping. */
#include "stream/end.h"
#include "stream/log.h"

#include "os/text.h"

#include <stdlib.h>
#include <string.h>

/* One allocation. The participants follow the subscriptions. */
struct report {
    shmq_stream_status status;
    shmq_stream_config config;
    shmq_stream_subscription_info subscriptions[];
};

struct survey {
    struct stream stream;
    struct log_span span;
    uint64_t end_id; /* follows the newest message that was admitted */
    int64_t now_ns;
    uint64_t lock_holder; /* of the writers' lock, when the span was read */
    uint64_t held_id;     /* the lowest blocking cursor so far */
};

static int64_t age_of(const struct survey *v, uint64_t id)
{
    bool kept = id >= v->span.oldest && id < v->end_id;
    return kept ? clock_span(load_relaxed(&log_entry(&v->stream, id)->sent_ns), v->now_ns) : 0;
}

static uint64_t bytes_from(const struct survey *v, uint64_t id)
{
    return log_bytes_from(&v->stream, &v->span, MAX(id, v->span.oldest));
}

static uint64_t unacked(const struct stream_subscription *subscription)
{
    uint64_t delivered = log_undelivered_id(subscription);
    return delivered - MIN(delivered, load_relaxed(&subscription->cursor));
}

static void describe_subscription(struct survey *v, const struct stream_subscription *subscription,
                                  uint64_t word, shmq_stream_subscription_info *info)
{
    const struct stream *s = &v->stream;
    uint64_t serial = word_serial_of(word);
    uint64_t cursor = load_acquire(&subscription->cursor);
    uint64_t kept_id = MAX(cursor, v->span.oldest);
    uint64_t lag = v->end_id - MIN(cursor, v->end_id);
    *info = (shmq_stream_subscription_info){
        .slow = MIN(subscription_policy(word), SHMQ_STREAM_LATEST),
        .pid = serial ? load_relaxed(&subscription->pid) : 0,
        .crashed = serial && !presence_alive(&s->segment, serial) &&
                   load_acquire(&subscription->word) == word,
        .holds_back = subscription_blocks(word) && !log_has_ended(s) &&
                      !log_has_room(s, &v->span, kept_id, s->config.max_size, 0),
        .deliveries = log_deliveries(subscription, cursor),
        .position = cursor,
        .lag = lag,
        .lag_bytes = lag ? bytes_from(v, cursor) : 0,
        .lag_ns = age_of(v, kept_id),
        .unacked = MIN(unacked(subscription), lag),
        .missed = load_relaxed(&subscription->missed),
    };
    if (word & SUBSCRIPTION_DURABLE)
        copy_shared_text(info->name, subscription->name, sizeof info->name);
    if (subscription_blocks(word) && (!info->crashed || (word & SUBSCRIPTION_DURABLE)))
        v->held_id = MIN(v->held_id, cursor);
}

static uint64_t holding(const struct stream *s, uint64_t serial)
{
    if (load_relaxed(&s->header->owner) == serial)
        return !stream_has_single_writer(s);
    FOR_EACH_RECORD (const struct stream_subscription, subscription, &s->subscriptions)
        if (word_serial_of(load_relaxed(&subscription->word)) == serial)
            return unacked(subscription);
    return 0;
}

/* Whether it has had the writers' lock, and sent nothing, for all of the survey so far. */
static bool holds_lock(const struct survey *v, uint64_t serial, int32_t pid)
{
    const struct stream *s = &v->stream;
    return v->lock_holder && v->lock_holder == (s->segment.containers ? serial : (uint64_t)pid) &&
           v->lock_holder == lock_holder(&s->header->writers_lock, &s->segment) &&
           v->span.next == log_next_id(s);
}

static void describe_participant(const struct survey *v, uint32_t index, struct participant record,
                                 shmq_participant *info)
{
    const struct stream *s = &v->stream;
    const struct stream_participant *participant = participant_record(&s->participants, index);
    uint32_t waiting = load_relaxed(&participant->waiting);
    *info = (shmq_participant){
        .pid = load_relaxed(&participant->pid),
        .role =
            (record.word & WORD_FLAGS) == SHMQ_ROLE_WRITER ? SHMQ_ROLE_WRITER : SHMQ_ROLE_READER,
        .alive = !participant_has_crashed(&s->participants, index, record),
        .waiting = waiting <= SHMQ_WAITING_LOCK ? (shmq_waiting)waiting : SHMQ_WAITING_NOT,
        .holding = holding(s, record.serial),
        .age_ns = clock_span(load_relaxed(&participant->attached_ns), v->now_ns),
    };
    info->holds_lock =
        info->alive && info->role == SHMQ_ROLE_WRITER && holds_lock(v, record.serial, info->pid);
    copy_shared_text(info->command, participant->command, sizeof info->command);
}

static int by_name(const void *a, const void *b)
{
    const shmq_stream_subscription_info *first = a, *second = b;
    int order = strcmp(first->name, second->name);
    return order ? order : (first->pid > second->pid) - (first->pid < second->pid);
}

static void describe_tables(struct survey *v, struct report *report, uint32_t subscriptions,
                            uint32_t participants)
{
    const struct stream *s = &v->stream;
    shmq_stream_status *status = &report->status;
    for (uint32_t i = 0; i < subscriptions; i++) {
        uint64_t word = participant_read(&s->subscriptions, i).word;
        if (word & SUBSCRIPTION_ACTIVE)
            describe_subscription(v, participant_record(&s->subscriptions, i), word,
                                  &report->subscriptions[status->subscription_count++]);
    }
    qsort(report->subscriptions, status->subscription_count, sizeof *report->subscriptions,
          by_name);
    status->subscriptions = report->subscriptions;

    shmq_participant *info = (shmq_participant *)&report->subscriptions[subscriptions];
    status->participants = info;
    for (uint32_t i = 0; i < participants; i++) {
        struct participant record = participant_read(&s->participants, i);
        if (!(record.word & WORD_FLAGS))
            continue;
        describe_participant(v, i, record, info);
        status->crashes += !info++->alive;
        status->participant_count++;
    }
}

static int describe(struct survey *v, shmq_stream_status **out)
{
    const struct stream *s = &v->stream;
    bool completed = load_acquire(&s->header->completed);
    v->lock_holder = lock_holder(&s->header->writers_lock, &s->segment);
    int rc = log_read_span(s, &v->span);
    if (rc != SHMQ_OK)
        return rc;
    v->end_id = v->held_id = MIN(v->span.next, log_admitted_end(s));
    v->now_ns = segment_now_ns(&s->segment);

    uint32_t subscriptions = participants_used(&s->subscriptions);
    uint32_t participants = participants_used(&s->participants);
    struct report *report = malloc(sizeof *report + subscriptions * sizeof *report->subscriptions +
                                   participants * sizeof(shmq_participant));
    if (!report)
        return error_from_errno("making a report");
    shmq_stream_status *status = &report->status;
    report->config = s->config;
    *status = (shmq_stream_status){
        .config = &report->config,
        .aborted = load_acquire(&s->header->aborted),
        .format_version = s->segment.header->version,
        .owner_uid = s->segment.owner,
        .segment_bytes = s->segment.bytes,
        .identity = s->header->settings.identity,
        .sent = v->end_id - 1,
        .oldest_id = MIN(v->span.oldest, v->end_id),
        .memory_used = bytes_from(v, 0),
        .oldest_ns = age_of(v, v->span.oldest),
        .newest_ns = age_of(v, v->end_id - 1),
        .crashes = load_relaxed(&s->header->crashes),
    };
    describe_tables(v, report, subscriptions, participants);
    bool is_held = v->held_id < v->end_id;
    status->memory_held = is_held ? bytes_from(v, v->held_id) : 0;
    if (stream_failure(s, status->error))
        status->state = SHMQ_STATE_FAILED;
    else if (completed)
        status->state = is_held ? SHMQ_STATE_DRAINING : SHMQ_STATE_DONE;
    *out = status;
    return SHMQ_OK;
}

int shmq_stream_stat(const char *name, unsigned flags, shmq_stream_status **out)
{
    struct survey v;
    int rc = object_check_stat_arguments(flags, out);
    if (rc == SHMQ_OK && (rc = stream_map(&v.stream, name, SEGMENT_READ)) == SHMQ_OK) {
        rc = describe(&v, out);
        segment_close(&v.stream.segment);
    }
    return error_context(rc, "inspect stream", name);
}

void shmq_stream_status_free(shmq_stream_status *status)
{
    free(status);
}
