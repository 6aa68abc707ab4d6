/*
 * The records of a saved file, which docs/format.md lists in their order. Each function writes its
 * record or reads it, as the archive goes. Times are relative to the moment of the save.
 */
#ifndef SHMQ_SAVING_RECORDS_H
#define SHMQ_SAVING_RECORDS_H

#include "saving/archive.h"
#include "saving/closed.h"

#include <shmq/save.h>

enum saved_kind {
    SAVED_CHANNEL = 1,
    SAVED_STREAM,
};

struct saved_origin {
    enum saved_kind kind;
    uint64_t identity;
    uint32_t owner, group, mode;
};

/* A completion, or an abort. */
struct saved_end {
    bool happened, has_error;
    char error[SHMQ_ERROR_MAX + 1];
};

enum {
    SAVED_TOTALS = 7,
};

struct saved_progress {
    struct saved_end completion, abort;
    uint64_t last_id;
};

struct saved_totals {
    uint64_t refused;
    uint64_t counted[SAVED_TOTALS]; /* those that saved_totals_order names */
};

extern const unsigned saved_totals_order[SAVED_TOTALS];

/* Each of the rest comes in a list, which ends with a record whose first field is 0 or empty. */

struct saved_producer {
    char name[SHMQ_PRODUCER_MAX + 1];
    uint64_t count;
};

struct saved_forward {
    uint64_t result_id, source, input_id;
    uint32_t input_slot, incarnation;
};

/* Its payload follows, and then whether it was still there at the end of that. */
struct saved_message {
    uint64_t id, tag;
    size_t size;
    int64_t sent_ns;
};

enum saved_state {
    SAVED_QUEUED,
    SAVED_RETURNED, /* it has been delivered, and is to be again */
    SAVED_DEAD,
};

enum {
    SAVED_SUSPECT = 1 << 0,
    SAVED_HOLDER_CRASHED = 1 << 1,
    SAVED_SENDER_CRASHED = 1 << 2,
    SAVED_DELAYED = 1 << 3, /* it was sent with a delay */
    SAVED_EXPIRES = 1 << 4,
    SAVED_FLAGS = (1 << 5) - 1,
};

/* What a channel knows of a message. It comes between that and its payload. */
struct saved_delivery {
    enum saved_state state;
    uint32_t flags, attempts, releases, priority, sender_pid;
    int64_t due_ns, expires_ns;
    char note[SHMQ_NOTE_MAX + 1];
};

struct saved_subscription {
    char name[SHMQ_STREAM_SUBSCRIPTION_MAX + 1];
    shmq_stream_slow slow;
    uint64_t cursor, missed;
    uint64_t marks[SHMQ_STREAM_DELIVERIES_MAX];
};

void record_origin(struct archive *a, struct saved_origin *origin);
void record_channel_config(struct archive *a, shmq_config *config);
void record_stream_config(struct archive *a, shmq_stream_config *config);
void record_progress(struct archive *a, struct saved_progress *progress);
void record_totals(struct archive *a, struct saved_totals *totals);
void record_delivery(struct archive *a, struct saved_delivery *delivery);

/* These return false at the end of their list, and after a failure. */
bool record_producer(struct archive *a, struct saved_producer *producer);
bool record_forward(struct archive *a, struct saved_forward *forward, uint64_t last_id);
bool record_message(struct archive *a, struct saved_message *message, uint64_t last_id);
bool record_subscription(struct archive *a, struct saved_subscription *subscription,
                         uint64_t last_id);

/* End any list that is being written. */
void record_list_end(struct archive *a);

/* Note an end that has happened, with its text in shared memory or NULL, unless a save made it. */
void saved_end_note(struct saved_end *end, bool has_error, const char *shared_text);

static inline const char *saved_end_error(const struct saved_end *end)
{
    return end->has_error ? end->error : NULL;
}

/* at_ns may come from damaged shared memory. */
static inline int64_t time_from(int64_t now_ns, int64_t at_ns)
{
    return (int64_t)((uint64_t)at_ns - (uint64_t)now_ns);
}

#endif
