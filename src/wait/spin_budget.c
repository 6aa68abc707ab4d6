/* The account of a handle's spinning: see spin_budget.h. */
#include "wait/spin_budget.h"

#include "os/minmax.h"

enum {
    SAMPLE_SLEEPS = 8,
    MANY_SLEEPS = 64,
    IDLE_SLEEPS = 3,    /* long ones in a row: two may be a stall, and then the peer's long spin */
    WORTH_PERCENT = 40, /* of the time between messages */
    SLEEPS_PER_TRIAL = 384, /* up to twice this: enough to save for the trial and its overdraft */
    PAUSE_PER_LOSS = 100,   /* so yields lose at most a hundredth of the time */
};

#define CREDIT_MAX_NS  NS_PER_MS
#define DEBT_MAX_NS    (2 * NS_PER_MS)
#define TRIAL_NS       (100 * NS_PER_US)
#define SLEEP_SAVES_NS NS_PER_US       /* about a tenth of what a sleep costs */
#define WORTH_LEAST_NS (2 * NS_PER_US) /* a spin this short is cheaper than any sleep */
#define DENSE_NS       (4 * NS_PER_US) /* between messages: a pipe's reader would be about as busy */
#define WORTH_LASTS_NS (100 * NS_PER_MS)
#define LONG_SLEEP_NS  (800 * NS_PER_US) /* too long for two wake-ups, even on a busy host */
#define SPIN_LONG_NS   (7 * NS_PER_MS)   /* two of a hypervisor's time slices */

#define MESSAGE_TAKES_NS NS_PER_US /* among busy peers that share a core, at most */
#define LOSS_LEAST_NS    NS_PER_MS /* less than a time slice */
#define PAUSE_MAX_NS     NS_PER_S

void spin_budget_init(struct spin_budget *budget)
{
    *budget = (struct spin_budget){
        .credit_ns = TRIAL_NS,
        .patience_ns = SPIN_USUAL_NS,
        .long_sleeps = IDLE_SLEEPS - 1,
        .proven = true,
    };
}

bool spin_budget_is_open(const struct spin_budget *budget)
{
    return budget->long_sleeps < IDLE_SLEEPS && !budget->rest_until_ns;
}

int64_t spin_budget_limit_ns(struct spin_budget *budget, int64_t now_ns)
{
    if (now_ns >= budget->rest_until_ns)
        budget->rest_until_ns = 0;
    return spin_budget_is_open(budget) ? budget->patience_ns : 0;
}

void spin_budget_spun(struct spin_budget *budget, int64_t spent_ns, bool found, int64_t now_ns)
{
    int64_t worth_ns = now_ns < budget->worth_until_ns ? budget->worth_ns : WORTH_LEAST_NS;
    int64_t gain_ns = (found ? worth_ns : 0) - spent_ns;
    budget->credit_ns = MIN(MAX(budget->credit_ns + gain_ns, -DEBT_MAX_NS), CREDIT_MAX_NS);
    budget->proven |= budget->credit_ns == CREDIT_MAX_NS;
    budget->gave_up = !found && spent_ns >= SPIN_USUAL_NS / 2;

    /* If it took extra patience to wake the peer, it is the next wait that shows the gain. */
    bool woke_peer = found && budget->patience_ns > SPIN_USUAL_NS;
    if (found) {
        budget->patience_ns = SPIN_USUAL_NS;
        budget->long_sleeps = 0;
    }
    if (budget->credit_ns < 0 && gain_ns < 0 && !woke_peer) {
        budget->rest_until_ns = NEVER;
        budget->sample = (struct spin_sample){.earlier_spacing_ns = NEVER};
    }
}

bool spin_budget_may_yield(const struct spin_budget *budget, int64_t now_ns)
{
    return now_ns >= budget->yield_after_ns;
}

/*
 * A needless pause spreads. A handle that does not yield is woken for every few messages, which
 * slows its writer, so the yields of that writer's other readers grow long too. So time that went
 * to messages is no loss, and time without a loss is saved up to pay for the odd stall.
 */
