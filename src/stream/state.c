/* The writes that are too rare to be inline. state.h has the table and the arguments. */
#include "stream/state.h"

#include "os/text.h"

#include <unistd.h>

static void wake(struct cond *cond)
{
    cpu_fence();
    cond_signal(cond);
}

uint64_t state_begin_scan(const struct stream *s)
{
    uint64_t word = load_acquire(&s->header->oldest);
    if (word & OLDEST_RESCAN)
        word = atomic_fetch_and(&s->header->oldest, ~(uint64_t)OLDEST_RESCAN);
    return word & ~(uint64_t)OLDEST_RESCAN;
}

bool state_free(const struct stream *s, uint64_t scan, uint64_t id)
{
    /* COMMIT. Pairs with state_hold(), and with a copying reader's look after its copy. */
    bool freed = atomic_compare_exchange_strong(&s->header->oldest, &scan, id << 1);
    cpu_fence_after_rmw();
    return freed;
}

bool state_own(const struct stream *s)
{
    uint64_t owner = load_acquire(&s->header->owner);
    return !stream_is_rival(s, owner) &&
           atomic_compare_exchange_strong(&s->header->owner, &owner, s->segment.serial);
}

void state_disown(const struct stream *s)
{
    atomic_exchange(&s->header->owner, 0);
    cpu_fence_after_rmw();
    cond_signal(&s->header->disowned);
}

static void forget_deliveries(struct stream_subscription *subscription)
{
    for (size_t i = 0; i < SHMQ_STREAM_DELIVERIES_MAX; i++)
        store_release(&subscription->marks[i], 0);
}

int state_subscribe(const struct stream *s, const char *name, shmq_stream_slow slow, uint64_t id,
                    struct stream_subscription **out)
{
    uint64_t word = s->segment.serial << WORD_FLAG_BITS;
    uint32_t index;
    int rc = participants_claim(&s->subscriptions, word, &index);
    if (rc != SHMQ_OK)
        return rc;
    struct stream_subscription *subscription = participant_record(&s->subscriptions, index);
    copy_text_whole(subscription->name, name, sizeof subscription->name);
    store_relaxed(&subscription->missed, 0);
    forget_deliveries(subscription);
    store_release(&subscription->cursor, id);
    word |= SUBSCRIPTION_ACTIVE | (name ? SUBSCRIPTION_DURABLE : 0) |
            (uint64_t)slow << SUBSCRIPTION_SLOW_SHIFT;
    participant_enter(&s->subscriptions, index, word, getpid()); /* COMMIT */
    *out = subscription;
    return SHMQ_OK;
}

bool state_take(const struct stream *s, struct stream_subscription *subscription, uint64_t word)
{
    uint64_t ours = s->segment.serial << WORD_FLAG_BITS | (word & WORD_FLAGS);
    if (!atomic_compare_exchange_strong(&subscription->word, &word, ours))
        return false;
    store_relaxed(&subscription->pid, getpid());
    return true;
}

void state_release(struct stream_subscription *subscription)
{
    uint64_t word = load_relaxed(&subscription->word);
    if (!(word & SUBSCRIPTION_DURABLE)) {
        state_unsubscribe(subscription, word);
        return;
    }
    store_release(&subscription->word, word & WORD_FLAGS); /* pairs with state_take() */
    wake(&subscription->vacated);
}

void state_unsubscribe(struct stream_subscription *subscription, uint64_t word)
{
    /* COMMIT. Pairs with the acquire of the word in log_find_laggard(). */
    if (!atomic_compare_exchange_strong(&subscription->word, &word, 0))
        return;
    wake(&subscription->advanced);
    cond_signal(&subscription->vacated);
}

void state_move(struct stream_subscription *subscription, uint64_t id)
{
    bool goes_back = id < load_relaxed(&subscription->cursor);
    store_release(&subscription->cursor, id); /* COMMIT */
    if (goes_back)
        forget_deliveries(subscription);
    wake(&subscription->advanced);
}

uint64_t state_hold(const struct stream *s, const struct stream_subscription *subscription)
{
    if (!subscription_blocks(load_relaxed(&subscription->word)))
        return log_oldest_id(s);
    return atomic_fetch_or(&s->header->oldest, OLDEST_RESCAN) >> 1;
}

/* With no lock, rivals cannot share a text. Each claims its own, while there are any. */
static uint32_t record_error(struct stream_header *header, const char *error)
{
    uint32_t text = MIN(atomic_fetch_add(&header->texts_claimed, 1), END_TEXTS);
    if (text < END_TEXTS)
        copy_text_whole(header->end_texts[text], error, sizeof *header->end_texts);
    return END_ERROR + text;
}

void state_end(const struct stream *s, _Atomic uint32_t *which, const char *error)
{
    uint32_t not_yet = END_NOT;
    if (load_acquire(which) == END_NOT) /* COMMIT */
        atomic_compare_exchange_strong(which, &not_yet,
                                       error ? record_error(s->header, error) : END_NORMAL);
    wake(&s->header->appended);
    cond_signal(&s->header->disowned);
    FOR_EACH_RECORD (struct stream_subscription, subscription, &s->subscriptions) {
        cond_signal(&subscription->advanced);
        cond_signal(&subscription->vacated);
    }
}

/* Whether every commit that was made before `completed` was set can now be seen. */
static bool commits_are_visible(const struct stream *s)
{
    cpu_fence();
    return cond_fence_signaller(&s->header->appended) ||
           !stream_is_rival(s, load_acquire(&s->header->owner));
}

int state_seal(const struct stream *s, uint64_t *end_id)
{
    uint64_t sealed = load_acquire(&s->header->end_id);
    if (!sealed) {
        if (!commits_are_visible(s)) {
            error_state_errno("calling membarrier, to learn what its writer has sent");
            return SHMQ_ESYSTEM;
        }
        uint64_t next = log_next_id(s);
        if (atomic_compare_exchange_strong(&s->header->end_id, &sealed, next)) /* COMMIT */
            sealed = next;
    }
    if (sealed > log_next_id(s))
        return stream_damaged("its record of where it ended makes no sense");
    *end_id = sealed;
    return SHMQ_OK;
}
