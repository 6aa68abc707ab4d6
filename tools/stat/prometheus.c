/* shmq-stat --prometheus. Labels hold only channel names and fixed words: none needs escaping. */
#include <stdio.h>
#include <string.h>

#include "stat/stat.h"

struct sample {
    const char *metric; /* a counter if it ends with _total, else a gauge */
    const char *help;   /* NULL for more of the metric before */
    const char *labels;
    double value;
};

/* Sets *out to the channel's sample with this index, or returns false if it is past the last. */
static bool sample_of(const shmq_status *s, size_t index, struct sample *out)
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

    if (index >= sizeof samples / sizeof samples[0])
        return false;
    *out = samples[index];
    return true;
}

static void print_sample(const struct sample *sample, const char *name, bool first)
{
    if (first && sample->help != NULL)
        printf("# HELP shmq_%s %s\n# TYPE shmq_%s %s\n", sample->metric, sample->help,
               sample->metric, strstr(sample->metric, "_total") != NULL ? "counter" : "gauge");
    printf("shmq_%s{channel=\"%s\"%s} %.15g\n", sample->metric, name, sample->labels,
           sample->value);
}

/* The format wants each metric's lines together. Returns whether there were any. */
static bool print_for_all(const struct survey *survey, size_t index)
{
    bool first = true;

    for (size_t i = 0; i < survey->count; i++) {
        const struct channel *channel = &survey->channels[i];
        struct sample sample;

        if (channel->status != NULL && sample_of(channel->status, index, &sample)) {
            print_sample(&sample, channel->name, first);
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

        print_sample(&up, channel->name, i == 0);
    }
    for (size_t index = 0; print_for_all(survey, index);)
        index++;
}
