/*
 * Limits shared between processes: a weighted semaphore, and a token bucket.
 *
 * Both are a limiter, in the shared-memory object /shmq-limit.NAME. What shmq.h says of errors,
 * timeouts, threads, forks, death and growth holds here too.
 */
#ifndef SHMQ_LIMIT_H
#define SHMQ_LIMIT_H

#include <shmq/shmq.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Set slots for a semaphore, or rate for a bucket. */
typedef struct shmq_limiter_config {
    uint32_t struct_size;
    uint32_t flags; /* SHMQ_CONTAINERS, or 0 */
    uint64_t slots; /* the weight that may be held at once, up to 2^48 */
    double rate;    /* tokens a second; an empty bucket must fill within 10 years */
    uint64_t burst; /* the tokens that a bucket holds, and starts with; up to 2^48. 0: 1 */
    uint32_t mode;  /* file permissions, whatever the umask */
    uint32_t group; /* the file's group id */
    uint32_t max_participants; /* handles open at once, up to 4096. 0: 1024 */
    uint32_t unused_;
} shmq_limiter_config;

#define SHMQ_LIMITER_CONFIG_INIT                                                                   \
    {                                                                                              \
        sizeof(shmq_limiter_config), 0, 0, 0, 0, 0600, SHMQ_OWN_GROUP, 0, 0                        \
    }

/* Create a semaphore or a token bucket. As shmq_create(). The settings are fixed from then on. */
int shmq_limiter_create(const char *name, const shmq_limiter_config *config);

/*
 * Remove the name, and make every acquire fail with SHMQ_EFAILED. Without SHMQ_REMOVE_FORCE it
 * refuses, with SHMQ_EBUSY, while live processes are attached.
 */
int shmq_limiter_remove(const char *name, unsigned flags);

/* Remove the name alone. Attached processes go on among themselves. */
int shmq_limiter_unlink(const char *name);

/* List the limiters. As shmq_list(). */
int shmq_limiter_list(int (*visit)(void *context, const char *name), void *context);

/* ---- Acquiring ------------------------------------------------------------------------------ */

typedef struct shmq_limiter shmq_limiter;

typedef struct shmq_limiter_options {
    uint32_t struct_size;
    uint32_t unused_;
    const shmq_limiter_config *create; /* if it is missing; an existing one is used as it is */
    int64_t wait_ns;                   /* how long to wait for it to exist */
    shmq_cancel *cancel;  /* once fired, opening and acquiring fail; releasing still works */
    int64_t lock_wait_ns; /* as in shmq_writer_options */
} shmq_limiter_options;

#define SHMQ_LIMITER_OPTIONS_INIT                                                                  \
    {                                                                                              \
        sizeof(shmq_limiter_options), 0, NULL, SHMQ_NOWAIT, NULL, 0                                \
    }

/* Attach to a limiter. Returns what shmq_writer_open() does. */
int shmq_limiter_open(const char *name, const shmq_limiter_options *options, shmq_limiter **out);

/* The settings, with the defaults worked out. Valid until the handle is closed. */
const shmq_limiter_config *shmq_limiter_settings(const shmq_limiter *l);

/*
 * Take weight slots of a semaphore, or weight tokens of a bucket: all of them or none.
 *
 * A request gets only what those that came before it do not need, so light ones cannot starve a
 * heavy one. A waiter that has been stopped for a second is passed over until it runs again.
 *
 * Slots belong to the handle, and add up. If its process dies they come back within 250 ms.
 * Tokens are spent: in no span of time does a bucket give more than burst + rate * time.
 *
 * Returns SHMQ_OK or, with nothing taken:
 *   SHMQ_ETIMEDOUT  there was not enough in time
 *   SHMQ_EINVAL     weight is 0 or can never be had: it is over burst or, with what the handle
 *                   already holds, over slots
 *   SHMQ_EFAILED    the limiter was removed
 *   SHMQ_ECANCELED
 */
int shmq_limiter_acquire(shmq_limiter *l, uint64_t weight, int64_t timeout_ns);

/*
 * Give slots back to a semaphore. Takes no lock and never waits.
 *
 * Returns SHMQ_OK, or SHMQ_EINVAL if weight is 0 or more than the handle holds.
 */
int shmq_limiter_release(shmq_limiter *l, uint64_t weight);

/*
 * Tell how long an acquire would wait. For event loops: how long until a bucket has weight tokens
 * beyond those that its waiters need. Another process may get there first, so follow with
 * SHMQ_NOWAIT. Takes no lock.
 *
 * Returns SHMQ_OK, or SHMQ_EINVAL for a semaphore or a weight that an acquire would refuse.
 */
int shmq_limiter_delay(shmq_limiter *l, uint64_t weight, int64_t *delay_ns);

/* Release what is held, detach and free the handle. Takes no lock. NULL is ignored. */
void shmq_limiter_close(shmq_limiter *l);

/* ---- Inspection ----------------------------------------------------------------------------- */

typedef struct shmq_limiter_participant {
    int32_t pid; /* as its own PID namespace knows it */
    bool alive;
    char command[32];
    uint64_t holding;
    uint64_t wanted;   /* the weight that it waits for, or 0 */
    int64_t held_ns;   /* since it last held nothing */
    int64_t waited_ns; /* 0 unless it waits */
    uint64_t unused_[4];
} shmq_limiter_participant;

/* Allocated by the library, and grows at the end. */
typedef struct shmq_limiter_status {
    const shmq_limiter_config *config;
    uint64_t in_use;    /* slots held */
    uint64_t orphaned;  /* the part of in_use that crashed processes hold */
    uint64_t available; /* free slots, or whole tokens */
    uint64_t waiting;   /* live processes' requests */
    /* Totals. A process killed as it adds to one leaves that addition out. */
    uint64_t acquired; /* the weights of all successful acquires */
    uint64_t crashes;  /* recovered or not */
    size_t participant_count;
    const shmq_limiter_participant *participants; /* crashed ones stay until they are recovered */
} shmq_limiter_status;

/* Describe a limiter. As shmq_stat(): it changes nothing and takes no lock. flags is 0. */
int shmq_limiter_stat(const char *name, unsigned flags, shmq_limiter_status **out);
void shmq_limiter_status_free(shmq_limiter_status *status);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
