/*
 * shmq-bridge requeue: from the dead stream back to where pullers read.
 *
 * A dead letter is deleted only once Redis has confirmed its new entry. So a death or an outage in
 * between makes a repeat, and loses nothing.
 */
#include <inttypes.h>
#include <stdio.h>

#include "bridge/dead.h"
#include "bridge/list.h"
#include "bridge/retry.h"
#include "bridge/stream.h"
#include "common/signals.h"

enum {
    READ_MAX = 16, /* dead letters in one reply, where each may be large */
};

struct requeuer {
    struct link link;
    bool has_last;
    struct entry_id last;   /* what fails again meanwhile comes after it, and is left */
    struct entry_id cursor; /* all up to here are dealt with */
    bool is_done;
    uint64_t requeued, empty;
};

static enum step find_last(struct requeuer *r)
{
    redisReply *reply;
    struct stream_entry entry;

    link_append(&r->link, "XREVRANGE %s + - COUNT 1", job.dead_key);
    enum step step = link_reply(&r->link, &reply);
    if (step != STEP_OK)
        return step;
    r->has_last = entry_parse(reply_part(reply, 0, REDIS_REPLY_ARRAY), &entry);
    r->last = entry.id;
    r->is_done = !r->has_last;
    /* A list that is empty has no type, and must not become a stream. */
    if (job.list == NULL && dead_is_of_group(&entry, LIST_GROUP)) {
        report("cannot requeue to the stream \"%s\": its dead letters are a list's", job.key);
        hint("add --list");
        step = STEP_FAILED;
    }
    freeReplyObject(reply);
    return step;
}

/* Pipeline the command that makes it live again, unless it has nothing to send. */
static bool append_revival(struct link *link, const struct stream_entry *letter)
{
    size_t own = dead_own_words(letter);

    if (own == 0 || (job.list != NULL && letter->payload == NULL))
        return false;
    if (job.list != NULL)
        link_append(link, "LPUSH %s %b", job.list, letter->payload->str, letter->payload->len);
    else
        entry_append_copy(link, (const char *[]){"XADD", job.stream, "*", NULL}, letter, own,
                          (const char *[]){NULL});
    return true;
}

static enum step requeue_letters(struct requeuer *r, const redisReply *letters)
{
    struct id_text ids[READ_MAX];
    const char *words[READ_MAX + 2] = {"XDEL", job.dead_key};
    struct stream_entry letter = {0};
    size_t count = 0, empty = 0;
    enum step step = STEP_OK;

    if (letters->elements > READ_MAX)
        return link_confused();
    for (size_t i = 0; i < letters->elements; i++) {
        if (!entry_parse(letters->element[i], &letter))
            return link_confused();
        if (job.group != NULL && !dead_is_of_group(&letter, job.group))
            continue;
        if (append_revival(&r->link, &letter)) {
            ids[count] = entry_id_text(letter.id);
            words[2 + count] = ids[count].text;
            count++;
        } else {
            empty++;
        }
    }
    for (size_t i = 0; i < count && step == STEP_OK; i++)
        step = link_reply(&r->link, NULL);
    if (step == STEP_OK && count > 0) {
        link_append_words(&r->link, 2 + count, words, NULL);
        step = link_reply(&r->link, NULL);
    }
    if (step != STEP_OK)
        return step;
    r->requeued += count;
    r->empty += empty;
    r->cursor = letter.id;
    r->is_done = letters->elements == 0;
    return STEP_OK;
}

static enum step requeue_some(struct requeuer *r)
{
    redisReply *reply;

    link_append(&r->link, "XRANGE %s (%s %s COUNT %d", job.dead_key, entry_id_text(r->cursor).text,
                entry_id_text(r->last).text, READ_MAX);
    enum step step = link_reply(&r->link, &reply);
    if (step != STEP_OK)
        return step;
    step = reply->type == REDIS_REPLY_ARRAY ? requeue_letters(r, reply) : link_confused();
    freeReplyObject(reply);
    return step;
}

static enum step session(void *context)
{
    struct requeuer *r = context;
    enum step step = link_open(&r->link);

    if (step == STEP_OK && !r->has_last)
        step = find_last(r);
    if (step == STEP_OK && !r->is_done)
        step = stream_prepare(&r->link, NULL);
    while (step == STEP_OK && !r->is_done && stop_signal() == 0)
        step = requeue_some(r);
    link_close(&r->link);
    return step;
}

int requeue(void)
{
    struct requeuer r = {0};
    int status = run_sessions(session, NULL, &r);

    if (r.empty > 0)
        report("%" PRIu64 " stay%s in \"%s\", with no message to send again", r.empty,
               r.empty == 1 ? "s" : "", job.dead_key);
    if (status == EXIT_SUCCESS || r.requeued > 0)
        printf("requeued %" PRIu64 " dead letter%s\n", r.requeued, plural(r.requeued));
    return status == EXIT_SUCCESS ? finish_stdout() : status;
}
