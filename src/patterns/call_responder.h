/* Answering the requests that some reader receives. A server has one of these, as has shmq-work. */
#ifndef SHMQ_PATTERNS_CALL_RESPONDER_H
#define SHMQ_PATTERNS_CALL_RESPONDER_H

#include "os/bytes.h"
#include "patterns/call_protocol.h"

/* Set the reader, and zero the rest. */
struct responder {
    shmq_reader *reader;
    struct bytes callers; /* struct caller[] by serial, for those whose reply channels are open */
    size_t next_asked;    /* the index of the next one to ask the kernel about */
    int64_t tidy_ns;      /* 0 until it has first tidied, as it does for its first request */
};

static inline bool is_request(const shmq_msg *msg)
{
    return msg->tag == REQUEST_TAG && msg->size >= SHMQ_CALL_OVERHEAD;
}

/* A message, request or not, as a server sees it. */
shmq_request request_from(const shmq_msg *msg);

/* Whether to start on a message that was just received. If not, it has been settled. */
bool responder_admit(struct responder *responder, const shmq_msg *msg, shmq_request *request);

/* As the public calls of like names, but with no context on an error of their own. */
bool responder_wanted(struct responder *responder, const shmq_request *request);
int responder_reply(struct responder *responder, const shmq_request *request, struct span reply,
                    int64_t timeout_ns);
int responder_fail(struct responder *responder, const shmq_request *request, const char *reason);

/* End the call with SHMQ_ETOOBIG, for a reply of at least this size. Returns as the above. */
int responder_refuse_size(struct responder *responder, const shmq_request *request, size_t size);

/* If now_ns has reached tidy_ns, free what clients that have gone left behind. */
void responder_tidy(struct responder *responder, int64_t now_ns);

/* Before the reader is closed. */
void responder_close(struct responder *responder);

#endif
