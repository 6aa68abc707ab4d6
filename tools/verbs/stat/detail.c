/* shmq-stat NAME: all about one channel, ending with what is wrong and what to type next. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "common/settings.h"
#include "verbs/stat/stat.h"

void print_escaped(const void *data, size_t size, int width)
{
    char *text = escaped(data, size);

    printf("%-*s", width, text);
    free(text);
}

static void print_counts(const shmq_status *s)
{
    printf("  queued    %" PRIu64 " of %" PRIu64, s->queued, s->config->capacity);
    if (s->queued > 0)
        printf(", the oldest for %s", time_text(s->oldest_queued_ns).text);
    if (s->delayed > 0)
        printf(", %" PRIu64 " not yet due", s->delayed);
    if (s->delayed_held > 0)
        printf("\n  delayed   %" PRIu64 " of %" PRIu32 ", which take none of that capacity",
               s->delayed_held, s->config->max_delayed);
    printf("\n  leased    %" PRIu64, s->leased);
    if (s->leased > 0)
        printf(", the oldest for %s", time_text(s->oldest_lease_ns).text);
    printf("\n  reserved  %" PRIu64 "\n", s->reserved);
    if (s->orphaned > 0)
        printf("  orphaned  %" PRIu64 " of those, held by crashed processes\n", s->orphaned);
    printf("  dead      %" PRIu64 "\n", s->dead);
    printf("  memory    %s of %s for large payloads; the segment takes %s\n",
           size_text(s->memory_used).text, size_text(s->config->memory).text,
           size_text(s->segment_bytes).text);
    if (s->forwards_remembered > 0)
        printf("  forwards  %" PRIu64 " of %" PRIu64 " inputs are remembered, until their acks\n",
               s->forwards_remembered, s->forwards_most);
    printf("  totals    sent %" PRIu64 ", acked %" PRIu64 ", dropped %" PRIu64 ", drained %" PRIu64
           ", past their ttl %" PRIu64 "\n            redelivered %" PRIu64
           ", leases expired %" PRIu64 ", crashes %" PRIu64 "\n",
           s->sent, s->acked, s->dropped, s->drained, s->outlived, s->redelivered, s->expired,
           s->crashes);
    print_latency("  in queue  ", &s->queue_time);
    print_latency("  to ack    ", &s->ack_time);
}

static void print_settings(const shmq_status *s)
{
    const shmq_config *c = s->config;

    printf("  settings  max-size %s, full %s, max-deliveries %" PRIu32
           ", lease %s, mode %04" PRIo32,
           size_text(c->max_size).text, full_mode_name(c->full_mode), c->max_deliveries,
           c->lease_ns > 0 ? time_text(c->lease_ns).text : "none", c->mode);
    printf("%s%s%s\n", c->flags & SHMQ_SINGLE_WRITER ? ", single-writer" : "",
           c->flags & SHMQ_SINGLE_READER ? ", single-reader" : "",
           c->flags & SHMQ_CONTAINERS ? ", containers" : "");
    if (c->retry_delay_max_ns > c->retry_delay_ns)
        printf("  retries   after %s, doubling up to %s\n", time_text(c->retry_delay_ns).text,
               time_text(c->retry_delay_max_ns).text);
    else if (c->retry_delay_ns > 0)
        printf("  retries   after %s\n", time_text(c->retry_delay_ns).text);
    if (c->writers > 0)
        printf("  writers   %" PRIu64 " of %" PRIu32 " have finished\n", s->writers_finished,
               c->writers);
}

static void print_identity(const shmq_participant *p)
{
    printf("  %7d  ", p->pid);
    print_escaped(p->command, strlen(p->command), 16);
    printf(" %-7s ", role_name(p->role));
}

void print_participants(const shmq_participant *participants, size_t count, uint32_t flags)
{
    if (count == 0) {
        printf("\nNo process is attached.\n");
        return;
    }
    printf("\nParticipants:\n  %7s  %-16s %-7s %-8s %7s %7s %8s  %s\n", "PID", "COMMAND", "ROLE",
           "STATE", "HOLDING", "FOR", "ATTACHED", "WAITS FOR");
    for (size_t i = 0; i < count; i++) {
        const shmq_participant *p = &participants[i];
        const char *living = is_stopped(flags, p) ? "stopped" : "alive";

        print_identity(p);
        printf("%-8s %7" PRIu64 " %7s %8s  %s\n", p->alive ? living : "crashed", p->holding,
               p->holding > 0 ? time_text(p->oldest_held_ns).text : "-", time_text(p->age_ns).text,
               p->alive && p->waiting != SHMQ_WAITING_NOT ? waiting_name(p->waiting) : "-");
    }
}

static void print_recent_crashes(const shmq_status *s)
{
    if (s->crash_count > 0)
        printf("\nLatest crashes:\n  %7s  %-16s %-7s %7s  %s\n", "PID", "COMMAND", "ROLE", "HELD",
               "RECOVERED");
    for (size_t i = 0; i < s->crash_count; i++) {
        const shmq_participant *p = &s->recent_crashes[i];

        print_identity(p);
        printf("%7" PRIu64 "  %s ago\n", p->holding, time_text(p->age_ns).text);
    }
}

static void print_producers(const shmq_status *s)
{
    if (s->producer_count > 0)
        printf("\nProducers:\n  %7s  %12s  %s\n", "PID", "ADMITTED", "NAME");
    for (size_t i = 0; i < s->producer_count; i++) {
        const shmq_producer_info *p = &s->producers[i];

        printf("  %7s  %12" PRIu64 "  ", p->pid != 0 ? number_text((uint64_t)p->pid).text : "-",
               p->sequence);
        print_escaped(p->name, strlen(p->name), 0);
        printf("\n");
    }
}

/* The columns for these are shown only where some message has a use for them. */
static bool any_is_scheduled(const shmq_status *s)
{
    for (size_t i = 0; i < s->message_count; i++)
        if (s->messages[i].priority > 0 || s->messages[i].delay_ns > 0 ||
            s->messages[i].ttl_ns != 0)
            return true;
    return false;
}

