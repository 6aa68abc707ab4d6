/* Writer.forward() and forward_batch(). */
#ifndef SHMQ_PYTHON_FORWARD_H
#define SHMQ_PYTHON_FORWARD_H

#include "handle.h"

PyObject *writer_forward(Handle *h, PyObject *args, PyObject *keywords);
PyObject *writer_forward_batch(Handle *h, PyObject *args, PyObject *keywords);

#endif
