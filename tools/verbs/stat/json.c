/* shmq-stat --json. Every field here is a promise to scripts: add, but never rename. */
#include "common/json.h"

#include <sys/param.h>

#include "common/messages.h"
#include "common/settings.h"
#include "verbs/stat/stat.h"

static json_t *append_object(json_t *array)
{
    json_t *object = json_object();

    return must(json_array_append_new(array, object) == 0 ? object : NULL);
}

static json_t *put_array(json_t *object, const char *key)
{
    json_t *array = json_array();

    put(object, key, array);
    return array;
}

static void put_sharing(json_t *object, uint32_t mode, uint32_t group, uint32_t flags)
{
    char octal[16];

    snprintf(octal, sizeof octal, "%04o", mode);
    put_text(object, "mode", octal);
    put_count(object, "group", group);
    put(object, "containers", json_boolean(flags & SHMQ_CONTAINERS));
}

static void put_settings(json_t *object, const shmq_config *c)
{
    put_count(object, "capacity", c->capacity);
    put_count(object, "max_size", c->max_size);
    put_count(object, "memory", c->memory);
    put_text(object, "full", full_mode_name(c->full_mode));
    put_count(object, "max_deliveries", c->max_deliveries);
    put_seconds(object, "lease_seconds", c->lease_ns);
    put_seconds(object, "retry_delay_seconds", c->retry_delay_ns);
    put_seconds(object, "retry_delay_max_seconds", MAX(c->retry_delay_ns, c->retry_delay_max_ns));
    put_count(object, "max_delayed", c->max_delayed);
    put_sharing(object, c->mode, c->group, c->flags);
    put(object, "single_writer", json_boolean(c->flags & SHMQ_SINGLE_WRITER));
    put(object, "single_reader", json_boolean(c->flags & SHMQ_SINGLE_READER));
    put_count(object, "writers_expected", c->writers);
    put_count(object, "spare_slots", c->spare_slots);
    put_count(object, "max_participants", c->max_participants);
}

static void put_counts(json_t *object, const shmq_status *s)
{
    put_count(object, "reserved", s->reserved);
    put_count(object, "queued", s->queued);
    put_count(object, "delayed", s->delayed);
    put_count(object, "delayed_held", s->delayed_held);
    put_count(object, "leased", s->leased);
    put_count(object, "dead", s->dead);
    put_count(object, "orphaned", s->orphaned);
    put_count(object, "damaged", s->damaged);
    put_seconds(object, "oldest_queued_seconds", s->oldest_queued_ns);
    put_seconds(object, "oldest_lease_seconds", s->oldest_lease_ns);
    put_count(object, "memory_used", s->memory_used);
    put_count(object, "memory_dead", s->memory_dead);
    put_count(object, "memory_wanted", s->memory_wanted);
    put(object, "memory_blocker",
        s->memory_blocker_pid == 0 ? json_null()
                                   : json_pack("{si sI}", "pid", s->memory_blocker_pid, "id",
                                               (json_int_t)s->memory_blocker_id));
    put_count(object, "forwards_remembered", s->forwards_remembered);
    put_count(object, "forwards_most", s->forwards_most);
    put_count(object, "segment_bytes", s->segment_bytes);
    put_count(object, "sent", s->sent);
    put_count(object, "acked", s->acked);
    put_count(object, "redelivered", s->redelivered);
    put_count(object, "expired", s->expired);
    put_count(object, "dropped", s->dropped);
    put_count(object, "drained", s->drained);
    put_count(object, "outlived", s->outlived);
    put_count(object, "crashes", s->crashes);
    put_count(object, "writers_finished", s->writers_finished);
    put(object, "queue_time", latency_json(&s->queue_time));
    put(object, "ack_time", latency_json(&s->ack_time));
}

static json_t *append_process(json_t *array, const shmq_participant *p)
{
    json_t *object = append_object(array);

    put(object, "pid", json_integer(p->pid));
    put_text(object, "command", p->command);
    put_text(object, "role", role_name(p->role));
    put_count(object, "holding", p->holding);
    return object;
}

static void put_participants(json_t *owner, const shmq_participant *all, size_t count,
                             uint32_t flags)
{
    json_t *participants = put_array(owner, "participants");

    for (const shmq_participant *p = all; p < all + count; p++) {
        json_t *object = append_process(participants, p);
        bool waits = p->alive && p->waiting != SHMQ_WAITING_NOT;

        put(object, "alive", json_boolean(p->alive));
        put(object, "stopped", json_boolean(is_stopped(flags, p)));
        put(object, "holds_lock", json_boolean(p->holds_lock));
        put(object, "waiting", waits ? json_string(waiting_name(p->waiting)) : json_null());
        if (p->trouble[0] != '\0')
            put_text(object, "trouble", p->trouble);
        else
            put(object, "trouble", json_null());
        put_seconds(object, "oldest_held_seconds", p->oldest_held_ns);
        put_seconds(object, "attached_seconds", p->age_ns);
    }
}

