/* Passing finished tasks' results on, without blocking. */
#ifndef SHMQ_SUPERVISOR_RESULT_WRITER_H
#define SHMQ_SUPERVISOR_RESULT_WRITER_H

#include "supervisor/state/stage.h"

/* Pass on the results of finished tasks, for as long as there is room. */
void result_writer_pump(struct stage *stage);

#endif
