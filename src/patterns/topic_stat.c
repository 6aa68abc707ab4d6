/* Describing a topic from a read-only mapping. */
#include "patterns/topic.h"

#include <bsd/string.h>
#include <stdlib.h>

struct report {
    shmq_topic_status status; /* first, so that freeing it frees all */
    shmq_topic_config config;
    shmq_subscription_info subscriptions[];
};

/* False if the entry is free, or changed hands meanwhile. */
static bool describe_entry(const shmq_topic *t, const struct entry *entry,
                           shmq_subscription_info *info)
{
    struct subscriber subscriber;
    uint64_t word = entry_read(entry, &subscriber);
    if (word_state(word) == ENTRY_FREE)
        return false;
    *info = (shmq_subscription_info){
        .connected = word_state(word) == ENTRY_ACTIVE,
        .crashed = subscriber_is_dead(t, &subscriber),
        .slow = word_policy(word),
        .lifetime = word_lifetime(word),
        .pid = subscriber.pid,
        .dropped = load_acquire(&entry->dropped),
    };
    strlcpy(info->channel, subscriber.channel, sizeof info->channel);
    return !info->crashed || load_acquire(&entry->word) == word;
}

static void describe(const shmq_topic *t, struct report *report)
{
    const struct topic_shared *shared = t->shared;
    shmq_topic_status *status = &report->status;
    enum topic_end end = topic_end(t, status->error);
    status->state = end == TOPIC_OPEN                    ? SHMQ_STATE_OPEN
                    : !load_acquire(&shared->end_spread) ? SHMQ_STATE_DRAINING
                    : end == TOPIC_COMPLETED             ? SHMQ_STATE_DONE
                                                         : SHMQ_STATE_FAILED;
    report->config = t->config;
    status->config = &report->config;
    status->subscriptions = report->subscriptions;
    status->published = load_relaxed(&shared->published);
    status->dropped = load_relaxed(&shared->dropped);
    status->disconnected = load_relaxed(&shared->disconnected);
    status->crashes = load_relaxed(&shared->crashes);
    FOR_EACH_ENTRY (entry, t) {
        shmq_subscription_info *info = &report->subscriptions[status->subscription_count];
        if (describe_entry(t, entry, info)) {
            status->subscription_count++;
            status->crashes += info->crashed && info->connected;
        }
    }
}

static int stat_topic(const char *name, shmq_topic_status **out)
{
    shmq_topic t;
    int rc = topic_map(name, SEGMENT_READ, &t);
    if (rc != SHMQ_OK)
        return rc;
    size_t bytes = t.config.max_subscriptions * sizeof(shmq_subscription_info);
    struct report *report = calloc(1, sizeof *report + bytes);
    if (report) {
        describe(&t, report);
        *out = &report->status;
    }
    segment_close(&t.segment);
    return report ? SHMQ_OK : error_from_errno("making a status");
}

int shmq_topic_stat(const char *name, unsigned flags, shmq_topic_status **out)
{
    int rc = object_check_stat_arguments(flags, out);
    if (rc == SHMQ_OK)
        rc = stat_topic(name, out);
    return error_context(rc, "inspect topic", name);
}

void shmq_topic_status_free(shmq_topic_status *status)
{
    free(status);
}
