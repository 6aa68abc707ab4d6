/* Stages whose command stays running, and answers each record with exactly one. */
#ifndef SHMQ_SUPERVISOR_FILTER_H
#define SHMQ_SUPERVISOR_FILTER_H

#include "supervisor/state/stage.h"

extern const struct stage_type filter_type;

#endif
