/*
 * Waiting: a short spin, then sleep in slices.
 *
 * What ends a wait whose peer is dead? Each slice ends in the object's periodic check, which
 * recovers what the dead held, and in another attempt, which finds what was committed with no
 * wake-up sent.
 */
#include "wait/wait.h"

#include "wait/pollable.h"

/* Only a waiter that can use whatever it is woken for may take the one wake-up. */
static enum cond_role role_in(const struct waiter *waiter, const struct wait *wait)
{
    bool takes = waiter->ops->reasons[wait->blocker.why].takes;
    return takes && !wait->blocker.watch_only && !waiter->pollable ? COND_TAKER : COND_WATCHER;
}

static int timed_out(struct waiter *waiter, const struct wait *wait)
{
    wait_timed_out(waiter, wait, wait->blocker.why);
    return error_set(SHMQ_ETIMEDOUT, "%s", waiter->ops->reasons[wait->blocker.why].timed_out);
}

static void do_upkeep(struct waiter *waiter, struct wait *wait, int64_t now_ns)
{
    waiter_after_sleep(waiter, wait->blocker.why, now_ns);
    wait->now_ns = clock_coarse_ns();
}

static void sleep_once(struct waiter *waiter, struct wait *wait, struct cond *cond, int64_t now_ns)
{
    int64_t slice_end_ns = waiter_slice_end(waiter, now_ns);
    int64_t until_ns = MIN(MIN(slice_end_ns, wait->deadline.at_ns), wait->blocker.due_ns);
    int64_t rested_ns = MIN(until_ns, now_ns + wait->blocker.rest_ns);
    if (rested_ns > now_ns)
        cond_sleep(NULL, 0, rested_ns, waiter->cancel);
    cond_sleep(&wait->ticket, 1, until_ns, waiter->cancel);

    int64_t woke_ns = clock_now_ns();
    wait->slept_on = cond;
    wait->ticket = cond_arm(cond, role_in(waiter, wait));
    pace_learn(&waiter->pace, cond, pace_peer_position(&waiter->pace), woke_ns - now_ns, woke_ns);
    do_upkeep(waiter, wait, woke_ns);
}

static void first_blocked(struct waiter *waiter, struct wait *wait, int64_t now_ns)
{
    wait->began_ns = now_ns;
    wait->ticket.word = NULL;
    wait->slept_on = NULL;
    wait->saw_stranded = false;
    wait->parked = false;
    deadline_at(&wait->deadline, now_ns);
    pace_fall_behind(&waiter->pace, wait->blocker.word ? wait->deadline.timeout_ns : SHMQ_NOWAIT);
}

/* A taker that slept may have had the wake-up for several messages, or places. Pass it on. */
static void pass_on(const struct waiter *waiter, struct cond *cond)
{
    cpu_fence();
    if (waiter->ops->has_more && waiter->ops->has_more(waiter, cond))
        cond_signal(cond);
}

int wait_step(struct waiter *waiter, struct wait *wait)
{
    const struct blocker *blocker = &wait->blocker;
    bool nowait = wait->deadline.timeout_ns == SHMQ_NOWAIT;
    int64_t now_ns = clock_now_ns();
    if (!wait->began_ns)
        first_blocked(waiter, wait, now_ns);
    if (shmq_cancel_fired(waiter->cancel))
        return cancel_error();
    if (waiter_is_stranded(waiter, blocker)) {
        if (wait->saw_stranded)
            return error_set(SHMQ_ENOENT, "it was unlinked, and no process that could end this "
                                          "wait is still attached");
        wait->saw_stranded = true; /* one more attempt finds what the last of them left */
        return SHMQ_OK;
    }
    wait->saw_stranded = false;
    if (now_ns >= wait->deadline.at_ns && !(nowait && waiter->pollable))
        return timed_out(waiter, wait);

    waiter->ops->announce(waiter, blocker->why);
    if (waiter->pace.choice == SHMQ_SPIN_ALWAYS && !nowait && !blocker->rest_ns) {
        do_upkeep(waiter, wait, now_ns);
        pace_stay_awake(blocker, 1, now_ns, wait->deadline.at_ns);
        return SHMQ_OK;
    }
    if (blocker->word && !blocker->rest_ns && !wait->ticket.word &&
        pace_spin(&waiter->pace, blocker, 1, wait->began_ns, now_ns, wait->deadline.at_ns))
        return SHMQ_OK;

    struct cond *cond = waiter_cond(waiter, blocker);
    enum cond_role role = role_in(waiter, wait);
    if (wait->ticket.word != &cond->words[role]) {
        if (wait->slept_on)
            pass_on(waiter, wait->slept_on); /* it cannot use what it may have been woken for */
        wait->ticket = cond_arm(cond, role);
    } else if (nowait) {
        pollable_park(waiter->pollable, wait->ticket, blocker);
        wait->parked = true;
        return timed_out(waiter, wait);
    } else {
        sleep_once(waiter, wait, cond, now_ns);
    }
    return SHMQ_OK;
}

void wait_tidy(struct waiter *waiter, struct wait *wait, int rc)
{
    if (wait->began_ns && wait->parked)
        return;
    waiter->ops->announce(waiter, SHMQ_WAITING_NOT);
    if (wait->began_ns && wait->slept_on)
        pass_on(waiter, wait->slept_on);
    /* While its waits end well, neither damage nor an unlinking can be holding it up. */
    if (wait->began_ns && wait->slept_on && rc == SHMQ_OK)
        store_relaxed(&waiter->next_look_ns, waiter_slice_end(waiter, wait->now_ns));
    if (waiter->pollable && rc == SHMQ_ETIMEDOUT)
        pollable_raise(waiter->pollable); /* nothing is watching on its behalf: have it ask again */
}
