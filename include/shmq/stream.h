/*
 * Streams: one copy of each message, which every subscription reads in the same order.
 *
 * A stream is a bounded log in the shared-memory object /shmq-stream.NAME. Its messages have ids
 * that count up from 1. A subscription is a position in the log, and has one reader at a time.
 * Messages are kept, read or not, until a writer needs their room. It then frees the oldest, with
 * up to a sixteenth of the stream to spare, but none that a blocking subscription has yet to ack.
 *
 * What shmq.h says of errors, timeouts, threads, forks, death and growth holds here too.
 */
#ifndef SHMQ_STREAM_H
#define SHMQ_STREAM_H

#include <shmq/shmq.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Streams -------------------------------------------------------------------------------- */

typedef struct shmq_stream_config {
    uint32_t struct_size;
    /* SHMQ_CONTAINERS, and SHMQ_SINGLE_WRITER, with which the writer takes no lock. */
    uint32_t flags;
    /* For payloads, each rounded up to 64 bytes or more; allocated at creation. Up to 128 GiB.
     * 0: four times max_size, and at least 4 MiB. */
    uint64_t memory;
    /* Of one message; up to 1 GiB, and up to memory. 0: a quarter of memory, or 1 MiB if that is
     * 0 too. */
    uint64_t max_size;
    /* The most messages kept, up to 2^24. 0: as many as memory could hold, up to 65536. */
    uint64_t capacity;
    uint32_t mode;              /* file permissions, whatever the umask */
    uint32_t group;             /* the file's group id */
    uint32_t max_subscriptions; /* durable and temporary together, up to 4096. 0: 256 */
    uint32_t max_participants;  /* handles open at once, up to 4096. 0: 256 */
} shmq_stream_config;

#define SHMQ_STREAM_CONFIG_INIT                                                                    \
    {                                                                                              \
        sizeof(shmq_stream_config), 0, 0, 0, 0, 0600, SHMQ_OWN_GROUP, 0, 0                         \
    }

/* Create a stream. As shmq_create(). */
int shmq_stream_create(const char *name, const shmq_stream_config *config);

/*
 * Admit no more messages. Each reader gets all that was admitted and then SHMQ_ECLOSED or, if error
 * is not NULL, SHMQ_EFAILED. The first completion wins; later ones change nothing and return
 * SHMQ_OK. It takes no lock. It may need membarrier(2) while a SHMQ_SINGLE_WRITER is attached. If
 * the caller is forbidden that, it gives SHMQ_ESYSTEM, and a reader or the writer does the rest.
 */
int shmq_stream_complete(const char *name, const char *error);

/* Make every send and receive fail now with SHMQ_EFAILED. Takes no lock. Acks still work. */
int shmq_stream_abort(const char *name, const char *error);

/* Remove the name, whatever it holds. Attached processes go on among themselves. */
int shmq_stream_unlink(const char *name);

/*
 * Abort the stream and remove its name. Without SHMQ_REMOVE_FORCE it refuses, with SHMQ_EBUSY,
 * while live processes are attached or a durable blocking subscription has messages to ack. With
 * it, unreadable segments go too.
 */
int shmq_stream_remove(const char *name, unsigned flags);

/* List the streams. As shmq_list(). */
int shmq_stream_list(int (*visit)(void *context, const char *name), void *context);

/* ---- Subscriptions -------------------------------------------------------------------------- */

#define SHMQ_STREAM_SUBSCRIPTION_MAX 63 /* characters in its name, which are as in a stream's */

/* What happens when a subscription falls behind. */
typedef enum shmq_stream_slow {
    SHMQ_STREAM_BLOCK,  /* writers wait for its acks, so it misses nothing */
    SHMQ_STREAM_SKIP,   /* it misses the oldest messages, and never delays a writer */
    SHMQ_STREAM_LATEST, /* each receive gives the newest message; it never delays a writer */
} shmq_stream_slow;

/* A position is a message's id, or one of these. */
#define SHMQ_STREAM_NEXT   ((uint64_t)0) /* the next message to be sent */
#define SHMQ_STREAM_OLDEST UINT64_MAX    /* the oldest message that is kept */

typedef struct shmq_stream_subscribe_options {
    uint32_t struct_size;
    shmq_stream_slow slow;
    uint64_t from; /* a position */
} shmq_stream_subscribe_options;

#define SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT                                                         \
    {                                                                                              \
        sizeof(shmq_stream_subscribe_options), SHMQ_STREAM_BLOCK, SHMQ_STREAM_NEXT                 \
    }

