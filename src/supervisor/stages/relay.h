/* The supervisor's own stage, which copies messages as they are. */
#ifndef SHMQ_SUPERVISOR_RELAY_H
#define SHMQ_SUPERVISOR_RELAY_H

#include "supervisor/state/stage.h"

extern const struct stage_type relay_type;

#endif
