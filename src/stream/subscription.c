/*
 * Subscriptions by name. An operator takes a subscription just as a reader does, so that only one
 * process at a time ever writes it, and none has to lock.
 */
#include "stream/subscription.h"

#include "os/options.h"
#include "stream/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct subscription_title subscription_title(const struct stream_subscription *subscription)
{
    struct subscription_title title;
    if (load_relaxed(&subscription->word) & SUBSCRIPTION_DURABLE)
        snprintf(title.text, sizeof title.text, "subscription \"%.*s\"",
                 SHMQ_STREAM_SUBSCRIPTION_MAX, subscription->name);
    else
        snprintf(title.text, sizeof title.text, "the temporary subscription of pid %d",
                 load_relaxed(&subscription->pid));
    return title;
}

void subscription_end_if_gone(void *context, uint32_t index, struct participant record, bool gone)
{
    const struct stream *s = context;
    if (gone)
        state_unsubscribe(participant_record(&s->subscriptions, index), record.word);
}

static int check_name(const char *name)
{
    if (segment_name_is_valid(name) && strlen(name) <= SHMQ_STREAM_SUBSCRIPTION_MAX)
        return SHMQ_OK;
    return error_set(SHMQ_EINVAL,
                     "a subscription's name is 1 to %d of A-Z a-z 0-9 . _ - and does not start "
                     "with . or -",
                     SHMQ_STREAM_SUBSCRIPTION_MAX);
}

/* The name may be changing under a caller that has not taken the subscription. */
static bool has_name(const struct stream_subscription *subscription, const char *name)
{
    return strncmp(subscription->name, name, sizeof subscription->name) == 0;
}

static struct stream_subscription *find(const struct stream *s, const char *name, uint64_t *word)
{
    FOR_EACH_RECORD (struct stream_subscription, subscription, &s->subscriptions) {
        *word = load_acquire(&subscription->word);
        if ((*word & SUBSCRIPTION_DURABLE) && has_name(subscription, name))
            return subscription;
    }
    return NULL;
}

static int id_at(const struct stream *s, uint64_t position, uint64_t *id)
{
    struct log_span span;
    int rc = log_read_span(s, &span);
    if (rc != SHMQ_OK)
        return rc;
    uint64_t next = MAX(log_admitted_end(s), span.oldest);
    *id = position == SHMQ_STREAM_NEXT     ? next
          : position == SHMQ_STREAM_OLDEST ? span.oldest
                                           : position;
    if (*id > next)
        return error_set(SHMQ_EINVAL, "there is no message %" PRIu64 " yet: the next is %" PRIu64,
                         *id, next);
    if (*id < span.oldest)
        return error_set(SHMQ_ESTALE,
                         "message %" PRIu64 " is no longer kept: the oldest is %" PRIu64, *id,
                         span.oldest);
    return SHMQ_OK;
}

/* If a writer has got there first, only a caller who asked for an id has missed anything. */
static void hold_position(const struct stream *s, struct stream_subscription *subscription,
                          uint64_t position)
{
    uint64_t oldest = state_hold(s, subscription);
    if ((position == SHMQ_STREAM_NEXT || position == SHMQ_STREAM_OLDEST) &&
        oldest > load_relaxed(&subscription->cursor))
        state_move(subscription, oldest);
}

int subscription_seek(const struct stream *s, struct stream_subscription *subscription,
                      uint64_t position)
{
    uint64_t id;
    int rc = id_at(s, position, &id);
    if (rc != SHMQ_OK)
        return rc;
    state_move(subscription, id);
    hold_position(s, subscription, position);
    return SHMQ_OK;
}

static int import_options(shmq_stream_subscribe_options *options,
                          const shmq_stream_subscribe_options *given)
{
    *options = (shmq_stream_subscribe_options)SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT;
    int rc = options_import(options, sizeof *options, given);
    if (rc == SHMQ_OK && (unsigned)options->slow > SHMQ_STREAM_LATEST)
        return error_set(SHMQ_EINVAL, "the policy for a slow reader is not known");
    return rc;
}

static int make(const struct stream *s, const char *name,
                const shmq_stream_subscribe_options *options, struct stream_subscription **out)
{
    uint64_t id;
    participants_check_at_open(&s->subscriptions, subscription_end_if_gone, (void *)s);
    int rc = id_at(s, options->from, &id);
    if (rc == SHMQ_OK)
        rc = state_subscribe(s, name, options->slow, id, out);
    if (rc == SHMQ_OK)
        hold_position(s, *out, options->from);
    return rc;
}