/*
 * Make a durable subscription, which keeps its position until it is unsubscribed. A blocking one
 * holds writers back even while it has no reader. If it exists with the same policy it stays where
 * it is, so a service may subscribe at every start. A completed stream can still be subscribed to.
 *
 * Returns SHMQ_OK or:
 *   SHMQ_EEXIST  it exists with another policy
 *   SHMQ_ESTALE  the message `from` is no longer kept. If a writer frees it during the call, the
 *                call succeeds and the reader is told what it missed
 *   SHMQ_EINVAL  `from` is beyond the next message
 *   SHMQ_EBUSY   the stream has its most subscriptions, or a stopped process is subscribing
 */
int shmq_stream_subscribe(const char *name, const char *subscription,
                          const shmq_stream_subscribe_options *options);

/* End a durable subscription. Returns SHMQ_OK, SHMQ_ENOENT, or SHMQ_EBUSY while it has a reader. */
int shmq_stream_unsubscribe(const char *name, const char *subscription);

/*
 * Move a durable subscription to a position, as if all before it were acked. After a move back,
 * deliveries count from 1 again.
 *
 * Returns SHMQ_OK, SHMQ_ENOENT, SHMQ_EBUSY while it has a reader, or SHMQ_ESTALE or SHMQ_EINVAL as
 * shmq_stream_subscribe() does.
 */
int shmq_stream_seek(const char *name, const char *subscription, uint64_t position);

/* ---- Writing -------------------------------------------------------------------------------- */

typedef struct shmq_stream_writer shmq_stream_writer;

typedef struct shmq_stream_writer_options {
    uint32_t struct_size;
    uint32_t spin;                    /* a shmq_spin */
    const shmq_stream_config *create; /* if it is missing; an existing one is used as it is */
    int64_t wait_ns;                  /* how long to wait for it to exist */
    shmq_cancel *cancel; /* once fired, opening, sending, reserving and committing fail */
} shmq_stream_writer_options;

#define SHMQ_STREAM_WRITER_OPTIONS_INIT                                                            \
    {                                                                                              \
        sizeof(shmq_stream_writer_options), 0, NULL, SHMQ_NOWAIT, NULL                             \
    }

/* Attach as a writer. Returns what shmq_writer_open() does. */
int shmq_stream_writer_open(const char *name, const shmq_stream_writer_options *options,
                            shmq_stream_writer **out);

/* The stream's settings, with the defaults worked out. Valid until the writer is closed. */
const shmq_stream_config *shmq_stream_writer_config(const shmq_stream_writer *w);

/*
 * Append a copy of data[0..size), waiting up to timeout_ns for room.
 * If the caller dies mid-call, every subscription gets the whole message or none gets any of it.
 *
 * Returns SHMQ_OK or, with nothing sent:
 *   SHMQ_ETIMEDOUT  a blocking subscription, which shmq_last_error() names, held it back; or
 *                   another writer kept its reservation
 *   SHMQ_ETOOBIG    size is over max_size
 *   SHMQ_EINVAL     this writer has a reservation
 *   SHMQ_ECLOSED, SHMQ_EFAILED, SHMQ_ECANCELED, SHMQ_ENOENT
 */
int shmq_stream_send(shmq_stream_writer *w, const void *data, size_t size, int64_t timeout_ns);

/* shmq_stream_send(), with a tag that readers find in shmq_msg. */
int shmq_stream_send_tagged(shmq_stream_writer *w, const void *data, size_t size, uint64_t tag,
                            int64_t timeout_ns);

/*
 * Send items[0..count) in order, within one timeout, and set their ids. It is no transaction: a
 * failure or a death leaves a prefix sent, and other writers' messages may come between. *sent,
 * unless NULL, is always set to the length of that prefix.
 *
 * Returns SHMQ_OK once all are sent, else what shmq_stream_send() would for items[*sent].
 */
int shmq_stream_send_batch(shmq_stream_writer *w, shmq_item *items, size_t count, size_t *sent,
                           int64_t timeout_ns);

/*
 * Take the next size bytes of the log to fill in place. A stream has one reservation at a time:
 * other writers wait until it is committed or given back, or its writer closes or dies.
 *
 * Returns what shmq_stream_send() does.
 */
int shmq_stream_reserve(shmq_stream_writer *w, size_t size, shmq_buffer *buffer,
                        int64_t timeout_ns);

