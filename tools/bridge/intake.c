/* A puller's first half: reading entries, no more than there is room for, into the channel. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "bridge/list.h"
#include "bridge/pull.h"
#include "bridge/retry.h"

#define CLAIM_EVERY_MAX_NS SHMQ_MS(1000)
#define BLOCK_NS           SHMQ_MS(200)
#define REFUSED_WAIT_NS    SHMQ_MS(10)

enum {
    REPLY_BYTES = 1 << 20, /* what one read aims to stay under */
    IN_SLOT_BYTES = 128,   /* payloads up to this size take none of the channel's memory */
};

void intake_recover(struct puller *p)
{
    p->intake.recovering = true;
    p->intake.own_cursor = (struct entry_id){0};
}

enum step intake_open(struct puller *p)
{
    struct intake *in = &p->intake;

    in->batch = 1;
    intake_recover(p);
    /* After an outage everybody's entries look idle. Let the other pullers come back first. */
    in->claim_due_ns =
        clock_now_ns() + (in_outage() ? MIN(job.claim_after_ns, 2 * RECONNECT_MAX_NS) : 0);
    return link_open(&in->link);
}

static void forget_reply(struct intake *in)
{
    freeReplyObject(in->reply);
    in->reply = NULL;
    in->next = in->count = 0;
}

void intake_close(struct puller *p)
{
    struct intake *in = &p->intake;

    for (size_t i = in->next; i < in->count; i++)
        ledger_remove(&p->ledger, in->arrivals[i].held);
    forget_reply(in);
    in->asked = SOURCE_NONE;
    link_close(&in->link);
}

bool intake_is_idle(const struct puller *p)
{
    return p->intake.asked == SOURCE_NONE && p->intake.count == 0;
}

static size_t prefix_size(const struct stream_entry *entry)
{
    return job.origin == ORIGIN_PREFIX ? strlen(entry->origin) + 1 : 0;
}

/* Why the entry cannot become a message, or NULL. The caller frees it. */
static char *objection(const struct puller *p, const struct stream_entry *entry)
{
    if (entry->fields == NULL)
        return text_of("it was deleted from the stream while it was pending");
    if (entry->payload == NULL)
        return text_of("it has no field \"%s\"", job.field);
    size_t size = prefix_size(entry) + entry->payload->len;
    if (size > p->config->max_size)
        return text_of("it has %zu bytes, and the max-size of \"%s\" is %" PRIu64, size,
                       job.channel, p->config->max_size);
    return NULL;
}

static void admit(struct puller *p, const struct stream_entry *entry)
{
    struct intake *in = &p->intake;
    struct held *held = ledger_find(&p->ledger, entry->id);

    if (held != NULL && in->asked != SOURCE_NEW)
        return;
    /* A known id that is new to Redis: it lost data, so this need not be the entry that we had. */
    if (held != NULL)
        ledger_remove(&p->ledger, held);
    held = ledger_add(&p->ledger, entry->id);
    p->has_seen_run = true;
    held->reason = objection(p, entry);
    if (held->reason == NULL)
        in->arrivals[in->count++] = (struct arrival){*entry, held};
}

/* Every field is read, whether or not it is the payload. */
static size_t weigh(const struct stream_entry *entry)
{
    size_t bytes = 0;

    for (size_t i = 0; entry->fields != NULL && i < entry->fields->elements; i++)
        bytes += sizeof(redisReply) + entry->fields->element[i]->len;
    return bytes;
}

static enum step admit_all(struct puller *p, const redisReply *entries)
{
    struct intake *in = &p->intake;
    size_t bytes = 0, weight = 0;

    if (entries == NULL || entries->elements > in->asked_count)
        return link_confused();
    for (size_t i = 0; i < entries->elements; i++) {
        struct stream_entry entry;

        if (in->asked == SOURCE_CLAIMED && entries->element[i]->type == REDIS_REPLY_NIL) {
            intake_recover(p); /* Redis 6.2 has given us a deleted entry, without saying which */
            continue;
        }
        if (!entry_parse(entries->element[i], &entry))
            return link_confused();
        admit(p, &entry);
        bytes += entry.payload != NULL ? entry.payload->len : 0;
        weight += weigh(&entry);
        if (in->asked == SOURCE_OWN)
            in->own_cursor = entry.id;
    }
    if (entries->elements > 0) {
        in->usual_size = MAX(bytes / entries->elements, in->usual_size / 2);
        in->usual_weight = MAX(weight / entries->elements, in->usual_weight / 2);
        in->batch = MIN(MAX(4 * entries->elements, in->batch / 2), BATCH_MAX);
        p->moved = true;
    }
    return STEP_OK;
}

