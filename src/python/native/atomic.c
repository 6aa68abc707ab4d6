/* The one atomic operation that the package's Python needs on memory that processes share. */
#include "functions.h"

#include <stdatomic.h>

static PyObject *compare_exchange(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer words;
    Py_ssize_t index;
    unsigned long long expected, desired;
    if (!PyArg_ParseTuple(args, "w*nKK:compare_exchange", &words, &index, &expected, &desired))
        return NULL;
    bool fits = index >= 0 && index < words.len / (Py_ssize_t)sizeof expected &&
                (uintptr_t)words.buf % sizeof expected == 0;
    if (fits)
        atomic_compare_exchange_strong((_Atomic unsigned long long *)words.buf + index, &expected,
                                       desired);
    PyBuffer_Release(&words);
    return fits ? PyLong_FromUnsignedLongLong(expected)
                : PyErr_Format(PyExc_IndexError, "there is no aligned word %zd", index);
}

PyMethodDef atomic_functions[] = {
    METHOD("compare_exchange", compare_exchange, METH_VARARGS,
           "(words, index, expected, desired, /)",
           "Store a 64-bit word if it is as expected, and return what it was."),
    {0},
};