static void print_schedule(const shmq_message_info *m)
{
    const char *no_ttl = m->ttl_ns < 0 ? "passed" : "-";

    printf("%8" PRIu32 " %7s %7s  ", m->priority,
           m->delay_ns > 0 ? time_text(m->delay_ns).text : "-",
           m->ttl_ns > 0 ? time_text(m->ttl_ns).text : no_ttl);
}

static void print_message(const shmq_message_info *m, bool with_schedule)
{
    const char *reason = m->note;

    if (reason[0] == '\0')
        reason = m->holder_crashed ? "holder crashed" : m->sender_crashed ? "sender crashed" : "-";
    printf("  %8s  %-8s %7s %10" PRIu32 " %7s %6s  ", m->id != 0 ? number_text(m->id).text : "-",
           message_state_name(m->state),
           m->owner_pid != 0 ? number_text((uint64_t)m->owner_pid).text : "-", m->deliveries,
           time_text(m->age_ns).text, size_text(m->size).text);
    if (with_schedule)
        print_schedule(m);
    print_escaped(reason, strlen(reason), 20);
    printf("  ");
    print_escaped(m->preview, m->preview_size, 0);
    puts(m->preview_size > 0 && m->preview_size < m->size ? "..." : "");
}

static void print_messages(const shmq_status *s)
{
    bool with_schedule = any_is_scheduled(s);

    if (s->message_count == 0)
        printf("\nIt holds no messages.\n");
    else
        printf("\nMessages:\n  %8s  %-8s %7s %10s %7s %6s  %s%-20s  %s\n", "ID", "STATE", "OWNER",
               "DELIVERIES", "AGE", "SIZE", with_schedule ? "PRIORITY  DUE IN     TTL  " : "",
               "REASON", "PREVIEW");
    for (size_t i = 0; i < s->message_count && !ferror(stdout); i++)
        print_message(&s->messages[i], with_schedule);
}

void print_detail(const struct channel *channel, bool with_messages)
{
    const shmq_status *s = channel->status;

    printf("%s: %s\n", channel->name, channel_state_name(channel));
    print_counts(s);
    print_settings(s);
    print_participants(s->participants, s->participant_count, s->config->flags);
    print_recent_crashes(s);
    print_producers(s);
    if (with_messages)
        print_messages(s);
    print_problems(find_problems(channel));
}
