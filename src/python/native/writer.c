/* shmq.Writer: sending, singly or in batches, flushing and completing. */
#include "reservation.h"

struct batch {
    shmq_item *items;
    size_t count;
    size_t sent;
};

static int attempt_send(Handle *h, void *argument, int64_t timeout_ns)
{
    struct batch *batch = argument;
    size_t sent;
    int rc = shmq_send_batch(h->writer, batch->items + batch->sent, batch->count - batch->sent,
                             &sent, timeout_ns);
    batch->sent += sent;
    return rc;
}

static PyObject *writer_send(Handle *h, PyObject *args, PyObject *keywords)
{
    Py_buffer data;
    uint64_t tag = 0;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "y*|O&$O&:send",
                                     KEYWORDS("data", "timeout", "tag"), &data, to_timeout,
                                     &timeout_ns, to_uint64, &tag))
        return NULL;
    shmq_item item = {.data = data.buf, .size = (size_t)data.len, .tag = tag};
    bool ok = handle_wait(h, attempt_send, &(struct batch){&item, 1, 0}, item.size, timeout_ns);
    PyBuffer_Release(&data);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* Tell the exception that is being raised how much of the batch went. */
static void note_sent(size_t sent)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *number = PyLong_FromSize_t(sent);
    if (number)
        PyObject_SetAttrString(error, "sent", number);
    Py_XDECREF(number);
    PyErr_Restore(type, error, traceback);
}

/* Every payload is looked at before any is sent, so one of the wrong type sends nothing. */
static bool send_all(Handle *h, PyObject *payloads, uint64_t tag, int64_t timeout_ns)
{
    size_t count = (size_t)PyTuple_GET_SIZE(payloads), viewed = 0, bytes = 0;
    Py_buffer *views = PyMem_New(Py_buffer, count);
    struct batch batch = {.items = PyMem_New(shmq_item, count), .count = count};
    bool ok = views && batch.items;
    if (!ok)
        PyErr_NoMemory();
    while (ok && viewed < count) {
        Py_buffer *view = &views[viewed];
        ok = PyObject_GetBuffer(PyTuple_GET_ITEM(payloads, viewed), view, PyBUF_SIMPLE) == 0;
        if (ok) {
            batch.items[viewed++] = (shmq_item){view->buf, (size_t)view->len, tag, 0};
            bytes += (size_t)view->len;
        }
    }
    /* A signal's handler runs here, so that what it raises also says how much went. */
    ok = ok && handle_wait(h, attempt_send, &batch, bytes, timeout_ns) && PyErr_CheckSignals() == 0;
    if (!ok)
        note_sent(batch.sent);
    while (viewed > 0)
        PyBuffer_Release(&views[--viewed]);
    PyMem_Free(batch.items);
    PyMem_Free(views);
    return ok;
}

static PyObject *writer_send_batch(Handle *h, PyObject *args, PyObject *keywords)
{
    PyObject *iterable;
    uint64_t tag = 0;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O&$O&:send_batch",
                                     KEYWORDS("payloads", "timeout", "tag"), &iterable, to_timeout,
                                     &timeout_ns, to_uint64, &tag))
        return NULL;
    PyObject *payloads = PySequence_Tuple(iterable);
    bool ok = payloads && send_all(h, payloads, tag, timeout_ns);
    Py_XDECREF(payloads);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static int attempt_flush(Handle *h, void *Py_UNUSED(argument), int64_t timeout_ns)
{
    return shmq_flush(h->writer, timeout_ns);
}

static PyObject *writer_flush(Handle *h, PyObject *args, PyObject *keywords)
{
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:flush", KEYWORDS("timeout"), to_timeout,
                                     &timeout_ns) ||
        !handle_wait(h, attempt_flush, NULL, 0, timeout_ns))
        return NULL;
    Py_RETURN_NONE;
}

static int attempt_complete(Handle *h, void *error, int64_t Py_UNUSED(timeout_ns))
{
    return shmq_writer_complete(h->writer, error);
}

static PyObject *writer_complete(Handle *h, PyObject *args, PyObject *keywords)
{
    PyObject *error = Py_None, *bytes = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:complete", KEYWORDS("error"), &error) ||
        (error != Py_None && !(bytes = text_encode(error))))
        return NULL;
    int rc;
    bool called = handle_call(h, attempt_complete, bytes ? PyBytes_AS_STRING(bytes) : NULL, 0, &rc);
    Py_XDECREF(bytes);
    return called ? none_or_raise(rc) : NULL;
}

static PyObject *writer_abandon(Handle *h, PyObject *Py_UNUSED(unused))
{
    handle_close(h, false);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    METHOD("send", writer_send, WITH_KEYWORDS, "($self, data, timeout=None, *, tag=0)",
           "Queue a copy of a contiguous bytes-like object, waiting for room."),
    METHOD("send_batch", writer_send_batch, WITH_KEYWORDS,
           "($self, payloads, timeout=None, *, tag=0)",
           "Send each in order, within one timeout. An exception's `sent` says how many went."),
    METHOD("reserve", writer_reserve, WITH_KEYWORDS, "($self, size, timeout=None, *, tag=0)",
           "Take size bytes of the channel, to fill in place and commit."),
    METHOD("flush", writer_flush, WITH_KEYWORDS, "($self, timeout=None)",
           "Wait until none of this writer's messages is queued or leased."),
    METHOD("complete", writer_complete, WITH_KEYWORDS, "($self, error=None)",
           "Admit no more messages. Readers get the rest, and then the end or this error."),
    METHOD("fileno", handle_fileno, METH_NOARGS, "($self)",
           "A descriptor that is readable when a call with timeout=0 is worth repeating."),
    METHOD("_stop_waiting", handle_stop_waiting, METH_NOARGS, "($self)",
           "For shmq.aio: nobody is watching the descriptor any longer."),
    METHOD("cancel", handle_cancel, METH_NOARGS, "($self)",
           "From any thread: make every send, reserve, commit and flush raise CanceledError."),
    METHOD("close", handle_finish, METH_NOARGS, "($self)",
           "From any thread: detach, counting towards Config.writers."),
    METHOD("abandon", writer_abandon, METH_NOARGS, "($self)",
           "Close without counting: the work was not finished."),
    METHOD("__enter__", handle_enter, METH_NOARGS, "($self)", "Return the writer."),
    METHOD("__exit__", handle_exit, METH_VARARGS, "($self, *exception)",
           "Close the writer, or abandon it after an exception."),
    {0},
};

static PyObject *writer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    return handle_new(type, SHMQ_ROLE_WRITER, args, keywords);
}

PyTypeObject writer_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq.Writer",
    .tp_doc = "Writer(name, *, create=None, wait=0)\n--\n\n"
              "Attach as a writer. If the channel is missing, make it with the Config `create`,\n"
              "or wait so many seconds for it.",
    .tp_basicsize = sizeof(Handle),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = writer_new,
    .tp_dealloc = handle_dealloc,
    .tp_repr = handle_repr,
    .tp_methods = methods,
    .tp_getset = handle_properties,
};
