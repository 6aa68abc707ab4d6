/*
 * Publishing: one send to each subscription, through a writer that the handle keeps for it.
 *
 * A round offers the event, without waiting, to each subscription that lacks it. Between rounds the
 * call waits on one of them, for a slice. What ends that wait if the subscriber has left or died?
 * Each round begins with a check for the dead, and checks every link against its entry.
 */
#include "patterns/publish.h"

#include "channel/api/internal.h"
#include "os/cancel.h"
#include "os/options.h"
#include "patterns/subscribe.h"

#include <stdio.h>
#include <stdlib.h>

#define SLICE_NS (50 * NS_PER_MS)

/* A publisher's side of one entry. */
struct link {
    uint64_t word;       /* the entry's, when the rest was set */
    shmq_writer *writer; /* NULL until it is needed */
    size_t max_size;
    bool pending;          /* it lacks the latest event */
    bool failed;           /* in this call, so trying again is no use */
    bool refused;          /* the channel's full mode dropped the event on arrival */
    int64_t reattach_ns;   /* after a busy channel: not before this */
    int64_t locked_out_ns; /* since when its lock has been held against us, or 0 */
    uint64_t admitted;     /* the channel's count at that time */
    struct subscriber subscriber;
};

struct publisher {
    uint64_t tag;       /* of the latest event */
    int64_t timeout_ns; /* of the latest call */
    uint32_t count;
    struct link links[]; /* by entry */
};

struct event {
    const void *data;
    size_t size;
    shmq_publish_report report;
    struct failure *failure;
};

void publisher_free(struct publisher *p)
{
    for (uint32_t i = 0; p && i < p->count; i++)
        shmq_writer_abandon(p->links[i].writer);
    free(p);
}

static bool is_active(const struct link *link)
{
    return word_state(link->word) == ENTRY_ACTIVE;
}

static void relink(struct link *link, const struct entry *entry)
{
    struct link fresh = {0};
    fresh.word = entry_read(entry, &fresh.subscriber);
    fresh.pending = link->pending && is_active(&fresh) &&
                    fresh.word / WORD_IDENTITY == link->word / WORD_IDENTITY;
    shmq_writer_abandon(link->writer);
    *link = fresh;
}

/* Bring the links up to date, and say whether publishing may go on. */
static int refresh(const shmq_topic *t)
{
    struct publisher *p = t->publisher;
    if (unlikely(t->cancel) && shmq_cancel_fired(t->cancel))
        return cancel_error();
    subscriptions_check_if_due(t);
    uint32_t used = participants_used(&t->table);
    p->count = MAX(p->count, used);
    for (uint32_t i = 0; i < p->count; i++)
        if (unlikely(load_relaxed(&t->shared->entries[i].word) != p->links[i].word))
            relink(&p->links[i], &t->shared->entries[i]);
    return unlikely(load_relaxed(&t->shared->end)) ? topic_check_open(t) : SHMQ_OK;
}

static void note_drop(void *link, const shmq_msg *dropped)
{
    if (dropped->id == 0)
        ((struct link *)link)->refused = true;
}

/* An attempt on a busy channel may take a second, so as long again passes before the next. */
static int attach(const shmq_topic *t, struct link *link)
{
    int64_t began_ns = clock_now_ns();
    if (began_ns < link->reattach_ns)
        return SHMQ_EBUSY;
    shmq_writer_options options = {sizeof options, .cancel = t->cancel, .on_drop = note_drop,
                                   .context = link};
    /* Only a blocking subscription loses nothing by being left for later. */
    int64_t timeout_ns = t->publisher->timeout_ns;
    if (word_policy(link->word) == SHMQ_SLOW_BLOCK && timeout_ns >= 0 &&
        timeout_ns < LOCK_PATIENCE_NS)
        options.lock_wait_ns = lock_wait_for(timeout_ns);
    int rc = shmq_writer_open(link->subscriber.channel, &options, &link->writer);
    if (rc == SHMQ_ETIMEDOUT)
        rc = SHMQ_EBUSY;
    if (rc == SHMQ_OK) {
        link->max_size = shmq_writer_config(link->writer)->max_size;
        waiter_pause_every(writer_waiter(link->writer), SLICE_NS);
    } else if (rc == SHMQ_EBUSY) {
        link->reattach_ns = began_ns + 2 * (clock_now_ns() - began_ns);
    }
    return rc;
}

