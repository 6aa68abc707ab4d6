/*
 * shmq: bounded message channels between processes on one Linux machine.
 *
 * Errors.   Calls return SHMQ_OK or a negative SHMQ_E* code, and set their outputs only on success
 *           unless they say otherwise. Any call may return SHMQ_EINVAL for a bad argument and
 *           SHMQ_ECORRUPT for a damaged segment. The library never prints and never exits.
 * Timeouts. Nanoseconds on the monotonic clock. Any negative one is for ever, so stop a countdown
 *           at 0. Signals do not end a wait; a cancel token does.
 *           A timeout holds even while a stopped process has one of the channel's locks, but a lock
 *           is always given 20 ms, so that a busy channel is not mistaken for a full or empty one.
 *           A call that takes no timeout gives up on a lock after a second, with SHMQ_EBUSY.
 *           While the lock changes hands, or its holder is waiting for a core, such a call waits
 *           for up to 30 seconds.
 * Threads.  One thread at a time per handle. Handles may move between threads.
 * Fork.     Handles belong to the process that opened them. In a child they give SHMQ_EFORKED,
 *           and closing them there leaves the parent's untouched.
 * Files.    The library's descriptors are above 2, and a handle outlasts a closefrom().
 * Death.    Any process may be killed at any instruction. The other processes then recover the
 *           messages that the dead one held.
 * Growth.   Structs that start with struct_size grow at the end: start from their *_INIT macro.
 *           NULL options mean the defaults. Fields that end in an underscore are the library's.
 */
#ifndef SHMQ_SHMQ_H
#define SHMQ_SHMQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Errors, time and limits ---------------------------------------------------------------- */

enum {
    SHMQ_OK = 0,
    SHMQ_ETIMEDOUT = -1,   /* the wait ran out; under SHMQ_NOWAIT, full or empty */
    SHMQ_ECLOSED = -2,     /* the normal end */
    SHMQ_EFAILED = -3,     /* completed with an error, or aborted */
    SHMQ_ECANCELED = -4,   /* the cancel token fired */
    SHMQ_ETOOBIG = -5,     /* the message can never fit */
    SHMQ_ESTALE = -6,      /* the lease or reservation is no longer held */
    SHMQ_EBUSY = -7,       /* a lock, the single end or the participant table is taken */
    SHMQ_EEXIST = -8,      /* the name is taken */
    SHMQ_ENOENT = -9,      /* no such channel, or it was unlinked and nobody can end this wait */
    SHMQ_EACCES = -10,     /* file permissions forbid it */
    SHMQ_ECORRUPT = -11,   /* damaged, or not shmq's */
    SHMQ_EVERSION = -12,   /* made by a newer shmq, for another ABI, or before a reboot */
    SHMQ_EINVAL = -13,     /* a bad argument */
    SHMQ_ENOSPC = -14,     /* shmq_directory() has no room */
    SHMQ_EDEADFULL = -15,  /* only dead letters stand in the way of this send: drain them */
    SHMQ_ENAMESPACE = -16, /* another PID namespace (see SHMQ_CONTAINERS), or clock offset */
    SHMQ_EFORKED = -17,    /* the handle belongs to the parent process */
    SHMQ_ESYSTEM = -18,    /* a system call or an allocation failed; errno tells how */
};

/* A short fixed name for a code. */
const char *shmq_strerror(int code);

/*
 * One sentence on this thread's latest failed call: the action, the channel, the cause. It may
 * quote bytes that other processes wrote, so escape it before it reaches a terminal.
 */
const char *shmq_last_error(void);

/* The library's version, as "major.minor.patch". */
const char *shmq_version(void);

/*
 * The folder that holds the segments: $SHMQ_DIR, or /dev/shm if that is unset or empty or the
 * program is set-user-id. It must exist, and its full path may have up to 400 bytes. Each call that
 * takes a name reads the variable, so do not change it while handles are open.
 */
const char *shmq_directory(void);

#define SHMQ_NOWAIT  ((int64_t)0)
#define SHMQ_FOREVER ((int64_t)-1)
#define SHMQ_MS(n)   ((int64_t)((n) * (int64_t)1000000)) /* n may have a fraction */

#define SHMQ_NAME_MAX     200 /* of A-Za-z0-9._- and not starting with . or - */
#define SHMQ_PRODUCER_MAX 111
#define SHMQ_ERROR_MAX    255 /* bytes kept of a completion's error */
#define SHMQ_NOTE_MAX     87  /* bytes kept of a nack's reason or a note */
#define SHMQ_TROUBLE_MAX  31  /* bytes kept of a participant's trouble */
#define SHMQ_PREVIEW_MAX  64  /* bytes of each payload that shmq_stat() copies */

/* ---- Cancel tokens -------------------------------------------------------------------------- */

/* A token ends waits in this process alone. It never changes a channel, and it stays fired. */
typedef struct shmq_cancel shmq_cancel;

/* Make a token that also counts as fired once any of parents[0..count) is. count may be 0. */
int shmq_cancel_create(shmq_cancel *const *parents, size_t count, shmq_cancel **out);

/* Fire a token, which ends the waits that use it. Safe in a signal handler and from any thread. */
void shmq_cancel_fire(shmq_cancel *token);

/* Tell whether a token has fired. False for NULL. */
bool shmq_cancel_fired(const shmq_cancel *token);

/* Let go of a token. It lives on for the handles and linked tokens that use it. NULL is ignored. */
void shmq_cancel_destroy(shmq_cancel *token);

