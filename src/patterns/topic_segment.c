/* A topic's segment: making and mapping it, reading its entries, and spreading its end. */
#include "patterns/topic.h"

#include "os/options.h"
#include "os/text.h"

#include <bsd/string.h>

const struct segment_kind topic_kind = {"shmq-topic.", "topic", "shmqtopc", 1};

enum {
    SUBSCRIPTIONS_DEFAULT = 256,
};

static int check_config(const shmq_topic_config *c)
{
    return object_check_settings(c->flags, "max-subscriptions", c->max_subscriptions);
}

static uint64_t bytes_for(const shmq_topic_config *c)
{
    return sizeof(struct topic_shared) + c->max_subscriptions * sizeof(struct entry);
}

static int fill(const struct segment *segment, const void *config)
{
    const shmq_topic_config *c = config;
    struct topic_shared *shared = (struct topic_shared *)segment->header;
    shared->flags = c->flags;
    shared->max_subscriptions = c->max_subscriptions;
    return lock_init(&shared->lock, segment);
}

int topic_create(const char *name, const void *config)
{
    shmq_topic_config c = SHMQ_TOPIC_CONFIG_INIT;
    int rc = options_import(&c, sizeof c, config);
    if (!c.max_subscriptions)
        c.max_subscriptions = SUBSCRIPTIONS_DEFAULT;
    if (rc == SHMQ_OK)
        rc = check_config(&c);
    struct segment_plan plan = {
        bytes_for(&c), object_segment_flags(c.flags), c.mode, c.group, fill, &c, 0, NULL};
    return rc == SHMQ_OK ? segment_create(&topic_kind, name, &plan) : rc;
}

int shmq_topic_create(const char *name, const shmq_topic_config *config)
{
    return error_context(topic_create(name, config), "create topic", name);
}

/* Only a blocking subscription can keep a publisher waiting. */
static struct participant read_participant(const void *entry)
{
    struct subscriber subscriber;
    uint64_t word = entry_read(entry, &subscriber);
    enum standing standing = word_policy(word) == SHMQ_SLOW_BLOCK && subscriber.serial
                                 ? STANDING_HOLDING
                                 : STANDING_IDLE;
    return (struct participant){word, subscriber.serial,
                                word_state(word) == ENTRY_FREE ? STANDING_FREE : standing};
}

static struct participant_table table_of(const shmq_topic *t)
{
    static const struct participant_kind kind = {
        .read = read_participant,
        .record_bytes = sizeof(struct entry),
        .pid_at = offsetof(struct entry, subscriber.pid),
        .plural = "subscriptions",
    };
    return (struct participant_table){
        .kind = &kind,
        .segment = &t->segment,
        .records = t->shared->entries,
        .most = t->config.max_subscriptions,
        .period_ns = CHECK_PERIOD_NS,
        .used = &t->shared->entries_used,
        .checked_ns = &t->shared->checked_ns,
        .cursors = &t->shared->check_cursors,
    };
}

int topic_adopt(shmq_topic *t, const char *name)
{
    shmq_topic_config *c = &t->config;
    *c = (shmq_topic_config){.struct_size = sizeof *c};
    t->shared = (struct topic_shared *)t->segment.header;
    if (t->segment.bytes >= sizeof *t->shared) {
        c->flags = t->shared->flags;
        c->max_subscriptions = t->shared->max_subscriptions;
    }
    strlcpy(t->name, name, sizeof t->name);
    t->table = table_of(t);
    int rc = object_adopt(&t->segment, check_config(c) == SHMQ_OK, bytes_for(c), c->flags, &c->mode,
                          &c->group);
    if (rc != SHMQ_OK)
        segment_close(&t->segment);
    return rc;
}

int topic_map(const char *name, enum segment_access access, shmq_topic *t)
{
    int rc = segment_open(&topic_kind, name, access, &t->segment);
    return rc == SHMQ_OK ? topic_adopt(t, name) : rc;
}

enum topic_end topic_end(const shmq_topic *t, char error[SHMQ_ERROR_MAX + 1])
{
    uint32_t end = load_acquire(&t->shared->end); /* pairs with the release in complete() */
    error[0] = '\0';
    if (end >= TOPIC_FAILED)
        copy_shared_text(error, t->shared->error, sizeof t->shared->error);
    return MIN(end, TOPIC_FAILED);
}

int topic_spread_end(const shmq_topic *t)
{
    char error[SHMQ_ERROR_MAX + 1];
    enum topic_end end = topic_end(t, error);
    if (end == TOPIC_OPEN || load_acquire(&t->shared->end_spread))
        return SHMQ_OK;

    struct failure failure = {.rc = SHMQ_OK};
    FOR_EACH_ENTRY (entry, t) {
        struct subscriber subscriber;
        if (word_state(entry_read(entry, &subscriber)) != ENTRY_ACTIVE)
            continue;
        int rc = shmq_complete(subscriber.channel, end == TOPIC_FAILED ? error : NULL);
        if (may_pass(rc) && !may_pass(failure.rc))
            failure.rc = SHMQ_OK; /* a forced removal must learn of this one */
        if (rc != SHMQ_OK && rc != SHMQ_ENOENT)
            failure_keep(&failure, rc);
    }
    if (failure.rc == SHMQ_OK)
        store_release(&t->shared->end_spread, 1);
    return failure_raise(&failure);
}

int topic_check_open(const shmq_topic *t)
{
    char error[SHMQ_ERROR_MAX + 1];
    enum topic_end end = topic_end(t, error);
    if (end == TOPIC_OPEN)
        return SHMQ_OK;
    topic_spread_end(t);
    return end == TOPIC_COMPLETED
               ? error_set(SHMQ_ECLOSED, "it is completed")
               : error_set(SHMQ_EFAILED, "it was completed with an error: %s", error);
}

uint64_t entry_read(const struct entry *entry, struct subscriber *subscriber)
{
    uint64_t word;
    do {
        word = load_acquire(&entry->word); /* pairs with participant_enter() */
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
