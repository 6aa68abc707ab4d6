/*
 * Lending a message's or a reservation's bytes to Python.
 *
 * A pointer that has been lent cannot be taken back: slices and arrays copy it, and numpy.ndarray()
 * even releases the buffer and keeps only a reference to its exporter. So the exporter is an object
 * of its own, a payload. Whatever can reach the bytes keeps it alive, it keeps the handle alive,
 * and the handle keeps its window mapped, even once it is closed.
 */
#ifndef SHMQ_PYTHON_PAYLOAD_H
#define SHMQ_PYTHON_PAYLOAD_H

#include "loan.h"
#include "turns.h"

typedef struct payload {
    PyObject ob_base;
    Handle *handle;
    shmq_buffer buffer; /* of a message, only data and size */
    struct pane pane;
    bool reserved; /* it is a reservation, given back when the payload is freed */
} Payload;

extern PyTypeObject payload_type;

/* Once, at import. It raises when it gives false. */
bool payload_prepare(void);

/* Of a handle that is open. It is writable if that is a writer. */
Payload *payload_new(Handle *h, const shmq_buffer *buffer);

/* The memoryview of a loan that has a payload. */
PyObject *loan_view(struct loan *loan);

/* Let go of the view and the payload, which stay good for whoever still has them. */
void loan_clear(struct loan *loan);

/* After a recall: whether something can still reach the bytes. */
static inline bool loan_outstanding(const struct loan *loan)
{
    return loan->payload && Py_REFCNT(loan->payload) > 1;
}

#endif
