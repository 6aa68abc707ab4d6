/*
 * Publish and subscribe.
 *
 * A topic is a list of subscriptions in the shared-memory object /shmq-topic.NAME, and holds no
 * events. Each subscription is an ordinary channel, so its readers share its events as a consumer
 * group, and acks, shmq_stat() and shmq_drain() work as they do anywhere. A publisher needs write
 * permission on the topic and on every subscribed channel.
 *
 * What shmq.h says of errors, timeouts, threads, forks, death and growth holds here too.
 */
#ifndef SHMQ_TOPIC_H
#define SHMQ_TOPIC_H

#include <shmq/shmq.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct shmq_topic_config {
    uint32_t struct_size;
    uint32_t flags;             /* SHMQ_CONTAINERS, or 0 */
    uint32_t mode;              /* file permissions, whatever the umask */
    uint32_t group;             /* the file's group id */
    uint32_t max_subscriptions; /* up to 4096; each costs a publisher a descriptor. 0: 256 */
    uint32_t unused_;
} shmq_topic_config;

#define SHMQ_TOPIC_CONFIG_INIT                                                                     \
    {                                                                                              \
        sizeof(shmq_topic_config), 0, 0600, SHMQ_OWN_GROUP, 0, 0                                   \
    }

/* Create a topic. As shmq_create(). */
int shmq_topic_create(const char *name, const shmq_topic_config *config);

/*
 * Remove the name and, unless the topic is completed, complete it with an error. The channels stay.
 * Without SHMQ_REMOVE_FORCE it refuses, with SHMQ_EBUSY, while live processes have it open. With
 * it, damage or a lack of permission may leave readers untold. Either way the name stays if a
 * stopped process (SHMQ_EBUSY) or another PID namespace (SHMQ_ENAMESPACE) keeps them from being
 * told.
 */
int shmq_topic_remove(const char *name, unsigned flags);

/* List the topics. As shmq_list(). */
int shmq_topic_list(int (*visit)(void *context, const char *name), void *context);

/* One kind of handle serves to publish and to subscribe. */
typedef struct shmq_topic shmq_topic;

typedef struct shmq_topic_options {
    uint32_t struct_size;
    uint32_t unused_;
    const shmq_topic_config *create; /* if it is missing; an existing one is used as it is */
    int64_t wait_ns;                 /* how long to wait for it to exist */
    shmq_cancel *cancel;             /* once fired, opening and publishing fail */
} shmq_topic_options;

#define SHMQ_TOPIC_OPTIONS_INIT                                                                    \
    {                                                                                              \
        sizeof(shmq_topic_options), 0, NULL, SHMQ_NOWAIT, NULL                                     \
    }

/* Attach to a topic. Returns what shmq_writer_open() does. */
int shmq_topic_open(const char *name, const shmq_topic_options *options, shmq_topic **out);

/*
 * Admit no more events or subscriptions, and shmq_complete() every subscribed channel with error,
 * which may be NULL. The first completion wins. If a channel cannot be completed, or the caller
 * dies midway, the next process to open the topic, publish to it or complete it does the rest.
 * Each of those calls waits a second for each channel whose lock a stopped process has.
 *
 * Returns SHMQ_OK, SHMQ_EBUSY, or what kept a channel from being completed.
 */
int shmq_topic_complete(shmq_topic *t, const char *error);

/* End the subscriptions that are tied to the handle, and free it. NULL is ignored. */
void shmq_topic_close(shmq_topic *t);

/* ---- Subscribing ---------------------------------------------------------------------------- */

/* What a publisher does when a subscription has no room for an event. */
typedef enum shmq_slow_policy {
    SHMQ_SLOW_BLOCK,      /* waits */
    SHMQ_SLOW_DROP,       /* leaves this event out, and counts it */
    SHMQ_SLOW_DISCONNECT, /* ends the subscription, and completes its channel with the reason */
} shmq_slow_policy;

typedef enum shmq_lifetime {
    SHMQ_DURABLE, /* until it is unsubscribed: events pile up while nobody reads */
    SHMQ_TIED, /* also ends when this handle is closed, or within 250 ms of its process's death */
    /* As SHMQ_TIED, and the channel is then removed with all that it holds, as it is by
     * shmq_unsubscribe(). After a disconnection it stays until one of those happens. */
    SHMQ_TEMPORARY,
} shmq_lifetime;

typedef struct shmq_subscribe_options {
    uint32_t struct_size;
    shmq_slow_policy slow;
    shmq_lifetime lifetime;
    uint32_t unused_;
    const shmq_config *create; /* create the channel so if it is missing */
} shmq_subscribe_options;

#define SHMQ_SUBSCRIBE_OPTIONS_INIT                                                                \
    {                                                                                              \
        sizeof(shmq_subscribe_options), SHMQ_SLOW_BLOCK, SHMQ_DURABLE, 0, NULL                     \
    }