/* ---- Channels ------------------------------------------------------------------------------- */

/*
 * What a send does when there is no room. Only never-delivered messages are dropped, so in the
 * dropping modes a redelivery takes no place in the queue.
 */
typedef enum shmq_full_mode {
    SHMQ_FULL_WAIT,        /* holding 1 2 3, a send of 4 blocks */
    SHMQ_FULL_DROP_WRITE,  /* leaves 1 2 3 */
    SHMQ_FULL_DROP_NEWEST, /* leaves 1 2 4 */
    SHMQ_FULL_DROP_OLDEST, /* leaves 2 3 4 */
} shmq_full_mode;

enum {
    SHMQ_SINGLE_WRITER = 1 << 0, /* a second live writer gets SHMQ_EBUSY */
    SHMQ_SINGLE_READER = 1 << 1, /* a second live reader gets SHMQ_EBUSY */
    SHMQ_CONTAINERS = 1 << 2,    /* may be shared between PID namespaces */
};

#define SHMQ_OWN_GROUP UINT32_MAX

typedef struct shmq_config {
    uint32_t struct_size;
    uint32_t flags;
    uint64_t capacity; /* queued messages, up to 2^24. 0: a send waits for a reader to take it */
    uint64_t max_size; /* of one message, up to 1 GiB */
    /* For payloads over 128 bytes, each rounded up to 64; allocated at creation. From max_size up
     * to 128 GiB. 0: four times max_size, and at least 4 MiB. */
    uint64_t memory;
    int64_t lease_ns; /* a lease not settled or renewed in this time is taken back. 0: never */
    shmq_full_mode full_mode;
    uint32_t max_deliveries; /* failing at this delivery dead-letters; up to 65535. 0: no limit */
    uint32_t mode;           /* file permissions, whatever the umask */
    uint32_t group;          /* the file's group id */
    uint32_t writers;        /* complete once this many writers have closed. 0: never */
    /* Slots beyond capacity, for reserved, leased and dead messages; up to 2^24.
     * 0: an eighth of capacity, and at least 1024. */
    uint32_t spare_slots;
    uint32_t max_participants; /* handles open at once, up to 4096. 0: 256 */
    /* The segment's format. 0: the newest. 1: that of shmq 0.1, whose programs can then attach. */
    uint32_t format;
    /* How long a message waits after a crash, a lost lease, or a nack that gives no delay. It
     * doubles with each failure, up to retry_delay_max_ns (0: it stays the same). 0: no wait. */
    int64_t retry_delay_ns;
    int64_t retry_delay_max_ns;
    /* Messages sent with a delay that it can hold, beyond capacity; up to 2^24. 0: spare_slots. */
    uint32_t max_delayed;
    uint32_t unused_;
} shmq_config;

#define SHMQ_CONFIG_INIT                                                                           \
    {                                                                                              \
        sizeof(shmq_config), 0, 1024, 1 << 20, 0, 0, SHMQ_FULL_WAIT, 5, 0600, SHMQ_OWN_GROUP, 0,   \
            0, 0, 0, 0, 0, 0, 0                                                                    \
    }

/*
 * Create the file shmq.NAME in shmq_directory(). It appears whole or not at all, and of racing
 * creators one wins. It outlives its processes. It does not outlive a reboot.
 *
 * Returns SHMQ_OK, SHMQ_EEXIST, SHMQ_ENOSPC or SHMQ_EACCES.
 */
int shmq_create(const char *name, const shmq_config *config);

/*
 * Admit no more messages. Readers get all that was admitted and then SHMQ_ECLOSED or, if error is
 * not NULL, SHMQ_EFAILED. The first completion wins; later ones change nothing and return SHMQ_OK.
 */
int shmq_complete(const char *name, const char *error);

/*
 * shmq_complete(), waiting up to timeout_ns for a lock that a stopped process holds. cancel may be
 * NULL. Returns SHMQ_ETIMEDOUT or SHMQ_ECANCELED where that call would give SHMQ_EBUSY.
 */
int shmq_complete_within(const char *name, const char *error, shmq_cancel *cancel,
                         int64_t timeout_ns);

/*
 * Make every send and receive fail now with SHMQ_EFAILED, also on a completed channel. Takes no
 * lock. Held messages can still be settled, and what is left stays for shmq_drain().
 */
int shmq_abort(const char *name, const char *error);

/*
 * Wait until the channel is completed and nothing is queued or leased. cancel may be NULL.
 *
 * Returns SHMQ_OK, SHMQ_EFAILED (at once after an abort), SHMQ_ETIMEDOUT or SHMQ_ECANCELED.
 */
int shmq_wait(const char *name, shmq_cancel *cancel, int64_t timeout_ns);

/*
 * Remove the name, whatever it holds. Attached processes go on among themselves. It gives
 * SHMQ_EBUSY after a second if another process is stopped in the middle of removing it.
 */
int shmq_unlink(const char *name);

enum {
    SHMQ_REMOVE_FORCE = 1 << 0,
};

/*
 * Abort the channel and remove its name. Without SHMQ_REMOVE_FORCE it refuses, with SHMQ_EBUSY,
 * while live processes are attached or messages remain. With it, unreadable segments go too.
 */
int shmq_remove(const char *name, unsigned flags);

/* Call visit with each channel's name, in order. A nonzero result stops the walk and is returned.
 */
int shmq_list(int (*visit)(void *context, const char *name), void *context);

/* ---- Temporary channels --------------------------------------------------------------------- */

