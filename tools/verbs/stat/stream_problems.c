/* Reads a stream's status as someone on call would: what is wrong, and what to type next. */
#include <inttypes.h>
#include <stdio.h>

#include "common/messages.h"
#include "verbs/stat/diagnosis.h"

/* One repeat is what any crash leaves. At this many deliveries, the message is the suspect. */
#define SUSPECT_DELIVERIES 3

struct subscription_label subscription_label(const shmq_stream_subscription_info *s)
{
    struct subscription_label out;

    if (s->name[0] != '\0')
        snprintf(out.text, sizeof out.text, "subscription \"%s\"", s->name);
    else
        snprintf(out.text, sizeof out.text, "the temporary subscription of pid %d", s->pid);
    return out;
}

static void step_to_read(struct problems *found, const char *name,
                         const shmq_stream_subscription_info *s)
{
    step(found, "reads it, if its own reader will not be started", "shmq-stream recv %s %s", name,
         s->name);
}

static void step_to_unsubscribe(struct problems *found, const char *name,
                                const shmq_stream_subscription_info *s)
{
    step(found, "gives it up, with what it has not read", "shmq-stream unsubscribe %s %s", name,
         s->name);
}

static void step_to_watch(struct problems *found, const char *name)
{
    step(found, "shows whether it is catching up", "shmq-stat --kind stream %s --watch", name);
}

static void look_at_writer(struct problems *found, const shmq_stream_status *status,
                           const shmq_participant *p)
{
    bool others_wait = count_stream_participants(status, SHMQ_ROLE_WRITER, SHMQ_WAITING_LOCK) > 0;

    if (!p->alive) {
        problem(found, "crashed", PASSING,
                "writer %d (%s) crashed; the next writer goes on after its last whole message",
                p->pid, p->command);
    } else if (is_stopped(status->config->flags, p)) {
        problem(found, "stopped", URGENT, "writer %d (%s) is stopped%s", p->pid, p->command,
                others_wait ? ", and other writers are waiting for their turn" : "");
        step(found, "lets it go on", "kill -CONT %d", p->pid);
        step(found, "ends it; what it had not committed is not sent", "kill -KILL %d", p->pid);
    } else if (p->holding > 0 && others_wait) {
        problem(found, "blocked", PASSING,
                "writer %d (%s) has a reservation, which other writers are waiting for", p->pid,
                p->command);
    }
}

static void look_at_reader(struct problems *found, const char *name,
                           const shmq_stream_status *status, const shmq_stream_subscription_info *s)
{
    bool durable = s->name[0] != '\0';
    bool waited_for = s->slow == SHMQ_STREAM_BLOCK && s->lag > 0;

    if (is_reader_stopped(status, s)) {
        problem(found, "stopped", s->slow == SHMQ_STREAM_BLOCK ? URGENT : PASSING,
                "reader %d of %s is stopped", s->pid, subscription_label(s).text);
        step(found, "lets it go on", "kill -CONT %d", s->pid);
        step(found, "ends it, so that another can take over", "kill -KILL %d", s->pid);
    } else if (durable && s->crashed) {
        problem(found, "crashed", URGENT,
                "reader %d of %s crashed; the next resumes at message %" PRIu64, s->pid,
                subscription_label(s).text, s->position);
        step_to_read(found, name, s);
    } else if (durable && s->pid == 0 && waited_for && !s->holds_back) {
        problem(found, "no-readers", URGENT,
                "%s has no reader, and is %" PRIu64 " message%s behind", subscription_label(s).text,
                s->lag, plural(s->lag));
        step_to_read(found, name, s);
        step_to_unsubscribe(found, name, s);
    } else if (has_reader(s) && waited_for && !s->holds_back && s->lag_ns > LONG_WAIT_NS) {
        problem(found, "behind", PASSING, "%s is behind: its oldest message has waited %s",
                subscription_label(s).text, time_text(s->lag_ns).text);
        step_to_watch(found, name);
    }
}

static void look_at_repeats(struct problems *found, const char *name,
                            const shmq_stream_subscription_info *s)
{
    if (s->deliveries < SUSPECT_DELIVERIES || s->name[0] == '\0')
        return;
    problem(found, "repeating", URGENT,
            "message %" PRIu64 " has been delivered to %s %s%" PRIu32
            " times with no ack; it may be killing its readers",
            s->position, subscription_label(s).text,
            s->deliveries >= SHMQ_STREAM_DELIVERIES_MAX ? "at least " : "", s->deliveries);
    step(found, "saves a copy of it", "shmq-stream recv %s --from %" PRIu64 " -n 1 > %s.%" PRIu64,
         name, s->position, name, s->position);
    step(found, "passes over it, once the reader has gone", "shmq-stream seek %s %s %" PRIu64, name,
         s->name, s->position + 1);
}

static void look_at_hold(struct problems *found, const char *name, const shmq_stream_status *status,
                         const shmq_stream_subscription_info *s)
{
    uint64_t blocked = count_held_back(status);
    bool abandoned = s->name[0] != '\0' && !has_reader(s);

    if (!s->holds_back)
        return;
    problem(found, "holds-back", abandoned ? URGENT : PASSING,
            "%s %s: it is %" PRIu64 " message%s (%s) behind%s", subscription_label(s).text,
            blocked == 0   ? "leaves writers little or no room"
            : blocked == 1 ? "holds the writer back"
                           : "holds the writers back",
            s->lag, plural(s->lag), size_text(s->lag_bytes).text,
            abandoned ? ", and has no reader" : "");
    if (!abandoned) {
        step_to_watch(found, name);
        return;
    }
    step_to_read(found, name, s);
    step(found, "passes over what it has not read", "shmq-stream seek %s %s next", name, s->name);
    step_to_unsubscribe(found, name, s);
}

static void look_at_end(struct problems *found, const char *name, const shmq_stream_status *status)
{
    if (status->state == SHMQ_STATE_FAILED) {
        problem(found, "failed", URGENT, "it was %s: %s",
                status->aborted ? "aborted" : "completed with an error", status->error);
        step(found, "removes it, so that it can be made again", "shmq-stream rm --force %s", name);
    } else if (status->state == SHMQ_STATE_OPEN && status->sent > 0 &&
               count_stream_participants(status, SHMQ_ROLE_WRITER, ANY_WAITING) == 0 &&
               count_stream_participants(status, SHMQ_ROLE_READER, SHMQ_WAITING_MESSAGE) > 0) {
        problem(found, "no-writers", PASSING, "readers are waiting, and no writer is attached");
        step(found, "ends them, if no writer will come", "shmq-stream complete %s", name);
    }
}

struct problems find_stream_problems(const struct pattern *stream)
{
    const shmq_stream_status *status = stream->stream;
    struct problems found = {0};

    if (status == NULL) {
        problem(&found, "unreadable", URGENT, "%s", stream->error);
        return found;
    }
    look_at_end(&found, stream->name, status);
    for (size_t i = 0; i < status->participant_count; i++)
        if (status->participants[i].role == SHMQ_ROLE_WRITER)
            look_at_writer(&found, status, &status->participants[i]);
    for (size_t i = 0; i < status->subscription_count && !status->aborted; i++) {
        const shmq_stream_subscription_info *s = &status->subscriptions[i];

        look_at_reader(&found, stream->name, status, s);
        look_at_repeats(&found, stream->name, s);
        look_at_hold(&found, stream->name, status, s);
    }
    return found;
}
