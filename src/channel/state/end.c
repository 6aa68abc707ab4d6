/*
 * Completion and abort.
 *
 * Completion is set under the writers' lock, where sends test it. So once a reader has seen it,
 * every message that was admitted is already in the order ring. Abort is a flag of its own and
 * takes no lock, so that it works when nothing else does.
 */
#include "channel/state/end.h"

#include "channel/state/totals.h"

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

void end_complete_locked(const struct channel *ch, const char *error)
{
    ASSERT_LOCKED(WRITERS);
    if (channel_has_ended(ch))
        return;
    copy_text_whole(ch->shared->error, error, sizeof ch->shared->error);
    /* COMMIT. Pairs with the acquire in channel_completed(). */
    store_release(&ch->shared->status.end, error ? END_ERROR : END_NORMAL);
}

void end_if_writers_finished(const struct channel *ch)
{
    if (ch->config.writers && total_read(ch, TOTAL_FINISHED) >= ch->config.writers)
        end_complete_locked(ch, NULL);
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
