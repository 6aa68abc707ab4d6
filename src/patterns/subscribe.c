/* A topic's list: adding subscriptions, and ending them on request, at a close or after a death. */
#include "patterns/topic.h"

#include "os/options.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <unistd.h>

uint64_t entry_read(const struct entry *entry, struct subscriber *subscriber)
{
    uint64_t word;
    do {
        word = load_acquire(&entry->word); /* pairs with the release in add() */
        *subscriber = entry->subscriber;
        cpu_fence();
    } while (load_relaxed(&entry->word) != word);
    subscriber->channel[SHMQ_NAME_MAX] = '\0';
    return word;
}

bool entry_retire(struct entry *entry, uint64_t word)
{
    enum entry_state next = word_lifetime(word) == SHMQ_TEMPORARY ? ENTRY_RETIRED : ENTRY_FREE;
    /* COMMIT. The word has an identity, so this cannot end a later subscription. */
    return word_state(word) == ENTRY_ACTIVE &&
           atomic_compare_exchange_strong(&entry->word, &word, word_with_state(word, next));
}

bool subscriber_is_dead(const shmq_topic *t, const struct subscriber *subscriber)
{
    return subscriber->serial && !presence_alive(&t->segment, subscriber->serial);
}

/* Under the lock, so that nobody subscribes a new channel of this name in the meantime. */
static int entry_end(struct entry *entry)
{
    struct subscriber subscriber;
    uint64_t word = entry_read(entry, &subscriber);
    entry_retire(entry, word);
    if (word_state(load_relaxed(&entry->word)) == ENTRY_FREE)
        return SHMQ_OK;
    int rc = shmq_remove(subscriber.channel, SHMQ_REMOVE_FORCE);
    if (rc == SHMQ_EACCES || rc == SHMQ_ESYSTEM)
        return rc; /* the entry waits for a process that can */
    store_release(&entry->word, word_with_state(word, ENTRY_FREE));
    return SHMQ_OK;
}

/* Returns whether channels are left to remove, which needs the lock. */
static bool reap(const shmq_topic *t, bool locked)
{
    bool left = false;
    FOR_EACH_ENTRY (entry, t) {
        struct subscriber subscriber;
        uint64_t word = entry_read(entry, &subscriber);
        if (word_state(word) == ENTRY_FREE || !subscriber_is_dead(t, &subscriber))
            continue;
        if (entry_retire(entry, word))
            atomic_fetch_add(&t->shared->crashes, 1);
        if (locked)
            entry_end(entry);
        else
            left |= word_lifetime(word) == SHMQ_TEMPORARY;
    }
    return left;
}

static int lock_and_reap(const shmq_topic *t, int64_t timeout_ns)
{
    int rc =
        lock_acquire(&t->shared->lock, &t->segment, &(struct deadline){.timeout_ns = timeout_ns});
    if (rc == SHMQ_OK)
        reap(t, true);
    return rc == SHMQ_ETIMEDOUT ? SHMQ_EBUSY : rc;
}

static void unlock(const shmq_topic *t)
{
    lock_release(&t->shared->lock, &t->segment);
}

void subscriptions_patrol(const shmq_topic *t)
{
    if (reap(t, false) && lock_and_reap(t, SHMQ_NOWAIT) == SHMQ_OK)
        unlock(t);
}

/* Without the lock a temporary channel stays, for a patrol to remove once this handle is gone. */
void subscriptions_untie(const shmq_topic *t)
{
    bool locked = object_lock(&t->shared->lock, &t->segment, NULL) == SHMQ_OK;
    FOR_EACH_ENTRY (entry, t) {
        struct subscriber subscriber;
        uint64_t word = entry_read(entry, &subscriber);
        if (subscriber.serial != t->segment.serial)
            continue;
        if (locked)
            entry_end(entry);
        else
            entry_retire(entry, word);
    }
    if (locked)
        unlock(t);
}

