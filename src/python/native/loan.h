/* A view of a payload that Python has been given, and that settling or closing takes back. */
#ifndef SHMQ_PYTHON_LOAN_H
#define SHMQ_PYTHON_LOAN_H

#include "values.h"

#include <sys/queue.h>

/* Part of a Message or a Reservation. It starts as zeros. */
struct loan {
    struct payload *payload; /* or NULL */
    PyObject *view;          /* the memoryview that was handed out, or NULL */
    LIST_ENTRY(loan) link;
};

/* Once, at import. It raises when it gives false. */
bool loan_prepare(void);

/* Take the view, or NULL, out of the loan and out of its handle's list. The caller owns it. */
PyObject *loan_take_view(struct loan *loan);

/* Release the view, so that using it raises, unless it has exports of its own. Never raises. */
void loan_recall(struct loan *loan);

#endif
