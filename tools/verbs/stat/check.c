/* shmq-stat --check: silent while all is well, else a line for each breach and exit code 1. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "verbs/stat/stat.h"

static bool too_many(const char *name, uint64_t count, const char *what, const char *option,
                     uint64_t limit)
{
    if (count > limit)
        report("\"%s\" has %" PRIu64 " %s%s, over --%s %" PRIu64, name, count, what, plural(count),
               option, limit);
    return count > limit;
}

static bool too_old(const char *name, int64_t age_ns, const char *state, int64_t limit_ns)
{
    if (age_ns > limit_ns)
        report("\"%s\" has had a message %s for %s, over --max-age %s", name, state,
               time_text(age_ns).text, time_text(limit_ns).text);
    return age_ns > limit_ns;
}

static bool too_few_readers(const char *name, const shmq_participant *all, size_t count,
                            uint32_t flags, uint64_t least)
{
    uint64_t readers = 0;

    for (const shmq_participant *p = all; p < all + count; p++)
        readers += p->role == SHMQ_ROLE_READER && p->alive && !is_stopped(flags, p);
    if (readers < least)
        report("\"%s\" has %" PRIu64 " running reader%s, under --min-readers %" PRIu64, name,
               readers, plural(readers), least);
    return readers < least;
}

/* It frees the problems. A failure and damage are breaches in any case, and have been reported. */
static bool any_urgent(const char *name, struct problems found)
{
    bool is_any = false;

    for (const struct problem *p = found.items; p < found.items + found.count; p++) {
        if (p->urgent && strcmp(p->kind, "failed") != 0 && strcmp(p->kind, "damaged") != 0) {
            report("\"%s\": %s", name, p->text);
            is_any = true;
        }
    }
    free_problems(&found);
    return is_any;
}

static bool is_healthy(const struct channel *channel, const struct limits *limits)
{
    const shmq_status *s = channel->status;
    const char *name = channel->name;

    if (s == NULL) {
        report_unreadable(channel);
        return false;
    }
    if (s->state == SHMQ_STATE_FAILED)
        report("\"%s\" has failed: %s", name, s->error);
    if (s->damaged > 0)
        report("\"%s\" has %" PRIu64 " damaged slot%s", name, s->damaged, plural(s->damaged));

    bool breached = s->state == SHMQ_STATE_FAILED || s->damaged > 0;
    breached |= too_many(name, s->queued, "queued message", "max-queued", limits->queued);
    breached |= too_many(name, s->dead, "dead letter", "max-dead", limits->dead);
    breached |= too_old(name, s->oldest_queued_ns, "queued", limits->age_ns);
    breached |= too_old(name, s->oldest_lease_ns, "leased", limits->age_ns);
    if (s->state != SHMQ_STATE_DONE)
        breached |= too_few_readers(name, s->participants, s->participant_count, s->config->flags,
                                    limits->least_readers);
    breached |= limits->is_strict && any_urgent(name, find_problems(channel));
    if (breached)
        hint("\"shmq-stat %s\" says why, and what to do", name);
    return !breached;
}

static bool lags_too_far(const char *name, const shmq_stream_subscription_info *s,
                         const struct limits *limits)
{
    if (s->lag > limits->queued)
        report("%s of \"%s\" is %" PRIu64 " message%s behind, over --max-queued %" PRIu64,
               subscription_label(s).text, name, s->lag, plural(s->lag), limits->queued);
    if (s->lag_ns > limits->age_ns)
        report("%s of \"%s\" is %s behind, over --max-age %s", subscription_label(s).text, name,
               time_text(s->lag_ns).text, time_text(limits->age_ns).text);
    return s->lag > limits->queued || s->lag_ns > limits->age_ns;
}

/* The other policies asked to be left behind, so only blocking subscriptions have limits. */
static bool is_healthy_stream(const struct pattern *stream, const struct limits *limits)
{
    const shmq_stream_status *s = stream->stream;

    if (s == NULL) {
        report("%s", stream->error);
        return false;
    }

    bool breached = s->state == SHMQ_STATE_FAILED;
    if (breached)
        report("\"%s\" has failed: %s", stream->name, s->error);
    for (size_t i = 0; i < s->subscription_count; i++)
        if (s->subscriptions[i].slow == SHMQ_STREAM_BLOCK)
            breached |= lags_too_far(stream->name, &s->subscriptions[i], limits);
    if (s->state != SHMQ_STATE_DONE)
        breached |= too_few_readers(stream->name, s->participants, s->participant_count,
                                    s->config->flags, limits->least_readers);
    breached |= limits->is_strict && any_urgent(stream->name, find_stream_problems(stream));
    if (breached)
        hint("\"shmq-stat --kind stream %s\" says why, and what to do", stream->name);
    return !breached;
}

int check_survey(const struct survey *survey, const struct limits *limits)
{
    int status = EXIT_SUCCESS;

    for (size_t i = 0; i < survey->count; i++)
        if (!is_healthy(&survey->channels[i], limits))
            status = EXIT_FAILURE;
    for (size_t i = 0; i < survey->pattern_count; i++)
        if (!is_healthy_stream(&survey->patterns[i], limits))
            status = EXIT_FAILURE;
    return status;
}
