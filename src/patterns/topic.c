/* A topic's life: opening, completing and removing it. */
#include "os/cancel.h"
#include "os/options.h"
#include "os/text.h"
#include "patterns/publish.h"
#include "patterns/subscribe.h"

#include <stdio.h>
#include <stdlib.h>

static int complete(const shmq_topic *t, const char *error)
{
    struct topic_shared *shared = t->shared;
    subscriptions_check(t);
    int rc = object_lock(&shared->lock, &t->segment, 0, NULL);
    if (rc != SHMQ_OK)
        return rc;
    if (load_relaxed(&shared->end) == TOPIC_OPEN) {
        copy_text_whole(shared->error, error, sizeof shared->error);
        /* COMMIT. No subscription is added after this, so spreading it misses none. */
        store_release(&shared->end, error ? TOPIC_FAILED : TOPIC_COMPLETED);
    }
    lock_release(&shared->lock, &t->segment);
    return topic_spread_end(t);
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
    struct if_missing if_missing = {topic_create, o.create, {o.wait_ns, .cancel = o.cancel}};
    rc = object_find(&topic_kind, name, &if_missing, &t->segment);
    if (rc == SHMQ_OK)
        rc = topic_adopt(t, name);
    if (rc != SHMQ_OK) {
        free(t);
        return rc;
    }
    t->cancel = cancel_retain(o.cancel);
    subscriptions_check(t);
    topic_spread_end(t);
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
        return object_remove_unopened(&topic_kind, name, force && !may_pass(rc), rc);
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
