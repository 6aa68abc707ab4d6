/* shmq-stat --prometheus. Labels hold only plain names and fixed words: none needs escaping. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "verbs/stat/stat.h"

struct sample {
    const char *metric; /* a counter if it ends with _total, else a gauge */
    const char *help;   /* NULL for more of the metric before */
    const char *labels;
    double value;
};

/* Set *out to the sample with this index, or be false if it is past the last. */
#define PICK(samples, index, out)                                                                  \
    ((index) < sizeof(samples) / sizeof(samples)[0] && (*(out) = (samples)[index], true))

static uint64_t count_troubled(const shmq_status *s)
{
    uint64_t count = 0;

    for (size_t i = 0; i < s->participant_count; i++)
        count += s->participants[i].trouble[0] != '\0';
    return count;
}

static bool channel_sample(const shmq_status *s, size_t index, struct sample *out)
{
    const struct sample samples[] = {
        {"state", "1 for the state that the channel is in.", ",state=\"open\"",
         s->state == SHMQ_STATE_OPEN},
        {"state", NULL, ",state=\"draining\"", s->state == SHMQ_STATE_DRAINING},
        {"state", NULL, ",state=\"done\"", s->state == SHMQ_STATE_DONE},
        {"state", NULL, ",state=\"failed\"", s->state == SHMQ_STATE_FAILED},
        {"temporary", "1 if a program made the channel for its own use.", "", s->temporary},
        {"capacity_messages", "How many messages may be queued.", "", s->config->capacity},
        {"queued_messages", "Messages waiting for a reader.", "", s->queued},
        {"delayed_messages", "Queued messages that are not yet due.", "", s->delayed},
        {"delayed_held_messages", "Messages that were sent with a delay, until they are settled.",
         "", s->delayed_held},
        {"max_delayed_messages", "How many of those it can hold.", "", s->config->max_delayed},
        {"leased_messages", "Messages delivered and not yet settled.", "", s->leased},
        {"reserved_messages", "Messages that writers are still filling.", "", s->reserved},
        {"dead_messages", "Dead letters.", "", s->dead},
        {"orphaned_messages", "Messages that crashed processes hold.", "", s->orphaned},
        {"damaged_slots", "Slots whose contents make no sense.", "", s->damaged},
        {"oldest_queued_seconds", "How long the oldest queued message has waited.", "",
         s->oldest_queued_ns / 1e9},
        {"oldest_lease_seconds", "How long the oldest lease has been held.", "",
         s->oldest_lease_ns / 1e9},
        {"memory_bytes", "The budget for payloads.", "", s->config->memory},
        {"memory_used_bytes", "The part of that budget in use.", "", s->memory_used},
        {"memory_wanted_bytes", "The size of the send that is first in line for memory.", "",
         s->memory_wanted},
        {"forwards_remembered", "Inputs whose results came here, and that may come again.", "",
         s->forwards_remembered},
        {"forwards_most", "How many of those it can remember.", "", s->forwards_most},
        {"participants", "Live writers and readers.", ",role=\"writer\"",
         count_alive(s, SHMQ_ROLE_WRITER)},
        {"participants", NULL, ",role=\"reader\"", count_alive(s, SHMQ_ROLE_READER)},
        {"crashed_participants", "Crashed participants not yet recovered.", "", count_crashed(s)},
        {"troubled_participants", "Participants that say that they cannot work.", "",
         count_troubled(s)},
        {"blocked_writers", "Writers waiting to send.", "", count_blocked_writers(s)},
        {"sent_total", "Messages sent.", "", s->sent},
        {"acked_total", "Messages acked.", "", s->acked},
        {"redelivered_total", "Deliveries after a message's first.", "", s->redelivered},
        {"expired_total", "Leases that ran out.", "", s->expired},
        {"dropped_total", "Messages dropped because the channel was full.", "", s->dropped},
        {"drained_total", "Messages freed by a drain.", "", s->drained},
        {"outlived_total", "Messages whose time to live passed.", "", s->outlived},
        {"crashes_total", "Participants that died while attached.", "", s->crashes},
    };

    return PICK(samples, index, out);
}

