/* A stream's subscriptions, by name. */
#ifndef SHMQ_PYTHON_SUBSCRIPTION_H
#define SHMQ_PYTHON_SUBSCRIPTION_H

#include "values.h"

/* Converters for "O&". */
int to_position(PyObject *position, void *out);  /* "next", "oldest" or an id, to uint64_t */
int to_stream_policy(PyObject *word, void *out); /* shmq_stream_slow */

#endif