/* Under the lock. */
static struct entry *find(const shmq_topic *t, const char *channel)
{
    FOR_EACH_ENTRY (entry, t)
        if (word_state(load_acquire(&entry->word)) != ENTRY_FREE &&
            strncmp(entry->subscriber.channel, channel, SHMQ_NAME_MAX + 1) == 0)
            return entry;
    return NULL;
}

static uint64_t active_word(uint64_t counts, const shmq_subscribe_options *o)
{
    return (counts & ~(WORD_RENEWAL - 1)) | o->lifetime << 4 | o->slow << 2 | ENTRY_ACTIVE;
}

/* Under the lock. A new word has publishers open the name again, as it may be a new channel's. */
static int renew(struct entry *entry, const char *channel, const shmq_subscribe_options *o)
{
    uint64_t word = load_relaxed(&entry->word);
    if (word_lifetime(word) != SHMQ_DURABLE || o->lifetime != SHMQ_DURABLE)
        return error_set(SHMQ_EEXIST, "\"%s\" is already subscribed", channel);
    uint64_t renewals = (word + WORD_RENEWAL) % WORD_IDENTITY;
    /* COMMIT. It also undoes a retirement that a publisher has made since the entry was found. */
    store_release(&entry->word, active_word(word - word % WORD_IDENTITY + renewals, o));
    return SHMQ_OK;
}

/* Under the lock. The entry comes first, so that a death cannot leave a channel that nobody
 * removes. */
static int create_temporary(struct entry *entry, uint64_t word, const shmq_config *config)
{
    store_release(&entry->word, word_with_state(word, ENTRY_RETIRED));
    int rc = shmq_create(entry->subscriber.channel, config);
    if (rc == SHMQ_OK || rc == SHMQ_EEXIST)
        return SHMQ_OK;
    store_release(&entry->word, word_with_state(word, ENTRY_FREE));
    return rc;
}

/* Under the lock. Only a temporary subscription's channel may be `missing`. */
static int add(shmq_topic *t, const char *channel, bool missing, const shmq_subscribe_options *o)
{
    struct topic_shared *shared = t->shared;
    uint32_t index = 0;
    while (index < entries_used(t) &&
           word_state(load_acquire(&shared->entries[index].word)) != ENTRY_FREE)
        index++;
    if (index == t->config.max_subscriptions)
        return error_set(SHMQ_EBUSY,
                         "it has its most subscriptions (max-subscriptions is %" PRIu32 ")", index);

    struct entry *entry = &shared->entries[index];
    bool tied = o->lifetime != SHMQ_DURABLE;
    cpu_fence(); /* whoever copies what follows also sees that the entry was freed */
    entry->subscriber.serial = tied ? t->segment.serial : 0;
    entry->subscriber.pid = tied ? getpid() : 0;
    strlcpy(entry->subscriber.channel, channel, sizeof entry->subscriber.channel);
    store_relaxed(&entry->dropped, 0);
    if (index == entries_used(t))
        store_release(&shared->entries_used, index + 1);
    uint64_t word = active_word(load_relaxed(&entry->word) + WORD_IDENTITY, o);
    int rc = missing ? create_temporary(entry, word, o->create) : SHMQ_OK;
    if (rc != SHMQ_OK)
        return rc;
    store_release(&entry->word, word); /* COMMIT. Pairs with the acquire in entry_read(). */
    t->has_ties |= tied;
    return SHMQ_OK;
}

static int check_channel(const char *channel)
{
    shmq_status *status;
    int rc = shmq_stat(channel, 0, &status);
    if (rc != SHMQ_OK)
        return rc;
    if (status->state == SHMQ_STATE_FAILED)
        rc = error_set(SHMQ_EFAILED, "channel \"%s\" has failed: %s", channel, status->error);
    else if (status->state != SHMQ_STATE_OPEN)
        rc = error_set(SHMQ_ECLOSED, "channel \"%s\" is completed", channel);
    shmq_status_free(status);
    return rc;
}

