/* Riding out outages: back-off, telling of each once, and giving up only after a signal. */
#ifndef BRIDGE_RETRY_H
#define BRIDGE_RETRY_H

#include "bridge/bridge.h"

/* No reconnection waits longer. */
#define RECONNECT_MAX_NS SHMQ_MS(2000)

/*
 * Run session(context) until it ends in something other than an outage, or a stop signal has come.
 * Returns the exit code. set_trouble, unless NULL, hears of each outage, and gets NULL at its end.
 */
int run_sessions(enum step (*session)(void *context),
                 void (*set_trouble)(void *context, const char *trouble), void *context);

/* Report the cause, unless this outage has been reported. Returns STEP_OUTAGE. */
enum step outage(const char *cause);

/* For a session to call while it works. An outage is over once one has done so for a second. */
void session_is_healthy(void);

bool in_outage(void);

/* Whether a stop signal came, and --grace has passed since this first saw it. */
bool grace_is_over(void);

/* The next of a series of pauses that start short and grow to most_ns. The first follows 0. */
int64_t longer_pause(int64_t pause_ns, int64_t most_ns);

/* A signal ends it early. */
void pause_for(int64_t pause_ns);

#endif
