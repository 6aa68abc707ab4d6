/*
 * A puller's second half: telling Redis what became of each entry.
 *
 * An entry is acked in Redis only once a worker has acked its message, or once Redis has confirmed
 * its copy in the dead stream. It leaves the ledger after that. A death between any two of these
 * steps leaves the later ones to be done again.
 */
#include "bridge/dead.h"
#include "bridge/list.h"
#include "bridge/pull.h"

struct id_batch {
    struct held *held[BATCH_MAX];
    size_t count;
};

/* Send the words of `before`, the batch's ids, and the words of `after`. Both end with NULL. */
static enum step send_ids(struct puller *p, const char *const *before, const struct id_batch *batch,
                          const char *const *after)
{
    struct id_text ids[BATCH_MAX];
    const char *words[BATCH_MAX + 8];
    size_t count = 0;

    if (batch->count == 0)
        return STEP_OK;
    while (*before != NULL)
        words[count++] = *before++;
    for (size_t i = 0; i < batch->count; i++) {
        ids[i] = entry_id_text(batch->held[i]->id);
        words[count++] = ids[i].text;
    }
    while (*after != NULL)
        words[count++] = *after++;
    link_append_words(&p->link, count, words, NULL);
    return link_reply(&p->link, NULL);
}

/* XACK's count says nothing: it is 0 for a repeat and for a missing group. Reads notice that. */
static enum step ack(struct puller *p, struct id_batch *batch)
{
    const char *const xack[] = {"XACK", job.stream, job.group, NULL};
    enum step step =
        send_ids(p, job.list != NULL ? list_ack_words() : xack, batch, (const char *[]){NULL});

    for (size_t i = 0; step == STEP_OK && i < batch->count; i++) {
        ledger_remove(&p->ledger, batch->held[i]);
        p->moved = true;
    }
    if (batch->count > 0)
        p->settled_ns = clock_now_ns();
    batch->count = 0;
    return step;
}

enum burial {
    BURIAL_PUT_OFF, /* Redis has no memory for it, which need not hold up the other entries */
    BURIAL_EMPTY,   /* the stream no longer had the entry, so only the reason is recorded */
    BURIAL_WHOLE,
};

static enum step copy_to_dead_stream(struct puller *p, struct entry_id id, const char *reason,
                                     enum burial *burial)
{
    struct id_text text = entry_id_text(id);
    struct stream_entry entry;
    redisReply *reply;

    link_append(&p->link, "XRANGE %s %s %s", job.stream, text.text, text.text);
    enum step step = link_reply(&p->link, &reply);
    if (step != STEP_OK)
        return step;
    *burial =
        entry_parse(reply_part(reply, 0, REDIS_REPLY_ARRAY), &entry) ? BURIAL_WHOLE : BURIAL_EMPTY;
    entry.id = id;
    dead_append(&p->link, &entry, reason);
    freeReplyObject(reply);

    step = link_await(&p->link, &reply);
    if (step != STEP_OK)
        return step;
    if (reply_refuses(reply, "OOM command not allowed"))
        *burial = BURIAL_PUT_OFF;
    else
        step = link_judge(reply);
    freeReplyObject(reply);
    return step;
}

/* Move the entry to the dead stream. Clears *can_bury if Redis cannot take it now. */
static enum step bury(struct puller *p, struct held *held, const char *reason, bool *can_bury)
{
    enum burial burial = BURIAL_PUT_OFF;
    enum step step = copy_to_dead_stream(p, held->id, reason, &burial);

    *can_bury = burial != BURIAL_PUT_OFF;
    if (step != STEP_OK || !*can_bury)
        return step;
    if (!p->told_of_burials)
        report("entry %s went to \"%s\", as any more that fail will: %s",
               entry_id_text(held->id).text, job.dead_key, reason);
    p->told_of_burials = true;

    /* If the stream has lost the entry, the channel's dead letter is its only copy, and stays.
     * So does one that cannot be freed now, which is no worse than a repeat. */
    if (burial == BURIAL_WHOLE && was_sent(held))
        shmq_purge(p->writer, &held->line->ticket);
    return ack(p, &(struct id_batch){{held}, 1});
}

/* Why the entry belongs in the dead stream, or NULL if it does not. */
static const char *cause_of_death(const struct held *held, const shmq_outcome *outcome)
{
    if (outcome->fate == SHMQ_FATE_DEAD)
        return outcome->reason[0] != '\0' ? outcome->reason : "its worker gave no reason";
    if (outcome->fate == SHMQ_FATE_UNKNOWN)
        return "it may have been drained from the channel, which was completed";
    return outcome->fate == SHMQ_FATE_DRAINED ? "it was drained from the channel" : held->reason;
}

enum step settle(struct puller *p, bool thorough)
{
    struct id_batch acked = {.count = 0};
    enum step step = STEP_OK;
    bool can_bury = true;

    for (struct held *held = TAILQ_FIRST(&p->ledger.held), *next; held && step == STEP_OK;
         held = next) {
        shmq_outcome outcome = {0};

        next = TAILQ_NEXT(held, list);
        if (was_sent(held))
            step = step_for(shmq_track(p->writer, &held->line->ticket, &outcome));
        /* First deliveries keep their order, so no worker has seen the ones after this. */
        if (outcome.fate == SHMQ_FATE_QUEUED && outcome.deliveries == 0 && !thorough)
            break;

        const char *cause = cause_of_death(held, &outcome);
        if (outcome.fate == SHMQ_FATE_ACKED) {
            acked.held[acked.count++] = held;
            step = acked.count == BATCH_MAX ? ack(p, &acked) : STEP_OK;
        } else if (outcome.fate == SHMQ_FATE_UNKNOWN && !p->ending.ended) {
            ledger_remove(&p->ledger, held); /* still pending, so it is delivered again */
            intake_recover(p);
        } else if (cause != NULL && can_bury) {
            step = bury(p, held, cause, &can_bury);
        }
    }
    return step == STEP_OK ? ack(p, &acked) : step;
}

/* Claim the held entries, or only the unsent ones, and have Redis think them idle for so long. */
static enum step set_idle_time(struct puller *p, bool only_unsent, int64_t idle_ns)
{
    struct short_text idle_ms = number_text((uint64_t)idle_ns / SHMQ_MS(1));
    const char *before[] = {"XCLAIM", job.stream, job.group, job.consumer, "0", NULL};
    const char *after[] = {"IDLE", idle_ms.text, "JUSTID", NULL};
    struct id_batch batch = {.count = 0};
    enum step step = STEP_OK;

    for (struct held *held = TAILQ_FIRST(&p->ledger.held); held != NULL && step == STEP_OK;
         held = TAILQ_NEXT(held, list)) {
        if (!only_unsent || !was_sent(held))
            batch.held[batch.count++] = held;
        if (batch.count == BATCH_MAX) {
            step = send_ids(p, before, &batch, after);
            batch.count = 0;
        }
    }
    return step == STEP_OK ? send_ids(p, before, &batch, after) : step;
}

enum step keep_fresh(struct puller *p)
{
    return set_idle_time(p, false, 0);
}

enum step give_up_unsent(struct puller *p)
{
    return set_idle_time(p, true, job.claim_after_ns);
}
