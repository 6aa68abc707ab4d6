/* A limiter's life: creating it, attaching and detaching, and removing it. */
#include "patterns/limiter.h"

#include "os/cancel.h"
#include "os/options.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static const struct segment_kind limiter_kind = {"shmq-limit.", "limiter", "shmqlimt", 1};

#define WEIGHT_MAX       ((uint64_t)1 << 48) /* so that a sum over all the participants fits */
#define FILL_SECONDS_MAX (10 * 366 * 86400.0)

enum {
    PARTICIPANTS_DEFAULT = 1024,
};

static int check_settings(const struct limiter_settings *s)
{
    if (s->slots ? s->rate != 0 || s->burst : s->rate == 0)
        return error_set(SHMQ_EINVAL, "a limiter has either slots, or a rate and a burst");
    if (s->slots > WEIGHT_MAX || s->burst > WEIGHT_MAX)
        return error_set(SHMQ_EINVAL, "%s is %" PRIu64 ", and the most is 2^48",
                         s->slots ? "slots" : "burst", s->slots + s->burst);
    if (!s->slots &&
        !(isfinite(s->rate) && s->burst && (double)s->burst <= s->rate * FILL_SECONDS_MAX))
        return error_set(SHMQ_EINVAL,
                         "rate is %g a second, and must give the burst of %" PRIu64
                         " within 10 years",
                         s->rate, s->burst);
    return object_check_settings(s->flags, "max-participants", s->max_participants);
}

static uint64_t bytes_for(const struct limiter_settings *s)
{
    return sizeof(struct limiter_shared) + s->max_participants * sizeof(struct limiter_participant);
}

static int fill(const struct segment *segment, const void *settings)
{
    struct limiter_shared *shared = (struct limiter_shared *)segment->header;
    shared->settings = *(const struct limiter_settings *)settings;
    return lock_init(&shared->lock, segment);
}

static int create(const char *name, const void *config)
{
    shmq_limiter_config c = SHMQ_LIMITER_CONFIG_INIT;
    int rc = options_import(&c, sizeof c, config);
    if (rc != SHMQ_OK)
        return rc;
    struct limiter_settings settings = {
        .slots = c.slots,
        .rate = c.rate,
        .burst = c.burst || c.slots ? c.burst : 1,
        .flags = c.flags,
        .max_participants = c.max_participants ? c.max_participants : PARTICIPANTS_DEFAULT,
    };
    rc = check_settings(&settings);
    if (rc != SHMQ_OK)
        return rc;
    uint32_t flags = object_segment_flags(c.flags);
    struct segment_plan plan = {
        bytes_for(&settings), flags, c.mode, c.group, fill, &settings, 0, NULL};
    return segment_create(&limiter_kind, name, &plan);
}

int shmq_limiter_create(const char *name, const shmq_limiter_config *config)
{
    return error_context(create(name, config), "create limiter", name);
}

static struct participant read_participant(const void *record)
{
    const struct limiter_participant *participant = record;
    uint64_t serial = load_acquire(&participant->serial);
    bool holds = load_relaxed(&participant->held) || load_relaxed(&participant->wanted);
    return (struct participant){serial, serial,
                                !serial ? STANDING_FREE
                                : holds ? STANDING_HOLDING
                                        : STANDING_IDLE};
}

static struct participant_table table_of(const shmq_limiter *l)
{
    static const struct participant_kind kind = {
        .read = read_participant,
        .record_bytes = sizeof(struct limiter_participant),
        .pid_at = offsetof(struct limiter_participant, pid),
        .command_at = offsetof(struct limiter_participant, command),
        .plural = "participants",
    };
    return (struct participant_table){
        .kind = &kind,
        .segment = &l->segment,
        .records = l->shared->participants,
        .most = l->config.max_participants,
        .period_ns = CHECK_PERIOD_NS,
        .used = &l->shared->participants_used,
        .checked_ns = &l->shared->checked_ns,
        .cursors = &l->shared->check_cursors,
    };
}

/* Check the segment that the handle has mapped. A failure closes it. */
static int adopt(shmq_limiter *l, const char *name)
{
    l->shared = (struct limiter_shared *)l->segment.header;
    struct limiter_settings s = {0};
    if (l->segment.bytes >= sizeof *l->shared)
        s = l->shared->settings;
    l->config = (shmq_limiter_config){
        .struct_size = sizeof l->config,
        .flags = s.flags,
        .slots = s.slots,
        .rate = s.rate,
        .burst = s.burst,
        .max_participants = s.max_participants,
    };
    strlcpy(l->name, name, sizeof l->name);
    l->table = table_of(l);
    int rc = object_adopt(&l->segment, check_settings(&s) == SHMQ_OK, bytes_for(&s), s.flags,
                          &l->config.mode, &l->config.group);
    if (rc != SHMQ_OK)
        segment_close(&l->segment);
    return rc;
}

int limiter_map(const char *name, enum segment_access access, shmq_limiter *l)
{
    int rc = segment_open(&limiter_kind, name, access, &l->segment);
    return rc == SHMQ_OK ? adopt(l, name) : rc;
}

int limiter_removed_error(void)
{
    return error_set(SHMQ_EFAILED, "it was removed");
}

void limiter_wake_first(const shmq_limiter *l)
{
    cpu_fence(); /* pairs with the one in cond_arm() */
    int64_t now_ns = clock_coarse_ns();
    struct limiter_participant *first = NULL;
    FOR_EACH_LIMITER_PARTICIPANT (participant, l)
        if (load_acquire(&participant->serial) && wanted_by(participant, now_ns) &&
            (!first || load_relaxed(&participant->place) < load_relaxed(&first->place)))
            first = participant;
    if (first)
        cond_signal(&first->turn);
}

