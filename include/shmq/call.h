/*
 * Calls: many clients send requests through one channel to a pool of servers, and each gets its own
 * reply or error by a deadline. The rules at the top of shmq.h hold here too.
 *
 * A request is a message, so it outlives a server's death and is then served again. Its caller gets
 * one result, but the work can repeat. A request is not started once its caller has died, closed,
 * abandoned it or timed out.
 *
 * The channel needs format 2, a capacity above 0 and SHMQ_FULL_WAIT. Replies come back through a
 * temporary channel for each client, with the same permissions. That goes when the client closes.
 * If the client is killed, a server or the next client removes it.
 */
#ifndef SHMQ_CALL_H
#define SHMQ_CALL_H

#include <shmq/shmq.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define SHMQ_CALL_OVERHEAD 48  /* bytes of the channel's max_size that a request cannot use */
#define SHMQ_REASON_MAX    127 /* bytes kept of the reason why a call failed */

/* ---- Calling -------------------------------------------------------------------------------- */

typedef struct shmq_client shmq_client;

typedef struct shmq_client_options {
    uint32_t struct_size;
    uint32_t max_calls;        /* in flight at once, up to 4096. 0: 64 */
    const shmq_config *create; /* these four are as for a writer */
    int64_t wait_ns;
    shmq_cancel *cancel;
    int64_t lock_wait_ns;
    uint64_t max_reply_size; /* up to 1 GiB. 0: the channel's max_size, but at most 16 MiB */
    /* For replies over 128 bytes that wait to be collected; at least max_reply_size is allocated.
     * 0: enough for max_calls of the largest, but at most 2 MiB. */
    uint64_t reply_memory;
    uint32_t spin; /* a shmq_spin, for the wait for a reply */
    uint32_t unused_;
} shmq_client_options;

#define SHMQ_CLIENT_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(shmq_client_options), 0, NULL, SHMQ_NOWAIT, NULL, 0, 0, 0, 0, 0                     \
    }

/* How a call ended. data and reason are valid until the client's next call of any kind. */
typedef struct shmq_result {
    /*
     * SHMQ_OK, or:
     *   SHMQ_EFAILED    a server failed it, it became a dead letter or was drained, a reader acked
     *                   it with no reply, or the channel was aborted
     *   SHMQ_ETIMEDOUT  its deadline passed. A server may have started it, or even finished it
     *   SHMQ_ETOOBIG    the reply was over max_reply_size
     * or what shmq_send() said of a request that could not be sent.
     */
    int status;
    uint32_t unused_;
    const void *data; /* the reply, or NULL after a failure */
    size_t size;
    const char *reason; /* empty on success. Another process wrote it, so escape it */
    uint64_t id;        /* these two are from shmq_call_start() */
    uint64_t tag;
} shmq_result;

/*
 * Attach to the channel as a writer, which does not count towards shmq_config.writers.
 *
 * Returns what shmq_writer_open() does, or SHMQ_ENOSPC if there is no room for the replies.
 */
int shmq_client_open(const char *name, const shmq_client_options *options, shmq_client **out);

/* The largest request that the channel takes. */
size_t shmq_client_max_size(const shmq_client *c);

/*
 * Send data[0..size) as a request, and wait for its result. timeout_ns covers both. Other calls
 * may be in flight; their results are kept for shmq_call_next(). A cancel abandons the call.
 *
 * Always sets *result, and returns its status, which may also be an error of shmq_call_start() or
 * SHMQ_ECANCELED.
 */
int shmq_call(shmq_client *c, const void *data, size_t size, shmq_result *result,
              int64_t timeout_ns);

/*
 * Start a call whose deadline is timeout_ns from now. It never waits for room: if the channel is
 * full, the client keeps a copy, which shmq_call_next() sends in its turn. A copy that waits for
 * memory has a place in the channel's line, and keeps it while shmq_call_next() is called at least
 * every 200 ms. tag is the caller's own, and comes back in the result. id may be NULL.
 *
 * Returns SHMQ_OK or, with no call started:
 *   SHMQ_EBUSY    max_calls are in flight: collect a result first
 *   SHMQ_ETOOBIG  size is over shmq_client_max_size()
 *   SHMQ_ECLOSED, SHMQ_EFAILED, SHMQ_EDEADFULL, SHMQ_ECANCELED
 */
