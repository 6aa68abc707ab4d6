/* The records of a saved file. These fields and their order are frozen: see tests/format. */
#include "saving/records.h"

#include "channel/format/word.h"
#include "os/text.h"

#include <string.h>

#define ID_MOST ((uint64_t)1 << 61)

#define NUMBER(field, most)                                                                        \
    ((field) = (__typeof__(field))archive_number(a, (uint64_t)(field), most))
#define TIME(field) ((field) = archive_signed(a, field))
#define TEXT(field) archive_text(a, field, sizeof(field))

const unsigned saved_totals_order[SAVED_TOTALS] = {
    TOTAL_EVICTED, TOTAL_DRAINED,  TOTAL_REDELIVERED, TOTAL_EXPIRED,
    TOTAL_CRASHES, TOTAL_FINISHED, TOTAL_OUTLIVED,
};

void record_origin(struct archive *a, struct saved_origin *origin)
{
    if (!NUMBER(origin->kind, SAVED_STREAM))
        archive_refuse(a, "it holds neither a channel nor a stream");
    NUMBER(origin->identity, UINT64_MAX);
    NUMBER(origin->owner, UINT32_MAX);
    NUMBER(origin->group, UINT32_MAX);
    NUMBER(origin->mode, 0777);
}

void record_channel_config(struct archive *a, shmq_config *config)
{
    NUMBER(config->flags, UINT32_MAX);
    NUMBER(config->capacity, UINT64_MAX);
    NUMBER(config->max_size, UINT64_MAX);
    NUMBER(config->memory, UINT64_MAX);
    NUMBER(config->max_participants, UINT32_MAX);
    NUMBER(config->full_mode, SHMQ_FULL_DROP_OLDEST);
    NUMBER(config->max_deliveries, UINT32_MAX);
    NUMBER(config->writers, UINT32_MAX);
    NUMBER(config->spare_slots, UINT32_MAX);
    NUMBER(config->max_delayed, UINT32_MAX);
    NUMBER(config->lease_ns, INT64_MAX);
    NUMBER(config->retry_delay_ns, INT64_MAX);
    NUMBER(config->retry_delay_max_ns, INT64_MAX);
}

void record_stream_config(struct archive *a, shmq_stream_config *config)
{
    NUMBER(config->flags, UINT32_MAX);
    NUMBER(config->capacity, UINT64_MAX);
    NUMBER(config->max_size, UINT64_MAX);
    NUMBER(config->memory, UINT64_MAX);
    NUMBER(config->max_participants, UINT32_MAX);
    NUMBER(config->max_subscriptions, UINT32_MAX);
}

static void record_end(struct archive *a, struct saved_end *end)
{
    if (NUMBER(end->happened, 1) && NUMBER(end->has_error, 1))
        TEXT(end->error);
}

void record_progress(struct archive *a, struct saved_progress *progress)
{
    record_end(a, &progress->completion);
    record_end(a, &progress->abort);
    NUMBER(progress->last_id, ID_MOST);
}

void record_totals(struct archive *a, struct saved_totals *totals)
{
    NUMBER(totals->refused, UINT64_MAX);
    for (size_t i = 0; i < SAVED_TOTALS; i++)
        NUMBER(totals->counted[i], UINT64_MAX);
}

void record_delivery(struct archive *a, struct saved_delivery *delivery)
{
    NUMBER(delivery->state, SAVED_DEAD);
    NUMBER(delivery->flags, SAVED_FLAGS);
    NUMBER(delivery->attempts, delivery->state == SAVED_QUEUED ? 0 : UINT16_MAX);
    NUMBER(delivery->releases, delivery->state == SAVED_QUEUED ? 0 : UINT16_MAX);
    NUMBER(delivery->priority, UINT8_MAX);
    NUMBER(delivery->sender_pid, (1 << SENDER_PID_BITS) - 1);
    TIME(delivery->due_ns);
    TIME(delivery->expires_ns);
    TEXT(delivery->note);
}

bool record_producer(struct archive *a, struct saved_producer *producer)
{
    TEXT(producer->name);
    if (!producer->name[0])
        return false;
    NUMBER(producer->count, ID_MOST);
    return a->rc == SHMQ_OK;
}

bool record_forward(struct archive *a, struct saved_forward *forward, uint64_t last_id)
{
    if (!NUMBER(forward->result_id, last_id))
        return false;
    NUMBER(forward->source, UINT64_MAX);
    NUMBER(forward->input_id, UINT64_MAX);
    NUMBER(forward->input_slot, UINT32_MAX);
    NUMBER(forward->incarnation, UINT32_MAX);
    return a->rc == SHMQ_OK;
}

/* *message holds the one before, or zeros. */
bool record_message(struct archive *a, struct saved_message *message, uint64_t last_id)
{
    uint64_t previous_id = a->reading ? message->id : 0;
    if (!NUMBER(message->id, last_id))
        return false;
    if (message->id <= previous_id)
        archive_refuse(a, "its messages are out of order");
    NUMBER(message->tag, UINT64_MAX);
    NUMBER(message->size, 1 << 30);
    TIME(message->sent_ns);
    return a->rc == SHMQ_OK;
}

bool record_subscription(struct archive *a, struct saved_subscription *subscription,
                         uint64_t last_id)
{
    TEXT(subscription->name);
    if (!subscription->name[0])
        return false;
    NUMBER(subscription->slow, SHMQ_STREAM_LATEST);
    if (!NUMBER(subscription->cursor, last_id + 1))
        archive_refuse(a, "a subscription has no position");
    NUMBER(subscription->missed, UINT64_MAX);
    for (size_t i = 0; i < SHMQ_STREAM_DELIVERIES_MAX; i++)
        NUMBER(subscription->marks[i], last_id + 1);
    return a->rc == SHMQ_OK;
}

void record_list_end(struct archive *a)
{
    archive_number(a, 0, 0);
}

void saved_end_note(struct saved_end *end, bool has_error, const char *shared_text)
{
    if (shared_text)
        copy_shared_text(end->error, shared_text, sizeof end->error);
    end->has_error = has_error;
    end->happened = strcmp(end->error, CLOSED_BY_SAVE) != 0;
}