/*
 * A claim says that a process has a use for a temporary channel. It ends when it is closed, and at
 * an exec or a death. A forked child has a claim of its own for each of its parent's.
 */
typedef struct shmq_claim shmq_claim;

/*
 * Create a channel that lasts only while it is used. As shmq_create(), and claim it. With no claim
 * and no open handle left, it is an orphan.
 */
int shmq_create_temporary(const char *name, const shmq_config *config, shmq_claim **out);

/* Claim an existing channel. Returns SHMQ_OK, SHMQ_ENOENT, SHMQ_EACCES or SHMQ_EBUSY. */
int shmq_claim_open(const char *name, shmq_claim **out);

/* Give up a claim. Removes nothing. NULL is ignored. */
void shmq_claim_close(shmq_claim *claim);

enum {
    SHMQ_ORPHANS_DRY_RUN = 1 << 0, /* only visit them */
};

typedef int (*shmq_orphan_visitor)(void *context, const char *name, uint64_t bytes);

/*
 * Remove the caller's own orphans, or everybody's for root, with whatever they hold. It never takes
 * a channel that shmq_create() made. visit, unless NULL, hears of each one that has gone; a nonzero
 * result stops the walk and is returned.
 */
int shmq_remove_orphans(unsigned flags, shmq_orphan_visitor visit, void *context);

/* ---- Messages ------------------------------------------------------------------------------- */

typedef struct shmq_msg {
    const void *data; /* in shared memory, aligned to 64 bytes; valid until settled or closed */
    size_t size;
    uint64_t id;         /* counts up from 1 in the order of admission */
    uint64_t tag;        /* the writer's own; 0 unless it set one */
    int64_t sent_ns;     /* on CLOCK_MONOTONIC_COARSE */
    uint32_t deliveries; /* 1 the first time; stops counting at 65535 */
    uint32_t slot_;
    uint64_t receipt_;
    const void *reader_;
} shmq_msg;

/*
 * Which attempt this delivery is, as max_deliveries counts them. It is msg->deliveries less those
 * that ended in shmq_release() or an orderly close. On format 1 those count too.
 */
uint32_t shmq_attempt(const shmq_msg *msg);

/* ---- Waiting -------------------------------------------------------------------------------- */

/* How a handle spends its waits. shmq_select() follows the first of its cases that has a handle. */
typedef enum shmq_spin {
    SHMQ_SPIN_ADAPT,  /* spin first only while that makes messages come sooner, and else sleep */
    SHMQ_SPIN_NEVER,  /* always sleep: the least CPU time, and a wake-up in each delay */
    SHMQ_SPIN_ALWAYS, /* never sleep for a message: the least delay, for a whole core */
} shmq_spin;

/* ---- Writing -------------------------------------------------------------------------------- */

typedef struct shmq_writer shmq_writer;

typedef struct shmq_writer_options {
    uint32_t struct_size;
    uint32_t spin;             /* a shmq_spin */
    const shmq_config *create; /* create it so if it is missing; an existing one is used as it is */
    int64_t wait_ns;           /* how long to wait for it to exist */
    shmq_cancel *cancel;       /* once fired, opening, sending, reserving and committing fail */
    /* Shown each message that this writer's calls drop, with no lock held. A message dropped on
     * arrival has id 0. The bytes are valid during the call, which must not use this writer. */
    void (*on_drop)(void *context, const shmq_msg *dropped);
    void *context;
    /* How long opening waits for a lock that a stopped process holds, before SHMQ_ETIMEDOUT.
     * 0: a second, before SHMQ_EBUSY. A shorter wait applies to completing and closing too. */
    int64_t lock_wait_ns;
    /* Count this writer's messages under a name, for shmq_writer_sequence(). The name follows the
     * rules of a channel's, up to SHMQ_PRODUCER_MAX bytes, and has one live writer at a time. */
    const char *producer;
} shmq_writer_options;

#define SHMQ_WRITER_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(shmq_writer_options), 0, NULL, SHMQ_NOWAIT, NULL, NULL, NULL, 0, NULL               \
    }

/*
 * Attach as a writer, after recovering what crashed processes held.
 *
 * Returns SHMQ_OK, SHMQ_ENOENT, SHMQ_ETIMEDOUT (a wait ran out), SHMQ_ECANCELED, SHMQ_EACCES,
 * SHMQ_EVERSION, SHMQ_EBUSY or SHMQ_ENAMESPACE.
 */
int shmq_writer_open(const char *name, const shmq_writer_options *options, shmq_writer **out);

/* The channel's settings, with the defaults worked out. Valid until the writer is closed. */
const shmq_config *shmq_writer_config(const shmq_writer *w);

/*
 * Queue a copy of data[0..size), waiting up to timeout_ns for room.
 * If the caller dies mid-call, readers get the whole message or none of it.
 *
 * In a dropping mode it never waits for room, and succeeds whichever message was dropped.
 * At capacity 0 it succeeds only once a reader has taken the message; there SHMQ_NOWAIT offers it
 * only if a reader is waiting, and gives that reader 20 ms to wake.
 *
 * Returns SHMQ_OK or, with nothing queued:
 *   SHMQ_ETIMEDOUT  the channel stayed full
 *   SHMQ_ETOOBIG    size is over max_size
 *   SHMQ_EDEADFULL  dead letters take the room, so waiting cannot help
 *   SHMQ_ECLOSED, SHMQ_EFAILED, SHMQ_ECANCELED, SHMQ_ENOENT
 */