static bool has_ended(const struct link *link)
{
    return shmq_room(link->writer, &(uint64_t){0}) != SHMQ_OK;
}

static int send_event(const shmq_topic *t, struct link *link, const struct event *event,
                      int64_t timeout_ns)
{
    int rc = likely(link->writer) ? SHMQ_OK : attach(t, link);
    if (likely(rc == SHMQ_OK))
        rc =
            shmq_send_tagged(link->writer, event->data, event->size, t->publisher->tag, timeout_ns);
    return rc;
}

/*
 * After a send timed out. A lock whose holder is off the processor is no fault of the subscriber's,
 * so it gets a second before it counts as slowness. Returns whether it is within that second.
 */
static bool is_briefly_locked_out(struct link *link)
{
    if (writer_waiter(link->writer)->timed_out_on != SHMQ_WAITING_LOCK) {
        link->locked_out_ns = 0;
        return false;
    }
    int64_t now_ns = clock_now_ns();
    uint64_t admitted = writer_admitted(link->writer);
    if (!link->locked_out_ns || admitted != link->admitted) /* then the lock was free meanwhile */
        link->locked_out_ns = now_ns;
    link->admitted = admitted;
    return now_ns - link->locked_out_ns < LOCK_PATIENCE_NS;
}

static struct entry *entry_of(const shmq_topic *t, const struct link *link)
{
    return &t->shared->entries[link - t->publisher->links];
}

static void count_drop(const shmq_topic *t, struct link *link, struct event *event)
{
    atomic_fetch_add(&entry_of(t, link)->dropped, 1);
    atomic_fetch_add(&t->shared->dropped, 1);
    event->report.dropped++;
    link->pending = false;
    link->refused = false;
}

static void fail(struct link *link, struct event *event, int rc)
{
    failure_keep(event->failure, rc);
    link->failed = true;
}

/* The channel has ended. If the topic has too, or the entry has changed, the next round tells. */
static void cut_off(const shmq_topic *t, struct link *link, struct event *event)
{
    if (load_acquire(&t->shared->end))
        return;
    struct entry *entry = entry_of(t, link);
    if (entry_retire(entry, link->word)) {
        atomic_fetch_add(&t->shared->disconnected, 1);
        event->report.disconnected++;
    }
    relink(link, entry);
}

static void disconnect(const shmq_topic *t, struct link *link, struct event *event, int rc)
{
    if (load_relaxed(&entry_of(t, link)->word) != link->word) {
        relink(link, entry_of(t, link)); /* it has left, or changed its policy, meanwhile */
        return;
    }
    char reason[SHMQ_ERROR_MAX + 1];
    snprintf(reason, sizeof reason, "disconnected from topic \"%.150s\": %s", t->name,
             rc == SHMQ_ETOOBIG     ? "an event was over this channel's max-size"
             : rc == SHMQ_EDEADFULL ? "dead letters left no room for an event"
             : rc == SHMQ_EBUSY     ? "a publisher could not attach to this channel"
                                    : "too slow, with no room for an event");
    /* COMMIT. After a death here, the next publisher finds the channel ended, and does the rest. */
    if (link->locked_out_ns && rc == SHMQ_ETIMEDOUT)
        rc = SHMQ_EBUSY; /* the writers' lock has had its second */
    else /* even after a failed attach, which may have been for want of the readers' lock */
        rc = link->writer ? shmq_writer_complete(link->writer, reason)
                          : shmq_complete(link->subscriber.channel, reason);
    if (rc == SHMQ_EBUSY) /* a stopped process has the lock, which an abort does not need */
        rc = shmq_abort(link->subscriber.channel, reason);
    if (rc == SHMQ_OK || rc == SHMQ_ENOENT)
        cut_off(t, link, event);
    else
        fail(link, event, rc);
}

