/*
 * Making calls and collecting their results.
 *
 * A client never waits for room in the request channel without also taking its replies, so it
 * cannot deadlock with a server that waits for room in the reply channel.
 *
 * What ends a wait that no server will end? The call's deadline, or a periodic look at what became
 * of each request: one that has left the channel with no reply fails its call.
 */
#include "os/text.h"
#include "patterns/call_client.h"

#define FATE_PERIOD_NS (50 * NS_PER_MS)
#define RESEND_NS      NS_PER_MS /* how soon a descriptor has a full channel tried again */

static void move(shmq_client *c, struct call *call, enum call_state state)
{
    /* The writer's turn at the memory is that of the first unsent call. */
    if (unlikely(call == TAILQ_FIRST(&c->lists[CALL_UNSENT])))
        waiter_give_up(writer_waiter(c->requests));
    TAILQ_REMOVE(&c->lists[call->state], call, link);
    call->state = state;
    if (state == CALL_FREE)
        TAILQ_INSERT_HEAD(&c->lists[state], call, link); /* the warmest is used next */
    else
        TAILQ_INSERT_TAIL(&c->lists[state], call, link);
}

static struct call *first(const shmq_client *c, enum call_state state)
{
    return TAILQ_FIRST(&c->lists[state]);
}

/* NULL if that call has had its result, or never was. */
static struct call *find(shmq_client *c, uint64_t id)
{
    uint64_t index = id % (1 << CALL_INDEX_BITS);
    struct call *call = index < c->max_calls ? &c->calls[index] : NULL;
    return call && call->state != CALL_FREE && call->id == id ? call : NULL;
}

static void fail(shmq_client *c, struct call *call, int status, const char *reason)
{
    call_withdraw(c, call);
    bytes_free(&call->bytes);
    call->status = status;
    copy_text_whole(call->reason, reason, sizeof call->reason);
    move(c, call, CALL_ENDED);
}

static void abandon(shmq_client *c, struct call *call)
{
    call_withdraw(c, call);
    bytes_free(&call->bytes);
    move(c, call, CALL_FREE);
}

/* ---- Requests ------------------------------------------------------------------------------- */

/* SHMQ_ETIMEDOUT if the channel is full. */
static int send_request(shmq_client *c, struct call *call, struct span request, int64_t now_ns)
{
    struct trailer trailer = c->trailer;
    trailer.call = call->id;
    trailer.sent_ns = now_ns;
    trailer.deadline_ns = call->deadline_ns;
    trailer.word_at = c->inbox.withdrawn_at + (uint32_t)((call - c->calls) * sizeof(uint64_t));

    shmq_buffer buffer;
    int rc = shmq_reserve(c->requests, request.size + sizeof trailer, &buffer, SHMQ_NOWAIT);
    if (rc != SHMQ_OK)
        return rc;
    if (request.size)
        memcpy(buffer.data, request.data, request.size);
    memcpy((char *)buffer.data + request.size, &trailer, sizeof trailer);
    buffer.tag = REQUEST_TAG;
    rc = shmq_commit_tracked(c->requests, &buffer, &call->ticket, SHMQ_NOWAIT);
    if (rc == SHMQ_OK)
        move(c, call, CALL_SENT);
    else
        shmq_unreserve(c->requests, &buffer);
    return rc;
}

static void send_unsent(shmq_client *c, int64_t now_ns)
{
    uint64_t places = 1;
    for (struct call *call; (call = first(c, CALL_UNSENT));) {
        int rc = shmq_room(c->requests, &places);
        if (rc == SHMQ_OK && places)
            rc = send_request(c, call, (struct span){call->bytes.data, call->bytes.size}, now_ns);
        if (rc == SHMQ_ETIMEDOUT || rc == SHMQ_ECANCELED || (rc == SHMQ_OK && !places))
            return;
        if (rc != SHMQ_OK)
            fail(c, call, rc, error_cause());
        bytes_free(&call->bytes);
    }
}

static int keep_request(shmq_client *c, struct call *call, struct span request)
{
    if (request.size && !bytes_append(&call->bytes, request.data, request.size)) {
        waiter_give_up(writer_waiter(c->requests));
        return error_from_errno("keeping the request until there is room");
    }
    move(c, call, CALL_UNSENT);
    return SHMQ_OK;
}

static int check_request(const shmq_client *c, struct span request)
{
    int rc = client_check(c);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    if (unlikely(!request.data && request.size))
        return error_set(SHMQ_EINVAL, "data is NULL");
    if (unlikely(request.size > shmq_client_max_size(c)))
        return error_set(SHMQ_ETOOBIG,
                         "the request has %zu bytes, and the most is %zu: its max-size less %d",
                         request.size, shmq_client_max_size(c), SHMQ_CALL_OVERHEAD);
    if (unlikely(!first(c, CALL_FREE)))
        return error_set(SHMQ_EBUSY, "the client has its most calls in flight, %" PRIu32,
                         c->max_calls);
    return SHMQ_OK;
}

