/* shmq-topic publish: publishes arguments, a file or stdin's records, and adds up the reports. */
#include <bsd/string.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/json.h"
#include "common/messages.h"
#include "common/sender.h"
#include "common/signals.h"
#include "verbs/topic/topic.h"

enum {
    EVENT_MAX = 1 << 30, /* no channel takes more */
    ALWAYS_KEPT = 4096,  /* so short a part of a record is not worth a look at the subscriptions */
};

static const char *file;
static bool complete, as_json;
static int64_t timeout_ns = SHMQ_FOREVER;

struct sizes {
    uint64_t allowed; /* the least max-size of a blocking subscription */
    uint64_t useful;  /* the greatest of any */
    char strictest[SHMQ_NAME_MAX + 1];
};

struct publisher {
    shmq_topic *topic;
    const char *name;
    uint64_t published, delivered, dropped, disconnected, pending;
    struct sizes sizes; /* at the latest look */
    uint64_t skipped;   /* bytes of the unfinished record */
};

/* What is left of a skipped record is given a size that no channel takes, so it is never read. */
static int publish(struct publisher *p, const shmq_item *event)
{
    shmq_publish_report outcome = SHMQ_PUBLISH_REPORT_INIT;
    size_t size = p->skipped > 0 ? (size_t)EVENT_MAX + 1 : event->size;
    int rc = shmq_publish(p->topic, event->data, size, &outcome, timeout_ns);

    p->skipped = 0;
    p->published += rc == SHMQ_OK;
    p->delivered += outcome.delivered;
    p->dropped += outcome.dropped;
    p->disconnected += outcome.disconnected;
    p->pending = outcome.pending;
    return rc;
}

/* An event that timed out has reached some subscriptions, so the sender must not try it again.
 * The sender is therefore given no timeout, and each event gets the whole of --timeout here. */
static int publish_batch(void *publisher, shmq_item *events, size_t count, size_t *sent,
                         int64_t unused_ns)
{
    int rc = SHMQ_OK;

    (void)unused_ns;
    for (*sent = 0; *sent < count && rc == SHMQ_OK; *sent += rc == SHMQ_OK)
        rc = publish(publisher, &events[*sent]);
    return rc;
}

/* Asking also lets go of the channels that have left the topic. */
static bool is_aborted(void *publisher)
{
    const struct publisher *p = publisher;

    return shmq_publish_rest(p->topic, NULL, 0, NULL, SHMQ_NOWAIT) == SHMQ_EFAILED;
}

static int refuse_record(const struct publisher *p, const char *why)
{
    report("cannot publish record %" PRIu64 " to \"%s\": %s", p->published + 1, p->name, why);
    return EXIT_FAILURE;
}

/* What the subscriptions can take now. A channel that cannot be read might take anything. */
static struct sizes find_sizes(const char *name)
{
    struct sizes sizes = {.allowed = EVENT_MAX};
    shmq_topic_status *topic;

    if (shmq_topic_stat(name, 0, &topic) != SHMQ_OK)
        return (struct sizes){EVENT_MAX, EVENT_MAX, ""};
    for (size_t i = 0; i < topic->subscription_count; i++) {
        const shmq_subscription_info *subscription = &topic->subscriptions[i];
        shmq_status *channel = NULL;
        bool is_known = shmq_stat(subscription->channel, 0, &channel) == SHMQ_OK;
        uint64_t size = is_known ? channel->config->max_size : EVENT_MAX;
        bool is_live = subscription->connected && !subscription->crashed &&
                       (!is_known || channel->state == SHMQ_STATE_OPEN);

        shmq_status_free(channel);
        if (!is_live)
            continue;
        sizes.useful = MAX(sizes.useful, size);
        if (subscription->slow == SHMQ_SLOW_BLOCK && size < sizes.allowed) {
            sizes.allowed = size;
            strlcpy(sizes.strictest, subscription->channel, sizeof sizes.strictest);
        }
    }
    shmq_topic_status_free(topic);
    return sizes;
}

/*
 * Keep no more of an unfinished record than can be published. One that is too big for a blocking
 * subscription is refused. One that is too big for all the others is only counted from here on.
 */
static int limit_record(void *publisher, struct record_reader *input)
{
    struct publisher *p = publisher;
    size_t size = framing_unfinished(&input->buffer, input->format);

    if (p->skipped == 0 && size > MAX(MIN(p->sizes.allowed, p->sizes.useful), ALWAYS_KEPT)) {
        p->sizes = find_sizes(p->name);
        if (size > p->sizes.allowed) {
            char why[SHMQ_NAME_MAX + 80];

            snprintf(why, sizeof why,
                     "it is over %" PRIu64 " bytes, the max-size of subscription \"%s\"",
                     p->sizes.allowed, p->sizes.strictest);
            return refuse_record(p, why);
        }
        if (size > p->sizes.useful)
            p->skipped = framing_shorten(&input->buffer, input->format);
    } else if (p->skipped > 0) {
        p->skipped += framing_shorten(&input->buffer, input->format);
    }
    return p->skipped > EVENT_MAX ? refuse_record(p, "it is over 1G") : EXIT_SUCCESS;
}

static const struct sender_calls calls = {publish_batch, is_aborted, hint_and_exit_code_for_topic,
                                          "no channel takes a message over 1G", limit_record};

static void print_totals(const struct publisher *p)
{
    if (as_json) {
        json_t *totals = must(json_object());

        put_count(totals, "published", p->published);
        put_count(totals, "delivered", p->delivered);
        put_count(totals, "dropped", p->dropped);
        put_count(totals, "disconnected", p->disconnected);
        put_count(totals, "pending", p->pending);
        print_json(stdout, totals);
        return;
    }
    report("%" PRIu64 " published: %" PRIu64 " delivered, %" PRIu64 " dropped, %" PRIu64
           " disconnected",
           p->published, p->delivered, p->dropped, p->disconnected);
    if (p->pending > 0)
        report("event %" PRIu64 " did not reach %" PRIu64 " subscription%s; any others have it",
               p->published + 1, p->pending, plural(p->pending));
}

static int complete_topic(void *topic)
{
    return shmq_topic_complete(topic, NULL);
}

int publish_action(char **operands)
{
    struct publisher p = {.name = operands[0]};
    struct sender sender = {&calls, p.name, operands + 1, .file = file, .timeout_ns = SHMQ_FOREVER};
    int status = sender_open_input(&sender);

    if (status == EXIT_SUCCESS)
        status = open_topic(p.name, &p.topic);
    if (status != EXIT_SUCCESS)
        return status;
    sender.writer = &p;
    sender.max_size = EVENT_MAX;
    status = sender_run(&sender);
    if (status == EXIT_SUCCESS && complete)
        status = exit_code_for_topic(retry_while_busy(complete_topic, p.topic, timeout_ns), p.name);
    print_totals(&p);
    shmq_topic_close(p.topic);
    return status;
}

const struct verb_option publish_options[] = {
    {"file", "FILE", "publish the whole of FILE as one event; - is stdin", set_only_file,
     .target = &file},
    {"timeout", "TIME", "give up, with exit code 3, when an event has waited this long for room",
     set_time, .target = &timeout_ns},
    {"complete", NULL, "complete the topic afterwards, if everything was published", set_flag,
     .target = &complete},
    {"json", NULL, "print the totals on stdout, as JSON", set_flag, .target = &as_json},
    {0},
};