int shmq_send(shmq_writer *w, const void *data, size_t size, int64_t timeout_ns);

/* shmq_send(), with a tag that the reader finds in shmq_msg. */
int shmq_send_tagged(shmq_writer *w, const void *data, size_t size, uint64_t tag,
                     int64_t timeout_ns);

typedef struct shmq_send_options {
    uint32_t struct_size;
    uint32_t priority; /* 0 to 255. Higher goes first, and equal ones go first in, first out */
    uint64_t tag;
    int64_t delay_ns; /* no reader gets it sooner than this */
    int64_t ttl_ns;   /* no reader gets it later than this after the send. 0: no limit */
} shmq_send_options;

#define SHMQ_SEND_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(shmq_send_options), 0, 0, 0, 0                                                      \
    }

/*
 * shmq_send(), with options. A delay, a priority and a time to live need format 2, and a capacity
 * above 0.
 *
 * A delayed message takes no place in the queue. The channel holds max_delayed of them, each until
 * it is acked. Those not yet due may take (memory - max_size) / 2 bytes, or half of a memory that
 * is under 3 * max_size, though one alone may be of any size. Past either bound the send waits or
 * drops as if the channel were full. Once due, a message goes ahead of the plain messages of its
 * priority. A dropping mode drops only messages of priority 0 to make room.
 *
 * A message whose time to live has passed is freed and counted instead of being delivered, or
 * delivered again. A reader that already holds it keeps it.
 *
 * Returns what shmq_send() does, or SHMQ_EVERSION on a channel of format 1.
 */
int shmq_send_with(shmq_writer *w, const void *data, size_t size, const shmq_send_options *options,
                   int64_t timeout_ns);

typedef struct shmq_item {
    const void *data;
    size_t size;
    uint64_t tag;
    uint64_t id; /* set once sent; 0 if it was dropped on arrival, and at capacity 0 */
} shmq_item;

/*
 * Send items[0..count) in order, as many under one lock as there is room for, within one timeout.
 * It is no transaction: a failure or a death leaves a prefix sent, and other writers' messages may
 * come between. *sent, unless NULL, is always set to the length of that prefix. At capacity 0, the
 * items of a batch with SHMQ_NOWAIT share one 20 ms.
 *
 * Returns SHMQ_OK once all are sent, else what shmq_send() would for items[*sent].
 */
int shmq_send_batch(shmq_writer *w, shmq_item *items, size_t count, size_t *sent,
                    int64_t timeout_ns);

typedef struct shmq_buffer {
    void *data;   /* in shared memory, aligned to 64 bytes */
    size_t size;  /* may be lowered before the commit */
    uint64_t tag; /* may be set before the commit */
    uint64_t id;  /* set by the commit, as in shmq_item */
    uint32_t slot_;
    uint32_t unused_;
    uint64_t receipt_;
    const void *writer_;
} shmq_buffer;

/*
 * Take size bytes of the channel to fill in place. A reservation has no place in the queue yet, so
 * it delays nobody and does not count against capacity. A writer may hold several; those it holds
 * at its close or death are freed. In a dropping mode it waits only if no drop would make room.
 *
 * Returns what shmq_send() does.
 */
int shmq_reserve(shmq_writer *w, size_t size, shmq_buffer *buffer, int64_t timeout_ns);

/*
 * Queue a reservation, waiting up to timeout_ns for a place. After a failure it is still the
 * caller's, to commit again or unreserve.
 *
 * Returns what shmq_send() does, or SHMQ_ESTALE if it was already committed or unreserved.
 */
int shmq_commit(shmq_writer *w, shmq_buffer *buffer, int64_t timeout_ns);

/* Give a reservation back unsent. Takes no lock. Returns SHMQ_OK or SHMQ_ESTALE. */
int shmq_unreserve(shmq_writer *w, const shmq_buffer *buffer);

/*
 * Wait until none of this writer's messages is queued or leased: each has been acked,
 * dead-lettered, dropped or drained.
 *
 * Returns SHMQ_OK, SHMQ_ETIMEDOUT, SHMQ_ECANCELED, SHMQ_ENOENT, or SHMQ_EFAILED after an abort.
 */
int shmq_flush(shmq_writer *w, int64_t timeout_ns);

/* shmq_complete() on this writer's channel, whatever has become of its name. */
int shmq_writer_complete(shmq_writer *w, const char *error);

/* Detach and free the handle, counting towards shmq_config.writers. NULL is ignored. */
void shmq_writer_close(shmq_writer *w);

/* shmq_writer_close() for a writer that did not finish its work: it is not counted. */
void shmq_writer_abandon(shmq_writer *w);

/* ---- Reading -------------------------------------------------------------------------------- */

typedef struct shmq_reader shmq_reader;

typedef struct shmq_reader_options {
    uint32_t struct_size;
    uint32_t spin;             /* a shmq_spin */
    const shmq_config *create; /* as for a writer */
    int64_t wait_ns;
    shmq_cancel *cancel;  /* once fired, opening and receiving fail; settling still works */
    int64_t lock_wait_ns; /* as for a writer */
} shmq_reader_options;

#define SHMQ_READER_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(shmq_reader_options), 0, NULL, SHMQ_NOWAIT, NULL, 0                                 \
    }

/* Attach as a reader. Returns what shmq_writer_open() does. */
int shmq_reader_open(const char *name, const shmq_reader_options *options, shmq_reader **out);

/* The channel's settings, with the defaults worked out. Valid until the reader is closed. */
const shmq_config *shmq_reader_config(const shmq_reader *r);