static int start(shmq_client *c, struct span request, uint64_t tag, int64_t timeout_ns,
                 struct call **out)
{
    int rc = check_request(c, request);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    int64_t now_ns = clock_now_ns();
    struct call *call = first(c, CALL_FREE);
    call->id = ++c->started << CALL_INDEX_BITS | (uint64_t)(call - c->calls);
    call->tag = tag;
    call->deadline_ns = timeout_ns < 0 ? NEVER : clock_after(now_ns, timeout_ns);

    if (unlikely(first(c, CALL_UNSENT)))
        send_unsent(c, now_ns);
    rc = first(c, CALL_UNSENT) ? SHMQ_ETIMEDOUT : send_request(c, call, request, now_ns);
    if (unlikely(rc == SHMQ_ETIMEDOUT))
        rc = keep_request(c, call, request);
    if (unlikely(rc != SHMQ_OK))
        return rc;
    c->check_ns = MIN(c->check_ns, MIN(call->deadline_ns, now_ns + FATE_PERIOD_NS));
    *out = call;
    return SHMQ_OK;
}

/* ---- Replies -------------------------------------------------------------------------------- */

static void let_go_of_result(shmq_client *c)
{
    if (c->holds_reply)
        shmq_ack(c->inbox.reader, &c->reply);
    c->holds_reply = false;
    if (unlikely(c->kept_reply.data))
        bytes_free(&c->kept_reply);
}

/* The call that waits for this reply, or NULL. */
static struct call *answered_by(shmq_client *c, const shmq_msg *reply)
{
    struct call *call = find(c, reply->tag % ((uint64_t)1 << CALL_ID_BITS));
    return call && call->state == CALL_SENT ? call : NULL;
}

/* End its call, if it has one, with a copy, so that the reply channel has room for others. */
static void keep_reply(shmq_client *c, const shmq_msg *reply)
{
    struct call *call = answered_by(c, reply);
    uint64_t kind = reply->tag >> CALL_ID_BITS;
    if (call && kind != REPLY_DATA) {
        char reason[SHMQ_REASON_MAX + 1] = "";
        memcpy(reason, reply->data, MIN(reply->size, SHMQ_REASON_MAX));
        fail(c, call, kind == REPLY_TOO_BIG ? SHMQ_ETOOBIG : SHMQ_EFAILED, reason);
    } else if (call && !bytes_append(&call->bytes, reply->data, reply->size)) {
        fail(c, call, SHMQ_ESYSTEM, "there was no memory to keep the reply in");
    } else if (call) {
        call->status = SHMQ_OK;
        call->reason[0] = '\0';
        move(c, call, CALL_ENDED);
    }
    shmq_ack(c->inbox.reader, reply);
}

/* Sets *locked_out if another process has the lock, so that there may be more. */
static int keep_all_replies(shmq_client *c, bool *locked_out)
{
    shmq_msg reply;
    int rc;
    while ((rc = shmq_recv(c->inbox.reader, &reply, SHMQ_NOWAIT)) == SHMQ_OK)
        keep_reply(c, &reply);
    if (rc != SHMQ_ETIMEDOUT)
        return rc;
    *locked_out = reader_waiter(c->inbox.reader)->timed_out_on == SHMQ_WAITING_LOCK;
    return SHMQ_OK;
}

static void hand_over_in_place(shmq_client *c, struct call *call, shmq_result *result)
{
    c->holds_reply = true;
    *result = (shmq_result){SHMQ_OK, 0, c->reply.data, c->reply.size, "", call->id, call->tag};
    move(c, call, CALL_FREE);
}

static void hand_over_kept(shmq_client *c, struct call *call, shmq_result *result)
{
    c->kept_reply = call->bytes;
    call->bytes = (struct bytes){0};
    memcpy(c->reason, call->reason, sizeof c->reason);
    *result = (shmq_result){call->status, 0,        c->kept_reply.data, c->kept_reply.size,
                            c->reason,    call->id, call->tag};
    move(c, call, CALL_FREE);
}

/* ---- Calls that get no reply ---------------------------------------------------------------- */

/* What ends every call: NULL, or a reason. */
static const char *channel_failure(const shmq_client *c)
{
    const struct waiter *waiter = writer_waiter(c->requests);
    uint64_t places;
    if (load_acquire(waiter->aborted) && shmq_room(c->requests, &places) != SHMQ_OK)
        return error_cause();
    if (segment_unlinked(waiter->segment) && !waiter->ops->has_company(waiter, SHMQ_WAITING_ACKS))
        return "the channel was unlinked, and no server is still attached";
    return NULL;
}

