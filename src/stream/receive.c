/*
 * Receiving and acking. A blocking reader reads in place, behind its cursor. The others copy, and
 * then see whether a writer has freed the message meanwhile. Neither takes a lock.
 */
#include "stream/reader.h"

#include "stream/end.h"

#include <string.h>

enum {
    PLAIN_RUN = 64, /* short paths in a row, between two looks at how close the writer is */
    TRIES = 8,      /* of a copying reader, before it looks at its timeout */
    ANSWER_STREAK = 2,
    ANSWER_POLLS = 64, /* a microsecond or two */
    AGAIN = BLOCKED + 1,
};

#define ANSWER_TIMEOUT_NS (10 * NS_PER_US) /* a shorter one has no time for those polls */

#define RECEIVE "receive from stream"

static int entry_damaged(void)
{
    return stream_damaged("a message's entry makes no sense");
}

HOT_INLINE bool is_committed(const struct stream *s, uint64_t id)
{
    return load_acquire(&log_entry(s, id)->id) == id; /* pairs with state_commit() */
}

/* Describe message `id` where it lies. False, with *msg unset, unless it is committed and in
 * bounds. */
HOT_INLINE bool describe(const shmq_stream_reader *r, uint64_t id, shmq_msg *msg, bool unless_ended)
{
    const struct stream *s = &r->handle.stream;
    const struct stream_entry *entry = log_entry(s, id);
    if (unlikely(load_acquire(&entry->id) != id || (unless_ended && log_has_ended(s))))
        return false;
    uint64_t offset = log_offset(entry);
    uint64_t size = load_relaxed(&entry->size);
    if (unlikely(size > s->config.max_size || offset + size > s->config.memory))
        return false;
    *msg = (shmq_msg){.data = s->memory + offset,
                      .size = size,
                      .id = id,
                      .tag = load_relaxed(&entry->tag),
                      .sent_ns = load_relaxed(&entry->sent_ns),
                      .deliveries = 1,
                      .receipt_ = r->moves,
                      .reader_ = r};
    return true;
}

/* Point as many of the messages as fit at private copies, and return how many. */
static size_t copy_out(shmq_stream_reader *r, shmq_msg *msgs, size_t count)
{
    size_t copied = 0;
    for (size_t at = 0; copied < count && at + msgs[copied].size <= r->copies_bytes; copied++) {
        shmq_msg *msg = &msgs[copied];
        msg->data = memcpy(r->copies + at, msg->data, msg->size);
        at += roundup(msg->size, PAYLOAD_ALIGNMENT);
    }
    return copied;
}

/*
 * The id to deliver next. A reader whose copies keep being overwritten gets out of the writer's way
 * by halving its distance from the newest message.
 */
static uint64_t first_wanted(const shmq_stream_reader *r, uint64_t end_id, int tries)
{
    const struct stream *s = &r->handle.stream;
    if (r->slow == SHMQ_STREAM_BLOCK)
        return MAX(r->next_id, r->kept_id);
    uint64_t id = MAX(r->next_id, MIN(log_oldest_id(s), end_id));
    bool is_latest = r->slow == SHMQ_STREAM_LATEST;
    if (!is_latest && tries < 2)
        return id;
    uint64_t newest = MAX(MIN(log_next_id(s), end_id) - 1, id);
    return is_latest ? newest : newest - ((newest - id) >> (tries - 1));
}

static bool was_overtaken(const shmq_stream_reader *r, uint64_t id)
{
    cpu_fence_loads(); /* pairs with state_free() */
    return r->slow != SHMQ_STREAM_BLOCK && log_oldest_id(&r->handle.stream) > id;
}

/*
 * Message `id` was not there. Returns BLOCKED, AGAIN or SHMQ_ECORRUPT. Only the head can tell a
 * damaged entry from one yet to be written, and a look at that slows the writer, so it is an audit.
 */
static int await_message(const shmq_stream_reader *r, uint64_t id, bool audits,
                         struct blocker *blocker)
{
    const struct stream *s = &r->handle.stream;
    const _Atomic uint64_t *word = &log_entry(s, id)->id;
    bool was_sent = audits && log_next_id(s) > id;
    uint64_t seen = load_acquire(word);
    *blocker = blocker_on(SHMQ_WAITING_MESSAGE, word, seen);
    if (seen < id && !was_sent)
        return BLOCKED;
    return seen == id || was_overtaken(r, id) ? AGAIN : entry_damaged();
}

/* The reader has got as far as next_id, and had nothing from r->next_id up to first_id. */
static void advance(shmq_stream_reader *r, uint64_t first_id, uint64_t next_id)
{
    uint64_t never_had = MAX(r->next_id, r->repeats_end);
    r->missed = first_id - r->next_id;
    r->next_id = next_id;
    state_deliver(r->mark, next_id);
    if (first_id > never_had)
        store_release(&r->subscription->missed,
                      load_relaxed(&r->subscription->missed) + first_id - never_had);
}

