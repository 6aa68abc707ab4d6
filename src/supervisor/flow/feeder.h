/* Sending the records of the input descriptor into the first channel. */
#ifndef SHMQ_SUPERVISOR_FEEDER_H
#define SHMQ_SUPERVISOR_FEEDER_H

#include "supervisor/state/run.h"

void feeder_begin(struct run *run);
void feeder_pump(struct run *run);

/* How many records a file will turn out to hold, or 0 if that is unknown. */
uint64_t feeder_expected(const struct run *run);

#endif