/*
 * Lease the next message, without copying it. Redeliveries that are due come first. Settle each
 * lease once, by ack, nack, dead-letter or release. If the caller dies, it is delivered again.
 *
 * A reader that holds nothing gets the end once nothing is queued or leased anywhere. One that
 * holds leases gets it as soon as nothing is queued: it should settle them and receive again.
 *
 * A reader that dies, or runs out of time, with several messages dead-letters none of them. Each
 * comes back in a batch of its own. One that has used up max_deliveries so gets a last try: it goes
 * only to a reader that holds nothing, which gets no other until it has settled it. Where a wait
 * for ever is held up by nothing but that, it gives SHMQ_ETIMEDOUT at once.
 *
 * Returns SHMQ_OK or:
 *   SHMQ_ETIMEDOUT  nothing came
 *   SHMQ_ECLOSED    the normal end
 *   SHMQ_EFAILED    the end of a channel completed with an error, or an abort
 *   SHMQ_ECANCELED, SHMQ_ENOENT
 */
int shmq_recv(shmq_reader *r, shmq_msg *msg, int64_t timeout_ns);

/* Wait as shmq_recv() for one message, and lease up to max that are there. Always sets *count. */
int shmq_recv_batch(shmq_reader *r, shmq_msg *msgs, size_t max, size_t *count, int64_t timeout_ns);

/*
 * Acknowledge that a message is done with. Takes no lock and never waits.
 *
 * Returns SHMQ_OK, or SHMQ_ESTALE if the lease was lost or already settled. Even a lost lease's
 * bytes stay intact until this call, or another that settles it, lets go of them. Where one reader
 * has had the same message twice, settling one delivery twice may let go of the other's.
 */
int shmq_ack(shmq_reader *r, const shmq_msg *msg);

/*
 * Ack all of msgs[0..count). It uses the readers' lock if that is free, and never waits.
 *
 * Returns SHMQ_OK, or SHMQ_ESTALE if any was stale; the others are still acked.
 */
int shmq_ack_batch(shmq_reader *r, const shmq_msg *msgs, size_t count);

/*
 * Hand back a message that failed. Deliver it again after delay_ns or, if this was delivery
 * max_deliveries, make it a dead letter. reason may be NULL; shmq_stat() shows it.
 *
 * Returns SHMQ_OK, SHMQ_ESTALE, or SHMQ_EBUSY with the lease still held.
 */
int shmq_nack(shmq_reader *r, const shmq_msg *msg, int64_t delay_ns, const char *reason);

/*
 * Hand back a message after a failure that any of this reader's messages may have caused. Call it
 * for each of them. As after a crash, each uses up an attempt and is next delivered in a batch of
 * its own, and only one that was held alone can become a dead letter.
 *
 * Returns what shmq_nack() does.
 */
int shmq_suspect(shmq_reader *r, const shmq_msg *msg, const char *reason);

/* Make a message that can never succeed a dead letter now. Returns what shmq_nack() does. */
int shmq_dead_letter(shmq_reader *r, const shmq_msg *msg, const char *reason);

/* Hand the message back unblamed: it uses up no attempt. Returns what shmq_nack() does. */
int shmq_release(shmq_reader *r, const shmq_msg *msg);

/* Start the lease's time again. Returns SHMQ_OK, SHMQ_EBUSY or SHMQ_ESTALE; it settles nothing. */
int shmq_renew(shmq_reader *r, const shmq_msg *msg);

/* Say, for shmq_stat() to show, what is being done with a lease. Returns as shmq_renew(). */
int shmq_annotate(shmq_reader *r, const shmq_msg *msg, const char *note);

/* Release what is unsettled, detach and free the handle. NULL is ignored. */
void shmq_reader_close(shmq_reader *r);

/* ---- Exactly once --------------------------------------------------------------------------- */

/*
 * Send a result through w and ack its input, as one step. Whatever is killed, and however often the
 * input is delivered, the results of only one attempt are admitted. Effects outside shmq can
 * repeat.
 *
 * Both channels need format 2. The output must have a capacity above 0 and SHMQ_FULL_WAIT, and
 * every attempt at one input must forward to the same output. The output remembers an input from
 * its result until its ack, and can remember four times max_participants of them.
 *
 * Returns SHMQ_OK, also when an earlier attempt had already sent the result. Otherwise nothing is
 * sent, and it returns:
 *   SHMQ_ESTALE    the lease was lost, and is now settled; the input's next reader will do the work
 * or, with the input still held, what shmq_send() does, or:
 *   SHMQ_EBUSY     the output remembers its most inputs: see shmq_forget_forwards()
 *   SHMQ_EVERSION  one of the channels has format 1
 */
int shmq_forward(shmq_reader *r, const shmq_msg *input, shmq_writer *w, const void *data,
                 size_t size, int64_t timeout_ns);

/*
 * The same with items[0..count) as the results, all or none, with no other message between them.
 * count may be 0. They wait for one place in the queue, and may then take it past its capacity.
 * Their ids are set only if this attempt sent them.
 *
 * SHMQ_ETOOBIG also means that count is over spare_slots, or that together they exceed memory.
 */
int shmq_forward_batch(shmq_reader *r, const shmq_msg *input, shmq_writer *w, shmq_item *items,
                       size_t count, int64_t timeout_ns);

/*
 * The same with results built in place. After SHMQ_OK the buffers are committed, or unreserved if
 * an earlier attempt had sent its own. After a failure they are still the caller's.
 */