static void deliver(shmq_stream_reader *r, shmq_msg *msgs, size_t count)
{
    const struct stream *s = &r->handle.stream;
    uint64_t own_mark = load_relaxed(r->mark);
    for (shmq_msg *msg = msgs; msg < msgs + count && msg->id < r->repeats_end; msg++)
        msg->deliveries += log_deliveries(r->subscription, msg->id) - (own_mark > msg->id);
    advance(r, msgs->id, msgs->id + count);

    struct pace *pace = &r->handle.waiter.pace;
    stream_count_streak(&r->handle, r->next_id);
    if (r->slow != SHMQ_STREAM_LATEST && pace->streak >= STREAK_STREAMING &&
        !is_committed(s, r->next_id + CLOSE_MESSAGES))
        pace_too_close(pace);
    if (r->slow == SHMQ_STREAM_BLOCK && r->next_id >= r->repeats_end && !r->missed && !pace->close)
        r->plain_end = r->next_id + PLAIN_RUN;
}

/* Set *end_id if the stream is completed, and see that it is not aborted. */
static int read_end(const struct stream *s, uint64_t *end_id, struct wait *wait)
{
    if (load_acquire(&s->header->aborted))
        return stream_end_error(s);
    int rc = load_acquire(&s->header->completed) ? state_seal(s, end_id) : SHMQ_OK;
    return rc == SHMQ_ESYSTEM ? blocked(wait, SHMQ_WAITING_MESSAGE, &s->header->end_id, 0) : rc;
}

static int try_once(shmq_stream_reader *r, shmq_msg *msgs, size_t max, size_t *count, int tries,
                    struct wait *wait)
{
    const struct stream *s = &r->handle.stream;
    uint64_t end_id = UINT64_MAX;
    int rc = read_end(s, &end_id, wait);
    if (rc != SHMQ_OK)
        return rc;
    uint64_t first_id = first_wanted(r, end_id, tries);
    if (first_id >= end_id) {
        advance(r, first_id, first_id);
        return stream_end_error(s);
    }
    if (!is_committed(s, first_id)) {
        bool audits = wait->now_ns != r->audited_ns || (wait->began_ns && wait->ticket.word);
        r->audited_ns = wait->now_ns;
        return await_message(r, first_id, audits, &wait->blocker);
    }

    size_t most = r->slow == SHMQ_STREAM_LATEST ? 1 : MIN(max, end_id - first_id);
    size_t found = 0;
    while (found < most && describe(r, first_id + found, &msgs[found], false))
        found++;
    if (r->copies)
        found = copy_out(r, msgs, found);
    if (was_overtaken(r, first_id) || (end_id == UINT64_MAX && log_has_ended(s)))
        return AGAIN;
    if (!found)
        return entry_damaged();
    deliver(r, msgs, found);
    *count = found;
    return SHMQ_OK;
}

static int attempt(shmq_stream_reader *r, shmq_msg *msgs, size_t max, size_t *count,
                   struct wait *wait)
{
    for (int tries = 0; tries < TRIES; tries++) {
        int rc = try_once(r, msgs, max, count, tries, wait);
        if (rc != AGAIN)
            return rc;
    }
    blocked(wait, SHMQ_WAITING_MESSAGE, NULL, 0);
    wait->blocker.due_ns = 0;
    return BLOCKED;
}

static int receive(shmq_stream_reader *r, shmq_msg *msgs, size_t max, size_t *count,
                   int64_t timeout_ns)
{
    struct wait wait;
    int rc = stream_check_handle((struct stream_handle *)r);
    if (rc != SHMQ_OK)
        return rc;
    if (!msgs || !max || !count)
        return error_set(SHMQ_EINVAL, "there is nowhere to put a message");
    r->missed = r->plain_end = 0;
    stream_count_streak(&r->handle, r->next_id);
    rc = stream_begin_wait(&r->handle, &wait, timeout_ns);
    while (rc == SHMQ_OK && (rc = attempt(r, msgs, max, count, &wait)) == BLOCKED)
        rc = wait_step(&r->handle.waiter, &wait);
    return wait_end(&r->handle.waiter, &wait, rc);
}

/* Whether the next message may take the short path, if it is there. */
HOT_INLINE bool is_plain(const shmq_stream_reader *r)
{
    return stream_is_undisturbed((const struct stream_handle *)r) && r->next_id < r->plain_end;
}

/*
 * A reader that waits for nearly every message is most likely waiting for an answer. It spins for a
 * moment on the payload's first line as well as on the entry, so that the two cross between the
 * cores together and not one after the other.
 */
