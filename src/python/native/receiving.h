/* What the readers of channels and of streams share. */
#ifndef SHMQ_PYTHON_RECEIVING_H
#define SHMQ_PYTHON_RECEIVING_H

#include "values.h"

/* The arguments of recv() and of recv_batch(). They raise when they give false. */
bool parse_recv(PyObject *args, PyObject *keywords, int64_t *timeout_ns);
bool parse_recv_batch(PyObject *args, PyObject *keywords, size_t *max, int64_t *timeout_ns);

/* What an iterator returns for a receive's result: at the normal end, NULL with no exception. */
PyObject *next_or_end(PyObject *message);

#endif
