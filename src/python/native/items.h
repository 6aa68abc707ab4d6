/* Python's bytes-like objects as an array of shmq_item. */
#ifndef SHMQ_PYTHON_ITEMS_H
#define SHMQ_PYTHON_ITEMS_H

#include "values.h"

struct items {
    shmq_item *items;
    Py_buffer *views;
    size_t count, bytes;
};

/* Raises if it gives false. Either way, release them afterwards. */
bool items_view(struct items *items, PyObject *iterable, uint64_t tag);
void items_release(struct items *items);

#endif
