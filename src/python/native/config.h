/* shmq.Config, to and from shmq_config. */
#ifndef SHMQ_PYTHON_CONFIG_H
#define SHMQ_PYTHON_CONFIG_H

#include "values.h"

/* A converter for "O&", which fills in a shmq_config. */
int to_config(PyObject *object, void *config);

PyObject *config_new(const shmq_config *config);

#endif