/*
 * Send the reservation, and set buffer->id. It never waits. After SHMQ_EINVAL, for a size that was
 * raised, the reservation is still the caller's; after any other result it is gone.
 *
 * Returns SHMQ_OK, SHMQ_ECLOSED, SHMQ_EFAILED, SHMQ_ECANCELED, or SHMQ_ESTALE if it was already
 * committed or given back.
 */
int shmq_stream_commit(shmq_stream_writer *w, shmq_buffer *buffer);

/* Give a reservation back unsent. Returns SHMQ_OK or SHMQ_ESTALE. */
int shmq_stream_unreserve(shmq_stream_writer *w, const shmq_buffer *buffer);

/*
 * Wait until every blocking subscription has acked all that was sent before the call.
 *
 * Returns SHMQ_OK, SHMQ_ETIMEDOUT, SHMQ_ECANCELED, SHMQ_ENOENT, or SHMQ_EFAILED after an abort.
 */
int shmq_stream_flush(shmq_stream_writer *w, int64_t timeout_ns);

/* shmq_stream_complete() on this writer's stream, whatever has become of its name. */
int shmq_stream_writer_complete(shmq_stream_writer *w, const char *error);

/* Give back its reservation, detach and free the handle. NULL is ignored. */
void shmq_stream_writer_close(shmq_stream_writer *w);

/* ---- Reading -------------------------------------------------------------------------------- */

typedef struct shmq_stream_reader shmq_stream_reader;

typedef struct shmq_stream_reader_options {
    uint32_t struct_size;
    uint32_t spin;                    /* a shmq_spin */
    const shmq_stream_config *create; /* as for a writer */
    int64_t wait_ns;
    shmq_cancel *cancel; /* once fired, opening and receiving fail; acks still work */
    /* For a named subscription: shmq_stream_subscribe() with these first; if NULL, it must exist.
     * For a temporary one: its policy and position; if NULL, the defaults. */
    const shmq_stream_subscribe_options *subscribe;
    /* How long to wait for the subscription's present reader to close or die. */
    int64_t standby_ns;
} shmq_stream_reader_options;

#define SHMQ_STREAM_READER_OPTIONS_INIT                                                            \
    {                                                                                              \
        sizeof(shmq_stream_reader_options), 0, NULL, SHMQ_NOWAIT, NULL, NULL, SHMQ_NOWAIT          \
    }

/*
 * Become the reader of a durable subscription, starting at its first unacked message. If
 * subscription is NULL, make a temporary one, which ends when the handle is closed or its process
 * dies. After a death, a standby takes over and a writer that was held back goes on within 250 ms.
 *
 * Returns what shmq_writer_open() and shmq_stream_subscribe() do, and:
 *   SHMQ_ENOENT     there is no such subscription
 *   SHMQ_EBUSY      it has a reader, and standby_ns is SHMQ_NOWAIT
 *   SHMQ_ETIMEDOUT  it kept its reader for all of standby_ns
 *   SHMQ_EFAILED    the stream was aborted during that wait
 */
int shmq_stream_reader_open(const char *name, const char *subscription,
                            const shmq_stream_reader_options *options, shmq_stream_reader **out);

/* The stream's settings, with the defaults worked out. Valid until the reader is closed. */
const shmq_stream_config *shmq_stream_reader_config(const shmq_stream_reader *r);

#define SHMQ_STREAM_DELIVERIES_MAX 16

/*
 * Get the subscription's next message. A reader may receive many before it acks.
 *
 * With SHMQ_STREAM_BLOCK, msg->data is in shared memory, where other subscriptions read it too: do
 * not change it. It is valid until the message is acked, or the reader seeks or closes. With the
 * other policies it is a private copy, which the reader's next receive overwrites.
 *
 * msg->deliveries is over 1 if earlier readers of the subscription got the message and did not ack
 * it. It stops counting at SHMQ_STREAM_DELIVERIES_MAX.
 *
 * Returns SHMQ_OK or:
 *   SHMQ_ETIMEDOUT  nothing came
 *   SHMQ_ECLOSED    the normal end
 *   SHMQ_EFAILED    the end of a stream completed with an error, or an abort
 *   SHMQ_ECANCELED, SHMQ_ENOENT
 */
int shmq_stream_recv(shmq_stream_reader *r, shmq_msg *msg, int64_t timeout_ns);

/*
 * Wait as shmq_stream_recv() for one message, and get up to max that are there. Their ids are
 * consecutive. Always sets *count.
 */
int shmq_stream_recv_batch(shmq_stream_reader *r, shmq_msg *msgs, size_t max, size_t *count,
                           int64_t timeout_ns);

