/* The supervisor's one loop. */
#ifndef SHMQ_SUPERVISOR_LOOP_H
#define SHMQ_SUPERVISOR_LOOP_H

#include "supervisor/state/run.h"

/* Returns once no child is left. */
void run_loop(struct run *run);

#endif
