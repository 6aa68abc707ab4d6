/*
 * Answering requests: see call_protocol.h.
 *
 * A responder keeps each caller's reply channel open for its next request. That also keeps the
 * channel's memory, so it regularly asks which callers still live.
 */
#include "patterns/call_responder.h"

#include "channel/api/internal.h"
#include "os/cancel.h"
#include "os/presence.h"
#include "os/text.h"
#include "patterns/call_inbox.h"

enum {
    CALLERS_MOST = 256, /* each takes a descriptor */
    ASKED_PER_NEWCOMER = 4,
    TIDY_SHARE = 100, /* looking for orphans takes one part in this many of the time */
};

#define TIDY_PERIOD_NS (200 * NS_PER_MS)
#define LOCK_WAIT_NS   (20 * NS_PER_MS) /* a stopped client must not hold up the others' calls */
#define SLICE_NS       (50 * NS_PER_MS)

/* Asking costs as much as a whole call, and the kernel takes longer than this to tell of a death.
 */
#define ALIVE_FOR_NS (20 * NS_PER_US)

struct caller {
    uint64_t serial;
    shmq_writer *replies;
    int64_t alive_ns; /* when it was last known to live */
};

static struct caller *callers_of(const struct responder *responder)
{
    return (struct caller *)responder->callers.data;
}

static size_t caller_count(const struct responder *responder)
{
    return responder->callers.size / sizeof(struct caller);
}

static struct reply_name name_for(const struct responder *responder, uint64_t serial)
{
    return reply_name(shmq_reader_identity(responder->reader), serial);
}

static bool is_alive(const struct responder *responder, uint64_t serial)
{
    return presence_alive(reader_waiter(responder->reader)->segment, serial);
}

static void forget(struct responder *responder, size_t index)
{
    struct caller *caller = &callers_of(responder)[index];
    shmq_writer_abandon(caller->replies);
    responder->callers.size -= sizeof *caller;
    memmove(caller, caller + 1, (caller_count(responder) - index) * sizeof *caller);
}

/* Ask about up to `most` callers, going on from where the last such round stopped. */
static void forget_the_gone(struct responder *responder, size_t most)
{
    for (size_t left = MIN(most, caller_count(responder)); left > 0; left--) {
        responder->next_asked %= caller_count(responder);
        uint64_t serial = callers_of(responder)[responder->next_asked].serial;
        if (is_alive(responder, serial)) {
            responder->next_asked++;
        } else {
            shmq_remove(name_for(responder, serial).text, SHMQ_REMOVE_FORCE);
            forget(responder, responder->next_asked);
        }
    }
}