int shmq_forward_buffers(shmq_reader *r, const shmq_msg *input, shmq_writer *w,
                         shmq_buffer *buffers, size_t count, int64_t timeout_ns);

/*
 * Check that two channels allow forwarding. Returns what shmq_forward() would say of them:
 * SHMQ_OK, SHMQ_EVERSION or SHMQ_EINVAL.
 */
int shmq_can_forward(const shmq_reader *r, const shmq_writer *w);

/*
 * Make a channel forget the inputs that were forwarded to it from the channel with this identity,
 * or from all if it is 0. That is needed only after such channels were removed with work
 * unfinished. An input that is still there may then be forwarded a second time.
 */
int shmq_forget_forwards(const char *name, uint64_t source_identity);

/*
 * How many messages have ever been admitted under this writer's producer name, or 0 if it has none.
 * The count commits with each message, so a restarted producer can go on from exactly there.
 *
 * A channel keeps max_participants names, and needs what the output of shmq_forward() does. Opening
 * gives SHMQ_EBUSY if the name has a live writer, or if there is no room for another.
 */
uint64_t shmq_writer_sequence(const shmq_writer *w);

/* Forget a producer name. Returns SHMQ_OK, SHMQ_ENOENT, or SHMQ_EBUSY while it has a live writer.
 */
int shmq_forget_producer(const char *name, const char *producer);

/* ---- Relaying: for programs that answer to another system for each message ------------------ */

/*
 * Get the channel's identity, a random number that is fixed at creation. With a message's id it
 * names that message anywhere.
 */
uint64_t shmq_writer_identity(const shmq_writer *w);
uint64_t shmq_reader_identity(const shmq_reader *r);

/*
 * Set *places to the capacity less what is queued. Takes no lock, and other writers may get there
 * first. Returns SHMQ_OK or, if nothing more can be sent, SHMQ_ECLOSED or SHMQ_EFAILED.
 */
int shmq_room(const shmq_writer *w, uint64_t *places);

/* Plain data: it may be stored, and used by any writer of the channel with the same identity. */
typedef struct shmq_ticket {
    uint64_t id;
    uint64_t drained_;
    uint32_t slot_;
    uint32_t incarnation_;
} shmq_ticket;

typedef enum shmq_fate {
    SHMQ_FATE_QUEUED = 1,
    SHMQ_FATE_LEASED,
    SHMQ_FATE_DEAD,
    SHMQ_FATE_ACKED,
    SHMQ_FATE_DRAINED,
    /* Acked or drained. Since the ticket was last used, a drain has freed something and a later
     * message has taken the place where this one's end was recorded. A ticket from before
     * shmq_restore() gives this too, and its message may still be in the channel. */
    SHMQ_FATE_UNKNOWN,
} shmq_fate;

typedef struct shmq_outcome {
    shmq_fate fate;
    uint32_t deliveries;            /* while it is queued, leased or dead, else 0 */
    char reason[SHMQ_NOTE_MAX + 1]; /* of a dead letter, else empty */
} shmq_outcome;

/* shmq_commit(), with a ticket for shmq_track(). Refused at capacity 0 and in dropping modes. */
int shmq_commit_tracked(shmq_writer *w, shmq_buffer *buffer, shmq_ticket *ticket,
                        int64_t timeout_ns);

/*
 * Say what has become of a message, and bring its ticket up to date. Takes no lock and constant
 * time. SHMQ_FATE_ACKED is certain: a reader acked it. A drain that is killed just before it frees
 * a message may leave that one to be called drained, even if it is acked later.
 */
int shmq_track(const shmq_writer *w, shmq_ticket *ticket, shmq_outcome *outcome);

/*
 * Free one dead letter, which counts as drained.
 *
 * Returns SHMQ_OK, SHMQ_EBUSY, SHMQ_ESTALE if the message is not a dead letter, or SHMQ_EINVAL if
 * the ticket is from before shmq_restore().
 */
int shmq_purge(shmq_writer *w, const shmq_ticket *ticket);

/* ---- Waiting on several channels ------------------------------------------------------------ */

#define SHMQ_SELECT_MAX 63

/* Set one of the two. */
typedef struct shmq_case {
    shmq_reader *reader; /* ready when a receive would not wait */
    shmq_writer *writer; /* ready when a send of size bytes would not wait */
    size_t size;
} shmq_case;

/*
 * Wait until one of cases[0..count) is ready, and set *ready to its index. An end or an error
 * counts as ready, and cases with neither handle are skipped. Ready cases take turns. Another
 * process may still get there first, so follow with SHMQ_NOWAIT. cancel may be NULL.
 *
 * Returns SHMQ_OK, SHMQ_ETIMEDOUT or SHMQ_ECANCELED.
 */
int shmq_select(const shmq_case *cases, size_t count, size_t *ready, shmq_cancel *cancel,
                int64_t timeout_ns);

/*
 * A descriptor for poll, epoll or an event loop. It starts out readable. Call the handle with
 * SHMQ_NOWAIT until it gives SHMQ_ETIMEDOUT: that clears the descriptor, which turns readable again
 * when the call is worth repeating. Neither read nor close it; closing the handle closes it.
 * The first call starts a thread, with all signals blocked. After closefrom(), call for a new one.
 */
int shmq_reader_fd(shmq_reader *r, int *fd);
int shmq_writer_fd(shmq_writer *w, int *fd);

/* ---- Inspection ----------------------------------------------------------------------------- */

