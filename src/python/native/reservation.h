/* shmq.Reservation: a message that is filled in place. */
#ifndef SHMQ_PYTHON_RESERVATION_H
#define SHMQ_PYTHON_RESERVATION_H

#include "handle.h"

extern PyTypeObject reservation_type;

/* Writer.reserve(). */
PyObject *writer_reserve(Handle *h, PyObject *args, PyObject *keywords);

#endif
