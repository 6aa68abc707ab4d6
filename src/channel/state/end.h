/* How a channel ends: completion and abort. */
#ifndef SHMQ_CHANNEL_STATE_END_H
#define SHMQ_CHANNEL_STATE_END_H

#include "channel/format/channel.h"

static inline bool channel_completed(const struct channel *ch)
{
    return load_acquire(&ch->shared->status.end) != END_NOT;
}

static inline bool channel_aborted(const struct channel *ch)
{
    return load_acquire(&ch->shared->status.aborted);
}

static inline bool channel_has_ended(const struct channel *ch)
{
    return channel_completed(ch) || channel_aborted(ch);
}

/* For a channel that has ended: state how, and return its code. */
__attribute__((cold)) int end_error(const struct channel *ch);

/* The error that it failed with, if any. Returns whether it has failed. */
bool end_failure(const struct channel *ch, char text[SHMQ_ERROR_MAX + 1]);

/* Under the writers' lock. The caller wakes the waiters. */
void end_complete_locked(const struct channel *ch, const char *error);

/* Takes no lock. */
int end_abort(const struct channel *ch, const char *error);

/* Under the writers' lock: complete it if settings.writers have finished. The caller wakes. */
void end_if_writers_finished(const struct channel *ch);

#endif
