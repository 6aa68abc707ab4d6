/*
 * shmq-bridge push: from a channel to a stream or a list.
 *
 * A message stays leased until Redis has confirmed its XADD or LPUSH. So whichever of the two dies
 * first, the message is in the channel or in Redis, and at worst in both.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "bridge/channel.h"
#include "bridge/entry.h"
#include "bridge/retry.h"
#include "bridge/stream.h"
#include "common/signals.h"

#define CHORES_NS    SHMQ_MS(1000)
#define PAUSE_MAX_NS SHMQ_MS(100)

enum {
    UNSENT_BYTES_MAX = 64 << 10, /* of copies in the pipeline, beyond one message */
    REDIS_BYTES_MAX = 512 << 20, /* of one value */
};

struct pusher {
    shmq_reader *reader;
    uint64_t identity;
    struct link link;
    shmq_msg batch[BATCH_MAX];
    size_t count;       /* leases in batch */
    size_t most;        /* to take at once */
    int64_t renewed_ns; /* when they were last taken or renewed */
    uint64_t backlog;   /* the stream's length, as last seen */
    int64_t chores_due_ns;
    bool told_of_backlog;
    bool nameless; /* the channel's name no longer led to it, when last looked up */
    int end;       /* SHMQ_ECLOSED or SHMQ_EFAILED, once the channel has given it */
    char *error;   /* with SHMQ_EFAILED */
};

/* On a channel with --lease, a slow Redis must not cost us the batch. */
static void renew_leases(void *context)
{
    struct pusher *p = context;

    if (clock_now_ns() - p->renewed_ns < p->link.pulse_ns)
        return;
    for (size_t i = 0; i < p->count; i++)
        shmq_renew(p->reader, &p->batch[i]); /* a lost lease only makes a repeat */
    p->renewed_ns = clock_now_ns();
}

/* Left held, it would keep the channel from ever ending. */
static void dead_letter(struct pusher *p, const shmq_msg *msg, const char *reason)
{
    while (shmq_dead_letter(p->reader, msg, reason) == SHMQ_EBUSY && stop_signal() == 0)
        continue;
}

static void set_aside_oversized(struct pusher *p)
{
    size_t kept = 0;

    for (size_t i = 0; i < p->count; i++) {
        if (p->batch[i].size <= REDIS_BYTES_MAX)
            p->batch[kept++] = p->batch[i];
        else
            dead_letter(p, &p->batch[i], "Redis takes no value over 512M");
    }
    p->count = kept;
}

static enum step send_batch(struct pusher *p)
{
    enum step step = STEP_OK;
    size_t unsent_bytes = 0;

    for (size_t i = 0; i < p->count && step == STEP_OK; i++) {
        entry_append(&p->link, p->identity, &p->batch[i]);
        unsent_bytes += p->batch[i].size + UNSENT_BYTES_MAX / 128;
        if (unsent_bytes >= UNSENT_BYTES_MAX) {
            step = link_flush(&p->link); /* Redis starts on these while we add the rest */
            unsent_bytes = 0;
        }
    }
    stream_append_length(&p->link);
    return step == STEP_OK ? link_flush(&p->link) : step;
}

static bool is_confirmation(const redisReply *reply)
{
    struct entry_id id;

    return job.list != NULL ? reply->type == REDIS_REPLY_INTEGER : entry_id_parse(reply, &id);
}

static enum step await_confirmation(struct pusher *p, const shmq_msg *msg)
{
    redisReply *reply;
    enum step step = link_await(&p->link, &reply);

    if (step != STEP_OK)
        return step;
    if (reply_refuses(reply, "Protocol error: invalid bulk length")) {
        dead_letter(p, msg, "it is over Redis's proto-max-bulk-len");
        step = outage("it hung up on a message over its proto-max-bulk-len, now a dead letter");
    } else if ((step = link_judge(reply)) == STEP_OK && !is_confirmation(reply)) {
        step = link_confused();
    }
    freeReplyObject(reply);
    return step;
}

/*
 * Ack what Redis confirms, and hand the rest back. A lease that either loses makes a repeat.
 *
 * After a failure batches grow again from one. Else a message that always breaks the connection
 * could have those before it added again and again, and never confirmed.
 */
static enum step forward_batch(struct pusher *p)
{
    size_t confirmed = 0;

    set_aside_oversized(p);
    enum step step = send_batch(p);
    while (step == STEP_OK && confirmed < p->count &&
           (step = await_confirmation(p, &p->batch[confirmed])) == STEP_OK)
        confirmed++;
    p->most = step == STEP_OK ? MIN(2 * p->most, BATCH_MAX) : 1;

    shmq_ack_batch(p->reader, p->batch, confirmed); /* COMMIT */
    for (size_t i = confirmed; i < p->count; i++)
        while (shmq_release(p->reader, &p->batch[i]) == SHMQ_EBUSY && stop_signal() == 0)
            continue;
    p->count = 0;
    return step == STEP_OK ? link_number(&p->link, &p->backlog) : step;
}

