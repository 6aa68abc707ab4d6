/*
 * Killing or stopping a process at every point of an operation. Knows nothing of channels.
 *
 *     static void victim(const void *name)
 *     {
 *         thing *t = thing_open(name);
 *         victim_arm();
 *         STEPPED(thing_poke(t));
 *     }
 *
 *     static void trial(const void *name)
 *     {
 *         ... make the thing afresh ...
 *         victim_start(victim, name);
 *         victim_strike(way.signal);
 *         ... check what a survivor sees, and victim_resume() after a SIGSTOP ...
 *     }
 *
 *     sweep_each_way("poke", "others go on", trial, unique_name());
 *
 * Each trial runs in a process of its own, under simulated time (simtime.h), and must lead the
 * victim down the same path every time. The first single-steps the operation to list its points.
 * Each of the others runs to one point, by a breakpoint. A trial may start and strike a second
 * victim after the first is dead, and then every pair of points is tried.
 *
 * Points that nobody can tell apart are tried once. A death is the same anywhere between two
 * instructions that change something outside the process, and a pause is the same anywhere between
 * two that read or change it (survey.h). SHMQ_EVERY_INSTRUCTION=1 tries them all regardless, for a
 * trial's last victim.
 */
#ifndef SHMQ_TESTS_SWEEP_H
#define SHMQ_TESTS_SWEEP_H

#include "crash/engine/simtime.h"
#include "support/child.h"
#include "support/fixture.h"

#include <signal.h>

/* The time in which the others go on after a death. */
#define RECOVERY_MAX SHMQ_MS(250)
/* Each lock is given 20 ms whatever the timeout, and a call may also try for them to recover. */
#define OVERRUN_MAX SHMQ_MS(100)

/* What a trial is to do. */
struct way {
    int signal;     /* SIGKILL or SIGSTOP */
    uint32_t flags; /* 0 or SHMQ_CONTAINERS */
};
extern struct way way;

/* Run trial(argument) for each point, and print the counts. Skips if ptrace is forbidden. */
void sweep(const char *title, const char *detail, child_body *trial, const void *argument);

/* Sweep with each of the four values of `way`. */
void sweep_each_way(const char *title, const char *detail, child_body *trial, const void *argument);

/* Return this from main(), for a program in which all tests sweep. It adds up the counts. */
#define RUN_SWEEPS(tests) sweeps_end(RUN_TESTS(tests))
int sweeps_end(int failures);

/* ---- In a trial ---- */

/* Fork a victim, and let it run up to its stepped operation. */
pid_t victim_start(child_body *body, const void *argument);

/* Have this process call `cue` if the victim goes to sleep before it is struck. Once. */
void victim_on_sleep(void (*cue)(void));

/* Let the victim run to this trial's point, and send it SIGKILL or SIGSTOP. Returns whether the
 * operation had returned by then. */
bool victim_strike(int signal);

/* Continue a stopped victim, and wait until its body has returned. */
void victim_resume(void);

/* Run body(argument) in a child that is then killed, with no stepping and no polling. */
void crash_after(child_body *body, const void *argument);

/* ---- In a victim ---- */

/* The next STEPPED() is the operation. Any other just runs its statement. */
void victim_arm(void);

#define STEPPED(statement)                                                                         \
    do {                                                                                           \
        bool stepped_ = stepping_begin();                                                          \
        statement;                                                                                 \
        if (stepped_)                                                                              \
            stepping_end();                                                                        \
    } while (0)
bool stepping_begin(void);
void stepping_end(void);

#endif