static void apply_policy(const shmq_topic *t, struct link *link, struct event *event, int rc)
{
    shmq_slow_policy policy = word_policy(link->word);
    if (policy == SHMQ_SLOW_DROP)
        count_drop(t, link, event);
    else if (policy == SHMQ_SLOW_DISCONNECT)
        disconnect(t, link, event, rc);
    else if (rc == SHMQ_ETOOBIG || rc == SHMQ_EDEADFULL) /* waiting cannot help */
        fail(link, event, rc);
}

static void offer(const shmq_topic *t, struct link *link, struct event *event, int64_t timeout_ns)
{
    int rc = send_event(t, link, event, timeout_ns);
    if (unlikely(rc == SHMQ_ETIMEDOUT) && word_policy(link->word) != SHMQ_SLOW_BLOCK &&
        is_briefly_locked_out(link))
        return;
    if (unlikely(rc == SHMQ_ETOOBIG) && has_ended(link))
        rc = SHMQ_ECLOSED;
    if (likely(rc == SHMQ_OK && !link->refused)) {
        event->report.delivered++;
        link->pending = false;
        link->locked_out_ns = 0;
    } else if (rc == SHMQ_OK) {
        count_drop(t, link, event);
    } else if (rc == SHMQ_ETIMEDOUT || rc == SHMQ_EBUSY || rc == SHMQ_ETOOBIG ||
               rc == SHMQ_EDEADFULL) {
        apply_policy(t, link, event, rc);
    } else if (rc == SHMQ_ECLOSED || rc == SHMQ_EFAILED || rc == SHMQ_ENOENT) {
        cut_off(t, link, event);
    } else {
        fail(link, event, rc);
    }
}

/* Returns the first link that is still worth waiting for, or NULL. */
static struct link *offer_to_all(const shmq_topic *t, struct event *event)
{
    struct link *first = NULL;
    struct link *end = t->publisher->links + t->publisher->count;
    for (struct link *link = t->publisher->links; link < end; link++) {
        if (!link->pending || link->failed)
            continue;
        offer(t, link, event, SHMQ_NOWAIT);
        if (unlikely(link->pending) && !link->failed && !first)
            first = link;
    }
    return first;
}

static int wait_a_slice(const shmq_topic *t, struct link *link, struct event *event,
                        struct deadline *deadline)
{
    int64_t now_ns = clock_now_ns();
    int64_t left_ns = deadline_at(deadline, now_ns) - now_ns;
    bool waits = left_ns > 0 && word_policy(link->word) == SHMQ_SLOW_BLOCK;
    if (waits && link->writer)
        offer(t, link, event, left_ns); /* it pauses after a slice */
    else if (waits)
        cond_sleep(NULL, 0, now_ns + MIN(left_ns, SLICE_NS), t->cancel);
    int rc = refresh(t);
    if (rc == SHMQ_OK && left_ns <= 0 && link->pending)
        return error_set(SHMQ_ETIMEDOUT, "subscription \"%s\" %s", link->subscriber.channel,
                         link->writer ? "has no room" : "admits no more writers for now");
    return rc;
}

static int deliver(const shmq_topic *t, struct event *event, struct deadline *deadline)
{
    int rc = SHMQ_OK;
    for (struct link *link = offer_to_all(t, event), *next; unlikely(link); link = next) {
        rc = wait_a_slice(t, link, event, deadline);
        next = rc == SHMQ_OK ? offer_to_all(t, event) : NULL;
        if (next != link && link->writer)
            waiter_give_up(writer_waiter(link->writer));
    }
    return likely(rc == SHMQ_OK) ? failure_raise(event->failure) : rc;
}