/*
 * How many messages the reader missed just before what its latest receive gave: the first message,
 * or the end. It is 0 after a receive that gave neither.
 */
uint64_t shmq_stream_missed(const shmq_stream_reader *r);

/*
 * Acknowledge a stream's messages. This message and all before it are done with. Takes no lock and
 * never waits.
 *
 * Returns SHMQ_OK, or SHMQ_ESTALE if it is already acked or the reader has since been moved.
 */
int shmq_stream_ack(shmq_stream_reader *r, const shmq_msg *msg);

/* shmq_stream_seek() on this reader's subscription. It lets go of all that it has received. */
int shmq_stream_reader_seek(shmq_stream_reader *r, uint64_t position);

/* Detach and free the handle. What is unacked is left for the next reader. NULL is ignored. */
void shmq_stream_reader_close(shmq_stream_reader *r);

/* ---- Waiting on several streams and channels ------------------------------------------------ */

/* As shmq_case. Set one of the four handles. */
typedef struct shmq_stream_case {
    shmq_stream_reader *reader;
    shmq_stream_writer *writer;
    shmq_reader *channel_reader;
    shmq_writer *channel_writer;
    size_t size; /* for either kind of writer */
} shmq_stream_case;

/*
 * Wait on several streams and channels. As shmq_select(). A writer's case may free old messages, as
 * a send of that size would.
 */
int shmq_stream_select(const shmq_stream_case *cases, size_t count, size_t *ready,
                       shmq_cancel *cancel, int64_t timeout_ns);

/* Get a stream handle's descriptor for an event loop. As shmq_reader_fd() and shmq_writer_fd(). */
int shmq_stream_reader_fd(shmq_stream_reader *r, int *fd);
int shmq_stream_writer_fd(shmq_stream_writer *w, int *fd);

/* ---- Inspection ----------------------------------------------------------------------------- */

typedef struct shmq_stream_subscription_info {
    char name[SHMQ_STREAM_SUBSCRIPTION_MAX + 1]; /* empty for a temporary one */
    shmq_stream_slow slow;
    int32_t pid;         /* of its reader, alive or crashed; 0 if it has none */
    bool crashed;        /* its reader died, and no other has taken over */
    bool holds_back;     /* a message of max_size would have to wait for it */
    uint32_t deliveries; /* how often the message at `position` has been delivered */
    uint64_t position;   /* the id of its first unacked message */
    uint64_t lag;        /* messages from there on, whether or not they are still kept */
    uint64_t lag_bytes;  /* the memory that those which are kept take */
    int64_t lag_ns;      /* the age of the oldest of those */
    uint64_t unacked;    /* the part of lag up to the latest message that was delivered */
    uint64_t missed;     /* the total that its readers were told of */
    uint64_t unused_[4];
} shmq_stream_subscription_info;

/* Allocated by the library, and grows at the end. Ages are 0 when there is nothing to be old. */
typedef struct shmq_stream_status {
    const shmq_stream_config *config;
    shmq_state state; /* SHMQ_STATE_DRAINING: completed, and a blocking subscription has lag */
    bool aborted;
    char error[SHMQ_ERROR_MAX + 1];
    uint32_t format_version;
    uint32_t owner_uid;
    uint64_t segment_bytes;
    uint64_t identity; /* a random number, fixed at creation */

    uint64_t sent;        /* the total, and so the newest message's id */
    uint64_t oldest_id;   /* of the oldest kept message; sent + 1 if none is kept */
    uint64_t memory_used; /* by kept messages */
    uint64_t memory_held; /* the part of that which blocking subscriptions have yet to ack */
    int64_t oldest_ns;    /* the ages of the oldest kept message and of the newest */
    int64_t newest_ns;
    uint64_t crashes; /* recovered or not */

    size_t subscription_count;
    const shmq_stream_subscription_info *subscriptions; /* by name, temporary ones first */
    /* Crashed ones stay here until they are recovered. `holding` is a reader's unacked messages,
     * or 1 for a reservation where there may be several writers. A writer that is held back shows
     * SHMQ_WAITING_MEMORY, one that waits for another writer SHMQ_WAITING_LOCK, and a standby
     * SHMQ_WAITING_READER. */
    size_t participant_count;
    const shmq_participant *participants;
} shmq_stream_status;

/*
 * Describe a stream. As shmq_stat(): it needs only read permission, changes nothing and takes no
 * lock. flags is 0.
 */
int shmq_stream_stat(const char *name, unsigned flags, shmq_stream_status **out);
void shmq_stream_status_free(shmq_stream_status *status);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
