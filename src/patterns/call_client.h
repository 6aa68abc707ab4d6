/* A client's handle, and the calls that it has in flight. All of it is private to its process. */
#ifndef SHMQ_PATTERNS_CALL_CLIENT_H
#define SHMQ_PATTERNS_CALL_CLIENT_H

#include "channel/api/internal.h"
#include "os/bytes.h"
#include "os/presence.h"
#include "patterns/call_descriptor.h"
#include "patterns/call_inbox.h"

enum {
    CALL_INDEX_BITS = 12, /* the low bits of an id are the call's place in its client */
};

/* A call goes through these in order. Each has a list. */
enum call_state {
    CALL_FREE,
    CALL_UNSENT, /* the channel was full; `bytes` is the request */
    CALL_SENT,
    CALL_ENDED, /* nobody has asked for its result yet; `bytes` is the reply */
    CALL_STATES,
};

struct call {
    TAILQ_ENTRY(call) link;
    enum call_state state;
    int status;
    uint64_t id;
    uint64_t tag;
    int64_t deadline_ns;
    shmq_ticket ticket;
    struct bytes bytes;
    char reason[SHMQ_REASON_MAX + 1];
};

TAILQ_HEAD(call_list, call);

struct shmq_client {
    shmq_writer *requests;
    struct inbox inbox;
    struct trailer trailer; /* with the parts that all its requests share */
    uint64_t started;       /* counts calls from a random number, for their ids */
    int64_t check_ns;       /* when to look for the calls that will get no reply */
    struct call_list lists[CALL_STATES];

    /* What the latest result points to. */
    bool holds_reply;
    shmq_msg reply;
    struct bytes kept_reply;
    char reason[SHMQ_REASON_MAX + 1];

    struct timed_descriptor descriptor;
    char name[SHMQ_NAME_MAX + 1];
    uint32_t max_calls;
    struct call calls[];
};

static inline int client_check(const shmq_client *c)
{
    if (unlikely(!c))
        return error_set(SHMQ_EINVAL, "the handle is NULL");
    return presence_forked(writer_waiter(c->requests)->segment) ? presence_fork_error() : SHMQ_OK;
}

static inline const char *client_name(const shmq_client *c)
{
    return c ? c->name : NULL;
}

/* Tell servers not to start the call. */
static inline void call_withdraw(const shmq_client *c, const struct call *call)
{
    store_relaxed(&c->inbox.withdrawn[call - c->calls], call->id); /* it orders nothing else */
}

#endif
