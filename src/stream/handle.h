/* What a writer's and a reader's handle have in common: a stream, a participant and a waiter. */
#ifndef SHMQ_STREAM_HANDLE_H
#define SHMQ_STREAM_HANDLE_H

#include "os/signaller.h"
#include "stream/stream.h"
#include "wait/select.h"
#include "wait/wait.h"

struct stream_handle {
    struct waiter waiter; /* first, as in every kind of handle */
    struct stream stream;
    struct stream_participant *participant;
    struct signaller signaller;
    uint32_t cancel_epoch; /* as its latest long path found it */
    uint64_t paced_id;     /* its next id when it last added to waiter.pace.streak */
};

struct stream_attachment {
    shmq_role role;
    const struct waiter_ops *ops;
    const shmq_stream_config *create;
    int64_t wait_ns;
    shmq_cancel *cancel;
    uint32_t spin;
};

int stream_attach(struct stream_handle *h, const char *name, const struct stream_attachment *how);

/* Call leave() unless this is a forked child, and then detach. */
void stream_detach(struct stream_handle *h, void (*leave)(struct stream_handle *h));

/* Whether a handle, given as its first member, may be used. */
HOT_INLINE int stream_check_handle(const struct stream_handle *h)
{
    return object_check(h ? &h->stream.segment : NULL);
}

/*
 * Each call has a short path, with no wait set up, for as long as the latest long path allows it.
 * Only a fork or a cancel token can change that meanwhile, and this is the test for both.
 */
HOT_INLINE bool stream_is_undisturbed(const struct stream_handle *h)
{
    return h && !presence_forked(&h->stream.segment) &&
           h->cancel_epoch == load_relaxed(&cancel_epoch);
}

/* wait_begin(), for a long path. */
static inline int stream_begin_wait(struct stream_handle *h, struct wait *wait, int64_t timeout_ns)
{
    h->cancel_epoch = atomic_load(&cancel_epoch); /* before the look at its own token */
    return wait_begin(&h->waiter, wait, timeout_ns);
}

/* How a call on a handle, which may be NULL, returns. */
HOT_INLINE int stream_result(const struct stream_handle *h, int rc, const char *action)
{
    return likely(rc == SHMQ_OK) ? rc : error_context(rc, action, h ? h->stream.name : NULL);
}

/* The short paths do not count their messages, so the long ones catch up. */
static inline void stream_count_streak(struct stream_handle *h, uint64_t next_id)
{
    h->waiter.pace.streak += (uint32_t)MIN(next_id - h->paced_id, UINT16_MAX);
    h->paced_id = next_id;
}

int stream_descriptor(struct stream_handle *h, int *fd);

/* Once a stream is unlinked, only such processes can end a reader's wait, or a writer's. */
bool stream_has_writer(const struct stream *s);
bool stream_has_standby(const struct stream *s, const struct stream_subscription *subscription);

/* Become one of the subscription's standbys. */
void stream_stand_by(struct stream_handle *h, const struct stream_subscription *subscription);

/* For a select_case. */
bool stream_reader_is_ready(const struct select_probe *probe);
bool stream_writer_is_ready(const struct select_probe *probe);

/* For both roles' waiter_ops. */
extern const struct wait_reason stream_wait_reasons[];
void stream_announce(struct waiter *waiter, shmq_waiting why);
void stream_check_if_due(const struct waiter *waiter, int64_t coarse_ns);

#endif
