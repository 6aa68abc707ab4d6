/*
 * Completion, abort, waiting for the end, and removal.
 *
 * Completion is set under the writers' lock, where sends test it. So once a reader has seen it,
 * every message that was admitted is already in the order ring. Abort is a flag of its own and
 * takes no lock, so that it works when nothing else does.
 */
#include "channel/end.h"

#include "channel/ready.h"
#include "channel/totals.h"
#include "channel/wait.h"

bool end_failure(const struct channel *ch, char text[SHMQ_ERROR_MAX + 1])
{
    const struct shared *shared = ch->shared;
    uint32_t aborted = load_acquire(&shared->status.aborted);
    bool with_error = load_acquire(&shared->status.end) == END_ERROR;
    text[0] = '\0';
    if (with_error)
        copy_shared_text(text, shared->error, sizeof shared->error);
    else if (aborted && aborted <= ABORT_TEXTS)
        copy_shared_text(text, shared->abort_texts[aborted - 1], sizeof shared->error);
    return with_error || aborted;
}

int end_error(const struct channel *ch)
{
    char text[SHMQ_ERROR_MAX + 1];
    const struct status *status = &ch->shared->status;
    if (load_relaxed(&status->end) > END_ERROR || load_relaxed(&status->aborted) > ABORT_TEXTS + 1)
        return channel_damaged("its record of how it ended makes no sense");
    if (!end_failure(ch, text))
        return error_set(SHMQ_ECLOSED, "it is completed");
    return error_set(SHMQ_EFAILED, "it was %s%s%s",
                     channel_aborted(ch) ? "aborted" : "completed with an error", *text ? ": " : "",
                     text);
}

static void complete_locked(const struct channel *ch, const char *error)
{
    if (channel_has_ended(ch))
        return;
    copy_text_whole(ch->shared->error, error, sizeof ch->shared->error);
    /* COMMIT. Pairs with the acquire in channel_completed(). */
    store_release(&ch->shared->status.end, error ? END_ERROR : END_NORMAL);
}

void end_if_writers_finished(const struct channel *ch)
{
    if (ch->config.writers && total_read(ch, TOTAL_FINISHED) >= ch->config.writers)
        complete_locked(ch, NULL);
}

int end_complete(const struct channel *ch, const char *error)
{
    int rc = patience(lock_side(ch, &ch->shared->writers.lock, PATIENTLY));
    if (rc != SHMQ_OK)
        return rc;
    complete_locked(ch, error);
    channel_wake_all(ch); /* under the lock, so that a death before it calls for a repair */
    unlock_writers(ch);
    return SHMQ_OK;
}

/* With no lock, racing aborters cannot share a text. Each claims its own, while there are any. */
int end_abort(const struct channel *ch, const char *error)
{
    struct status *status = &ch->shared->status;
    if (!channel_aborted(ch)) {
        uint32_t text = atomic_fetch_add(&status->aborters, 1);
        if (text < ABORT_TEXTS)
            copy_text_whole(ch->shared->abort_texts[text], error, sizeof ch->shared->error);
        uint32_t not_yet = 0;
        /* COMMIT. After a death here, sleepers see it at the end of their slice. */
        atomic_compare_exchange_strong(&status->aborted, &not_yet,
                                       1 + (text < ABORT_TEXTS ? text : ABORT_TEXTS));
    }
    channel_wake_all(ch);
    return SHMQ_OK;
}

static int end_by_name(const char *name, enum segment_access access,
                       int (*end)(const struct channel *, const char *), const char *error)
{
    struct channel ch;
    int rc = channel_open(name, access, &ch);
    if (rc != SHMQ_OK)
        return rc;
    rc = end(&ch, error);
    channel_close(&ch);
    return rc;
}

int shmq_complete(const char *name, const char *error)
{
    return error_context(end_by_name(name, SEGMENT_WRITE, end_complete, error), "complete", name);
}

int shmq_abort(const char *name, const char *error)
{
    return error_context(end_by_name(name, SEGMENT_SIGNAL, end_abort, error), "abort", name);
}

static int test_for_end(struct member *m, struct wait *wait)
{
    const struct channel *ch = &m->ch;
    if (channel_aborted(ch))
        return end_error(ch);
    if (!channel_completed(ch))
        return blocked(wait, SHMQ_WAITING_NOT, NULL, 0);
    int rc = member_lock(m, &ch->shared->readers.lock, wait);
    if (rc != SHMQ_OK)
        return rc;
    bool done = !anything_queued(ch) && !anything_leased(ch);
    unlock_readers(ch);
    if (!done)
        return blocked(wait, SHMQ_WAITING_ACKS, NULL, 0);
    rc = end_error(ch);
    return rc == SHMQ_ECLOSED ? SHMQ_OK : rc;
}

int shmq_wait(const char *name, shmq_cancel *cancel, int64_t timeout_ns)
{
    struct member m;
    struct row no_row = {0};
    int rc = member_open_as_onlooker(&m, name, cancel, &no_row);
    if (rc != SHMQ_OK)
        return error_context(rc, "wait for", name);

    struct wait wait;
    rc = wait_begin(&m, &wait, timeout_ns);
    while (rc == SHMQ_OK && (rc = test_for_end(&m, &wait)) == BLOCKED)
        rc = wait_step(&m, &wait);
    channel_close(&m.ch);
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
