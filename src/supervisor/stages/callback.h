/* The forked process that runs a stage's or a producer's callback. */
#ifndef SHMQ_SUPERVISOR_CALLBACK_H
#define SHMQ_SUPERVISOR_CALLBACK_H

#include "supervisor/stages/child.h"

/* Fork a process that runs the stage's callback. False is a failure that errno explains. */
bool callback_start(struct child *child);

#endif
