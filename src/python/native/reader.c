/* shmq.Reader: receiving, singly, in batches or by iteration. */
#include "message.h"

struct receipt {
    shmq_msg *msgs;
    size_t max;
    size_t count;
};

static int attempt_receive(Handle *h, void *argument, int64_t timeout_ns)
{
    struct receipt *receipt = argument;
    return shmq_recv_batch(h->reader, receipt->msgs, receipt->max, &receipt->count, timeout_ns);
}

static int attempt_release(Handle *h, void *argument, int64_t Py_UNUSED(timeout_ns))
{
    const struct receipt *receipt = argument;
    for (size_t i = 0; i < receipt->count; i++)
        shmq_release(h->reader, &receipt->msgs[i]);
    return SHMQ_OK;
}

/* Keep the exception that is being raised. What cannot be released now goes with the reader. */
static void hand_back(Handle *h, struct receipt *receipt)
{
    PyObject *type, *error, *traceback;
    int ignored;
    PyErr_Fetch(&type, &error, &traceback);
    handle_call(h, attempt_release, receipt, 0, &ignored);
    PyErr_Restore(type, error, traceback);
}

/*
 * A signal may have come with the messages. Its handler would raise as we return, and drop them, so
 * it runs here. If it or another thread closed the reader, that has released them.
 */
static bool receive(Handle *h, struct receipt *receipt, int64_t timeout_ns)
{
    if (!handle_wait(h, attempt_receive, receipt, 0, timeout_ns))
        return false;
    if (PyErr_CheckSignals() == 0)
        return handle_open(h);
    hand_back(h, receipt);
    return false;
}

static PyObject *receive_one(Handle *h, int64_t timeout_ns)
{
    shmq_msg msg;
    return receive(h, &(struct receipt){&msg, 1, 0}, timeout_ns) ? message_new(h, &msg) : NULL;
}

static PyObject *reader_recv(Handle *h, PyObject *args, PyObject *keywords)
{
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:recv", KEYWORDS("timeout"), to_timeout,
                                     &timeout_ns))
        return NULL;
    return receive_one(h, timeout_ns);
}

static PyObject *reader_next(PyObject *self)
{
    PyObject *message = receive_one((Handle *)self, SHMQ_FOREVER);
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

static PyObject *list_of(Handle *h, const struct receipt *receipt)
{
    PyObject *list = PyList_New((Py_ssize_t)receipt->count);
    for (size_t i = 0; list && i < receipt->count; i++) {
        PyObject *message = message_new(h, &receipt->msgs[i]);
        if (message)
            PyList_SET_ITEM(list, i, message);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *reader_recv_batch(Handle *h, PyObject *args, PyObject *keywords)
{
    Py_ssize_t most;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "n|O&:recv_batch",
                                     KEYWORDS("max_count", "timeout"), &most, to_timeout,
                                     &timeout_ns))
        return NULL;
    if (most < 1)
        return raise_as(SHMQ_EINVAL, "max_count is 1 or more, not %zd", most);

    struct receipt receipt = {.max =
                                  Py_MIN((size_t)most, h->config.capacity + h->config.spare_slots)};
    receipt.msgs = PyMem_New(shmq_msg, receipt.max);
    if (!receipt.msgs)
        return PyErr_NoMemory();
    PyObject *list = receive(h, &receipt, timeout_ns) ? list_of(h, &receipt) : NULL;
    PyMem_Free(receipt.msgs);
    return list;
}

static bool all_are_own(const Handle *h, PyObject *messages)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(messages); i++) {
        PyObject *item = PyTuple_GET_ITEM(messages, i);
        if (!Py_IS_TYPE(item, &message_type))
            PyErr_Format(PyExc_TypeError, "expected shmq.Message, not %s", Py_TYPE(item)->tp_name);
        else if (((Message *)item)->handle != h)
            raise_as(SHMQ_EINVAL, "%R was received by another reader", item);
        else
            continue;
        return false;
    }
    return true;
}

/* Go on past a failure, and raise the first. */
static PyObject *ack_all(PyObject *messages)
{
    PyObject *type = NULL, *error = NULL, *traceback = NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(messages); i++) {
        Py_XDECREF(message_ack((Message *)PyTuple_GET_ITEM(messages, i), NULL));
        if (type)
            PyErr_Clear();
        else
            PyErr_Fetch(&type, &error, &traceback);
    }
    PyErr_Restore(type, error, traceback);
    return type ? NULL : Py_NewRef(Py_None);
}

static PyObject *reader_ack_batch(Handle *h, PyObject *iterable)
{
    PyObject *messages = PySequence_Tuple(iterable);
    PyObject *result = messages && all_are_own(h, messages) ? ack_all(messages) : NULL;
    Py_XDECREF(messages);
    return result;
}

static PyMethodDef methods[] = {
    METHOD("recv", reader_recv, WITH_KEYWORDS, "($self, timeout=None)",
           "Lease the next message. Raises ClosedError at the normal end."),
    METHOD("recv_batch", reader_recv_batch, WITH_KEYWORDS, "($self, max_count, timeout=None)",
           "Wait as recv() for one message, and lease up to max_count that are there."),
    METHOD("ack_batch", reader_ack_batch, METH_O, "($self, messages, /)",
           "Ack them all. If one is stale, that is raised after the others are acked."),
    METHOD("fileno", handle_fileno, METH_NOARGS, "($self)",
           "A descriptor that is readable when a receive with timeout=0 is worth repeating."),
    METHOD("_stop_waiting", handle_stop_waiting, METH_NOARGS, "($self)",
           "For shmq.aio: nobody is watching the descriptor any longer."),
    METHOD("cancel", handle_cancel, METH_NOARGS, "($self)",
           "From any thread: make every receive raise CanceledError. Settling still works."),
    METHOD("close", handle_finish, METH_NOARGS, "($self)",
           "From any thread: release what is unsettled, and detach."),
    METHOD("__enter__", handle_enter, METH_NOARGS, "($self)", "Return the reader."),
    METHOD("__exit__", handle_exit, METH_VARARGS, "($self, *exception)", "Close the reader."),
    {0},
};

static PyObject *reader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    return handle_new(type, SHMQ_ROLE_READER, args, keywords);
}

PyTypeObject reader_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq.Reader",
    .tp_doc = "Reader(name, *, create=None, wait=0)\n--\n\n"
              "Attach as a reader. If the channel is missing, make it with the Config `create`,\n"
              "or wait so many seconds for it. Iterating receives until the normal end.",
    .tp_basicsize = sizeof(Handle),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = reader_new,
    .tp_dealloc = handle_dealloc,
    .tp_repr = handle_repr,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = reader_next,
    .tp_methods = methods,
    .tp_getset = handle_properties,
};