static void put_crashes(json_t *channel, const shmq_status *s)
{
    json_t *crashes = put_array(channel, "recent_crashes");

    for (size_t i = 0; i < s->crash_count; i++)
        put_seconds(append_process(crashes, &s->recent_crashes[i]), "age_seconds",
                    s->recent_crashes[i].age_ns);
}

static void put_producers(json_t *channel, const shmq_status *s)
{
    json_t *producers = put_array(channel, "producers");

    for (size_t i = 0; i < s->producer_count; i++) {
        const shmq_producer_info *p = &s->producers[i];
        json_t *object = append_object(producers);

        put_text(object, "name", p->name);
        put_count(object, "sequence", p->sequence);
        put(object, "pid", p->pid != 0 ? json_integer(p->pid) : json_null());
    }
}

static void append_message(json_t *array, const shmq_message_info *m)
{
    json_t *object = append_object(array);
    char hex[2 * SHMQ_PREVIEW_MAX + 1] = "";

    for (size_t i = 0; i < m->preview_size; i++)
        snprintf(hex + 2 * i, sizeof "00", "%02x", m->preview[i]);
    put_count(object, "id", m->id);
    put_text(object, "state", message_state_name(m->state));
    put(object, "owner", m->owner_pid != 0 ? json_integer(m->owner_pid) : json_null());
    put(object, "sender", json_integer(m->sender_pid));
    put(object, "sender_crashed", json_boolean(m->sender_crashed));
    put(object, "holder_crashed", json_boolean(m->holder_crashed));
    put_count(object, "deliveries", m->deliveries);
    put_count(object, "attempts", m->attempts);
    put_count(object, "priority", m->priority);
    put_count(object, "size", m->size);
    /* As text, since few JSON readers keep all 64 bits of a number. */
    put_text(object, "tag", number_text(m->tag).text);
    put_seconds(object, "age_seconds", m->age_ns);
    put_seconds(object, "held_seconds", m->held_ns);
    put_seconds(object, "delay_seconds", m->delay_ns);
    if (m->ttl_ns != 0)
        put_seconds(object, "ttl_seconds", MAX(m->ttl_ns, 0));
    else
        put(object, "ttl_seconds", json_null());
    put_text(object, "reason", m->note);
    put_bytes(object, "preview", m->preview, m->preview_size);
    put_text(object, "preview_hex", hex);
}

/* Frees the list. */
static void put_problems(json_t *object, struct problems problems)
{
    json_t *array = put_array(object, "problems");

    for (size_t i = 0; i < problems.count; i++) {
        json_t *problem = append_object(array);

        put_text(problem, "kind", problems.items[i].kind);
        put(problem, "urgent", json_boolean(problems.items[i].urgent));
        put_text(problem, "text", problems.items[i].text);
    }
    free_problems(&problems);
}

static void put_status(json_t *object, const shmq_status *s, unsigned flags)
{
    if (s->state == SHMQ_STATE_FAILED)
        put_text(object, "error", s->error);
    else
        put(object, "error", json_null());
    put(object, "aborted", json_boolean(s->aborted));
    put(object, "temporary", json_boolean(s->temporary));
    put_count(object, "format_version", s->format_version);
    put_count(object, "owner_uid", s->owner_uid);
    put_settings(object, s->config);
    put_counts(object, s);
    put_participants(object, s->participants, s->participant_count, s->config->flags);
    put_crashes(object, s);
    put_producers(object, s);
    if (flags & SHMQ_STAT_MESSAGES) {
        json_t *messages = put_array(object, "messages");

        for (size_t i = 0; i < s->message_count; i++)
            append_message(messages, &s->messages[i]);
    }
}

static void put_error(json_t *object, shmq_state state, const char *error)
{
    if (state == SHMQ_STATE_FAILED || error[0] != '\0')
        put_text(object, "error", error);
    else
        put(object, "error", json_null());
}

static void put_topic(json_t *object, const shmq_topic_status *t)
{
    put_text(object, "state", state_name(t->state));
    put_error(object, t->state, t->error);
    put_count(object, "max_subscriptions", t->config->max_subscriptions);
    put_sharing(object, t->config->mode, t->config->group, t->config->flags);
    put_count(object, "published", t->published);
    put_count(object, "dropped", t->dropped);
    put_count(object, "disconnected", t->disconnected);
    put_count(object, "crashes", t->crashes);

    json_t *subscriptions = put_array(object, "subscriptions");
    for (size_t i = 0; i < t->subscription_count; i++) {
        const shmq_subscription_info *s = &t->subscriptions[i];
        json_t *entry = append_object(subscriptions);

        put_text(entry, "channel", s->channel);
        put_text(entry, "slow", policy_name(s->slow));
        put_text(entry, "lifetime", lifetime_name(s->lifetime));
        put_text(entry, "state", subscription_state_name(s));
        put(entry, "pid", s->pid != 0 ? json_integer(s->pid) : json_null());
        put_count(entry, "dropped", s->dropped);
    }
}