static void free_if_gone(void *limiter, uint32_t index, struct participant participant, bool gone)
{
    const shmq_limiter *l = limiter;
    /* COMMIT. A serial is never used again, so this cannot free a newcomer's record. */
    if (gone && atomic_compare_exchange_strong(&l->shared->participants[index].serial,
                                               &participant.serial, 0)) {
        atomic_fetch_add(&l->shared->crashes, 1);
        limiter_wake_first(l);
    }
}

void limiter_check_if_due(shmq_limiter *l)
{
    participants_check_if_due(&l->table, free_if_gone, l);
}

/* Under the lock. */
static int enter(shmq_limiter *l)
{
    if (load_relaxed(&l->shared->removed))
        return limiter_removed_error();
    uint32_t index;
    int rc = participants_find_free(&l->table, &index);
    if (rc != SHMQ_OK)
        return rc;
    l->self = &l->shared->participants[index];
    store_relaxed(&l->self->held, 0);
    store_relaxed(&l->self->wanted, 0);
    participant_enter(&l->table, index, l->segment.serial, getpid());
    return SHMQ_OK;
}

static int join(shmq_limiter *l, const shmq_limiter_options *options)
{
    if (participants_used(&l->table) == l->config.max_participants)
        participants_check_at_open(&l->table, free_if_gone, l);
    int rc = object_lock(&l->shared->lock, &l->segment, options->lock_wait_ns, options->cancel);
    if (rc != SHMQ_OK)
        return rc;
    rc = enter(l);
    lock_release(&l->shared->lock, &l->segment);
    return rc;
}

static int attach(const char *name, const shmq_limiter_options *options, shmq_limiter *l)
{
    shmq_limiter_options o = SHMQ_LIMITER_OPTIONS_INIT;
    int rc = options_import(&o, sizeof o, options);
    struct if_missing if_missing = {create, o.create, {o.wait_ns, .cancel = o.cancel}};
    if (rc == SHMQ_OK)
        rc = object_find(&limiter_kind, name, &if_missing, &l->segment);
    if (rc == SHMQ_OK)
        rc = adopt(l, name);
    if (rc != SHMQ_OK)
        return rc;
    rc = join(l, &o);
    if (rc == SHMQ_OK)
        l->cancel = cancel_retain(o.cancel);
    else
        segment_close(&l->segment);
    return rc;
}

int shmq_limiter_open(const char *name, const shmq_limiter_options *options, shmq_limiter **out)
{
    shmq_limiter *l = calloc(1, sizeof *l);
    int rc = !out ? error_set(SHMQ_EINVAL, "out is NULL")
             : !l ? error_from_errno("making a handle")
                  : attach(name, options, l);
    if (rc == SHMQ_OK && out)
        *out = l;
    else
        free(l);
    return error_context(rc, "open limiter", name);
}

const shmq_limiter_config *shmq_limiter_settings(const shmq_limiter *l)
{
    return l ? &l->config : NULL;
}

void shmq_limiter_close(shmq_limiter *l)
{
    if (!l)
        return;
    if (!presence_forked(&l->segment)) {
        store_release(&l->self->serial, 0); /* COMMIT: what it held is free */
        limiter_wake_first(l);
    }
    segment_close(&l->segment);
    shmq_cancel_destroy(l->cancel);
    free(l);
}

static int unlink_and_stop(const shmq_limiter *l)
{
    /* The name goes first: lacking the right to unlink it must not cost the limiter its life. */
    int rc = segment_unlink_own(&limiter_kind, l->name, &l->segment);
    if (rc != SHMQ_OK)
        return rc;
    atomic_store(&l->shared->removed, 1);
    cpu_fence();
    FOR_EACH_LIMITER_PARTICIPANT (participant, l)
        cond_signal(&participant->turn);
    return SHMQ_OK;
}

/* The lock keeps anybody from taking part between the check and the removal. */
static int remove_if_unused(shmq_limiter *l)
{
    participants_check(&l->table, NEVER, free_if_gone, l);
    int rc = object_lock(&l->shared->lock, &l->segment, 0, NULL);
    if (rc != SHMQ_OK)
        return rc;
    unsigned attached = 0;
    FOR_EACH_LIMITER_PARTICIPANT (participant, l)
        attached += load_acquire(&participant->serial) != 0;
    rc = attached ? error_set(SHMQ_EBUSY, "%u process%s attached", attached,
                              attached == 1 ? " is" : "es are")
                  : unlink_and_stop(l);
    lock_release(&l->shared->lock, &l->segment);
    return rc;
}

static int remove_limiter(const char *name, unsigned flags)
{
    int rc = object_check_remove_flags(flags);
    if (rc != SHMQ_OK)
        return rc;
    shmq_limiter l;
    rc = limiter_map(name, flags ? SEGMENT_SIGNAL : SEGMENT_WRITE, &l);
    if (rc != SHMQ_OK)
        return object_remove_unopened(&limiter_kind, name, flags, rc);
    rc = flags ? unlink_and_stop(&l) : remove_if_unused(&l);
    segment_close(&l.segment);
    return rc;
}

int shmq_limiter_remove(const char *name, unsigned flags)
{
    return error_context(remove_limiter(name, flags), "remove limiter", name);
}

int shmq_limiter_unlink(const char *name)
{
    return error_context(segment_unlink(&limiter_kind, name), "unlink limiter", name);
}

int shmq_limiter_list(int (*visit)(void *context, const char *name), void *context)
{
    return segment_list(&limiter_kind, visit, context);
}
