/* Writer.forward() and forward_batch(), which use the writer and the input's reader together. */
#include "forward.h"

#include "items.h"
#include "message.h"

struct forwarding {
    Message *input;
    struct items results;
    int rc; /* of the latest attempt */
};

static int attempt_forward(Handle *h, void *argument, int64_t timeout_ns)
{
    struct forwarding *f = argument;
    return f->rc = shmq_forward_batch(f->input->handle->reader, &f->input->msg, h->writer,
                                      f->results.items, f->results.count, timeout_ns);
}

static PyObject *forward(Handle *h, PyObject *args, PyObject *keywords, bool batch)
{
    struct forwarding f = {.rc = SHMQ_ETIMEDOUT};
    PyObject *given;
    int64_t timeout_ns = SHMQ_FOREVER;
    uint64_t tag = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, batch ? "O!O|O&$O&:forward_batch" : "O!O|O&$O&:forward",
            KEYWORDS("message", batch ? "payloads" : "data", "timeout", "tag"), &message_type,
            &f.input, &given, to_timeout, &timeout_ns, to_uint64, &tag))
        return NULL;
    PyObject *payloads = batch ? Py_NewRef(given) : PyTuple_Pack(1, given);
    bool ok = payloads && items_view(&f.results, payloads, tag) && message_is_held(f.input);
    struct call call = {.attempt = attempt_forward,
                        .argument = &f,
                        .bytes = f.results.bytes,
                        .also = f.input->handle};
    ok = ok && handle_wait(h, &call, timeout_ns);
    items_release(&f.results); /* first, since a result may be a view of the input */
    Py_XDECREF(payloads);
    message_note_result(f.input, f.rc);
    return ok ? Py_NewRef(Py_None) : NULL;
}

PyObject *writer_forward(Handle *h, PyObject *args, PyObject *keywords)
{
    return forward(h, args, keywords, false);
}

PyObject *writer_forward_batch(Handle *h, PyObject *args, PyObject *keywords)
{
    return forward(h, args, keywords, true);
}
