/* The calls that take a channel's name: creating it, ending it, and waiting for its end. */
#include "channel/api/lifecycle.h"

#include "channel/format/geometry.h"
#include "channel/format/settings.h"
#include "channel/index/arena.h"
#include "channel/index/queue.h"
#include "channel/wait/handle.h"
#include "os/options.h"

static int fill(const struct segment *segment, const void *settings)
{
    struct channel ch;
    geometry_lay_out(&ch, settings, segment->header);
    ch.shared->settings = ch.shared->spare_settings = *(const struct settings *)settings;
    order_init(&ch);
    arena_init(&ch);
    int rc = lock_init(&ch.shared->writers.lock, segment);
    return rc == SHMQ_OK ? lock_init(&ch.shared->readers.lock, segment) : rc;
}

static int create(const char *name, const shmq_config *config, shmq_claim **claim,
                  const struct segment_contents *contents)
{
    shmq_config known = SHMQ_CONFIG_INIT;
    struct settings settings;
    int rc = options_import(&known, sizeof known, config);
    uint32_t format = known.format ? known.format : FORMAT_NEWEST;
    if (rc == SHMQ_OK)
        rc = settings_make(&known, format, &settings);
    if (rc != SHMQ_OK)
        return rc;

    struct channel sized;
    struct segment_plan plan = {
        .bytes = geometry_lay_out(&sized, &settings, NULL),
        .flags = object_segment_flags(known.flags),
        .mode = known.mode,
        .group = known.group,
        .fill = fill,
        .context = &settings,
        .version = format,
        .contents = contents,
    };
    return segment_create_claimed(&channel_kind, name, &plan, claim);
}

int channel_create(const char *name, const void *config)
{
    return create(name, config, NULL, NULL);
}

int channel_create_holding(const char *name, const shmq_config *config,
                           const struct segment_contents *contents)
{
    return create(name, config, NULL, contents);
}

int shmq_create(const char *name, const shmq_config *config)
{
    return error_context(channel_create(name, config), "create", name);
}

int shmq_create_temporary(const char *name, const shmq_config *config, shmq_claim **out)
{
    int rc = out ? create(name, config, out, NULL) : error_set(SHMQ_EINVAL, "out is NULL");
    return error_context(rc, "create", name);
}

int shmq_claim_open(const char *name, shmq_claim **out)
{
    return error_context(segment_claim(&channel_kind, name, out), "claim", name);
}

int channel_complete(const struct channel *ch, const char *error, int64_t lock_wait_ns,
                     const shmq_cancel *cancel)
{
    struct deadline deadline = lock_deadline(lock_wait_ns, cancel);
    int rc = lock_result(lock_side(ch, WRITERS, &deadline), lock_wait_ns);
    if (rc != SHMQ_OK)
        return rc;
    end_complete_locked(ch, error);
    channel_wake_all(ch); /* under the lock, so that a death before it calls for a repair */
    unlock_side(ch, WRITERS);
    return SHMQ_OK;
}

static int complete(const char *name, const char *error, int64_t lock_wait_ns,
                    const shmq_cancel *cancel)
{
    struct channel ch;
    int rc = channel_open(name, SEGMENT_WRITE, &ch);
    if (rc == SHMQ_OK) {
        rc = channel_complete(&ch, error, lock_wait_ns, cancel);
        channel_close(&ch);
    }
    return error_context(rc, "complete", name);
}

int shmq_complete(const char *name, const char *error)
{
    return complete(name, error, 0, NULL);
}

int shmq_complete_within(const char *name, const char *error, shmq_cancel *cancel,
                         int64_t timeout_ns)
{
    return complete(name, error, lock_wait_for(timeout_ns), cancel);
}

int shmq_abort(const char *name, const char *error)
{
    struct channel ch;
    int rc = channel_open(name, SEGMENT_SIGNAL, &ch);
    if (rc == SHMQ_OK) {
        rc = end_abort(&ch, error);
        channel_close(&ch);
    }
    return error_context(rc, "abort", name);
}

static int test_for_end(struct handle *h, struct wait *wait)
{
    const struct channel *ch = &h->ch;
    if (channel_aborted(ch))
        return end_error(ch);
    if (!channel_completed(ch))
        return blocked(wait, SHMQ_WAITING_NOT, NULL, 0);
    int rc = handle_lock(h, READERS, wait);
    if (rc != SHMQ_OK)
        return rc;
    bool done = !anything_queued(ch) && !anything_leased(ch);
    unlock_side(ch, READERS);
    if (!done)
        return blocked(wait, SHMQ_WAITING_ACKS, NULL, 0);
    rc = end_error(ch);
    return rc == SHMQ_ECLOSED ? SHMQ_OK : rc;
}

int shmq_wait(const char *name, shmq_cancel *cancel, int64_t timeout_ns)
{
    struct handle h;
    struct channel_participant stand_in = {0};
    int rc = handle_open_as_onlooker(&h, name, cancel, &stand_in);
    if (rc != SHMQ_OK)
        return error_context(rc, "wait for", name);

    struct wait wait;
    rc = handle_begin(&h, &wait, timeout_ns);
    while (rc == SHMQ_OK && (rc = test_for_end(&h, &wait)) == BLOCKED)
        rc = wait_step(&h.waiter, &wait);
    channel_close(&h.ch);
    return error_context(rc, "wait for", name);
}

int shmq_unlink(const char *name)
{
    return error_context(segment_unlink(&channel_kind, name), "unlink", name);
}

int shmq_list(int (*visit)(void *context, const char *name), void *context)
{
    return segment_list(&channel_kind, visit, context);
}