static void put_limiter(json_t *object, const shmq_limiter_status *l)
{
    const shmq_limiter_config *c = l->config;

    put_text(object, "state", "open");
    put(object, "slots", c->slots != 0 ? json_integer((json_int_t)c->slots) : json_null());
    put(object, "rate", c->slots == 0 ? json_real(c->rate) : json_null());
    put(object, "burst", c->slots == 0 ? json_integer((json_int_t)c->burst) : json_null());
    put_count(object, "max_participants", c->max_participants);
    put_sharing(object, c->mode, c->group, c->flags);
    put_count(object, "in_use", l->in_use);
    put_count(object, "orphaned", l->orphaned);
    put_count(object, "available", l->available);
    put_count(object, "waiting", l->waiting);
    put_count(object, "acquired", l->acquired);
    put_count(object, "crashes", l->crashes);

    json_t *participants = put_array(object, "participants");
    for (size_t i = 0; i < l->participant_count; i++) {
        const shmq_limiter_participant *p = &l->participants[i];
        json_t *entry = append_object(participants);

        put(entry, "pid", json_integer(p->pid));
        put_text(entry, "command", p->command);
        put(entry, "alive", json_boolean(p->alive));
        put_count(entry, "holding", p->holding);
        put_count(entry, "wanted", p->wanted);
        put_seconds(entry, "held_seconds", p->held_ns);
        put_seconds(entry, "waited_seconds", p->waited_ns);
    }
}

static void append_subscription(json_t *array, const shmq_stream_status *status,
                                const shmq_stream_subscription_info *s)
{
    json_t *object = append_object(array);

    put(object, "name", s->name[0] != '\0' ? json_string(s->name) : json_null());
    put_text(object, "slow", stream_policy_name(s->slow));
    put_text(object, "reader", reader_state_name(status, s));
    put(object, "pid", s->pid != 0 ? json_integer(s->pid) : json_null());
    put_count(object, "position", s->position);
    put_count(object, "deliveries", s->deliveries);
    put_count(object, "lag", s->lag);
    put_count(object, "lag_bytes", s->lag_bytes);
    put_seconds(object, "lag_seconds", s->lag_ns);
    put_count(object, "unacked", s->unacked);
    put_count(object, "missed", s->missed);
    put(object, "holds_back", json_boolean(s->holds_back));
}

static void put_stream(json_t *object, const shmq_stream_status *s)
{
    const shmq_stream_config *c = s->config;

    put_text(object, "state", state_name(s->state));
    put_error(object, s->state, s->error);
    put(object, "aborted", json_boolean(s->aborted));
    put_count(object, "format_version", s->format_version);
    put_count(object, "owner_uid", s->owner_uid);
    put_count(object, "capacity", c->capacity);
    put_count(object, "max_size", c->max_size);
    put_count(object, "memory", c->memory);
    put_sharing(object, c->mode, c->group, c->flags);
    put(object, "single_writer", json_boolean(c->flags & SHMQ_SINGLE_WRITER));
    put_count(object, "max_subscriptions", c->max_subscriptions);
    put_count(object, "max_participants", c->max_participants);
    put_count(object, "sent", s->sent);
    put_count(object, "kept", s->sent + 1 - s->oldest_id);
    put_count(object, "oldest_id", s->oldest_id);
    put_seconds(object, "oldest_seconds", s->oldest_ns);
    put_seconds(object, "newest_seconds", s->newest_ns);
    put_count(object, "memory_used", s->memory_used);
    put_count(object, "memory_held", s->memory_held);
    put_count(object, "segment_bytes", s->segment_bytes);
    put_count(object, "crashes", s->crashes);

    json_t *subscriptions = put_array(object, "subscriptions");
    for (size_t i = 0; i < s->subscription_count; i++)
        append_subscription(subscriptions, s, &s->subscriptions[i]);
    put_participants(object, s->participants, s->participant_count, c->flags);
}

static void append_pattern(json_t *array, const struct pattern *pattern)
{
    json_t *object = append_object(array);

    put_text(object, "name", pattern->name);
    put_text(object, "kind", kind_name(pattern->kind));
    if (pattern->topic != NULL)
        put_topic(object, pattern->topic);
    else if (pattern->limiter != NULL)
        put_limiter(object, pattern->limiter);
    else if (pattern->stream != NULL)
        put_stream(object, pattern->stream);
    else
        put_text(object, "state", "unknown");
    if (pattern->kind == KIND_STREAM)
        put_problems(object, find_stream_problems(pattern));
}

void print_survey_json(const struct survey *survey)
{
    json_t *all = must(json_array());

    for (size_t i = 0; i < survey->count; i++) {
        const struct channel *channel = &survey->channels[i];
        json_t *object = append_object(all);

        put_text(object, "name", channel->name);
        put_text(object, "kind", "channel");
        put_text(object, "state", channel_state_name(channel));
        if (channel->status != NULL)
            put_status(object, channel->status, survey->flags);
        put_problems(object, find_problems(channel));
    }
    for (size_t i = 0; i < survey->pattern_count; i++)
        append_pattern(all, &survey->patterns[i]);
    if (!survey->named || json_array_size(all) > 1)
        print_json(stdout, json_incref(all));
    else if ((survey->count > 0 ? survey->channels[0].rc : survey->patterns[0].rc) == SHMQ_OK)
        print_json(stdout, json_incref(json_array_get(all, 0)));
    json_decref(all);
}
