/*
 * Attaching, detaching and the periodic check. None of them takes a lock.
 *
 * No wait depends on the check, since a waiter asks about the one process that keeps it waiting.
 * The check only frees the records of the dead, so it is left to those who open, sleep or select.
 */
#include "stream/handle.h"

#include "stream/subscription.h"
#include "wait/pollable.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    PREFAULT_BYTES = 8 << 20, /* all of a default stream, in about a millisecond */
};

/* Where there is no offset, the blocker names a subscription's condvar. */
const struct wait_reason stream_wait_reasons[] = {
    [SHMQ_WAITING_MESSAGE] = {offsetof(struct stream_header, appended), false, "no message came"},
    [SHMQ_WAITING_MEMORY] = {0, false, "it is full"},
    [SHMQ_WAITING_ACKS] = {0, false, "messages are still unacked"},
    [SHMQ_WAITING_READER] = {0, false, "the subscription kept its reader"},
    [SHMQ_WAITING_LOCK] = {offsetof(struct stream_header, disowned), false,
                           "another writer kept its reservation"},
};

void stream_announce(struct waiter *waiter, shmq_waiting why)
{
    store_relaxed(&((struct stream_handle *)waiter)->participant->waiting, why);
}

/* A death between these two steps leaves one crash uncounted. */
static void free_if_gone(void *context, uint32_t index, struct participant record, bool gone)
{
    const struct stream *s = context;
    struct stream_participant *participant = participant_record(&s->participants, index);
    if (gone && atomic_compare_exchange_strong(&participant->word, &record.word, 0) &&
        (record.word & WORD_FLAGS))
        atomic_fetch_add(&s->header->crashes, 1);
}

void stream_check_if_due(const struct waiter *waiter, int64_t coarse_ns)
{
    const struct stream *s = &((const struct stream_handle *)waiter)->stream;
    int64_t budget_ns;
    if (!check_is_due(&s->participants, coarse_ns) ||
        !(budget_ns = check_begin(&s->participants, coarse_ns)))
        return;
    participants_check(&s->subscriptions, budget_ns / 2, subscription_end_if_gone, (void *)s);
    participants_check(&s->participants, budget_ns / 2, free_if_gone, (void *)s);
    check_end(&s->participants);
}

bool stream_has_writer(const struct stream *s)
{
    FOR_EACH_RECORD (const struct stream_participant, participant, &s->participants)
        if ((load_acquire(&participant->word) & WORD_FLAGS) == SHMQ_ROLE_WRITER)
            return true;
    return false;
}

static uint32_t number_of(const struct stream *s, const struct stream_subscription *subscription)
{
    const struct stream_subscription *first = participant_record(&s->subscriptions, 0);
    return 1 + (uint32_t)(subscription - first);
}

void stream_stand_by(struct stream_handle *h, const struct stream_subscription *subscription)
{
    store_relaxed(&h->participant->standby_for, number_of(&h->stream, subscription));
}

bool stream_has_standby(const struct stream *s, const struct stream_subscription *subscription)
{
    FOR_EACH_RECORD (const struct stream_participant, participant, &s->participants)
        if ((load_acquire(&participant->word) & WORD_FLAGS) == SHMQ_ROLE_READER &&
            load_relaxed(&participant->standby_for) == number_of(s, subscription))
            return true;
    return false;
}

static int join(struct stream_handle *h, shmq_role role)
{
    struct stream *s = &h->stream;
    uint64_t word = s->segment.serial << WORD_FLAG_BITS;
    uint32_t index;
    participants_check_at_open(&s->participants, free_if_gone, s);
    int rc = participants_claim(&s->participants, word, &index);
    if (rc != SHMQ_OK)
        return rc;
    h->participant = participant_record(&s->participants, index);
    store_relaxed(&h->participant->attached_ns, clock_coarse_ns());
    store_relaxed(&h->participant->waiting, SHMQ_WAITING_NOT);
    store_relaxed(&h->participant->standby_for, 0);
    participant_enter(&s->participants, index, word | role, getpid());
    return SHMQ_OK;
}

/*
 * A page fault takes as long as thirty round trips, and small messages would meet one in every 64
 * on their first lap. Linux before 5.14 refuses the advice, and then they do.
 */
static void map_pages_now(const struct stream *s)
{
    size_t bytes = (size_t)(s->memory + s->config.memory - (unsigned char *)s->entries);
    madvise(s->entries, MIN(bytes, PREFAULT_BYTES), MADV_POPULATE_WRITE);
}

int stream_attach(struct stream_handle *h, const char *name, const struct stream_attachment *how)
{
    struct stream *s = &h->stream;
    int rc = pace_check_choice(how->spin);
    if (rc == SHMQ_OK)
        rc = stream_find(s, name, how->create, how->wait_ns, how->cancel);
    if (rc != SHMQ_OK)
        return rc;
    rc = join(h, how->role);
    if (rc != SHMQ_OK) {
        segment_close(&s->segment);
        return rc;
    }
    map_pages_now(s);
    h->waiter = (struct waiter){
        .cancel = cancel_retain(how->cancel),
        .aborted = &s->header->aborted,
        .ops = how->ops,
        .segment = &s->segment,
        .slice_ns = 2 * CHECK_PERIOD_NS,
    };
    /* A writer's peer is whichever subscription last held it back. */
    pace_init(&h->waiter.pace, how->role == SHMQ_ROLE_READER ? &s->header->head : NULL,
              MIN(s->config.capacity, s->config.memory / PAYLOAD_ALIGNMENT));
    h->waiter.pace.choice = how->spin;
    return SHMQ_OK;
}

void stream_detach(struct stream_handle *h, void (*leave)(struct stream_handle *h))
{
    bool forked = presence_forked(&h->stream.segment);
    pollable_close(h->waiter.pollable, forked);
    if (!forked) {
        leave(h);
        store_release(&h->participant->word, 0);
    }
    segment_close(&h->stream.segment);
    shmq_cancel_destroy(h->waiter.cancel);
}

int stream_descriptor(struct stream_handle *h, int *fd)
{
    int rc = stream_check_handle(h);
    return stream_result(h, rc == SHMQ_OK ? pollable_open(&h->waiter, fd) : rc, "poll stream");
}
