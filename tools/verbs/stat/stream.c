/* shmq-stat for streams: the facts and words that every view uses, and the list and the detail. */
#include <inttypes.h>
#include <stdio.h>

#include "common/messages.h"
#include "verbs/stat/stat.h"

uint64_t count_stream_participants(const shmq_stream_status *status, shmq_role role, int waiting)
{
    uint64_t count = 0;

    for (size_t i = 0; i < status->participant_count; i++) {
        const shmq_participant *p = &status->participants[i];

        count +=
            p->alive && p->role == role && (waiting == ANY_WAITING || waiting == (int)p->waiting);
    }
    return count;
}

uint64_t count_held_back(const shmq_stream_status *status)
{
    return count_stream_participants(status, SHMQ_ROLE_WRITER, SHMQ_WAITING_MEMORY);
}

shmq_stream_subscription_info slowest_subscription(const shmq_stream_status *status)
{
    shmq_stream_subscription_info slowest = {.position = status->sent + 1};

    for (size_t i = 0; i < status->subscription_count; i++) {
        const shmq_stream_subscription_info *s = &status->subscriptions[i];

        if (s->slow == SHMQ_STREAM_BLOCK && s->lag > slowest.lag)
            slowest = *s;
    }
    return slowest;
}

bool has_reader(const shmq_stream_subscription_info *s)
{
    return s->pid != 0 && !s->crashed;
}

bool is_reader_stopped(const shmq_stream_status *status, const shmq_stream_subscription_info *s)
{
    shmq_participant reader = {.pid = s->pid, .alive = has_reader(s)};

    return is_stopped(status->config->flags, &reader);
}

const char *stream_policy_name(shmq_stream_slow slow)
{
    return slow == SHMQ_STREAM_BLOCK ? "block" : slow == SHMQ_STREAM_SKIP ? "skip" : "latest";
}

const char *reader_state_name(const shmq_stream_status *status,
                              const shmq_stream_subscription_info *s)
{
    if (s->pid == 0)
        return "none";
    return s->crashed ? "crashed" : is_reader_stopped(status, s) ? "stopped" : "alive";
}

void print_stream_row(const struct pattern *stream)
{
    const shmq_stream_status *s = stream->stream;
    shmq_stream_subscription_info slowest = slowest_subscription(s);

    printf("%-8s %10" PRIu64 " %8" PRIu64 " %8" PRIu64 " %7s %7" PRIu64 " %13zu  ",
           state_name(s->state), s->sent, s->sent + 1 - s->oldest_id, slowest.lag,
           slowest.lag > 0 ? time_text(slowest.lag_ns).text : "-",
           count_stream_participants(s, SHMQ_ROLE_WRITER, ANY_WAITING), s->subscription_count);
    print_problem_kinds(find_stream_problems(stream));
}

static void print_counts(const shmq_stream_status *s)
{
    const shmq_stream_config *c = s->config;

    printf("  kept      %" PRIu64 " of %" PRIu64, s->sent + 1 - s->oldest_id, c->capacity);
    if (s->oldest_id <= s->sent)
        printf(": ids %" PRIu64 " to %" PRIu64 ", sent %s to %s ago", s->oldest_id, s->sent,
               time_text(s->oldest_ns).text, time_text(s->newest_ns).text);
    printf("\n  memory    %s of %s, %s of it yet to be acked; the segment takes %s\n",
           size_text(s->memory_used).text, size_text(c->memory).text,
           size_text(s->memory_held).text, size_text(s->segment_bytes).text);
    printf("  totals    sent %" PRIu64 ", crashes %" PRIu64 "\n", s->sent, s->crashes);
    printf("  settings  max-size %s, mode %04" PRIo32 "%s%s\n", size_text(c->max_size).text,
           c->mode, c->flags & SHMQ_SINGLE_WRITER ? ", single-writer" : "",
           c->flags & SHMQ_CONTAINERS ? ", containers" : "");
}

static void print_subscriptions(const shmq_stream_status *status)
{
    if (status->subscription_count == 0)
        puts("\nNothing is subscribed.");
    else
        printf("\nSubscriptions:\n  %-6s %10s %8s %7s %7s %8s %7s %-7s  NAME\n", "SLOW", "POSITION",
               "LAG", "FOR", "UNACKED", "MISSED", "PID", "READER");
    for (size_t i = 0; i < status->subscription_count; i++) {
        const shmq_stream_subscription_info *s = &status->subscriptions[i];

        printf("  %-6s %10" PRIu64 " %8" PRIu64 " %7s %7" PRIu64 " %8" PRIu64 " %7s %-7s  %s%s\n",
               stream_policy_name(s->slow), s->position, s->lag,
               s->lag > 0 ? time_text(s->lag_ns).text : "-", s->unacked, s->missed,
               s->pid != 0 ? number_text((uint64_t)s->pid).text : "-", reader_state_name(status, s),
               s->name[0] != '\0' ? s->name : "(temporary)",
               s->holds_back ? " (holds writers back)" : "");
    }
}

void print_stream_detail(const struct pattern *stream)
{
    const shmq_stream_status *s = stream->stream;

    printf("%s: stream, %s\n", stream->name, state_name(s->state));
    print_counts(s);
    print_subscriptions(s);
    print_participants(s->participants, s->participant_count, s->config->flags);
    print_problems(find_stream_problems(stream));
}