/* Trimming comes first, because it may be what lets Redis take writes again. */
static enum step do_chores(struct pusher *p)
{
    enum step step = stream_trim(&p->link, &p->backlog);

    p->chores_due_ns = clock_now_ns() + CHORES_NS;
    if (step == STEP_OK)
        step = stream_enrol(&p->link, p->identity);
    if (step == STEP_OK)
        session_is_healthy();
    return step;
}

static size_t room_in_stream(const struct pusher *p)
{
    if (job.max_backlog == 0)
        return BATCH_MAX;
    return p->backlog < job.max_backlog ? MIN(job.max_backlog - p->backlog, BATCH_MAX) : 0;
}

/*
 * Once the name is gone or is another channel's, only a receive can tell, and that may take a
 * message instead. So there is one try, by when a removal has followed its unlink with an abort.
 */
static bool channel_may_have_ended(struct pusher *p)
{
    shmq_status *status = own_status(p->identity);
    bool was_nameless = p->nameless;

    p->nameless = status == NULL;
    shmq_status_free(status);
    if (p->nameless)
        return !was_nameless;

    int rc = shmq_wait(job.channel, NULL, SHMQ_NOWAIT);
    return rc == SHMQ_OK || rc == SHMQ_EFAILED;
}

/* Until there is room, or the chores are due. The channel's end needs no room, so counts as one. */
static enum step wait_for_room(struct pusher *p, size_t *room)
{
    enum step step = STEP_OK;
    int64_t pause_ns = 0;

    while (step == STEP_OK && (*room = room_in_stream(p)) == 0 && stop_signal() == 0) {
        if (pause_ns == PAUSE_MAX_NS && channel_may_have_ended(p)) {
            *room = 1;
            break;
        }
        if (pause_ns == PAUSE_MAX_NS && clock_now_ns() >= p->chores_due_ns) {
            if (!p->told_of_backlog)
                report("waiting for %s: \"%s\" has reached --max-backlog %" PRIu64,
                       job.no_trim ? "another client to trim" : "consumers", job.key,
                       job.max_backlog);
            p->told_of_backlog = true;
            break;
        }
        pause_for(pause_ns);
        pause_ns = longer_pause(pause_ns, PAUSE_MAX_NS);
        step = stream_trim(&p->link, &p->backlog);
    }
    return step;
}

/* Keep the error in its own words, and tell of what will never cross. */
static void note_end(struct pusher *p, int end)
{
    p->end = end;
    if (end == SHMQ_EFAILED) {
        report("%s", shmq_last_error());
        p->error = must(strdup(shmq_last_error()));
    }
    shmq_status *status = own_status(p->identity);
    if (status == NULL)
        return;
    if (end == SHMQ_EFAILED) {
        free(p->error);
        p->error = must(strdup(status->error));
    }
    if (status->dead > 0)
        report("\"%s\" has %" PRIu64 " dead letter%s, which did not cross", job.channel,
               status->dead, plural(status->dead));
    shmq_status_free(status);
}

static enum step take_turn(struct pusher *p)
{
    size_t room = 0;
    enum step step = clock_now_ns() >= p->chores_due_ns ? do_chores(p) : STEP_OK;

    if (step == STEP_OK)
        step = wait_for_room(p, &room);
    if (step != STEP_OK || room == 0)
        return step;

    int rc = shmq_recv_batch(p->reader, p->batch, MIN(room, p->most), &p->count, CHORES_NS);
    p->renewed_ns = clock_now_ns();
    if (rc == SHMQ_OK)
        return forward_batch(p);
    if (is_closed_by_save(rc))
        return step_for_save();
    if (rc == SHMQ_ECLOSED || rc == SHMQ_EFAILED)
        note_end(p, rc);
    else if (rc != SHMQ_ETIMEDOUT && rc != SHMQ_ECANCELED)
        return step_for(rc);
    return STEP_OK;
}

static enum step session(void *context)
{
    struct pusher *p = context;
    enum step step = link_open(&p->link);

    if (step == STEP_OK)
        step = stream_prepare(&p->link, NULL);
    if (step == STEP_OK)
        step = do_chores(p);
    while (step == STEP_OK && p->end == 0 && stop_signal() == 0)
        step = take_turn(p);
    if (step == STEP_OK && p->end != 0)
        step = stream_sign_off(&p->link, p->identity, p->error);
    link_close(&p->link);
    return step;
}

static void set_trouble(void *context, const char *trouble)
{
    shmq_reader_set_trouble(((struct pusher *)context)->reader, trouble);
}

int push(shmq_reader *reader)
{
    struct pusher p = {
        .reader = reader, .identity = shmq_reader_identity(reader), .most = BATCH_MAX};
    int64_t lease_ns = shmq_reader_config(reader)->lease_ns;

    if (lease_ns > 0)
        p.link = (struct link){.pulse = renew_leases, .context = &p, .pulse_ns = lease_ns / 4};
    int status = run_sessions(session, set_trouble, &p);
    free(p.error);
    return p.end == SHMQ_EFAILED ? EXIT_FAILURE : status;
}
