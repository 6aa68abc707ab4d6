/*
 * The periodic check, which finds the dead and the leases that have run out. There is no daemon:
 * every call, and every sleeper at the end of its slice, offers to make it.
 */
#ifndef SHMQ_CHANNEL_RECOVERY_CHECK_H
#define SHMQ_CHANNEL_RECOVERY_CHECK_H

#include "channel/recovery/reap.h"

/* With no lock held. Failures are left for the calls that they get in the way of. */
void recovery_check(const struct channel *ch, int64_t now_ns);

HOT_INLINE void recovery_check_if_due(const struct channel *ch, int64_t now_ns)
{
    if (check_is_due(&ch->table, now_ns))
        recovery_check(ch, now_ns);
}

/* Out of turn, and briefly: list the participants that are gone. It needs no lock. */
void recovery_find_gone(const struct channel *ch, struct participant_list *gone);

/* Under both locks: find them, and reap them. */
int recovery_check_locked(const struct channel *ch);

#endif
