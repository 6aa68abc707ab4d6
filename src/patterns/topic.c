/* A topic's life: creating, opening, completing and removing it. */
#include "patterns/topic.h"

#include "os/cancel.h"
#include "os/options.h"
#include "os/text.h"

#include <bsd/string.h>
#include <stdio.h>
#include <stdlib.h>

static const struct segment_kind topic_kind = {"shmq-topic.", "topic", "shmqtopc", 1};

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

static int create(const char *name, const void *config)
{
    shmq_topic_config c = SHMQ_TOPIC_CONFIG_INIT;
    int rc = options_import(&c, sizeof c, config);
    if (!c.max_subscriptions)
        c.max_subscriptions = SUBSCRIPTIONS_DEFAULT;
    if (rc == SHMQ_OK)
        rc = check_config(&c);
    struct segment_plan plan = {
        bytes_for(&c), object_segment_flags(c.flags), c.mode, c.group, fill, &c, 0};
    return rc == SHMQ_OK ? segment_create(&topic_kind, name, &plan) : rc;
}

int shmq_topic_create(const char *name, const shmq_topic_config *config)
{
    return error_context(create(name, config), "create topic", name);
}

/* Check the segment that the handle has mapped. A failure closes it. */
static int adopt(shmq_topic *t, const char *name)
{
    shmq_topic_config *c = &t->config;
    *c = (shmq_topic_config){.struct_size = sizeof *c};
    t->shared = (struct topic_shared *)t->segment.header;
    if (t->segment.bytes >= sizeof *t->shared) {
        c->flags = t->shared->flags;
        c->max_subscriptions = t->shared->max_subscriptions;
    }
    strlcpy(t->name, name, sizeof t->name);
    int rc = object_adopt(&t->segment, check_config(c) == SHMQ_OK, bytes_for(c), c->flags, &c->mode,
                          &c->group);
    if (rc != SHMQ_OK)
        segment_close(&t->segment);
    return rc;
}

int topic_map(const char *name, enum segment_access access, shmq_topic *t)
{
    int rc = segment_open(&topic_kind, name, access, &t->segment);
    return rc == SHMQ_OK ? adopt(t, name) : rc;
}

enum topic_end topic_end(const shmq_topic *t, char error[SHMQ_ERROR_MAX + 1])
{
    uint32_t end = load_acquire(&t->shared->end); /* pairs with the release in complete() */
    error[0] = '\0';
    if (end >= TOPIC_FAILED)
        copy_shared_text(error, t->shared->error, sizeof t->shared->error);
    return MIN(end, TOPIC_FAILED);
}

/* Whether a later try, or one from elsewhere, might tell the readers that this one could not. */
static bool may_pass(int rc)
{
    return rc == SHMQ_EBUSY || rc == SHMQ_ENAMESPACE || rc == SHMQ_ESYSTEM;
}

/* Complete the channels of a topic that has ended. Any number of processes may do so at once. */
static int spread_end(const shmq_topic *t)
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
    spread_end(t);
    return end == TOPIC_COMPLETED
               ? error_set(SHMQ_ECLOSED, "it is completed")
               : error_set(SHMQ_EFAILED, "it was completed with an error: %s", error);
}

static int complete(const shmq_topic *t, const char *error)
{
    struct topic_shared *shared = t->shared;
    subscriptions_patrol(t);
    int rc = object_lock(&shared->lock, &t->segment, NULL);
    if (rc != SHMQ_OK)
        return rc;
    if (load_relaxed(&shared->end) == TOPIC_OPEN) {
        copy_text_whole(shared->error, error, sizeof shared->error);
        /* COMMIT. No subscription is added after this, so spreading it misses none. */
        store_release(&shared->end, error ? TOPIC_FAILED : TOPIC_COMPLETED);
    }
    lock_release(&shared->lock, &t->segment);
    return spread_end(t);
}

int shmq_topic_complete(shmq_topic *t, const char *error)
{
    int rc = object_check((struct segment *)t);
    if (rc == SHMQ_OK)
        rc = complete(t, error);
    return error_context(rc, "complete topic", t ? t->name : NULL);
}

static int open_topic(const char *name, const shmq_topic_options *options, shmq_topic **out)
{
    shmq_topic_options o = SHMQ_TOPIC_OPTIONS_INIT;
    int rc = out ? options_import(&o, sizeof o, options) : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return rc;
    shmq_topic *t = calloc(1, sizeof *t);
    if (!t)
        return error_from_errno("making a handle");
    struct if_missing if_missing = {create, o.create, {o.wait_ns, .cancel = o.cancel}};
    rc = object_find(&topic_kind, name, &if_missing, &t->segment);
    if (rc == SHMQ_OK)
        rc = adopt(t, name);
    if (rc != SHMQ_OK) {
        free(t);
        return rc;
    }
    t->cancel = cancel_retain(o.cancel);
    subscriptions_patrol(t);
    spread_end(t);
    *out = t;
    return SHMQ_OK;
}

int shmq_topic_open(const char *name, const shmq_topic_options *options, shmq_topic **out)
{
    return error_context(open_topic(name, options, out), "open topic", name);
}

void shmq_topic_close(shmq_topic *t)
{
    if (!t)
        return;
    publisher_free(t->publisher);
    if (t->has_ties && !presence_forked(&t->segment))
        subscriptions_untie(t);
    segment_close(&t->segment);
    shmq_cancel_destroy(t->cancel);
    free(t);
}

/* The name goes last, so that a removal cut short can be repeated. */
static int end_and_unlink(const shmq_topic *t, bool force)
{
    if (!force && !presence_alone(&t->segment))
        return error_set(SHMQ_EBUSY, "a process has it open");
    char reason[SHMQ_ERROR_MAX + 1];
    snprintf(reason, sizeof reason, "topic \"%s\" was removed", t->name);
    int rc = complete(t, reason);
    if (rc != SHMQ_OK && (!force || may_pass(rc)))
        return rc;
    return segment_unlink_own(&topic_kind, t->name, &t->segment);
}

static int remove_topic(const char *name, bool force)
{
    shmq_topic t;
    int rc = topic_map(name, SEGMENT_WRITE, &t);
    if (rc != SHMQ_OK)
        return force && !may_pass(rc) ? segment_unlink(&topic_kind, name) : rc;
    rc = end_and_unlink(&t, force);
    segment_close(&t.segment);
    return rc;
}

int shmq_topic_remove(const char *name, unsigned flags)
{
    int rc = object_check_remove_flags(flags);
    if (rc == SHMQ_OK)
        rc = remove_topic(name, flags & SHMQ_REMOVE_FORCE);
    return error_context(rc, "remove topic", name);
}

int shmq_topic_list(int (*visit)(void *context, const char *name), void *context)
{
    return segment_list(&topic_kind, visit, context);
}
