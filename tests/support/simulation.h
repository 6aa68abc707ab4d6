/*
 * Whole channel lives in one thread, fast and repeatable.
 *
 * A program that links test_simulation has its own copy of the library, with a simulated monotonic
 * clock: each reading takes a moment, and a sleep moves the clock to its end at once. Segments are
 * mapped terabytes apart, so that a wild index faults and cannot land in a neighbour.
 */
#ifndef SHMQ_TESTS_SIMULATION_H
#define SHMQ_TESTS_SIMULATION_H

#include "os/segment.h"

#include <shmq/shmq.h>

void simulate_passing(int64_t duration_ns);

/* Have the next sleep call act() first, as another process might run then. NULL calls it off. */
void simulate_next_sleep(void (*act)(void));

/* Set the clock back to its start. No channel may be in use. */
void simulate_reboot(void);

/* Drop a handle as its process's death would, between two calls. */
void simulate_writer_crash(shmq_writer *w);
void simulate_reader_crash(shmq_reader *r);

/* The same for any kind of handle, given its mapping. The caller then closes the handle. */
void simulate_death(struct segment *segment);

#endif