static bool topic_sample(const shmq_topic_status *t, size_t index, struct sample *out)
{
    const struct sample samples[] = {
        {"topic_subscriptions", "Subscriptions.", "", t->subscription_count},
        {"topic_published_total", "Events published.", "", t->published},
        {"topic_dropped_total", "Events left out of a subscription.", "", t->dropped},
        {"topic_disconnected_total", "Subscriptions that publishers ended.", "", t->disconnected},
        {"topic_crashes_total", "Subscriptions whose process died.", "", t->crashes},
    };

    return PICK(samples, index, out);
}

static bool limiter_sample(const shmq_limiter_status *l, size_t index, struct sample *out)
{
    const struct sample samples[] = {
        {"limiter_in_use", "Slots held.", "", l->in_use},
        {"limiter_available", "Free slots, or whole tokens.", "", l->available},
        {"limiter_waiting", "Requests waiting for their turn.", "", l->waiting},
        {"limiter_acquired_total", "Slots or tokens granted.", "", l->acquired},
        {"limiter_crashes_total", "Participants that died while attached.", "", l->crashes},
    };

    return PICK(samples, index, out);
}

static bool stream_sample(const shmq_stream_status *s, size_t index, struct sample *out)
{
    const struct sample samples[] = {
        {"stream_state", "1 for the state that the stream is in.", ",state=\"open\"",
         s->state == SHMQ_STATE_OPEN},
        {"stream_state", NULL, ",state=\"draining\"", s->state == SHMQ_STATE_DRAINING},
        {"stream_state", NULL, ",state=\"done\"", s->state == SHMQ_STATE_DONE},
        {"stream_state", NULL, ",state=\"failed\"", s->state == SHMQ_STATE_FAILED},
        {"stream_capacity_messages", "How many messages may be kept.", "", s->config->capacity},
        {"stream_kept_messages", "Messages that can still be read.", "",
         s->sent + 1 - s->oldest_id},
        {"stream_memory_bytes", "The log's size.", "", s->config->memory},
        {"stream_memory_held_bytes", "The part of it that blocking subscriptions have yet to ack.",
         "", s->memory_held},
        {"stream_subscriptions", "Subscriptions, with temporary ones.", "", s->subscription_count},
        {"stream_participants", "Live writers and readers.", ",role=\"writer\"",
         count_stream_participants(s, SHMQ_ROLE_WRITER, ANY_WAITING)},
        {"stream_participants", NULL, ",role=\"reader\"",
         count_stream_participants(s, SHMQ_ROLE_READER, ANY_WAITING)},
        {"stream_blocked_writers", "Writers that a subscription holds back.", "",
         count_held_back(s)},
        {"stream_sent_total", "Messages sent.", "", s->sent},
        {"stream_crashes_total", "Participants that died while attached.", "", s->crashes},
    };

    return PICK(samples, index, out);
}

static bool subscription_sample(const shmq_stream_subscription_info *s, size_t index,
                                struct sample *out)
{
    const struct sample samples[] = {
        {"stream_lag_messages", "Messages that the subscription has yet to ack.", "", s->lag},
        {"stream_lag_bytes", "The memory that those take.", "", s->lag_bytes},
        {"stream_lag_seconds", "The age of the oldest of those.", "", s->lag_ns / 1e9},
        {"stream_deliveries", "How often the first of those has been delivered.", "",
         s->deliveries},
        {"stream_has_reader", "1 if the subscription has a live reader.", "", has_reader(s)},
        {"stream_holds_back", "1 if writers must wait for the subscription.", "", s->holds_back},
        {"stream_missed_total", "Messages that its readers were told they missed.", "", s->missed},
    };

    return PICK(samples, index, out);
}

static bool pattern_sample(const struct pattern *p, size_t index, struct sample *out)
{
    if (p->topic != NULL)
        return topic_sample(p->topic, index, out);
    if (p->limiter != NULL)
        return limiter_sample(p->limiter, index, out);
    if (p->kind == KIND_STREAM && index == 0) {
        *out = (struct sample){"stream_up", "1 if the stream could be read.", "", p->rc == SHMQ_OK};
        return true;
    }
    return p->stream != NULL && stream_sample(p->stream, index - 1, out);
}

