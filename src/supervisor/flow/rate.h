/* The limit on how many inputs a run takes each second. */
#ifndef SHMQ_SUPERVISOR_RATE_H
#define SHMQ_SUPERVISOR_RATE_H

#include "supervisor/state/run.h"

/* Make the bucket, if the run has a rate. */
int rate_open(struct run *run);

/* How many inputs, up to max, may be taken now. If none, the run wakes when one may. */
size_t rate_room(struct run *run, size_t max);
void rate_spend(struct run *run, size_t count);

#endif
