/* Stages that run one process for each task. */
#ifndef SHMQ_SUPERVISOR_JOB_H
#define SHMQ_SUPERVISOR_JOB_H

#include "supervisor/state/stage.h"

extern const struct stage_type job_type;

#endif
