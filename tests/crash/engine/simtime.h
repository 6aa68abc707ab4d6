/*
 * Simulated time, for a process and the children it forks afterwards.
 *
 * The test program's own clock_gettime(), syscall() and pthread_mutex_clocklock() stand in front of
 * libc's, so the library runs unchanged. Each reading of the clock moves it a little. A sleep goes
 * to the kernel, but returns at once with the clock moved to its deadline, as if every wake-up were
 * lost. So an operation runs the same instructions each time, nobody waits, and a bound on time can
 * be checked exactly on a loaded machine.
 */
#ifndef SHMQ_TESTS_SIMTIME_H
#define SHMQ_TESTS_SIMTIME_H

#include <stdbool.h>
#include <stdint.h>

/* From here now_ns() is simulated too. The test fails if a simulated minute goes by. */
void simtime_start(void);

void simtime_pass(int64_t duration_ns);

/* Call `meanwhile`, once, when this process next goes to sleep on a futex. NULL takes that back. */
void simtime_during_next_sleep(void (*meanwhile)(void));

/* Whether the futex of that sleep was changed meanwhile, as it is for a wake-up. */
bool simtime_sleep_was_signalled(void);

/* One further thread may sleep on futexes. It runs only in this call, which waits until it sleeps,
 * lets it go on if that sleep is over, and waits until it sleeps again. */
void simtime_run_thread(void);

#endif