/*
 * Have each publish that begins after this call send its event to the channel. Repeating a durable
 * subscription changes only its policy, so a service may do so at every start. Completing or
 * removing the channel ends the subscription.
 *
 * Returns SHMQ_OK or:
 *   SHMQ_ENOENT   there is no such channel
 *   SHMQ_EEXIST   it is already subscribed, and one of the two is not durable
 *   SHMQ_EBUSY    the topic has its most subscriptions, or a stopped process has its lock
 *   SHMQ_ECLOSED, SHMQ_EFAILED   the topic or the channel is completed
 */
int shmq_subscribe(shmq_topic *t, const char *channel, const shmq_subscribe_options *options);

/*
 * End a subscription, whoever made it. The channel stays open, and keeps what it holds. A publish
 * that is under way may still deliver its event, or disconnect the channel as too slow; one that
 * waits for the channel gives up on it.
 *
 * Returns SHMQ_OK, SHMQ_ENOENT if the channel is not subscribed, or SHMQ_EBUSY. SHMQ_EACCES or
 * SHMQ_ESYSTEM means that a temporary channel could not be removed. It gets no more events, but
 * keeps its place in the topic until a process that can removes it.
 */
int shmq_unsubscribe(shmq_topic *t, const char *channel);

/* ---- Publishing ----------------------------------------------------------------------------- */

/* Each subscription counts once. */
typedef struct shmq_publish_report {
    uint32_t struct_size;
    uint32_t delivered;
    uint32_t dropped;      /* by SHMQ_SLOW_DROP, or on arrival by the channel's own full mode */
    uint32_t disconnected; /* as too slow, or because its channel has ended or is gone */
    uint32_t pending;      /* still lack the event, because the call failed */
    uint32_t unused_;
} shmq_publish_report;

#define SHMQ_PUBLISH_REPORT_INIT                                                                   \
    {                                                                                              \
        sizeof(shmq_publish_report), 0, 0, 0, 0, 0                                                 \
    }

/*
 * Send a copy of data[0..size) to every subscription. Those with room get it at once, and it then
 * waits up to timeout_ns for the rest. report, unless NULL, is always filled in.
 *
 * It is no transaction. If the caller dies mid-call, each subscription has the whole event once or
 * not at all, and nobody sends it to the rest. Every subscription sees one handle's events in
 * order, but two may see different handles' events interleaved differently.
 *
 * It attaches to the channels of new subscriptions and detaches from those of ended ones. A process
 * that is stopped in such a channel's lock can hold that up for a second, and a disconnection for
 * another. Only attaching to a blocking subscription keeps to a shorter timeout.
 *
 * Returns SHMQ_OK or:
 *   SHMQ_ETOOBIG    size is over the max_size of a blocking subscription. Nothing was sent,
 *                   unless that channel could not be attached at first: see the report
 *   SHMQ_ETIMEDOUT  a blocking subscription stayed full. The others have the event
 *   SHMQ_ECLOSED, SHMQ_EFAILED   the topic is completed
 *   SHMQ_ECANCELED
 *   another error that one channel gave, such as SHMQ_EACCES. The others have been served
 */
int shmq_publish(shmq_topic *t, const void *data, size_t size, shmq_publish_report *report,
                 int64_t timeout_ns);

/* shmq_publish(), with a tag that readers find in shmq_msg. */
int shmq_publish_tagged(shmq_topic *t, const void *data, size_t size, uint64_t tag,
                        shmq_publish_report *report, int64_t timeout_ns);

/*
 * Carry on with this handle's latest event, whose bytes are given again, for only the subscriptions
 * that are pending. Returns and reports as shmq_publish().
 *
 * With none pending it sends nothing, so an idle publisher can call it to learn of the topic's end
 * and to detach from the channels that have left.
 */
int shmq_publish_rest(shmq_topic *t, const void *data, size_t size, shmq_publish_report *report,
                      int64_t timeout_ns);

/* ---- Inspection ----------------------------------------------------------------------------- */

typedef struct shmq_subscription_info {
    char channel[SHMQ_NAME_MAX + 1];
    bool connected; /* false: a temporary one that only waits for its channel's removal */
    bool crashed;   /* the process that it is tied to */
    shmq_slow_policy slow;
    shmq_lifetime lifetime;
    int32_t pid; /* of the process that it is tied to, else 0 */
    uint64_t dropped;
    uint64_t unused_[4];
} shmq_subscription_info;

/* Allocated by the library, and grows at the end. */
typedef struct shmq_topic_status {
    const shmq_topic_config *config;
    shmq_state state; /* SHMQ_STATE_DRAINING: some of its channels are yet to be completed */
    char error[SHMQ_ERROR_MAX + 1];
    /* Totals. A process killed as it adds to one leaves that addition out. */
    uint64_t published; /* events, whatever became of them */
    uint64_t dropped;
    uint64_t disconnected;
    uint64_t crashes; /* subscriptions whose process died, recovered or not */
    size_t subscription_count;
    const shmq_subscription_info *subscriptions;
} shmq_topic_status;

/* Describe a topic. As shmq_stat(): it changes nothing and takes no lock. flags is 0. */
int shmq_topic_stat(const char *name, unsigned flags, shmq_topic_status **out);
void shmq_topic_status_free(shmq_topic_status *status);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
