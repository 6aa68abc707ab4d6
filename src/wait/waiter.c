/* What every sleeper does between its sleeps, whether it is a call, a select or a descriptor. */
#include "wait/waiter.h"

/* Company can come back: a peer that held nothing at the last look may hold a message now. */
bool waiter_is_stranded(const struct waiter *waiter, const struct blocker *blocker)
{
    return atomic_load(&waiter->stranded) && blocker->due_ns == NEVER &&
           !waiter->ops->has_company(waiter, blocker->why);
}

void waiter_after_sleep(struct waiter *waiter, shmq_waiting why, int64_t now_ns)
{
    waiter->ops->check(waiter, clock_coarse_ns());
    /* By the clock, since signals or an old kernel may cut every sleep short of a slice. */
    if (now_ns < load_relaxed(&waiter->next_look_ns))
        return;
    store_relaxed(&waiter->next_look_ns, waiter_slice_end(waiter, now_ns));
    if (waiter->ops->audit)
        waiter->ops->audit(waiter);
    /* In this order: with the name gone, nobody new can come. */
    if (segment_unlinked(waiter->segment) && !waiter->ops->has_company(waiter, why))
        atomic_store(&waiter->stranded, true);
}

void waiter_give_up(struct waiter *waiter)
{
    waiter->paused = false;
    waiter->ops->announce(waiter, SHMQ_WAITING_NOT);
    if (waiter->ops->give_up)
        waiter->ops->give_up(waiter);
}
