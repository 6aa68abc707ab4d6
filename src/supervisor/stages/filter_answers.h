/* Matches a filter's answers to its records, by counting, and judges the filter when it ends. */
#ifndef SHMQ_SUPERVISOR_FILTER_ANSWERS_H
#define SHMQ_SUPERVISOR_FILTER_ANSWERS_H

#include "supervisor/stages/child.h"

/* A filter stage's read and ended: see struct stage_type. */
size_t filter_read_answers(struct child *child);
void filter_ended(struct child *child);

#endif
