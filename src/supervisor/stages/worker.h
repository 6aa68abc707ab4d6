/* Stages whose processes use the channels themselves. */
#ifndef SHMQ_SUPERVISOR_WORKER_H
#define SHMQ_SUPERVISOR_WORKER_H

#include "supervisor/state/stage.h"

extern const struct stage_type worker_type, producer_type;

#endif