/*
 * Say why this process is alive and cannot do its work, such as "database is down". shmq-stat shows
 * it as an urgent problem, until trouble is NULL or empty or the handle is gone. Takes no lock.
 */
int shmq_reader_set_trouble(shmq_reader *r, const char *trouble);
int shmq_writer_set_trouble(shmq_writer *w, const char *trouble);

typedef enum shmq_state {
    SHMQ_STATE_OPEN,
    SHMQ_STATE_DRAINING, /* completed, with messages still queued or leased */
    SHMQ_STATE_DONE,
    SHMQ_STATE_FAILED, /* completed with an error, or aborted */
} shmq_state;

typedef enum shmq_role {
    SHMQ_ROLE_WRITER = 1,
    SHMQ_ROLE_READER,
} shmq_role;

typedef enum shmq_waiting {
    SHMQ_WAITING_NOT,
    SHMQ_WAITING_MESSAGE,  /* a reader, for a message */
    SHMQ_WAITING_END,      /* a reader, for other readers' leases on a completed channel */
    SHMQ_WAITING_CAPACITY, /* a writer, for a place in the queue */
    SHMQ_WAITING_MEMORY,   /* a writer, for payload memory */
    SHMQ_WAITING_SLOT,     /* a writer, for a slot: leases and dead letters fill the spare ones */
    SHMQ_WAITING_READER,   /* a writer, for a reader to take its message at capacity 0 */
    SHMQ_WAITING_ACKS,     /* a writer, in shmq_flush() */
    SHMQ_WAITING_LOCK,     /* either, for a lock */
} shmq_waiting;

typedef struct shmq_participant {
    int32_t pid; /* as its own PID namespace knows it */
    shmq_role role;
    bool alive;
    bool holds_lock; /* has had a lock for all of the stat call: see whether it is stopped */
    shmq_waiting waiting;
    char command[32];
    uint64_t holding; /* reservations or leases; in a crash record, what it held when it died */
    int64_t oldest_held_ns;
    int64_t age_ns; /* since it attached; in a crash record, since it was recovered */
    char trouble[SHMQ_TROUBLE_MAX + 1]; /* what a live one has set, else empty */
} shmq_participant;

typedef enum shmq_message_state {
    SHMQ_MESSAGE_RESERVED = 1,
    SHMQ_MESSAGE_QUEUED,
    SHMQ_MESSAGE_LEASED,
    SHMQ_MESSAGE_DEAD,
} shmq_message_state;

typedef struct shmq_message_info {
    uint64_t id; /* 0 while reserved */
    uint64_t tag;
    uint64_t size;
    shmq_message_state state;
    uint32_t deliveries;
    int32_t owner_pid; /* of a reserved or leased message, else 0 */
    int32_t sender_pid;
    bool sender_crashed;
    bool holder_crashed;          /* its present or latest holder */
    int64_t age_ns;               /* since it was sent or reserved */
    int64_t held_ns;              /* since it was leased or reserved, else 0 */
    int64_t delay_ns;             /* until a nacked message is due, else 0 */
    char note[SHMQ_NOTE_MAX + 1]; /* why it last came back, or its holder's note */
    uint64_t preview_size;
    unsigned char preview[SHMQ_PREVIEW_MAX];
    uint32_t attempts; /* the deliveries that count towards max_deliveries */
    uint32_t priority;
    int64_t ttl_ns; /* what is left of its time to live; 0 if it has none, -1 once it has passed */
    uint64_t unused_[2];
} shmq_message_info;

#define SHMQ_LATENCY_BUCKETS 32

/*
 * How long messages took, estimated from a sample. Bucket k has those of more than 2^(k-1) and up
 * to 2^k microseconds; the first has all that were quicker, and the last all that were slower.
 */
typedef struct shmq_latency {
    uint64_t counts[SHMQ_LATENCY_BUCKETS];
    uint64_t sum_us;
} shmq_latency;

typedef struct shmq_producer_info {
    char name[SHMQ_PRODUCER_MAX + 1];
    uint64_t sequence;
    int32_t pid; /* of its live writer, or 0 */
    uint32_t unused_[5];
} shmq_producer_info;

/* Allocated by the library, and grows at the end. Ages are 0 when there is nothing to be old. */
typedef struct shmq_status {
    const shmq_config *config;
    shmq_state state;
    bool aborted;
    bool needs_repair; /* a process died holding a lock; the next one to take it repairs */
    char error[SHMQ_ERROR_MAX + 1];
    uint32_t format_version;
    uint32_t owner_uid;
    uint64_t segment_bytes;
    uint64_t slots;
    uint64_t memory_used;
    uint64_t memory_dead; /* the part of memory_used that dead letters hold */

    uint64_t reserved, queued, leased, dead;
    uint64_t delayed;         /* the part of queued that is not yet due */
    uint64_t orphaned;        /* the part of reserved and leased that crashed processes hold */
    uint64_t damaged;         /* slots that make no sense; counted nowhere else */
    int64_t oldest_queued_ns; /* for one that was sent with a delay, since it fell due */
    int64_t oldest_lease_ns;

    /* Totals. At rest, sent = queued + leased + dead + acked + dropped + drained + outlived. */
    uint64_t sent, acked, dropped, drained;
    uint64_t redelivered;
    uint64_t expired; /* leases that ran out */
    uint64_t crashes; /* recovered or not */
    uint64_t writers_finished;

    size_t participant_count;
    const shmq_participant *participants; /* crashed ones stay here until they are recovered */
    size_t crash_count;
    const shmq_participant *recent_crashes; /* the last 8 that were recovered, newest first */
    size_t message_count;
    const shmq_message_info *messages; /* by id, reservations last; with SHMQ_STAT_MESSAGES */

    uint64_t identity; /* as shmq_writer_identity() gives it */
    bool temporary;    /* made by shmq_create_temporary() */
    bool is_orphan;    /* and nobody has a use for it any more */

    /* The size of the send that is first in line for memory, or 0. If messages that live processes
     * hold are what keeps it from fitting, the next two name the one that has been held longest. */
    uint64_t memory_wanted;
    uint64_t memory_blocker_id; /* 0 for a reservation */
    int32_t memory_blocker_pid;
    uint32_t unused_;

    uint64_t outlived;     /* a total: messages whose time to live passed */
    uint64_t delayed_held; /* messages that were sent with a delay, of the most, max_delayed */
    uint64_t forwards_remembered, forwards_most; /* see shmq_forward() */
    size_t producer_count;
    const shmq_producer_info *producers;

    /* These two stay empty in format 1. */
    shmq_latency queue_time; /* from the send, or the end of its delay, to the first delivery */
    shmq_latency ack_time;   /* from a delivery to its ack */
} shmq_status;

