/* A child's family: its process group, and the processes that have left that group. */
#ifndef SHMQ_SUPERVISOR_FAMILY_H
#define SHMQ_SUPERVISOR_FAMILY_H

#include "supervisor/stages/child.h"

/* The variable by which a process can be traced to its child's place. */
#define FAMILY_VARIABLE "SHMQ_JOB"

/* Around the loop. They adopt orphans if the run is to. */
void family_begin(struct run *run);
void family_end(struct run *run);

void family_reap_orphans(struct run *run);

/* These two are for a child whose leader has been reaped. */

/* One of the family that still runs, 0 if none does, or -1 if that cannot be told yet. */
pid_t family_survivor(struct child *child);

/* SIGKILL to all, or SIGTERM to those outside the group that have not had it yet. */
void family_signal(struct child *child, int signal);

#endif