/* XREADGROUP gives nil, or [[stream, entries]]. */
static enum step admit_read(struct puller *p, const redisReply *reply)
{
    const redisReply *entries =
        reply_part(reply_part(reply, 0, REDIS_REPLY_ARRAY), 1, REDIS_REPLY_ARRAY);
    bool empty = reply->type == REDIS_REPLY_NIL || (entries != NULL && entries->elements == 0);

    p->intake.found_none = empty && p->intake.asked == SOURCE_NEW;
    if (empty && p->intake.asked == SOURCE_OWN)
        p->intake.recovering = false;
    return empty ? STEP_OK : admit_all(p, entries);
}

/* XAUTOCLAIM gives [cursor, entries] and, from Redis 7 on, the ids of deleted entries too. */
static enum step admit_claimed(struct puller *p, const redisReply *reply)
{
    struct intake *in = &p->intake;
    const redisReply *deleted = reply_part(reply, 2, REDIS_REPLY_ARRAY);
    struct stream_entry gone = {0};

    if (!entry_id_parse(reply_part(reply, 0, REDIS_REPLY_STRING), &in->claim_cursor))
        return link_confused();
    if (in->claim_cursor.ms == 0 && in->claim_cursor.sequence == 0)
        in->claim_due_ns = clock_now_ns() + MIN(job.claim_after_ns / 4, CLAIM_EVERY_MAX_NS);

    enum step step = admit_all(p, reply_part(reply, 1, REDIS_REPLY_ARRAY));
    for (size_t i = 0; p->ledger.count < p->ledger.limit &&
                       entry_id_parse(reply_part(deleted, i, REDIS_REPLY_STRING), &gone.id);
         i++)
        admit(p, &gone);
    return step;
}

/* A Redis that is out of memory refuses the wait, and its list must be emptied all the same. */
static enum step end_list_wait(struct intake *in)
{
    in->found_none = false;
    if (!reply_refuses(in->reply, "OOM command not allowed"))
        return link_judge(in->reply);
    pause_for(REFUSED_WAIT_NS);
    return STEP_OK;
}

static enum step take_reply(struct puller *p)
{
    struct intake *in = &p->intake;
    enum step step;

    if (in->asked == SOURCE_LIST_WAIT)
        step = end_list_wait(in);
    else if ((step = link_judge(in->reply)) == STEP_OK)
        step = in->asked == SOURCE_CLAIMED ? admit_claimed(p, in->reply) : admit_read(p, in->reply);
    in->asked = SOURCE_NONE;
    if (in->count == 0)
        forget_reply(in);
    return step;
}

enum step intake_receive(struct puller *p, int64_t timeout_ns)
{
    enum step step = link_poll(&p->intake.link, timeout_ns, &p->intake.reply);

    return step == STEP_OK && p->intake.reply != NULL ? take_reply(p) : step;
}

/*
 * Redis tells no sizes before it is read, so the room in memory is judged by recent ones. They may
 * mislead, so while any memory is free, an eager read asks for at least one.
 */
static size_t how_many(const struct puller *p, uint64_t places, bool eager)
{
    const struct intake *in = &p->intake;
    uint64_t most = MIN(in->batch, p->config->capacity);
    uint64_t room = MIN(places, p->ledger.limit - p->ledger.count);

    if (in->usual_weight > 0)
        most = MIN(most, MAX(REPLY_BYTES / in->usual_weight, 1));
    if (in->usual_size > IN_SLOT_BYTES) {
        uint64_t memory = p->config->memory;
        uint64_t size = MIN(in->usual_size, memory);
        uint64_t unused = memory - MIN(p->ledger.bytes, memory);

        most = MIN(most, memory / size);
        room = MIN(room, MAX(unused / size, eager && unused > 0 ? 1U : 0U));
    }
    return eager || room >= most / 4 ? MIN(most, room) : 0;
}

