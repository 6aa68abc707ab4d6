/*
 * Whether a handle's next wait should spin, and for how long. This is arithmetic alone: the caller
 * reads the clock, spins and sleeps, and reports what happened.
 *
 * Spinning is paid for out of a credit. A spin costs its length, and earns its "worth" if it ends
 * the wait. In debt, the handle rests: it only sleeps, and each sleep saves a little towards the
 * next trial. So spinning that does not pay adds a bounded share to the cost of sleeping.
 *
 * A short wait alone does not show that spinning pays, since messages may just come often. It pays
 * if it makes them come sooner. So a rest measures the time from one message to the next, and a
 * spin is worth a fraction of that. Steady traffic comes no sooner, and runs into debt. Peers that
 * answer each other lose the time of two wake-ups from each round, and stay in credit.
 *
 * A spin may yield the core. The time slices that this loses to strangers have their own account.
 */
#ifndef SHMQ_WAIT_SPIN_BUDGET_H
#define SHMQ_WAIT_SPIN_BUDGET_H

#include "os/clock.h"

#include <stdbool.h>

#define SPIN_USUAL_NS (50 * NS_PER_US) /* a little more than it usually takes to wake a sleeper */

/* A few sleeps of a rest, over which the time from one message to the next is measured. */
struct spin_sample {
    int64_t began_ns;
    uint64_t messages; /* the count at that time */
    uint32_t sleeps;
    int64_t earlier_spacing_ns; /* what the sample before it found, or NEVER */
};

struct spin_budget {
    int64_t credit_ns;
    int64_t patience_ns;    /* the longest that one wait may spin */
    int64_t worth_ns;       /* as the latest rest measured it */
    int64_t worth_until_ns; /* when that is too old to trust */
    int64_t rest_until_ns;  /* 0 unless it is resting; NEVER until it has saved enough */
    int64_t yield_after_ns; /* when the time that yields have lost is paid off */
    struct spin_sample sample;
    uint32_t short_sleeps, long_sleeps; /* in a row, up to the most that matters */
    bool proven;                        /* the credit has been full since the latest rest */
    bool gave_up;                       /* the latest spin used up its patience */
};

void spin_budget_init(struct spin_budget *budget);

/* Whether it is neither idle nor resting. */
bool spin_budget_is_open(const struct spin_budget *budget);

/* How long a wait may spin, from its start. */
int64_t spin_budget_limit_ns(struct spin_budget *budget, int64_t now_ns);

/* After a spin that took spent_ns of the processor, and found what it waited for or did not. */
void spin_budget_spun(struct spin_budget *budget, int64_t spent_ns, bool found, int64_t now_ns);

/* Whether a spin may yield the core. */
bool spin_budget_may_yield(const struct spin_budget *budget, int64_t now_ns);

/* After a yield that took away_ns, in which time the peers passed so many messages. */
void spin_budget_yielded(struct spin_budget *budget, int64_t away_ns, uint64_t messages,
                         int64_t now_ns);

/* After a sleep. messages is a running count of all that pass, whoever gets them. */
void spin_budget_slept(struct spin_budget *budget, int64_t slept_ns, uint64_t messages,
                       int64_t now_ns);

#endif
