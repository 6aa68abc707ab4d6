/* Laying a run out as stages and the channels between them, and taking it down again. */
#ifndef SHMQ_SUPERVISOR_WIRING_H
#define SHMQ_SUPERVISOR_WIRING_H

#include "supervisor/state/run.h"

/* What a pipeline was told to run. */
struct plans {
    const shmq_stage *producers, *stages;
    size_t producer_count, stage_count;
    size_t process_count;
};

/* Lay out the stages and open the channels. Call wiring_close() whatever this returns. */
int wiring_open(struct run *run, const struct plans *plans);
void wiring_close(struct run *run);

/* Bring the report's inputs and expected up to date. */
void wiring_count_inputs(struct run *run);

#endif
