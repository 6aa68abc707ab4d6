/* Lending a message's or a reservation's bytes to Python. payload.h says why this is safe. */
#include "payload.h"

bool payload_prepare(void)
{
    return loan_prepare() && PyType_Ready(&payload_type) == 0;
}

Payload *payload_new(Handle *h, const shmq_buffer *buffer)
{
    Payload *payload = PyObject_New(Payload, &payload_type);
    if (!payload)
        return NULL;
    payload->handle = (Handle *)Py_NewRef(h);
    payload->buffer = *buffer;
    payload->reserved = false;
    window_lend(&h->window, &payload->pane, buffer->data, buffer->size);
    return payload;
}

static void payload_dealloc(PyObject *self)
{
    Payload *payload = (Payload *)self;
    if (payload->reserved)
        handle_unreserve(payload->handle, &payload->buffer);
    window_take_back(&payload->pane);
    Py_DECREF(payload->handle);
    PyObject_Free(self);
}

static int payload_export(PyObject *self, Py_buffer *view, int flags)
{
    const Payload *payload = (Payload *)self;
    return PyBuffer_FillInfo(view, self, payload->pane.data, (Py_ssize_t)payload->buffer.size,
                             !payload->handle->kind->writes, flags);
}

PyTypeObject payload_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq._native.Payload",
    .tp_doc = "Bytes in a channel.",
    .tp_basicsize = sizeof(Payload),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = payload_dealloc,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = payload_export},
};

PyObject *loan_view(struct loan *loan)
{
    if (loan->view && PyObject_Length(loan->view) >= 0)
        return Py_NewRef(loan->view);
    PyErr_Clear(); /* the program released the last one itself */

    /* Making a view can start a collection, during which the loan may end. */
    Payload *payload = (Payload *)Py_XNewRef(loan->payload);
    PyObject *view = payload ? PyMemoryView_FromObject((PyObject *)payload)
                             : raise_as(SHMQ_ESTALE, "the bytes are no longer held");
    if (view && loan->payload) {
        PyObject *old = loan_take_view(loan);
        loan->view = Py_NewRef(view);
        LIST_INSERT_HEAD(&payload->handle->loans, loan, link);
        Py_XDECREF(old);
    }
    Py_XDECREF(payload);
    return view;
}

void loan_clear(struct loan *loan)
{
    Payload *payload = loan->payload;
    loan->payload = NULL;
    Py_XDECREF(loan_take_view(loan));
    Py_XDECREF(payload);
}
