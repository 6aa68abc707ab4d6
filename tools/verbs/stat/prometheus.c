/* shmq-stat --prometheus. Labels hold only objects' names and fixed words: none needs escaping. */
#include <stdio.h>
#include <string.h>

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

static bool channel_sample(const shmq_status *s, size_t index, struct sample *out)
{
    const struct sample samples[] = {
        {"state", "1 for the state that the channel is in.", ",state=\"open\"",
         s->state == SHMQ_STATE_OPEN},
        {"state", NULL, ",state=\"draining\"", s->state == SHMQ_STATE_DRAINING},
        {"state", NULL, ",state=\"done\"", s->state == SHMQ_STATE_DONE},
        {"state", NULL, ",state=\"failed\"", s->state == SHMQ_STATE_FAILED},
        {"capacity_messages", "How many messages may be queued.", "", s->config->capacity},
        {"queued_messages", "Messages waiting for a reader.", "", s->queued},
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
        {"participants", "Live writers and readers.", ",role=\"writer\"",
         count_alive(s, SHMQ_ROLE_WRITER)},
        {"participants", NULL, ",role=\"reader\"", count_alive(s, SHMQ_ROLE_READER)},
        {"crashed_participants", "Crashed participants not yet recovered.", "", count_crashed(s)},
        {"blocked_writers", "Writers waiting to send.", "", count_blocked_writers(s)},
        {"sent_total", "Messages sent.", "", s->sent},
        {"acked_total", "Messages acked.", "", s->acked},
        {"redelivered_total", "Deliveries after a message's first.", "", s->redelivered},
        {"expired_total", "Leases that ran out.", "", s->expired},
        {"dropped_total", "Messages dropped because the channel was full.", "", s->dropped},
        {"drained_total", "Messages freed by a drain.", "", s->drained},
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

static bool print_for_patterns(const struct survey *survey, enum kind kind, size_t index)
{
    bool first = true;

    for (size_t i = 0; i < survey->pattern_count; i++) {
        const struct pattern *p = &survey->patterns[i];
        struct sample sample;

        if (p->kind == kind && p->rc == SHMQ_OK &&
            (p->topic != NULL ? topic_sample(p->topic, index, &sample)
                              : limiter_sample(p->limiter, index, &sample))) {
            print_sample(&sample, kind == KIND_TOPIC ? "topic" : "limiter", p->name, first);
            first = false;
        }
    }
    return !first;
}

void print_prometheus(const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct channel *channel = &survey->channels[i];
        struct sample up = {"up", "1 if the channel could be read.", "", channel->status != NULL};

        print_sample(&up, "channel", channel->name, i == 0);
    }
    for (size_t index = 0; print_for_all(survey, index);)
        index++;
    for (enum kind kind = KIND_TOPIC; kind < KINDS; kind++)
        for (size_t index = 0; print_for_patterns(survey, kind, index);)
            index++;
}
