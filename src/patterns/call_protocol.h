/*
 * What a client and a server agree on.
 *
 * A request is a message with the tag REQUEST_TAG, whose payload ends in a trailer. Its reply is a
 * message in the client's reply channel, tagged with the call's id. The server sends the reply and
 * then acks the request, so a death between the two brings a second reply. The client takes the
 * first reply for an id and discards the rest, which is all that "answered once" needs.
 *
 * A client is known by the serial of its presence on the request channel. That tells a server
 * whether the client lives, and names the reply channel, so a request can direct a server to no
 * other channel.
 *
 * The client holds a reservation in its reply channel, with one word for each call that it can have
 * in flight. To withdraw a call it stores the id there. Ids only grow, so a request is unwanted if
 * its id is at most its word. Calls that end well write no word, and the table stays in every
 * cache.
 */
#ifndef SHMQ_PATTERNS_CALL_PROTOCOL_H
#define SHMQ_PATTERNS_CALL_PROTOCOL_H

#include <assert.h>
#include <inttypes.h>
#include <shmq/call.h>
#include <stdio.h>

#define REQUEST_TAG  UINT64_C(0x6c6c6163716d6873) /* "shmqcall" */
#define REPLY_PREFIX "reply."

/* Not aligned: copy it out. */
struct trailer {
    uint64_t identity; /* of the request channel, in which `caller` has its meaning */
    uint64_t caller;
    uint64_t call;
    int64_t sent_ns;
    int64_t deadline_ns;
    uint32_t word_at; /* the offset of the call's word in the reply channel's segment */
    uint32_t max_reply_size;
};
static_assert(sizeof(struct trailer) == SHMQ_CALL_OVERHEAD, "layout changed: take another tag");

/* The top bits of a reply's tag. A failure's payload is its reason, which fits in a slot. */
enum reply_kind {
    REPLY_DATA,
    REPLY_FAILED,
    REPLY_TOO_BIG,
};

enum {
    CALL_ID_BITS = 62,
};

struct reply_name {
    char text[48];
};

static inline struct reply_name reply_name(uint64_t identity, uint64_t caller)
{
    struct reply_name name;
    snprintf(name.text, sizeof name.text, REPLY_PREFIX "%016" PRIx64 ".%" PRIu64, identity, caller);
    return name;
}

#endif
