/* The module's functions, which take a channel by its name. */
#ifndef SHMQ_PYTHON_FUNCTIONS_H
#define SHMQ_PYTHON_FUNCTIONS_H

#include "values.h"

extern PyMethodDef lifecycle_functions[], stat_functions[], drain_functions[];

/* Run a statement without the GIL. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_);                                                             \
    } while (0)

#endif