/* A blocking subscription is promised every event, so one that it can never take goes to nobody. */
static int check_size(const shmq_topic *t, struct link *link, size_t size)
{
    if (word_policy(link->word) != SHMQ_SLOW_BLOCK ||
        (unlikely(!link->writer) && attach(t, link) != SHMQ_OK) || likely(size <= link->max_size) ||
        has_ended(link))
        return SHMQ_OK;
    return error_set(SHMQ_ETOOBIG,
                     "the event has %zu bytes, and the max-size of subscription \"%s\" is %zu",
                     size, link->subscriber.channel, link->max_size);
}

static int begin_event(const shmq_topic *t, size_t size, uint64_t tag)
{
    struct publisher *p = t->publisher;
    int rc = refresh(t);
    for (uint32_t i = 0; i < p->count && rc == SHMQ_OK; i++)
        if (is_active(&p->links[i]))
            rc = check_size(t, &p->links[i], size);
    for (uint32_t i = 0; i < p->count; i++)
        p->links[i].pending = rc == SHMQ_OK && is_active(&p->links[i]);
    p->tag = tag;
    if (likely(rc == SHMQ_OK))
        atomic_fetch_add(&t->shared->published, 1);
    return rc;
}

static int prepare(shmq_topic *t, const struct event *event)
{
    int rc = object_check((struct segment *)t);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    if (unlikely(!event->data && event->size))
        return error_set(SHMQ_EINVAL, "data is NULL");
    if (unlikely(!t->publisher))
        t->publisher =
            calloc(1, sizeof *t->publisher + t->config.max_subscriptions * sizeof(struct link));
    return likely(t->publisher) ? SHMQ_OK : error_from_errno("making a publisher");
}

static uint32_t count_pending(struct publisher *p)
{
    uint32_t pending = 0;
    for (uint32_t i = 0; i < p->count; i++) {
        pending += p->links[i].pending;
        p->links[i].failed = false;
    }
    return pending;
}

/* With a tag it is a new event, and without one the latest. */
static int publish(shmq_topic *t, const void *data, size_t size, const uint64_t *tag,
                   shmq_publish_report *report, int64_t timeout_ns)
{
    if (report && options_check(report) != SHMQ_OK)
        return error_context(SHMQ_EINVAL, "publish to", t ? t->name : NULL);
    struct failure failure;
    failure.rc = SHMQ_OK;
    struct event event = {data, size, SHMQ_PUBLISH_REPORT_INIT, &failure};
    int rc = prepare(t, &event);
    if (likely(rc == SHMQ_OK)) {
        t->publisher->timeout_ns = timeout_ns;
        rc = tag ? begin_event(t, size, *tag) : refresh(t);
        if (likely(rc == SHMQ_OK))
            rc = deliver(t, &event, &(struct deadline){.timeout_ns = timeout_ns});
        if (unlikely(rc != SHMQ_OK))
            event.report.pending = count_pending(t->publisher);
    }
    if (report)
        options_export(report, &event.report, sizeof event.report);
    return error_context(rc, "publish to", t ? t->name : NULL);
}

int shmq_publish_tagged(shmq_topic *t, const void *data, size_t size, uint64_t tag,
                        shmq_publish_report *report, int64_t timeout_ns)
{
    return publish(t, data, size, &tag, report, timeout_ns);
}

int shmq_publish(shmq_topic *t, const void *data, size_t size, shmq_publish_report *report,
                 int64_t timeout_ns)
{
    return shmq_publish_tagged(t, data, size, 0, report, timeout_ns);
}

int shmq_publish_rest(shmq_topic *t, const void *data, size_t size, shmq_publish_report *report,
                      int64_t timeout_ns)
{
    return publish(t, data, size, NULL, report, timeout_ns);
}