int subscription_make_temporary(const struct stream *s, const shmq_stream_subscribe_options *given,
                                struct stream_subscription **out)
{
    shmq_stream_subscribe_options options;
    int rc = import_options(&options, given);
    return rc == SHMQ_OK ? make(s, NULL, &options, out) : rc;
}

/* SHMQ_ENOENT if there is no such subscription. */
static int subscribe_again(const struct stream *s, const char *name, shmq_stream_slow slow)
{
    uint64_t word;
    const struct stream_subscription *subscription = find(s, name, &word);
    if (!subscription)
        return SHMQ_ENOENT;
    if (subscription_policy(word) != slow)
        return error_set(SHMQ_EEXIST, "subscription \"%s\" exists, with another policy", name);
    state_hold(s, subscription); /* its maker may have died before doing so */
    return SHMQ_OK;
}

int subscription_make_durable(const struct stream *s, const char *name,
                              const shmq_stream_subscribe_options *given, const shmq_cancel *cancel)
{
    shmq_stream_subscribe_options options;
    struct lock *lock = &s->header->naming_lock;
    int rc = import_options(&options, given);
    if (rc == SHMQ_OK)
        rc = check_name(name);
    if (rc != SHMQ_OK)
        return rc;
    /* First with no lock, so that a stopped subscriber cannot keep a service from restarting. */
    rc = subscribe_again(s, name, options.slow);
    if (rc != SHMQ_ENOENT || (rc = object_lock(lock, &s->segment, 0, cancel)) != SHMQ_OK)
        return rc;

    struct stream_subscription *made;
    store_relaxed(&lock->dirty, 0);
    rc = subscribe_again(s, name, options.slow);
    if (rc == SHMQ_ENOENT && (rc = make(s, name, &options, &made)) == SHMQ_OK)
        state_release(made);
    lock_release(lock, &s->segment);
    return rc;
}

int subscription_take(const struct stream *s, const char *name, struct stream_subscription **out)
{
    int rc = check_name(name);
    while (rc == SHMQ_OK) {
        uint64_t word;
        struct stream_subscription *subscription = find(s, name, &word);
        if (!subscription)
            return error_set(SHMQ_ENOENT, "it has no subscription \"%s\"", name);
        *out = subscription;
        if (stream_is_rival(s, word_serial_of(word)))
            return error_set(SHMQ_EBUSY, "pid %d is reading subscription \"%s\"",
                             load_relaxed(&subscription->pid), name);
        if (!state_take(s, subscription, word))
            continue;
        if (has_name(subscription, name))
            break;
        state_release(subscription); /* the record has passed to another name since find() */
    }
    return rc;
}

int shmq_stream_subscribe(const char *name, const char *subscription,
                          const shmq_stream_subscribe_options *options)
{
    struct stream s;
    int rc = stream_map(&s, name, SEGMENT_WRITE);
    if (rc == SHMQ_OK) {
        rc = subscription_make_durable(&s, subscription, options, NULL);
        segment_close(&s.segment);
    }
    return error_context(rc, "subscribe to stream", name);
}

/* Move a subscription to *position or, if that is NULL, end it. */
static int operate(const char *stream_name, const char *name, const uint64_t *position)
{
    struct stream s;
    struct stream_subscription *subscription;
    int rc = stream_map(&s, stream_name, SEGMENT_WRITE);
    if (rc != SHMQ_OK)
        return rc;
    rc = subscription_take(&s, name, &subscription);
    if (rc == SHMQ_OK && position) {
        rc = subscription_seek(&s, subscription, *position);
        state_release(subscription);
    } else if (rc == SHMQ_OK) {
        state_unsubscribe(subscription, load_relaxed(&subscription->word));
    }
    segment_close(&s.segment);
    return rc;
}

int shmq_stream_unsubscribe(const char *name, const char *subscription)
{
    return error_context(operate(name, subscription, NULL), "unsubscribe from stream", name);
}

int shmq_stream_seek(const char *name, const char *subscription, uint64_t position)
{
    return error_context(operate(name, subscription, &position), "seek in stream", name);
}
