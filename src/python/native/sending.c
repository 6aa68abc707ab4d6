/* What the writers of channels and of streams share: sending, flushing and completing. */
#include "sending.h"

#include "items.h"

struct batch {
    shmq_item *items;
    size_t count;
    size_t sent;
};

static int attempt_send(Handle *h, void *argument, int64_t timeout_ns)
{
    struct batch *batch = argument;
    shmq_item *items = batch->items + batch->sent;
    size_t sent, count = batch->count - batch->sent;
    int rc = h->kind->streams
                 ? shmq_stream_send_batch(h->stream_writer, items, count, &sent, timeout_ns)
                 : shmq_send_batch(h->writer, items, count, &sent, timeout_ns);
    batch->sent += sent;
    return rc;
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
    struct items items;
    bool ok = items_view(&items, payloads, tag);
    struct batch batch = {items.items, items.count, 0};
    struct call call = {.attempt = attempt_send, .argument = &batch, .bytes = items.bytes};
    /* A signal's handler runs here, so that what it raises also says how much went. */
    ok = ok && handle_wait(h, &call, timeout_ns) && PyErr_CheckSignals() == 0;
    if (!ok)
        note_sent(batch.sent);
    items_release(&items);
    return ok;
}

PyObject *writer_send_batch(Handle *h, PyObject *args, PyObject *keywords)
{
    PyObject *iterable;
    uint64_t tag = 0;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O&$O&:send_batch",
                                     KEYWORDS("payloads", "timeout", "tag"), &iterable, to_timeout,
                                     &timeout_ns, to_uint64, &tag))
        return NULL;
    return send_all(h, iterable, tag, timeout_ns) ? Py_NewRef(Py_None) : NULL;
}

static int attempt_flush(Handle *h, void *Py_UNUSED(argument), int64_t timeout_ns)
{
    return h->kind->streams ? shmq_stream_flush(h->stream_writer, timeout_ns)
                            : shmq_flush(h->writer, timeout_ns);
}

PyObject *writer_flush(Handle *h, PyObject *args, PyObject *keywords)
{
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:flush", KEYWORDS("timeout"), to_timeout,
                                     &timeout_ns) ||
        !handle_wait(h, &(struct call){.attempt = attempt_flush}, timeout_ns))
        return NULL;
    Py_RETURN_NONE;
}

static int attempt_complete(Handle *h, void *error, int64_t Py_UNUSED(timeout_ns))
{
    return h->kind->streams ? shmq_stream_writer_complete(h->stream_writer, error)
                            : shmq_writer_complete(h->writer, error);
}

PyObject *writer_complete(Handle *h, PyObject *args, PyObject *keywords)
{
    PyObject *error = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:complete", KEYWORDS("error"), &error))
        return NULL;
    return handle_do_with_text(h, attempt_complete, error);
}
