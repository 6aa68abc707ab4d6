/* What is done to both sides of a channel at once. */
#include "channel/state/sides.h"

#include <err.h>
#include <stdlib.h>

_Thread_local unsigned sides_held;

void assertion_failed(const char *condition, const char *function)
{
    warnx("libshmq: in %s(), this is false: %s", function, condition);
    abort();
}

void unlock_both(const struct channel *ch)
{
    unlock_side(ch, READERS);
    unlock_side(ch, WRITERS);
}

unsigned locks_needing_repair(const struct channel *ch)
{
    return (unsigned)lock_needs_repair(lock_of(ch, WRITERS), &ch->segment) +
           lock_needs_repair(lock_of(ch, READERS), &ch->segment);
}

void channel_wake_all(const struct channel *ch)
{
    cond_broadcast(&ch->shared->message);
    cond_broadcast(&ch->shared->room);
    cond_broadcast(&ch->shared->settled);
}
