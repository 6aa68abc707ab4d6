/* A topic's list: adding subscriptions, and ending them on request, at a close or after a death. */
#include "patterns/subscribe.h"

#include "os/options.h"

#include <bsd/string.h>

#include <unistd.h>

/* Under the lock, so that nobody subscribes a new channel of this name in the meantime. */
static int entry_end(struct entry *entry)
{
    struct subscriber subscriber;
    uint64_t word = entry_read(entry, &subscriber);
    entry_retire(entry, word);
    if (word_state(load_relaxed(&entry->word)) == ENTRY_FREE)
        return SHMQ_OK;
    int rc = shmq_remove(subscriber.channel, SHMQ_REMOVE_FORCE);
    if (rc == SHMQ_EACCES || rc == SHMQ_EBUSY || rc == SHMQ_ESYSTEM)
        return rc; /* the entry waits for a process that can */
    store_release(&entry->word, word_with_state(word, ENTRY_FREE));
    return SHMQ_OK;
}

static void unlock(const shmq_topic *t)
{
    lock_release(&t->shared->lock, &t->segment);
}

static void count_crash(const shmq_topic *t, struct entry *entry, uint64_t word)
{
    if (entry_retire(entry, word))
        atomic_fetch_add(&t->shared->crashes, 1);
}

/* Under the lock. */
static void end_if_dead(const shmq_topic *t, struct entry *entry)
{
    struct subscriber subscriber;
    uint64_t word = entry_read(entry, &subscriber);
    if (word_state(word) == ENTRY_FREE || !subscriber_is_dead(t, &subscriber))
        return;
    count_crash(t, entry, word);
    entry_end(entry);
}

struct reaper {
    const shmq_topic *t;
    bool locked_out;
};

/* Only a temporary channel's removal needs the lock. If that is held, a later check does it. */
static void reap_if_gone(void *context, uint32_t index, struct participant subscriber, bool gone)
{
    struct reaper *reaper = context;
    const shmq_topic *t = reaper->t;
    if (!gone)
        return;
    count_crash(t, &t->shared->entries[index], subscriber.word);
    if (word_lifetime(subscriber.word) != SHMQ_TEMPORARY || reaper->locked_out)
        return;
    struct deadline briefly = {.timeout_ns = SHMQ_NOWAIT};
    reaper->locked_out = lock_acquire(&t->shared->lock, &t->segment, &briefly) != SHMQ_OK;
    if (!reaper->locked_out) {
        end_if_dead(t, &t->shared->entries[index]);
        unlock(t);
    }
}

void subscriptions_check(const shmq_topic *t)
{
    participants_check_at_open(&t->table, reap_if_gone, &(struct reaper){t, false});
}

void subscriptions_check_if_due(const shmq_topic *t)
{
    participants_check_if_due(&t->table, reap_if_gone, &(struct reaper){t, false});
}

/* Without the lock a temporary channel stays, for a check to remove once this handle is gone. */
void subscriptions_untie(const shmq_topic *t)
{
    bool locked = object_lock(&t->shared->lock, &t->segment, 0, NULL) == SHMQ_OK;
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

/* Take the lock, with no dead process's subscription left in the way of one to this channel. */
static int lock_for(const shmq_topic *t, const char *channel)
{
    subscriptions_check(t);
    int rc = object_lock(&t->shared->lock, &t->segment, 0, NULL);
    struct entry *namesake = rc == SHMQ_OK && channel ? find(t, channel) : NULL;
    if (namesake)
        end_if_dead(t, namesake);
    return rc;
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

/* Under the lock, for an entry that is taken but retired, so that a death leaves no channel that
 * nobody removes. */
static int create_temporary(struct entry *entry, uint64_t word, const shmq_config *config)
{
    int rc = shmq_create(entry->subscriber.channel, config);
    bool exists = rc == SHMQ_OK || rc == SHMQ_EEXIST;
    store_release(&entry->word,
                  word_with_state(word, exists ? ENTRY_ACTIVE : ENTRY_FREE)); /* COMMIT */
    return exists ? SHMQ_OK : rc;
}

/* Under the lock. Only a temporary subscription's channel may be `missing`. */
static int add(shmq_topic *t, const char *channel, bool missing, const shmq_subscribe_options *o)
{
    uint32_t index;
    int rc = participants_find_free(&t->table, &index);
    if (rc != SHMQ_OK)
        return rc;

    struct entry *entry = &t->shared->entries[index];
    bool tied = o->lifetime != SHMQ_DURABLE;
    cpu_fence(); /* whoever copies what follows also sees that the entry was freed */
    entry->subscriber.serial = tied ? t->segment.serial : 0;
    strlcpy(entry->subscriber.channel, channel, sizeof entry->subscriber.channel);
    store_relaxed(&entry->dropped, 0);
    uint64_t word = active_word(load_relaxed(&entry->word) + WORD_IDENTITY, o);
    participant_enter(&t->table, index, missing ? word_with_state(word, ENTRY_RETIRED) : word,
                      tied ? getpid() : 0);
    if (missing)
        rc = create_temporary(entry, word, o->create);
    t->has_ties |= tied && rc == SHMQ_OK;
    return rc;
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
    int rc = object_lock(&t->shared->lock, &t->segment, 0, NULL);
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
    int rc = lock_for(t, channel);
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
    int rc = lock_for(t, channel);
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
