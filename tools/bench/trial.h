/*
 * A trial is one measurement, taken in a process group of its own. However it ends, its processes
 * are ended and the files that carry its name are removed, so measuring code never cleans up.
 */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "case.h"
#include "placement.h"

#include <shmq/shmq.h>
#include <stddef.h>
#include <stdint.h>

struct trial {
    int64_t duration_ns; /* how long to measure for */
    size_t depth;        /* messages that a queue holds; 0: as many as a default channel does */
    const char *name;    /* put it in the name of each channel and shared-memory object */
    const char *folder;  /* for any other files */
};

/* ---- In any process of a trial -------------------------------------------------------------- */

extern struct trial trial;

/* Report a further figure. The name says its unit, as in "p99_ns". */
void trial_detail(const char *name, double value);

/*
 * The cores' placement is probed before and after every trial. One that is slow to set up calls
 * this when it is ready, to take the first probe again.
 */
void trial_note_placement(void);

/* End the trial because something is wrong. The benchmark goes on, and exits with 1. */
__attribute__((noreturn, format(printf, 1, 2))) void trial_fail(const char *format, ...);

/* End the trial because the contender is not to be had on this machine. */
__attribute__((noreturn, format(printf, 1, 2))) void trial_skip(const char *format, ...);

/* Fail the trial, naming the action and errno, unless ok. */
void require(bool ok, const char *action);

/* Fail the trial with shmq_last_error(), or skip it if code is SHMQ_ENOSPC. */
__attribute__((noreturn)) void trial_end_for_shmq(int code);

/* Inline, as the peers' checks are: it is called for every message. */
static inline void require_shmq(int code)
{
    if (code != SHMQ_OK)
        trial_end_for_shmq(code);
}

/* Skip the trial unless /dev/shm has this much free for the peer. */
void require_shared_room(const char *peer, size_t megabytes);

/* ---- In the main process -------------------------------------------------------------------- */

enum {
    DETAILS_MAX = 4
};

enum outcome_state {
    OUTCOME_PENDING,
    OUTCOME_MEASURED,
    OUTCOME_SKIPPED,
    OUTCOME_FAILED,
};

struct outcome {
    enum outcome_state state;
    char reason[400]; /* for a skip or a failure */
    double value;
    enum placement placement; /* if it was the same before and after */
    size_t detail_count;
    struct {
        char name[32];
        double value;
    } details[DETAILS_MAX];
};

/*
 * Run one trial and clean up after it. If signal N interrupts it, exit with 128 + N.
 * library_path is another build of libshmq for it to use, or NULL.
 */
struct outcome trial_run(const struct contender *contender, const char *library_path,
                         int64_t duration_ns, size_t depth);

#endif
