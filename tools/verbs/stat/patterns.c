/* shmq-stat for what is not a channel: finding it, and showing topics and limiters as text. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/messages.h"
#include "verbs/stat/stat.h"

int add_pattern(struct survey *survey, enum kind kind, const char *name, bool even_if_missing)
{
    struct pattern found = {.kind = kind};

    found.rc = kind == KIND_TOPIC    ? shmq_topic_stat(name, 0, &found.topic)
               : kind == KIND_STREAM ? shmq_stream_stat(name, 0, &found.stream)
                                     : shmq_limiter_stat(name, 0, &found.limiter);
    if (found.rc == SHMQ_EINVAL || (found.rc == SHMQ_ENOENT && !even_if_missing))
        return found.rc;
    /* The status is our own copy. These names go into labels and into commands to be typed. */
    for (size_t i = 0; found.stream != NULL && i < found.stream->subscription_count; i++)
        mask_damaged_name((char *)found.stream->subscriptions[i].name);
    found.name = must(strdup(name));
    if (found.rc != SHMQ_OK)
        found.error = must(strdup(shmq_last_error()));
    survey->patterns =
        must(reallocarray(survey->patterns, survey->pattern_count + 1, sizeof found));
    survey->patterns[survey->pattern_count++] = found;
    return SHMQ_OK;
}

void free_patterns(struct survey *survey)
{
    for (size_t i = 0; i < survey->pattern_count; i++) {
        free(survey->patterns[i].name);
        free(survey->patterns[i].error);
        shmq_topic_status_free(survey->patterns[i].topic);
        shmq_limiter_status_free(survey->patterns[i].limiter);
        shmq_stream_status_free(survey->patterns[i].stream);
    }
    free(survey->patterns);
}

const char *policy_name(shmq_slow_policy policy)
{
    return policy == SHMQ_SLOW_BLOCK ? "block" : policy == SHMQ_SLOW_DROP ? "drop" : "disconnect";
}

const char *lifetime_name(shmq_lifetime lifetime)
{
    return lifetime == SHMQ_DURABLE ? "durable" : lifetime == SHMQ_TIED ? "tied" : "temporary";
}

const char *subscription_state_name(const shmq_subscription_info *s)
{
    return s->crashed ? "crashed" : s->connected ? "active" : "disconnected";
}

static struct short_text limit_text(const shmq_limiter_config *c)
{
    struct short_text out;

    if (c->slots != 0)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " slot%s", c->slots, plural(c->slots));
    else
        snprintf(out.text, sizeof out.text, "%.4g/s, burst %" PRIu64, c->rate, c->burst);
    return out;
}

static void print_row(const struct pattern *p)
{
    const shmq_topic_status *t = p->topic;
    const shmq_limiter_status *l = p->limiter;

    if (t != NULL)
        printf("%-8s %13zu %10" PRIu64 " %8" PRIu64 " %12" PRIu64 "\n", state_name(t->state),
               t->subscription_count, t->published, t->dropped, t->disconnected);
    else if (l != NULL)
        printf("%-20s %6s %9" PRIu64 " %7" PRIu64 " %7" PRIu64 "\n", limit_text(l->config).text,
               l->config->slots != 0 ? number_text(l->in_use).text : "-", l->available, l->waiting,
               l->crashes);
    else if (p->stream != NULL)
        print_stream_row(p);
    else
        printf("(%s)\n", shmq_strerror(p->rc));
}

void print_pattern_list(const struct survey *survey)
{
    static const char *const headings[KINDS][2] = {
        [KIND_TOPIC] = {"TOPIC", "STATE    SUBSCRIPTIONS  PUBLISHED  DROPPED DISCONNECTED"},
        [KIND_LIMITER] = {"LIMITER", "LIMIT                IN USE AVAILABLE WAITING CRASHES"},
        [KIND_STREAM] = {"STREAM", "STATE          SENT     KEPT      LAG  OLDEST WRITERS "
                                   "SUBSCRIPTIONS  PROBLEMS"},
    };
    int width = (int)strlen("LIMITER");

    for (size_t i = 0; i < survey->pattern_count; i++)
        width = MAX(width, (int)strlen(survey->patterns[i].name));
    for (size_t i = 0; i < survey->pattern_count; i++) {
        const struct pattern *p = &survey->patterns[i];

        if (i == 0 || p->kind != p[-1].kind)
            printf("%-*s  %s\n", width, headings[p->kind][0], headings[p->kind][1]);
        printf("%-*s  ", width, p->name);
        print_row(p);
    }
}