enum {
    SHMQ_STAT_MESSAGES = 1 << 0,
};

/*
 * Describe a channel. It needs only read permission, changes nothing and takes no lock, so under
 * traffic its figures are from moments a little apart. Free *out with shmq_status_free().
 */
int shmq_stat(const char *name, unsigned flags, shmq_status **out);
void shmq_status_free(shmq_status *status);

typedef struct shmq_peek_options {
    uint32_t struct_size;
    shmq_message_state state; /* only the messages in this state. 0: queued, leased and dead */
    uint64_t id;              /* only this message. 0: any */
} shmq_peek_options;

#define SHMQ_PEEK_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(shmq_peek_options), (shmq_message_state)0, 0                                        \
    }

/*
 * Show `visit` a whole copy of each message, by id. Like shmq_stat(), it needs only read
 * permission, changes nothing and takes no lock, so a message that is acked meanwhile may be left
 * out. A nonzero result stops the walk and is returned.
 */
int shmq_peek(const char *name, const shmq_peek_options *options,
              int (*visit)(void *context, const shmq_msg *msg, shmq_message_state state,
                           const char *note),
              void *context);

/* ---- Recovery by hand ----------------------------------------------------------------------- */

enum {
    SHMQ_DRAIN_DISCARD = 1 << 0,      /* free crashed readers' leases, even if already requeued */
    SHMQ_DRAIN_FROM_CRASHED = 1 << 1, /* free the queued messages that crashed writers sent */
    SHMQ_DRAIN_ALL = 1 << 2,          /* free all that no live process holds */
    SHMQ_DRAIN_PURGE_DEAD = 1 << 3,   /* free the dead letters */
    SHMQ_DRAIN_REQUEUE_DEAD = 1 << 4, /* queue them again, with deliveries back at 0 */
    SHMQ_DRAIN_REQUEUE = 1 << 5,      /* take back the live leases that id, pid and age select */
    SHMQ_DRAIN_DRY_RUN = 1 << 6,      /* only report; needs only read permission */
};

typedef struct shmq_drain_options {
    uint32_t struct_size;
    uint32_t flags;
    /* SHMQ_DRAIN_REQUEUE needs at least one of these three, and takes leases that match all given.
     */
    uint64_t id; /* 0: any. Without SHMQ_DRAIN_REQUEUE, the one dead letter to purge or requeue */
    int64_t pid; /* 0: any */
    int64_t older_than_ns; /* negative: any */
    /*
     * Shown a copy of each message that is to be freed, by id, with no lock held, and then called
     * once with NULL to make what it saved safe. Only then is anything freed, and only what it was
     * shown. A nonzero result ends the drain with nothing changed, and is returned.
     * On a damaged channel it is shown what can still be read, even if the drain then fails.
     */
    int (*save)(void *context, const shmq_msg *msg, const char *note);
    void *context;
} shmq_drain_options;

#define SHMQ_DRAIN_OPTIONS_INIT                                                                    \
    {                                                                                              \
        sizeof(shmq_drain_options), 0, 0, 0, -1, NULL, NULL                                        \
    }

typedef struct shmq_drain_report {
    uint32_t struct_size;
    uint32_t locks_repaired;
    uint64_t crashed;            /* participants recovered */
    uint64_t reservations_freed; /* of crashed writers */
    uint64_t requeued;           /* crashed readers' leases */
    uint64_t dead_lettered;      /* crashed readers' leases that were at max_deliveries */
    uint64_t revoked;            /* leases taken back from live readers */
    uint64_t dead_requeued;
    uint64_t freed; /* messages; they are added to the drained total */
    uint64_t freed_bytes;
    uint64_t escaped; /* shown to save, but a live process took them before they were freed */
    uint64_t damaged; /* slots that make no sense; SHMQ_DRAIN_ALL frees them */
} shmq_drain_report;

#define SHMQ_DRAIN_REPORT_INIT                                                                     \
    {                                                                                              \
        sizeof(shmq_drain_report), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0                                 \
    }

/*
 * Repair the locks, free crashed writers' reservations, requeue crashed readers' leases, and do
 * what the flags add. It is safe under traffic, and safe to kill. report may be NULL.
 */
int shmq_drain(const char *name, const shmq_drain_options *options, shmq_drain_report *report);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