void spin_budget_yielded(struct spin_budget *budget, int64_t away_ns, uint64_t messages,
                         int64_t now_ns)
{
    int64_t used_ns = (int64_t)MIN(messages, (uint64_t)UINT32_MAX) * MESSAGE_TAKES_NS;
    int64_t lost_ns = away_ns - used_ns;
    if (lost_ns > LOSS_LEAST_NS)
        budget->yield_after_ns = MAX(budget->yield_after_ns, now_ns - PAUSE_MAX_NS) +
                                 MIN(PAUSE_PER_LOSS * lost_ns, PAUSE_MAX_NS);
}

/*
 * Peers that answer each other gain only if both spin at once. They share a clock and sleep equally
 * often, so trials that start at multiples of a power of two meet.
 */
static int64_t next_trial_ns(int64_t now_ns, int64_t between_sleeps_ns)
{
    int64_t period_ns = 1;
    while (period_ns < SLEEPS_PER_TRIAL * MIN(between_sleeps_ns, LONG_SLEEP_NS))
        period_ns *= 2;
    return (now_ns / period_ns + 1) * period_ns;
}

static void end_sample(struct spin_budget *budget, uint64_t messages, int64_t now_ns)
{
    int64_t took_ns = now_ns - budget->sample.began_ns;
    uint64_t passed = MAX(messages - budget->sample.messages, (uint64_t)SAMPLE_SLEEPS);
    int64_t spacing_ns = (int64_t)((uint64_t)took_ns / passed);
    int64_t earlier_ns = budget->sample.earlier_spacing_ns;
    budget->sample.earlier_spacing_ns = spacing_ns;
    if (earlier_ns == NEVER)
        return;

    /* The lesser of two, since a single hiccup would make any traffic seem slow. */
    int64_t share_ns = MIN(spacing_ns, earlier_ns) * WORTH_PERCENT / 100;
    budget->worth_ns = MIN(MAX(share_ns, WORTH_LEAST_NS), SPIN_USUAL_NS);
    budget->worth_until_ns = now_ns + WORTH_LASTS_NS;

    /* Try again at once where spinning has paid, since perhaps only the measure was too old, and
     * in dense traffic, where every sleep holds up a peer that has to end it. */
    if (budget->proven || MAX(spacing_ns, earlier_ns) < DENSE_NS) {
        budget->proven = false;
        budget->credit_ns = TRIAL_NS;
        budget->rest_until_ns = now_ns;
    } else if (budget->credit_ns == TRIAL_NS) {
        int64_t trial_ns = next_trial_ns(now_ns, took_ns / SAMPLE_SLEEPS);
        budget->rest_until_ns = MIN(budget->rest_until_ns, trial_ns);
    }
}

/*
 * An answer that comes just after a spin gave up may have been late for want of patience. The
 * peer's wake-up was slow, or a hypervisor ran its core only once this one stopped. Sleeping then
 * makes the next round as slow, for ever. So the next spin may last long enough for either.
 *
 * The peer sees that spin as one long sleep after many short ones, and must join in at once.
 */
static void review_sleep(struct spin_budget *budget, bool was_long, int64_t now_ns)
{
    if (budget->gave_up)
        budget->patience_ns = was_long ? SPIN_USUAL_NS : SPIN_LONG_NS;
    if (was_long && budget->short_sleeps == MANY_SLEEPS)
        budget->rest_until_ns = MIN(budget->rest_until_ns, now_ns);
    budget->gave_up = false;
    budget->short_sleeps = was_long ? 0 : MIN(budget->short_sleeps + 1, (uint32_t)MANY_SLEEPS);
    budget->long_sleeps = was_long ? MIN(budget->long_sleeps + 1, (uint32_t)IDLE_SLEEPS) : 0;
}

void spin_budget_slept(struct spin_budget *budget, int64_t slept_ns, uint64_t messages,
                       int64_t now_ns)
{
    bool was_long = slept_ns > LONG_SLEEP_NS;
    review_sleep(budget, was_long, now_ns);
    if (budget->credit_ns < TRIAL_NS)
        budget->credit_ns = MIN(budget->credit_ns + SLEEP_SAVES_NS, TRIAL_NS);
    if (!budget->rest_until_ns)
        return;

    if (was_long)
        budget->sample.began_ns += slept_ns; /* a pause is no part of the traffic */
    if (budget->sample.sleeps == SAMPLE_SLEEPS) {
        end_sample(budget, messages, now_ns);
        budget->sample.sleeps = 0;
    }
    if (budget->sample.sleeps++ == 0) {
        budget->sample.began_ns = now_ns;
        budget->sample.messages = messages;
    }
}