/* False if a lock kept it from freeing a dead letter, and the call is as it was. */
static bool fail_as_fate_says(shmq_client *c, struct call *call, const shmq_outcome *outcome)
{
    if (outcome->fate != SHMQ_FATE_DEAD) {
        fail(c, call, SHMQ_EFAILED,
             outcome->fate == SHMQ_FATE_DRAINED ? "the request was drained from the channel"
                                                : "a reader took the request, and gave no reply");
        return true;
    }
    /* The failure is now the caller's. Left there, dead letters would fill the channel. */
    if (writer_purge(c->requests, &call->ticket, LOCK_GRACE_NS) == SHMQ_ETIMEDOUT)
        return false;
    char reason[SHMQ_REASON_MAX + 1];
    snprintf(reason, sizeof reason, "given up at delivery %" PRIu32 "%s%s", outcome->deliveries,
             outcome->reason[0] ? ": " : "", outcome->reason);
    fail(c, call, SHMQ_EFAILED, reason);
    return true;
}

static bool has_left(const shmq_client *c, struct call *call, shmq_outcome *outcome)
{
    return shmq_track(c->requests, &call->ticket, outcome) == SHMQ_OK &&
           outcome->fate != SHMQ_FATE_QUEUED && outcome->fate != SHMQ_FATE_LEASED;
}

/* The channels whose locks one call's check has waited for in vain, so that the next does not. */
struct locked {
    bool replies, requests;
};

static int check_call(shmq_client *c, struct call *call, const char *failure, struct locked *locked)
{
    shmq_outcome outcome = {0};
    bool is_sent = call->state == CALL_SENT;
    bool left = is_sent && has_left(c, call, &outcome);
    /* After the fate: a server acks a request unanswered once it has seen the deadline pass. */
    bool is_late = clock_now_ns() >= call->deadline_ns;
    int rc = SHMQ_OK;
    if ((left || is_late || failure) && !locked->replies)
        rc = keep_all_replies(c, &locked->replies); /* a reply is sent before the request's ack */
    if (rc != SHMQ_OK || call->state == CALL_ENDED)
        return rc;
    if (left && !locked->replies &&
        (outcome.fate == SHMQ_FATE_DEAD ? !locked->requests : !is_late)) {
        if (fail_as_fate_says(c, call, &outcome))
            return SHMQ_OK;
        locked->requests = true;
    }
    if (failure)
        fail(c, call, SHMQ_EFAILED, failure);
    else if (!is_late)
        c->check_ns = MIN(c->check_ns, call->deadline_ns);
    else
        fail(c, call, SHMQ_ETIMEDOUT,
             !is_sent                           ? "the channel stayed full"
             : outcome.fate == SHMQ_FATE_QUEUED ? "no server took the request in time"
                                                : "no reply came in time");
    return SHMQ_OK;
}

static bool is_awaited(const struct call *call)
{
    return call->state == CALL_UNSENT || call->state == CALL_SENT;
}

static int check_calls(shmq_client *c, int64_t now_ns)
{
    /* If every server has died, no other process is there to recover what they held. */
    const struct waiter *waiter = writer_waiter(c->requests);
    waiter->ops->check(waiter, clock_coarse_ns());

    char failure[SHMQ_REASON_MAX + 1];
    const char *cause = channel_failure(c);
    copy_text_whole(failure, cause, sizeof failure);
    c->check_ns = now_ns + FATE_PERIOD_NS;
    int rc = SHMQ_OK;
    struct locked locked = {false, false};
    for (struct call *call = c->calls; call < c->calls + c->max_calls && rc == SHMQ_OK; call++)
        if (is_awaited(call))
            rc = check_call(c, call, cause ? failure : NULL, &locked);
    if (rc != SHMQ_OK)
        c->check_ns = now_ns;
    return rc;
}

/* ---- Waiting -------------------------------------------------------------------------------- */

static bool awaits_any(const shmq_client *c)
{
    return first(c, CALL_SENT) || first(c, CALL_UNSENT);
}

/* Receive into c->reply. SHMQ_ETIMEDOUT may also mean that there is room for an unsent request. */
static int receive(shmq_client *c, int64_t wait_ns)
{
    const struct call *unsent = first(c, CALL_UNSENT);
    if (likely(!unsent || !wait_ns))
        return shmq_recv(c->inbox.reader, &c->reply, wait_ns);
    shmq_case cases[] = {{.reader = c->inbox.reader},
                         {.writer = c->requests, .size = unsent->bytes.size + SHMQ_CALL_OVERHEAD}};
    size_t ready;
    int rc = shmq_select(cases, 2, &ready, writer_waiter(c->requests)->cancel, wait_ns);
    return rc == SHMQ_OK ? shmq_recv(c->inbox.reader, &c->reply, SHMQ_NOWAIT) : rc;
}

