/* The periodic check. It looks with no lock, and takes one only if it has found work to do. */
#include "channel/recovery/check.h"

#include "channel/index/queue.h"
#include "channel/recovery/locks.h"
#include "channel/recovery/outlive.h"

struct findings {
    const struct channel *ch;
    int64_t now_ns;
    struct participant_list gone;
    struct participant_list overdue;
};

/* A participant that has just let go of its last slot is reached among the idle as well. */
static void list_once(struct participant_list *list, uint32_t index)
{
    for (uint32_t i = 0; i < list->count; i++)
        if (list->indexes[i] == index)
            return;
    list->indexes[list->count++] = (uint16_t)index;
}

static void note_gone(void *list, uint32_t index, struct participant participant, bool gone)
{
    (void)participant;
    if (gone)
        list_once(list, index);
}

static void note_findings(void *context, uint32_t index, struct participant participant, bool gone)
{
    struct findings *found = context;
    if (gone)
        list_once(&found->gone, index);
    else if (found->ch->config.lease_ns && participant.standing == STANDING_HOLDING &&
             has_overdue_lease(found->ch, index, found->now_ns))
        list_once(&found->overdue, index);
}

/* The caller has its own work to do, so a stopped holder of a lock is not waited out. */
static void act_on(struct findings *found)
{
    const struct channel *ch = found->ch;
    struct deadline briefly = {.timeout_ns = SHMQ_NOWAIT};
    bool may_outlive = load_relaxed(&ch->shared->status.has_ttl) && anything_queued(ch);
    if ((found->gone.count || may_outlive || locks_needing_repair(ch)) &&
        lock_both(ch, &briefly) == SHMQ_OK) {
        if (reap_if_gone(ch, &found->gone) == SHMQ_OK && may_outlive)
            free_outlived(ch, false);
        unlock_both(ch);
    }
    if (!found->overdue.count || lock_side(ch, READERS, &briefly) != SHMQ_OK)
        return;
    bool any = false;
    for (uint32_t i = 0; i < found->overdue.count; i++)
        any |= expire_leases(ch, found->overdue.indexes[i], found->now_ns);
    if (any)
        channel_wake_all(ch);
    unlock_side(ch, READERS);
}

void recovery_check(const struct channel *ch, int64_t now_ns)
{
    int64_t budget_ns = check_begin(&ch->table, now_ns);
    if (!budget_ns)
        return;
    struct findings found; /* large, so only what is used is set */
    found.ch = ch;
    found.now_ns = now_ns;
    found.gone.count = found.overdue.count = 0;
    participants_check(&ch->table, budget_ns, note_findings, &found);
    act_on(&found);
    check_end(&ch->table);
}

void recovery_find_gone(const struct channel *ch, struct participant_list *gone)
{
    gone->count = 0;
    participants_check_at_open(&ch->table, note_gone, gone);
}

int recovery_check_locked(const struct channel *ch)
{
    struct participant_list gone;
    recovery_find_gone(ch, &gone);
    return reap(ch, gone.indexes, gone.count);
}
