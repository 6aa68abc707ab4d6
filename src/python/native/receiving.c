/* What the readers of channels and of streams share. */
#include "receiving.h"

bool parse_recv(PyObject *args, PyObject *keywords, int64_t *timeout_ns)
{
    *timeout_ns = SHMQ_FOREVER;
    return PyArg_ParseTupleAndKeywords(args, keywords, "|O&:recv", KEYWORDS("timeout"), to_timeout,
                                       timeout_ns);
}

bool parse_recv_batch(PyObject *args, PyObject *keywords, size_t *max, int64_t *timeout_ns)
{
    Py_ssize_t most;
    *timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "n|O&:recv_batch",
                                     KEYWORDS("max_count", "timeout"), &most, to_timeout,
                                     timeout_ns))
        return false;
    *max = (size_t)most;
    return most >= 1 || raise_as(SHMQ_EINVAL, "max_count is 1 or more, not %zd", most);
}

PyObject *next_or_end(PyObject *message)
{
    if (message)
        return message;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyObject *the_end = package_attribute("shmq._errors", "ClosedError");
    PyErr_Restore(type, error, traceback);
    if (the_end && PyErr_ExceptionMatches(the_end))
        PyErr_Clear();
    Py_XDECREF(the_end);
    return NULL;
}
