/* Python's bytes-like objects as an array of shmq_item. */
#include "items.h"

static bool view_all(struct items *items, PyObject *tuple, uint64_t tag)
{
    size_t count = (size_t)PyTuple_GET_SIZE(tuple);
    items->views = PyMem_New(Py_buffer, count);
    items->items = PyMem_New(shmq_item, count);
    if (!items->views || !items->items)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        Py_buffer *view = &items->views[i];
        if (PyObject_GetBuffer(PyTuple_GET_ITEM(tuple, i), view, PyBUF_SIMPLE) < 0)
            return false;
        items->items[items->count++] = (shmq_item){view->buf, (size_t)view->len, tag, 0};
        items->bytes += (size_t)view->len;
    }
    return true;
}

bool items_view(struct items *items, PyObject *iterable, uint64_t tag)
{
    *items = (struct items){0};
    PyObject *tuple = PySequence_Tuple(iterable);
    bool ok = tuple && view_all(items, tuple, tag);
    Py_XDECREF(tuple);
    return ok;
}

void items_release(struct items *items)
{
    while (items->count > 0)
        PyBuffer_Release(&items->views[--items->count]);
    PyMem_Free(items->items);
    PyMem_Free(items->views);
}