static enum step ask_for_new(struct intake *in, const char *count)
{
    in->asked = SOURCE_NEW;
    if (job.list == NULL) {
        link_append(&in->link, "XREADGROUP GROUP %s %s COUNT %s BLOCK %d STREAMS %s >", job.group,
                    job.consumer, count, (int)(BLOCK_NS / NS_PER_MS), job.stream);
        return link_flush(&in->link);
    }
    if (in->found_none) {
        in->asked = SOURCE_LIST_WAIT;
        list_append_wait(&in->link, BLOCK_NS);
        return link_flush(&in->link);
    }
    /* What a death leaves between these two is unread, and so goes to the next reader. */
    list_append_move(&in->link, in->asked_count);
    link_append(&in->link, "XREADGROUP GROUP %s %s COUNT %s STREAMS %s >", job.group, job.consumer,
                count, job.stream);
    return link_reply(&in->link, NULL);
}

enum step intake_ask(struct puller *p, uint64_t places, bool eager)
{
    struct intake *in = &p->intake;

    in->asked_count = how_many(p, places, eager);
    if (in->asked_count == 0)
        return STEP_OK;
    struct short_text count = number_text(in->asked_count);

    if (in->recovering) {
        in->asked = SOURCE_OWN;
        link_append(&in->link, "XREADGROUP GROUP %s %s COUNT %s STREAMS %s %s", job.group,
                    job.consumer, count.text, job.stream, entry_id_text(in->own_cursor).text);
    } else if (clock_now_ns() >= in->claim_due_ns) {
        in->asked = SOURCE_CLAIMED;
        link_append(&in->link, "XAUTOCLAIM %s %s %s %s %s COUNT %s", job.stream, job.group,
                    job.consumer, number_text((uint64_t)job.claim_after_ns / SHMQ_MS(1)).text,
                    entry_id_text(in->claim_cursor).text, count.text);
    } else {
        return ask_for_new(in, count.text);
    }
    /* These replies may name entries that we hold, which would seem new if settled meanwhile. */
    enum step step = link_await(&in->link, &in->reply);
    p->moved = true;
    return step == STEP_OK ? take_reply(p) : step;
}

static int send_arrival(struct puller *p, const struct arrival *arrival)
{
    const struct stream_entry *entry = &arrival->entry;
    size_t prefix = prefix_size(entry);
    shmq_buffer buffer;
    shmq_ticket ticket;
    int rc = shmq_reserve(p->writer, prefix + entry->payload->len, &buffer, SHMQ_NOWAIT);

    if (rc != SHMQ_OK)
        return rc;
    if (prefix > 0)
        *(char *)mempcpy(buffer.data, entry->origin, prefix - 1) = ' ';
    memcpy((char *)buffer.data + prefix, entry->payload->str, entry->payload->len);
    buffer.tag = job.origin == ORIGIN_TAG ? entry->origin_number : entry->tag;

    rc = shmq_commit_tracked(p->writer, &buffer, &ticket, SHMQ_NOWAIT);
    if (rc == SHMQ_OK)
        ledger_record(&p->ledger, arrival->held, ticket,
                      buffer.size > IN_SLOT_BYTES ? buffer.size : 0);
    else
        shmq_unreserve(p->writer, &buffer);
    return rc;
}

enum step intake_deliver(struct puller *p)
{
    struct intake *in = &p->intake;
    int rc = SHMQ_OK;

    while (in->next < in->count && (rc = send_arrival(p, &in->arrivals[in->next])) == SHMQ_OK) {
        in->next++;
        p->moved = true;
    }
    if (in->next == in->count)
        forget_reply(in);

    /* Our own dead letters are about to be moved out. Any others are for an operator. */
    if (rc == SHMQ_EDEADFULL && p->ledger.count == in->count - in->next && !in->told_of_dead) {
        exit_code_for(rc, job.channel);
        in->told_of_dead = true;
    }
    /* The caller learns of the channel's end from shmq_room(). */
    bool passes =
        rc == SHMQ_ETIMEDOUT || rc == SHMQ_EDEADFULL || rc == SHMQ_ECLOSED || rc == SHMQ_EFAILED;
    return passes ? STEP_OK : step_for(rc);
}
