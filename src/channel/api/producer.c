/* Named producers. state/provenance.h says how a count commits with each message. */
#include "channel/api/producer.h"

#include "channel/state/provenance.h"

#include <bsd/string.h>
#include <inttypes.h>

int exactly_once_check(const struct channel *ch, const char *what)
{
    if (unlikely(!ch->config.capacity || ch->config.full_mode != SHMQ_FULL_WAIT))
        return error_set(
            SHMQ_EINVAL, "%s needs a channel that has a queue and never drops, and \"%s\" %s", what,
            ch->name, ch->config.capacity ? "is in a dropping mode" : "has capacity 0");
    return channel_require(ch, FEATURE_EXACTLY_ONCE, what);
}

static int check_name(const char *name)
{
    if (segment_name_is_valid(name) && strlen(name) <= SHMQ_PRODUCER_MAX)
        return SHMQ_OK;
    return error_set(
        SHMQ_EINVAL,
        "a producer's name is 1 to %d of A-Z a-z 0-9 . _ - and does not start with . or -",
        SHMQ_PRODUCER_MAX);
}

/* Under the writers' lock, as are the next two. A name of NULL finds a free record. */
static struct producer_record *find(const struct channel *ch, const char *name)
{
    for (struct producer_record *p = ch->producers; p < ch->producers + ch->config.max_participants;
         p++) {
        bool taken = load_relaxed(&p->serial);
        if (name ? taken && strncmp(p->name, name, sizeof p->name) == 0 : !taken)
            return p;
    }
    return NULL;
}

static int check_unused(const struct channel *ch, const struct producer_record *producer)
{
    uint64_t serial = load_relaxed(&producer->serial);
    for (uint32_t index = 0; index < participants_used(&ch->table); index++) {
        struct participant participant = participant_read(&ch->table, index);
        if (participant.serial == serial && !participant_is_gone(&ch->table, participant))
            return error_set(SHMQ_EBUSY, "pid %d is sending as producer \"%.*s\"",
                             (int)load_relaxed(&ch->participants[index].pid), SHMQ_PRODUCER_MAX,
                             producer->name);
    }
    return SHMQ_OK;
}

static int take(shmq_writer *w, const char *name)
{
    const struct channel *ch = &w->handle.ch;
    struct producer_record *producer = find(ch, name);
    int rc = producer ? check_unused(ch, producer) : SHMQ_OK;
    if (rc != SHMQ_OK)
        return rc;
    if (!producer) {
        producer = find(ch, NULL);
        if (!producer)
            return error_set(SHMQ_EBUSY,
                             "it has its most producers' names (max-participants is %" PRIu32
                             "): forget one that is finished",
                             ch->config.max_participants);
        store_relaxed(&producer->count, 0);
        strlcpy(producer->name, name, sizeof producer->name);
    }
    store_release(&producer->serial, ch->segment.serial); /* COMMIT */
    w->producer = producer;
    return SHMQ_OK;
}

int producer_take(shmq_writer *w, const char *name, int64_t lock_wait_ns)
{
    const struct channel *ch = &w->handle.ch;
    struct deadline deadline = lock_deadline(lock_wait_ns, w->handle.waiter.cancel);
    int rc = check_name(name);
    if (rc == SHMQ_OK)
        rc = exactly_once_check(ch, "a named producer");
    if (rc == SHMQ_OK)
        rc = lock_result(lock_side(ch, WRITERS, &deadline), lock_wait_ns);
    if (rc != SHMQ_OK)
        return rc;
    rc = take(w, name);
    unlock_side(ch, WRITERS);
    return rc;
}

uint64_t shmq_writer_sequence(const shmq_writer *w)
{
    return w && w->producer ? load_relaxed(&w->producer->count) & ~PRODUCER_OPEN : 0;
}

static int forget(const struct channel *ch, const char *name)
{
    int rc = channel_require(ch, FEATURE_EXACTLY_ONCE, "a named producer");
    if (rc == SHMQ_OK)
        rc = lock_side_or_busy(ch, WRITERS);
    if (rc != SHMQ_OK)
        return rc;
    struct producer_record *producer = find(ch, name);
    rc = producer ? check_unused(ch, producer)
                  : error_set(SHMQ_ENOENT, "it has no producer \"%s\"", name);
    if (producer && rc == SHMQ_OK)
        store_release(&producer->serial, 0); /* COMMIT */
    unlock_side(ch, WRITERS);
    return rc;
}

int shmq_forget_producer(const char *name, const char *producer)
{
    struct channel ch;
    int rc = check_name(producer);
    if (rc == SHMQ_OK && (rc = channel_open(name, SEGMENT_WRITE, &ch)) == SHMQ_OK) {
        rc = forget(&ch, producer);
        channel_close(&ch);
    }
    return error_context(rc, "forget a producer of", name);
}