/* Where the caller with this serial is, or would go. */
static size_t place_of(const struct responder *responder, uint64_t serial)
{
    size_t low = 0;
    for (size_t high = caller_count(responder); low < high;) {
        size_t middle = (low + high) / 2;
        if (callers_of(responder)[middle].serial < serial)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct caller *find(const struct responder *responder, uint64_t serial)
{
    size_t index = place_of(responder, serial);
    return index < caller_count(responder) && callers_of(responder)[index].serial == serial
               ? &callers_of(responder)[index]
               : NULL;
}

/* Open a caller's reply channel, unless it is open. */
static int reach(struct responder *responder, uint64_t serial, struct caller **out)
{
    if (likely(*out = find(responder, serial)))
        return SHMQ_OK;
    /* So that the channels of short-lived clients go as fast as they come. */
    forget_the_gone(responder, ASKED_PER_NEWCOMER);
    if (caller_count(responder) == CALLERS_MOST)
        forget(responder, serial % CALLERS_MOST);
    struct caller caller = {.serial = serial};
    shmq_writer_options options = {sizeof options, .lock_wait_ns = LOCK_WAIT_NS};
    if (!bytes_reserve(&responder->callers, sizeof caller))
        return error_from_errno("remembering a caller");
    int rc = shmq_writer_open(name_for(responder, serial).text, &options, &caller.replies);
    if (rc != SHMQ_OK)
        return rc;
    size_t index = place_of(responder, serial);
    *out = &callers_of(responder)[index];
    memmove(*out + 1, *out, (caller_count(responder) - index) * sizeof caller);
    **out = caller;
    responder->callers.size += sizeof caller;
    return SHMQ_OK;
}

static struct trailer trailer_of(const shmq_msg *msg)
{
    struct trailer trailer;
    memcpy(&trailer, (const char *)msg->data + msg->size - sizeof trailer, sizeof trailer);
    return trailer;
}

shmq_request request_from(const shmq_msg *msg)
{
    if (!is_request(msg))
        return (shmq_request){msg->data, msg->size, NEVER, SIZE_MAX, false, *msg, 0, 0, 0};
    struct trailer trailer = trailer_of(msg);
    return (shmq_request){.data = msg->data,
                          .size = msg->size - sizeof trailer,
                          .deadline_ns = trailer.deadline_ns,
                          .max_reply_size = trailer.max_reply_size,
                          .is_call = true,
                          .lease = *msg,
                          .caller_ = trailer.caller,
                          .call_ = trailer.call % ((uint64_t)1 << CALL_ID_BITS),
                          .word_at_ = trailer.word_at};
}

static bool is_withdrawn(const struct caller *caller, const shmq_request *request)
{
    const struct segment *segment = writer_waiter(caller->replies)->segment;
    if (request->word_at_ % sizeof(uint64_t) || request->word_at_ >= segment->bytes)
        return false; /* the request is damaged, and the reply will do no harm */
    const _Atomic uint64_t *word =
        (const _Atomic uint64_t *)((const char *)segment->header + request->word_at_);
    return request->call_ <= load_relaxed(word);
}

/* caller may be NULL. It is known to have lived at alive_ns. */
static bool is_wanted(const struct responder *responder, const shmq_request *request,
                      struct caller *caller, int64_t alive_ns, int64_t now_ns)
{
    if (now_ns >= request->deadline_ns || (caller && is_withdrawn(caller, request)))
        return false;
    if (caller && clock_span(MAX(alive_ns, caller->alive_ns), now_ns) < ALIVE_FOR_NS)
        return true;
    if (!is_alive(responder, request->caller_))
        return false;
    if (caller)
        caller->alive_ns = now_ns;
    return true;
}

bool responder_wanted(struct responder *responder, const shmq_request *request)
{
    return !request->is_call ||
           is_wanted(responder, request, find(responder, request->caller_), 0, clock_now_ns());
}

/* Whether a reply channel that could not be opened just now may be by the time of the reply. */
static bool is_passing(int rc)
{
    return rc == SHMQ_ETIMEDOUT || rc == SHMQ_EBUSY || rc == SHMQ_ESYSTEM;
}

static void refuse_unreachable(const struct responder *responder, const shmq_msg *msg, int rc)
{
    char reason[SHMQ_NOTE_MAX + 1];
    snprintf(reason, sizeof reason, "the server cannot open the caller's reply channel: %s",
             rc == SHMQ_ENOENT ? "it is in another folder" : shmq_strerror(rc));
    shmq_dead_letter(responder->reader, msg, reason);
}

bool responder_admit(struct responder *responder, const shmq_msg *msg, shmq_request *request)
{
    *request = request_from(msg);
    if (!request->is_call)
        return true;
    struct trailer trailer = trailer_of(msg);
    if (unlikely(trailer.identity != shmq_reader_identity(responder->reader))) {
        shmq_dead_letter(responder->reader, msg,
                         "it is a request that was sent to another channel");
        return false;
    }
    int64_t now_ns = clock_now_ns();
    responder_tidy(responder, now_ns);
    struct caller *caller = find(responder, request->caller_);
    int rc = SHMQ_OK;
    if (unlikely(!caller) && is_wanted(responder, request, NULL, 0, now_ns)) {
        rc = reach(responder, request->caller_, &caller);
        now_ns = clock_now_ns();
    }
    if (unlikely(!is_wanted(responder, request, caller, trailer.sent_ns, now_ns))) {
        shmq_ack(responder->reader, msg);
        return false;
    }
    if (likely(rc == SHMQ_OK) || is_passing(rc))
        return true;
    refuse_unreachable(responder, msg, rc);
    return false;
}

/* SHMQ_OK once the reply is sent, or is no longer wanted. */
static int deliver(struct responder *responder, const shmq_request *request, enum reply_kind kind,
                   struct span reply, int64_t timeout_ns)
{
    struct deadline deadline = {.timeout_ns = timeout_ns};
    uint64_t tag = (uint64_t)kind << CALL_ID_BITS | request->call_;
    for (int64_t wait_ns = SHMQ_NOWAIT;;) {
        struct caller *caller;
        int rc = reach(responder, request->caller_, &caller);
        if (likely(rc == SHMQ_OK))
            rc = shmq_send_tagged(caller->replies, reply.data, reply.size, tag, wait_ns);
        if (likely(rc == SHMQ_OK) || !responder_wanted(responder, request))
            return SHMQ_OK;
        int64_t now_ns = clock_now_ns();
        if (rc != SHMQ_ETIMEDOUT)
            return rc;
        if (shmq_cancel_fired(reader_waiter(responder->reader)->cancel))
            return cancel_error();
        if (now_ns >= deadline_at(&deadline, now_ns))
            return error_set(SHMQ_ETIMEDOUT, "its caller has not collected its earlier replies");
        wait_ns = MIN(clock_span(now_ns, MIN(deadline.at_ns, request->deadline_ns)), SLICE_NS);
    }
}

/* A reason that cannot be sent reaches the caller as a dead letter's. */
static int refuse(struct responder *responder, const shmq_request *request, enum reply_kind kind,
                  const char *reason)
{
    char text[SHMQ_REASON_MAX + 1];
    copy_text_whole(text, reason, sizeof text);
    if (request->is_call && deliver(responder, request, kind, (struct span){text, strlen(text)},
                                    SHMQ_NOWAIT) == SHMQ_OK)
        return shmq_ack(responder->reader, &request->lease);
    return shmq_dead_letter(responder->reader, &request->lease, text);
}

int responder_fail(struct responder *responder, const shmq_request *request, const char *reason)
{
    return refuse(responder, request, REPLY_FAILED, reason && *reason ? reason : "it failed");
}

int responder_refuse_size(struct responder *responder, const shmq_request *request, size_t size)
{
    char reason[SHMQ_REASON_MAX + 1];
    snprintf(reason, sizeof reason, "the reply has %zu bytes, and its caller takes at most %zu",
             size, request->max_reply_size);
    int rc = refuse(responder, request, REPLY_TOO_BIG, reason);
    return rc == SHMQ_OK ? error_set(SHMQ_ETOOBIG, "%s", reason) : rc;
}

int responder_reply(struct responder *responder, const shmq_request *request, struct span reply,
                    int64_t timeout_ns)
{
    if (unlikely(reply.size > request->max_reply_size))
        return responder_refuse_size(responder, request, reply.size);
    int rc =
        request->is_call ? deliver(responder, request, REPLY_DATA, reply, timeout_ns) : SHMQ_OK;
    /* Death here brings the request back, and its caller discards the second reply. */
    return rc == SHMQ_OK ? shmq_ack(responder->reader, &request->lease) : rc;
}

void responder_tidy(struct responder *responder, int64_t now_ns)
{
    if (likely(now_ns < responder->tidy_ns))
        return;
    forget_the_gone(responder, CALLERS_MOST);
    int64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    inbox_remove_orphans(); /* those of clients that died before this responder heard from them */
    int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    responder->tidy_ns = now_ns + MAX(TIDY_PERIOD_NS, TIDY_SHARE * cost_ns);
}

void responder_close(struct responder *responder)
{
    if (responder->tidy_ns && !presence_forked(reader_waiter(responder->reader)->segment))
        responder_tidy(responder, responder->tidy_ns); /* it may be the last who can */
    while (caller_count(responder))
        forget(responder, caller_count(responder) - 1);
    bytes_free(&responder->callers);
}