static void print_sample(const struct sample *sample, const char *kind, const char *name,
                         bool first)
{
    if (first && sample->help != NULL)
        printf("# HELP shmq_%s %s\n# TYPE shmq_%s %s\n", sample->metric, sample->help,
               sample->metric, strstr(sample->metric, "_total") != NULL ? "counter" : "gauge");
    printf("shmq_%s{%s=\"%s\"%s} %.15g\n", sample->metric, kind, name, sample->labels,
           sample->value);
}

/* The format wants each metric's lines together. Returns whether there were any. */
static bool print_for_all(const struct survey *survey, size_t index)
{
    bool first = true;

    for (size_t i = 0; i < survey->count; i++) {
        const struct channel *channel = &survey->channels[i];
        struct sample sample;

        if (channel->status != NULL && channel_sample(channel->status, index, &sample)) {
            print_sample(&sample, "channel", channel->name, first);
            first = false;
        }
    }
    return !first;
}

static void print_producers(const struct survey *survey)
{
    bool first = true;

    for (size_t at = 0; at < survey->count; at++) {
        const struct channel *c = &survey->channels[at];

        for (size_t i = 0; c->status != NULL && i < c->status->producer_count; i++) {
            const shmq_producer_info *p = &c->status->producers[i];
            char labels[sizeof p->name + 16];
            struct sample sample = {"producer_sent_total", "Messages admitted under this name.",
                                    labels, p->sequence};

            if (!is_plain_name(p->name))
                continue;
            snprintf(labels, sizeof labels, ",producer=\"%s\"", p->name);
            print_sample(&sample, "channel", c->name, first);
            first = false;
        }
    }
}

static bool print_for_patterns(const struct survey *survey, enum kind kind, size_t index)
{
    bool first = true;

    for (size_t i = 0; i < survey->pattern_count; i++) {
        const struct pattern *p = &survey->patterns[i];
        struct sample sample;

        if (p->kind == kind && pattern_sample(p, index, &sample)) {
            print_sample(&sample, kind_name(kind), p->name, first);
            first = false;
        }
    }
    return !first;
}

/* A temporary subscription has no name to be told apart by, and so no metrics of its own. */
static bool print_for_subscriptions(const struct survey *survey, size_t index)
{
    bool first = true;

    for (size_t i = 0; i < survey->pattern_count; i++) {
        const struct pattern *p = &survey->patterns[i];

        for (size_t j = 0; p->stream != NULL && j < p->stream->subscription_count; j++) {
            const shmq_stream_subscription_info *s = &p->stream->subscriptions[j];
            char labels[sizeof s->name + 64];
            struct sample sample;

            if (!is_plain_name(s->name) || !subscription_sample(s, index, &sample))
                continue;
            snprintf(labels, sizeof labels, ",subscription=\"%s\",slow=\"%s\"", s->name,
                     stream_policy_name(s->slow));
            sample.labels = labels;
            print_sample(&sample, "stream", p->name, first);
            first = false;
        }
    }
    return !first;
}

void print_prometheus(const struct survey *survey)
{
    printf("# HELP shmq_collected_timestamp_seconds When these metrics were collected.\n"
           "# TYPE shmq_collected_timestamp_seconds gauge\n"
           "shmq_collected_timestamp_seconds %lld\n",
           (long long)time(NULL));
    for (size_t i = 0; i < survey->count; i++) {
        const struct channel *channel = &survey->channels[i];
        struct sample up = {"up", "1 if the channel could be read.", "", channel->status != NULL};

        print_sample(&up, "channel", channel->name, i == 0);
    }
    for (size_t index = 0; print_for_all(survey, index);)
        index++;
    print_producers(survey);
    print_latency_metrics(survey);
    for (enum kind kind = KIND_TOPIC; kind < KINDS; kind++)
        for (size_t index = 0; print_for_patterns(survey, kind, index);)
            index++;
    for (size_t index = 0; print_for_subscriptions(survey, index);)
        index++;
}