static void print_subscription(const shmq_subscription_info *s)
{
    shmq_status *channel;
    int rc = shmq_stat(s->channel, 0, &channel);

    printf("  %-10s %-9s %7s %-12s %8" PRIu64 " ", policy_name(s->slow), lifetime_name(s->lifetime),
           s->pid != 0 ? number_text((uint64_t)s->pid).text : "-", subscription_state_name(s),
           s->dropped);
    printf("%8s %7s  ", rc == SHMQ_OK ? number_text(channel->queued).text : "-",
           rc == SHMQ_OK ? number_text(count_alive(channel, SHMQ_ROLE_READER)).text : "-");
    print_escaped(s->channel, strlen(s->channel), 0);
    if (rc != SHMQ_OK) {
        printf(" (%s)\n", shmq_strerror(rc));
        return;
    }
    puts(count_blocked_writers(channel) > 0 ? " (holds a publisher up)" : "");
    shmq_status_free(channel);
}

static void print_topic(const char *name, const shmq_topic_status *t)
{
    printf("%s: topic, %s%s", name, state_name(t->state), t->error[0] != '\0' ? ": " : "");
    print_escaped(t->error, strlen(t->error), 0);
    printf("\n  totals    published %" PRIu64 ", dropped %" PRIu64 ", disconnected %" PRIu64
           ", crashes %" PRIu64 "\n",
           t->published, t->dropped, t->disconnected, t->crashes);
    printf("  settings  max-subscriptions %" PRIu32 ", mode %04" PRIo32 "%s\n",
           t->config->max_subscriptions, t->config->mode, t->config->flags ? ", containers" : "");
    if (t->subscription_count == 0)
        puts("\nNothing is subscribed.");
    else
        printf("\nSubscriptions:\n  %-10s %-9s %7s %-12s %8s %8s %7s  CHANNEL\n", "WHEN SLOW",
               "LIFETIME", "PID", "STATE", "DROPPED", "QUEUED", "READERS");
    for (size_t i = 0; i < t->subscription_count; i++)
        print_subscription(&t->subscriptions[i]);
    if (t->state == SHMQ_STATE_DRAINING)
        printf("\nSome channels are yet to be completed: \"shmq-topic complete %s\" does it.\n",
               name);
}

static void print_limiter(const char *name, const shmq_limiter_status *l)
{
    const shmq_limiter_config *c = l->config;

    printf("%s: limiter, %s\n", name, limit_text(c).text);
    if (c->slots != 0)
        printf("  in use    %" PRIu64 "\n", l->in_use);
    if (l->orphaned > 0)
        printf("  orphaned  %" PRIu64 " of those, which the next acquire takes back\n",
               l->orphaned);
    printf("  available %" PRIu64 "\n  waiting   %" PRIu64 "\n  totals    acquired %" PRIu64
           ", crashes %" PRIu64 "\n",
           l->available, l->waiting, l->acquired, l->crashes);
    printf("  settings  max-participants %" PRIu32 ", mode %04" PRIo32 "%s\n", c->max_participants,
           c->mode, c->flags ? ", containers" : "");
    if (l->participant_count == 0)
        puts("\nNo process is attached.");
    else
        printf("\nParticipants:\n  %7s  %-16s %-8s %7s %7s %7s %7s\n", "PID", "COMMAND", "STATE",
               "HOLDING", "FOR", "WANTS", "FOR");
    for (size_t i = 0; i < l->participant_count; i++) {
        const shmq_limiter_participant *p = &l->participants[i];

        printf("  %7d  ", p->pid);
        print_escaped(p->command, strlen(p->command), 16);
        printf(" %-8s %7" PRIu64 " %7s %7" PRIu64 " %7s\n", p->alive ? "alive" : "crashed",
               p->holding, p->holding > 0 ? time_text(p->held_ns).text : "-", p->wanted,
               p->wanted > 0 ? time_text(p->waited_ns).text : "-");
    }
}

void print_pattern_detail(const struct pattern *pattern)
{
    if (pattern->topic != NULL)
        print_topic(pattern->name, pattern->topic);
    else if (pattern->stream != NULL)
        print_stream_detail(pattern);
    else
        print_limiter(pattern->name, pattern->limiter);
}
