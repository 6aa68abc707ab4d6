/* Making, finding, taking and moving subscriptions. */
#ifndef SHMQ_STREAM_SUBSCRIPTION_H
#define SHMQ_STREAM_SUBSCRIPTION_H

#include "stream/stream.h"

/* As shmq_stream_subscribe(). cancel may be NULL. */
int subscription_make_durable(const struct stream *s, const char *name,
                              const shmq_stream_subscribe_options *given,
                              const shmq_cancel *cancel);

/* Make a subscription that is the caller's until state_release(). */
int subscription_make_temporary(const struct stream *s, const shmq_stream_subscribe_options *given,
                                struct stream_subscription **out);

/* Make a durable subscription the caller's. Also sets *out with SHMQ_EBUSY: it has a reader. */
int subscription_take(const struct stream *s, const char *name, struct stream_subscription **out);

/* Move the caller's subscription to a position. */
int subscription_seek(const struct stream *s, struct stream_subscription *subscription,
                      uint64_t position);

/* A participant_visitor for the table of subscriptions, given the stream: ends those of the dead.
 */
participant_visitor subscription_end_if_gone;

/* How a message names a subscription. */
struct subscription_title {
    char text[2 * SHMQ_STREAM_SUBSCRIPTION_MAX];
};
struct subscription_title subscription_title(const struct stream_subscription *subscription);

#endif