static struct call *ended(const shmq_client *c, struct call *wanted)
{
    if (!wanted)
        return first(c, CALL_ENDED);
    return wanted->state == CALL_ENDED ? wanted : NULL;
}

/* Wait for the end of one call or, if wanted is NULL, of any. */
static int await(shmq_client *c, struct call *wanted, shmq_result *result, int64_t wait_ns)
{
    struct deadline deadline = {.timeout_ns = awaits_any(c) ? wait_ns : SHMQ_NOWAIT};
    let_go_of_result(c);
    for (bool is_last = false;;) {
        int64_t now_ns = clock_now_ns();
        int rc = unlikely(now_ns >= c->check_ns) ? check_calls(c, now_ns) : SHMQ_OK;
        if (unlikely(first(c, CALL_UNSENT)))
            send_unsent(c, now_ns);
        struct call *call = ended(c, wanted);
        if (call) {
            hand_over_kept(c, call, result);
            return SHMQ_OK;
        }
        if (rc != SHMQ_OK)
            return rc;
        if (is_last)
            return error_set(SHMQ_ETIMEDOUT, awaits_any(c) ? "no call ended" : "none is in flight");

        int64_t until_ns = MIN(deadline_at(&deadline, now_ns), c->check_ns);
        rc = receive(c, clock_span(now_ns, until_ns));
        is_last = rc == SHMQ_ETIMEDOUT && now_ns >= deadline.at_ns;
        if (rc == SHMQ_ETIMEDOUT)
            continue;
        if (unlikely(rc != SHMQ_OK))
            return rc;
        call = answered_by(c, &c->reply);
        if (likely(call && c->reply.tag == call->id && (!wanted || call == wanted))) {
            hand_over_in_place(c, call, result);
            return SHMQ_OK;
        }
        keep_reply(c, &c->reply);
    }
}

/* Replies raise the descriptor by themselves. All else that ends a call needs its timer. */
static void set_descriptor(shmq_client *c)
{
    if (likely(!c->descriptor.is_open))
        return;
    int64_t due_ns = awaits_any(c) ? c->check_ns : NEVER;
    if (first(c, CALL_UNSENT))
        due_ns = MIN(due_ns, clock_now_ns() + RESEND_NS);
    timed_descriptor_set(&c->descriptor, first(c, CALL_ENDED) ? 0 : due_ns);
}

int shmq_call(shmq_client *c, const void *data, size_t size, shmq_result *result,
              int64_t timeout_ns)
{
    if (unlikely(!result))
        return error_context(error_set(SHMQ_EINVAL, "result is NULL"), "call", client_name(c));
    struct call *call;
    int rc = start(c, (struct span){data, size}, 0, timeout_ns, &call);
    if (likely(rc == SHMQ_OK)) {
        rc = await(c, call, result, SHMQ_FOREVER);
        if (unlikely(rc != SHMQ_OK))
            abandon(c, call);
        set_descriptor(c);
    }
    if (unlikely(rc != SHMQ_OK))
        *result = (shmq_result){.status = rc, .reason = shmq_strerror(rc)};
    else if (unlikely(result->status != SHMQ_OK))
        return error_context(error_set(result->status, "%s", result->reason), "call", c->name);
    return error_new_context(rc, "call", client_name(c));
}

int shmq_call_start(shmq_client *c, const void *data, size_t size, uint64_t tag, int64_t timeout_ns,
                    uint64_t *id)
{
    struct call *call;
    int rc = start(c, (struct span){data, size}, tag, timeout_ns, &call);
    if (unlikely(rc != SHMQ_OK))
        return error_new_context(rc, "call", client_name(c));
    if (id)
        *id = call->id;
    let_go_of_result(c); /* only now, since the request may be made of it */
    set_descriptor(c);
    return SHMQ_OK;
}

int shmq_call_next(shmq_client *c, shmq_result *result, int64_t wait_ns)
{
    int rc = result ? client_check(c) : error_set(SHMQ_EINVAL, "result is NULL");
    if (likely(rc == SHMQ_OK)) {
        rc = await(c, NULL, result, wait_ns);
        set_descriptor(c);
    }
    return error_new_context(rc, "collect a call to", client_name(c));
}

int shmq_call_abandon(shmq_client *c, uint64_t id)
{
    int rc = client_check(c);
    struct call *call = rc == SHMQ_OK ? find(c, id) : NULL;
    if (call)
        abandon(c, call);
    else if (rc == SHMQ_OK)
        rc = error_set(SHMQ_ESTALE, "no call with that id is in flight");
    return error_context(rc, "abandon a call to", client_name(c));
}