static bool creates_temporary(const shmq_subscribe_options *o)
{
    return o->create && o->lifetime == SHMQ_TEMPORARY;
}

/* Under the lock, without which the end of an earlier subscription might remove the channel. */
static int add_or_renew(shmq_topic *t, const char *channel, const shmq_subscribe_options *o)
{
    int rc = creates_temporary(o) ? check_channel(channel) : SHMQ_OK;
    if (rc != SHMQ_OK && rc != SHMQ_ENOENT)
        return rc;
    struct entry *entry = find(t, channel);
    return entry ? renew(entry, channel, o) : add(t, channel, rc == SHMQ_ENOENT, o);
}

static int enlist(shmq_topic *t, const char *channel, const shmq_subscribe_options *o)
{
    int rc = object_lock(&t->shared->lock, &t->segment, NULL);
    if (rc != SHMQ_OK)
        return rc;
    bool ended = load_relaxed(&t->shared->end) != TOPIC_OPEN;
    if (!ended)
        rc = add_or_renew(t, channel, o);
    unlock(t);
    return ended ? topic_check_open(t) : rc;
}

static int subscribe(shmq_topic *t, const char *channel, const shmq_subscribe_options *o)
{
    if ((unsigned)o->slow > SHMQ_SLOW_DISCONNECT || (unsigned)o->lifetime > SHMQ_TEMPORARY)
        return error_set(SHMQ_EINVAL, "the policy or the lifetime is not one of those known");
    /* First, since a dead process's temporary channel may have this very name. */
    int rc = lock_and_reap(t, LOCK_PATIENCE_NS);
    if (rc != SHMQ_OK)
        return rc;
    unlock(t);
    rc = topic_check_open(t);
    if (rc != SHMQ_OK)
        return rc;

    if (creates_temporary(o))
        return enlist(t, channel, o);
    rc = o->create ? shmq_create(channel, o->create) : SHMQ_EEXIST;
    bool created = rc == SHMQ_OK;
    if (rc == SHMQ_EEXIST)
        rc = check_channel(channel);
    if (rc == SHMQ_OK)
        rc = enlist(t, channel, o);
    if (created && rc != SHMQ_OK && rc != SHMQ_EEXIST) {
        struct failure failure = {.rc = SHMQ_OK};
        failure_keep(&failure, rc);
        shmq_remove(channel, 0); /* unless somebody has begun to use it */
        return failure_raise(&failure);
    }
    return rc;
}

int shmq_subscribe(shmq_topic *t, const char *channel, const shmq_subscribe_options *options)
{
    shmq_subscribe_options o = SHMQ_SUBSCRIBE_OPTIONS_INIT;
    int rc = object_check((struct segment *)t);
    if (rc == SHMQ_OK)
        rc = options_import(&o, sizeof o, options);
    if (rc == SHMQ_OK)
        rc = subscribe(t, channel, &o);
    return error_context(rc, "subscribe to", t ? t->name : NULL);
}

static int unsubscribe(const shmq_topic *t, const char *channel)
{
    if (!channel)
        return error_set(SHMQ_EINVAL, "channel is NULL");
    int rc = lock_and_reap(t, LOCK_PATIENCE_NS);
    if (rc != SHMQ_OK)
        return rc;
    struct entry *entry = find(t, channel);
    rc = entry ? entry_end(entry)
               : error_set(SHMQ_ENOENT, "\"%.*s\" is not subscribed", SHMQ_NAME_MAX, channel);
    unlock(t);
    return rc;
}

int shmq_unsubscribe(shmq_topic *t, const char *channel)
{
    int rc = object_check((struct segment *)t);
    if (rc == SHMQ_OK)
        rc = unsubscribe(t, channel);
    return error_context(rc, "unsubscribe from", t ? t->name : NULL);
}
