/* Opening, placing and closing a reader. receive.c has what it does in between. */
#include "stream/reader.h"

#include "os/options.h"
#include "stream/end.h"
#include "stream/subscription.h"
#include "wait/pollable.h"

#include <stdlib.h>

enum {
    COPIES_LEAST_BYTES = 1 << 16, /* so that a batch of small messages fits */
};

static void leave(struct stream_handle *h)
{
    shmq_stream_reader *r = (shmq_stream_reader *)h;
    if (!r->subscription)
        return;
    signaller_leave(&r->subscription->advanced);
    state_release(r->subscription);
}

static int try_to_take(shmq_stream_reader *r, const char *name, struct wait *wait)
{
    const struct stream *s = &r->handle.stream;
    struct stream_subscription *subscription;
    int rc = subscription_take(s, name, &subscription);
    if (rc == SHMQ_OK)
        r->subscription = subscription;
    if (rc != SHMQ_EBUSY || wait->deadline.timeout_ns == SHMQ_NOWAIT)
        return rc;
    if (load_acquire(&s->header->aborted))
        return stream_end_error(s);
    stream_stand_by(&r->handle, subscription);
    wait->blocker = blocker_on(SHMQ_WAITING_READER, NULL, 0);
    wait->blocker.cond = &subscription->vacated;
    return BLOCKED;
}

/* Each attempt asks whether the present reader is alive, and there is one after every slice. */
static int take_durable(shmq_stream_reader *r, const char *name,
                        const shmq_stream_reader_options *options)
{
    struct waiter *waiter = &r->handle.waiter;
    struct wait wait;
    int rc = wait_begin(waiter, &wait, options->standby_ns);
    if (rc == SHMQ_OK && options->subscribe)
        rc = subscription_make_durable(&r->handle.stream, name, options->subscribe, waiter->cancel);
    while (rc == SHMQ_OK && (rc = try_to_take(r, name, &wait)) == BLOCKED)
        rc = wait_step(waiter, &wait);
    return wait_end(waiter, &wait, rc);
}

/* The lowest mark, which most often belongs to a reader whose messages have all been acked. */
static _Atomic uint64_t *spare_mark(struct stream_subscription *subscription)
{
    _Atomic uint64_t *lowest = subscription->marks;
    for (size_t i = 1; i < SHMQ_STREAM_DELIVERIES_MAX; i++)
        if (load_relaxed(&subscription->marks[i]) < load_relaxed(lowest))
            lowest = &subscription->marks[i];
    return lowest;
}

/* Start at the subscription's cursor. */
static int place(shmq_stream_reader *r)
{
    const struct stream *s = &r->handle.stream;
    r->kept_id = state_hold(s, r->subscription);
    r->next_id = r->unacked_id = r->handle.paced_id = load_relaxed(&r->subscription->cursor);
    r->repeats_end = log_undelivered_id(r->subscription);
    r->mark = spare_mark(r->subscription);
    r->plain_end = 0;
    r->missed = 0;
    r->moves++;
    if (r->next_id == 0 || MAX(r->next_id, r->kept_id) > log_next_id(s))
        return stream_damaged("a subscription's position makes no sense");
    return SHMQ_OK;
}

static int start_reading(shmq_stream_reader *r)
{
    uint64_t word = load_relaxed(&r->subscription->word);
    r->slow = subscription_policy(word);
    if (!(word & SUBSCRIPTION_ACTIVE) || r->slow > SHMQ_STREAM_LATEST)
        return stream_damaged("a subscription's policy makes no sense");
    if (r->slow != SHMQ_STREAM_BLOCK) {
        r->copies_bytes = log_footprint(MAX(r->handle.stream.config.max_size, COPIES_LEAST_BYTES));
        r->copies = aligned_alloc(PAYLOAD_ALIGNMENT, r->copies_bytes);
        if (!r->copies)
            return error_from_errno("making room for a message's copy");
    }
    signaller_init(&r->handle.signaller, &r->subscription->advanced);
    return place(r);
}

static int open_reader(const char *name, const char *subscription,
                       const shmq_stream_reader_options *given, shmq_stream_reader **out)
{
    shmq_stream_reader_options options = SHMQ_STREAM_READER_OPTIONS_INIT;
    int rc = out ? options_import(&options, sizeof options, given)
                 : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return rc;
    shmq_stream_reader *r = calloc(1, sizeof *r);
    if (!r)
        return error_from_errno("making a handle");
    struct stream_attachment how = {SHMQ_ROLE_READER, &stream_reader_ops, options.create,
                                    options.wait_ns,  options.cancel,     options.spin};
    rc = stream_attach(&r->handle, name, &how);
    if (rc != SHMQ_OK) {
        free(r);
        return rc;
    }
    rc = subscription
             ? take_durable(r, subscription, &options)
             : subscription_make_temporary(&r->handle.stream, options.subscribe, &r->subscription);
    if (rc == SHMQ_OK)
        rc = start_reading(r);
    if (rc == SHMQ_OK)
        *out = r;
    else
        shmq_stream_reader_close(r);
    return rc;
}

int shmq_stream_reader_open(const char *name, const char *subscription,
                            const shmq_stream_reader_options *options, shmq_stream_reader **out)
{
    return error_context(open_reader(name, subscription, options, out), "read stream", name);
}

void shmq_stream_reader_close(shmq_stream_reader *r)
{
    if (!r)
        return;
    stream_detach(&r->handle, leave);
    free(r->copies);
    free(r);
}

const shmq_stream_config *shmq_stream_reader_config(const shmq_stream_reader *r)
{
    return r ? &r->handle.stream.config : NULL;
}

int shmq_stream_reader_fd(shmq_stream_reader *r, int *fd)
{
    return stream_descriptor((struct stream_handle *)r, fd);
}

int shmq_stream_reader_seek(shmq_stream_reader *r, uint64_t position)
{
    struct stream_handle *h = (struct stream_handle *)r;
    int rc = stream_check_handle(h);
    if (rc == SHMQ_OK)
        rc = subscription_seek(&h->stream, r->subscription, position);
    if (rc == SHMQ_OK)
        rc = place(r);
    if (rc == SHMQ_OK && h->waiter.pollable)
        pollable_raise(h->waiter.pollable);
    return stream_result(h, rc, "seek in stream");
}
