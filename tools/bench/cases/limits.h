/* What the cases at the documented limits share. */
#ifndef BENCH_LIMITS_H
#define BENCH_LIMITS_H

#include "process.h"
#include "trial.h"

#include <shmq/shmq.h>
#include <stdatomic.h>
#include <sys/param.h>

#define FULL_SCALE_NS (150 * MILLISECOND_NS) /* the default duration */

/* A shorter run has fewer, in proportion. */
static inline unsigned scaled(uint64_t count)
{
    return MAX(count * MIN(trial.duration_ns, FULL_SCALE_NS) / FULL_SCALE_NS, 1);
}

static inline double ms_since(int64_t start_ns)
{
    return (double)(clock_now_ns() - start_ns) / MILLISECOND_NS;
}

static inline void await_count(const atomic_uint *count, unsigned wanted)
{
    while (*count < wanted)
        process_tick();
}

/* Call step(argument) for the trial's duration, and return the calls a second. */
double steps_a_second(void (*step)(void *argument), void *argument);

/* Both ends of the channel that has the trial's name. */
struct both_ends {
    shmq_writer *writer;
    shmq_reader *reader;
    bool saw_redelivery;
};
struct both_ends *open_both_ends(void);

/* Given a struct both_ends: send a message, and receive and ack until it has come. */
void pass_message(void *argument);

/* Send a message, and lease it. The handles stay open. */
void hold_own_message(void);

#endif