int shmq_call_start(shmq_client *c, const void *data, size_t size, uint64_t tag, int64_t timeout_ns,
                    uint64_t *id);

/*
 * Wait up to wait_ns for any call to end, well or not. Each call that was started ends once.
 *
 * Returns SHMQ_OK with *result set, SHMQ_ECANCELED, or SHMQ_ETIMEDOUT if none ended, which it gives
 * at once if none is in flight.
 */
int shmq_call_next(shmq_client *c, shmq_result *result, int64_t wait_ns);

/* Give a call up: it will have no result. Returns SHMQ_OK, or SHMQ_ESTALE if it has had one. */
int shmq_call_abandon(shmq_client *c, uint64_t id);

/*
 * Get a client's descriptor for an event loop. As shmq_reader_fd(), for shmq_call_next(). It also
 * turns readable at each call's deadline.
 */
int shmq_client_fd(shmq_client *c, int *fd);

/* Abandon the calls in flight, detach and free the handle. NULL is ignored. */
void shmq_client_close(shmq_client *c);

/* ---- Serving -------------------------------------------------------------------------------- */

typedef struct shmq_server shmq_server;

typedef struct shmq_request {
    const void *data; /* in shared memory, aligned to 64 bytes; valid until it is settled */
    size_t size;
    int64_t deadline_ns;   /* on CLOCK_MONOTONIC; INT64_MAX if there is none */
    size_t max_reply_size; /* that its caller takes */
    bool is_call;          /* false for a plain message, which a reply only acks */
    shmq_msg lease;        /* for shmq_renew(), shmq_nack() and the like, on shmq_server_reader() */
    uint64_t caller_, call_, word_at_;
} shmq_request;

/* Attach to the channel as a reader. Returns what shmq_reader_open() does. */
int shmq_server_open(const char *name, const shmq_reader_options *options, shmq_server **out);

/* The server's own reader, for settling a request with no reply. Neither receive nor close. */
shmq_reader *shmq_server_reader(shmq_server *s);

/*
 * Lease the next request that is still wanted. Those that are not wanted are acked on the way. One
 * whose caller this process cannot answer becomes a dead letter, which tells the caller why.
 * A long backlog of either kind may take more than one timeout to clear.
 * A server may hold several requests, and answer them in any order.
 *
 * Returns what shmq_recv() does.
 */
int shmq_server_recv(shmq_server *s, shmq_request *request, int64_t timeout_ns);

/* Tell whether a request's caller still waits. Long work can ask now and then, and stop early. */
bool shmq_request_wanted(shmq_server *s, const shmq_request *request);

/*
 * Answer a request with a copy of data[0..size), and ack it. It waits only while the caller's
 * uncollected replies fill its reply_memory, and never past the call's deadline.
 *
 * Returns SHMQ_OK, also if nobody wants the reply any more, or:
 *   SHMQ_ETOOBIG    it is over max_reply_size. The caller has been told, and the request is acked
 *   SHMQ_ESTALE     the lease was lost. The caller gets whichever reply came first
 * or, with the request still held, SHMQ_ETIMEDOUT, SHMQ_ECANCELED or why the caller's reply channel
 * cannot be opened.
 */
int shmq_reply(shmq_server *s, const shmq_request *request, const void *data, size_t size,
               int64_t timeout_ns);

/*
 * End the call with SHMQ_EFAILED and this reason, with no further attempt. It needs no
 * reply_memory. A plain message becomes a dead letter.
 *
 * Returns SHMQ_OK, SHMQ_ESTALE, or SHMQ_EBUSY with the request still held.
 */
int shmq_reply_error(shmq_server *s, const shmq_request *request, const char *reason);

/* Get a server's descriptor for an event loop. As shmq_reader_fd(), for shmq_server_recv(). */
int shmq_server_fd(shmq_server *s, int *fd);

/* Release the requests that it holds, detach and free the handle. NULL is ignored. */
void shmq_server_close(shmq_server *s);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