HOT_INLINE void await_answer(shmq_stream_reader *r, int64_t timeout_ns)
{
    const struct stream *s = &r->handle.stream;
    struct pace *pace = &r->handle.waiter.pace;
    uint64_t id = r->next_id;
    stream_count_streak(&r->handle, id);
    if (pace->streak > ANSWER_STREAK || !pace_may_spin(pace) || pace->crowded ||
        (timeout_ns >= 0 && timeout_ns < ANSWER_TIMEOUT_NS) || is_committed(s, id))
        return;
    const struct stream_entry *latest = log_entry(s, id - 1);
    uint64_t offset = log_offset(latest) + log_footprint(load_relaxed(&latest->size));
    const unsigned char *payload = s->memory + MIN(offset, s->config.memory);
    pace->streak = 0;
    r->plain_end = id + PLAIN_RUN;
    for (int polls = 0; polls < ANSWER_POLLS; polls++) {
        cpu_relax();
        __builtin_prefetch(payload);
        if (is_committed(s, id)) {
            pace_spun_briefly(pace);
            return;
        }
    }
}

int shmq_stream_recv_batch(shmq_stream_reader *r, shmq_msg *msgs, size_t max, size_t *count,
                           int64_t timeout_ns)
{
    if (count)
        *count = 0;
    if (is_plain(r))
        await_answer(r, timeout_ns);
    int rc = receive(r, msgs, max, count, timeout_ns);
    return stream_result((struct stream_handle *)r, rc, RECEIVE);
}

HOT_INLINE bool receive_plainly(shmq_stream_reader *r, shmq_msg *msg)
{
    uint64_t id = r->next_id;
    if (unlikely(!describe(r, id, msg, true)))
        return false;
    r->next_id = id + 1;
    state_deliver(r->mark, id + 1);
    return true;
}

__attribute__((noinline)) static int receive_slowly(shmq_stream_reader *r, shmq_msg *msg,
                                                    int64_t timeout_ns)
{
    shmq_msg got;
    size_t count;
    int rc = receive(r, msg ? &got : NULL, 1, &count, timeout_ns);
    if (rc == SHMQ_OK && msg)
        *msg = got;
    return stream_result((struct stream_handle *)r, rc, RECEIVE);
}

__attribute__((noinline)) static int receive_answer(shmq_stream_reader *r, shmq_msg *msg,
                                                    int64_t timeout_ns)
{
    await_answer(r, timeout_ns);
    return receive_plainly(r, msg) ? SHMQ_OK : receive_slowly(r, msg, timeout_ns);
}

int shmq_stream_recv(shmq_stream_reader *r, shmq_msg *msg, int64_t timeout_ns)
{
    if (unlikely(!is_plain(r) || !msg))
        return receive_slowly(r, msg, timeout_ns);
    return likely(receive_plainly(r, msg)) ? SHMQ_OK : receive_answer(r, msg, timeout_ns);
}

uint64_t shmq_stream_missed(const shmq_stream_reader *r)
{
    return r ? r->missed : 0;
}

__attribute__((cold, noinline)) static int refuse_ack(shmq_stream_reader *r, const shmq_msg *msg)
{
    int rc = stream_check_handle((struct stream_handle *)r);
    if (rc == SHMQ_OK && (!msg || msg->reader_ != r))
        rc = error_set(SHMQ_EINVAL, "the message is not this reader's");
    if (rc == SHMQ_OK)
        rc = error_set(SHMQ_ESTALE, "the message is already acked, or the reader has been moved");
    return stream_result((struct stream_handle *)r, rc, "ack in stream");
}

int shmq_stream_ack(shmq_stream_reader *r, const shmq_msg *msg)
{
    if (unlikely(!r || presence_forked(&r->handle.stream.segment) || !msg || msg->reader_ != r ||
                 msg->receipt_ != r->moves || msg->id < r->unacked_id || msg->id >= r->next_id))
        return refuse_ack(r, msg);
    struct stream_subscription *subscription = r->subscription;
    r->unacked_id = msg->id + 1;
    state_ack(subscription, r->unacked_id);
    signaller_signal(&r->handle.signaller, &subscription->advanced);
    return SHMQ_OK;
}

/* ---- For src/wait ---- */

static bool has_company(const struct waiter *waiter, shmq_waiting why)
{
    const struct stream *s = &((const struct stream_handle *)waiter)->stream;
    return why == SHMQ_WAITING_READER || stream_has_writer(s);
}

/* The blocker's word tells of a message. */
static bool plainly_blocked(const struct waiter *waiter, const struct blocker *blocker)
{
    return blocker->word && !log_has_ended(&((const struct stream_handle *)waiter)->stream);
}

bool stream_reader_is_ready(const struct select_probe *probe)
{
    const shmq_stream_reader *r = (const shmq_stream_reader *)probe->chosen->waiter;
    uint64_t id = first_wanted(r, UINT64_MAX, 0);
    return is_committed(&r->handle.stream, id) || log_has_ended(&r->handle.stream) ||
           shmq_cancel_fired(r->handle.waiter.cancel) ||
           await_message(r, id, true, probe->blocker) != BLOCKED ||
           (probe->stranded && waiter_is_stranded(&r->handle.waiter, probe->blocker));
}

const struct waiter_ops stream_reader_ops = {
    .reasons = stream_wait_reasons,
    .announce = stream_announce,
    .check = stream_check_if_due,
    .has_company = has_company,
    .plainly_blocked = plainly_blocked,
};
