/* shmq.Message: a lease, and the ways to settle it. */
#ifndef SHMQ_PYTHON_MESSAGE_H
#define SHMQ_PYTHON_MESSAGE_H

#include "payload.h"

typedef struct {
    PyObject ob_base;
    Handle *handle;
    shmq_msg msg;
    struct loan loan;
    bool settled;
} Message;

extern PyTypeObject message_type;

PyObject *message_new(Handle *h, const shmq_msg *msg);

/* Ack a message. Returns None, or raises. */
PyObject *message_ack(Message *m, PyObject *unused);

#endif
