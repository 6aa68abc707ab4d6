/* The module's functions, most of which take an object by its name. */
#ifndef SHMQ_PYTHON_FUNCTIONS_H
#define SHMQ_PYTHON_FUNCTIONS_H

#include "values.h"

extern PyMethodDef lifecycle_functions[], vigil_functions[], drain_functions[],
    subscription_functions[], temporary_functions[], atomic_functions[];

#endif
