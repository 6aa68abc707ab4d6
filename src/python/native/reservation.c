/*
 * shmq.Reservation: a message that is filled in place.
 *
 * A write through a view that outlived its reservation would damage another message. So a commit
 * is refused while there is such a view, and a canceled reservation is kept until there is none.
 */
#include "reservation.h"

#include "message.h"

typedef struct {
    PyObject ob_base;
    struct loan loan; /* without a payload once it is committed or canceled, and during a commit */
    bool committing;
} Reservation;

static int attempt_reserve(Handle *h, void *argument, int64_t timeout_ns)
{
    shmq_buffer *buffer = argument;
    return h->kind->streams
               ? shmq_stream_reserve(h->stream_writer, buffer->size, buffer, timeout_ns)
               : shmq_reserve(h->writer, buffer->size, buffer, timeout_ns);
}

PyObject *writer_reserve(Handle *h, PyObject *args, PyObject *keywords)
{
    shmq_buffer buffer = {0};
    uint64_t tag = 0;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&|O&$O&:reserve",
                                     KEYWORDS("size", "timeout", "tag"), to_uint64, &buffer.size,
                                     to_timeout, &timeout_ns, to_uint64, &tag) ||
        !handle_wait(h, &(struct call){.attempt = attempt_reserve, .argument = &buffer},
                     timeout_ns) ||
        !handle_open(h))
        return NULL;
    buffer.tag = tag;

    Reservation *r = (Reservation *)reservation_type.tp_alloc(&reservation_type, 0);
    if (r && (r->loan.payload = payload_new(h, &buffer))) {
        r->loan.payload->reserved = true;
        return (PyObject *)r;
    }
    handle_unreserve(h, &buffer);
    Py_XDECREF(r);
    return NULL;
}

static void reservation_dealloc(PyObject *self)
{
    loan_clear(&((Reservation *)self)->loan);
    Py_TYPE(self)->tp_free(self);
}

static bool is_idle(const Reservation *r)
{
    if (r->committing)
        PyErr_SetString(PyExc_RuntimeError, "the reservation is being committed: to end that "
                                            "wait, cancel or close the writer");
    return !r->committing;
}

static bool is_held(const Reservation *r)
{
    if (r->loan.payload)
        return handle_open(r->loan.payload->handle);
    if (is_idle(r))
        raise_as(SHMQ_ESTALE, "the reservation was already committed or canceled");
    return false;
}

struct commit {
    shmq_buffer *buffer;
    Message *input; /* to ack in the same step, or NULL */
    int rc;         /* of the latest attempt to forward */
};

static int attempt_commit(Handle *h, void *argument, int64_t timeout_ns)
{
    struct commit *c = argument;
    if (c->input)
        return c->rc = shmq_forward_buffers(c->input->handle->reader, &c->input->msg, h->writer,
                                            c->buffer, 1, timeout_ns);
    return h->kind->streams ? shmq_stream_commit(h->stream_writer, c->buffer)
                            : shmq_commit(h->writer, c->buffer, timeout_ns);
}

/* size is None for all of it. input may be NULL. */
static PyObject *commit(Reservation *r, Message *input, PyObject *size, int64_t timeout_ns)
{
    uint64_t bytes = 0;
    if (size != Py_None && !to_uint64(size, &bytes))
        return NULL;
    loan_recall(&r->loan);
    if (!is_held(r) || (input && !message_is_held(input)))
        return NULL;
    bool streams = r->loan.payload->handle->kind->streams; /* whose commit never waits */
    if (input && streams)
        return raise_as(SHMQ_EINVAL, "only a channel's reservation can be forwarded");
    if (loan_outstanding(&r->loan))
        return PyErr_Format(PyExc_BufferError, "cannot commit while a slice or an array could "
                                               "still write to the reservation: delete it first");

    Payload *payload = r->loan.payload;
    shmq_buffer *buffer = &payload->buffer;
    size_t reserved = buffer->size;
    r->loan.payload = NULL; /* out of reach of other threads and of signal handlers */
    if (size != Py_None)
        buffer->size = bytes;
    r->committing = true;
    struct commit c = {buffer, input, SHMQ_ETIMEDOUT};
    struct call call = {
        .attempt = attempt_commit, .argument = &c, .also = input ? input->handle : NULL};
    bool committed = handle_wait(payload->handle, &call, streams ? SHMQ_NOWAIT : timeout_ns);
    if (input)
        message_note_result(input, c.rc);
    r->committing = false;
    /* A stream takes its reservation back after any failure but a size that was raised. */
    if (committed || (streams && buffer->size <= reserved)) {
        payload->reserved = !committed;
        Py_DECREF(payload);
        return committed ? Py_NewRef(Py_None) : NULL;
    }
    /* At capacity 0 the offer has already given back what was cut off. */
    if (!payload->handle->rendezvous || buffer->size > reserved)
        buffer->size = reserved;
    r->loan.payload = payload;
    return NULL;
}

static PyObject *reservation_commit(Reservation *r, PyObject *args, PyObject *keywords)
{
    PyObject *size = Py_None;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O$O&:commit", KEYWORDS("size", "timeout"),
                                     &size, to_timeout, &timeout_ns))
        return NULL;
    return commit(r, NULL, size, timeout_ns);
}

static PyObject *reservation_forward(Reservation *r, PyObject *args, PyObject *keywords)
{
    Message *input;
    PyObject *size = Py_None;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!|O$O&:forward",
                                     KEYWORDS("message", "size", "timeout"), &message_type, &input,
                                     &size, to_timeout, &timeout_ns))
        return NULL;
    return commit(r, input, size, timeout_ns);
}

static void give_back(Reservation *r)
{
    loan_recall(&r->loan);
    loan_clear(&r->loan);
}

static PyObject *reservation_cancel(Reservation *r, PyObject *Py_UNUSED(unused))
{
    if (!is_idle(r))
        return NULL;
    give_back(r);
    Py_RETURN_NONE;
}

static PyObject *reservation_enter(Reservation *r, PyObject *Py_UNUSED(unused))
{
    return is_held(r) ? Py_NewRef(r) : NULL;
}

static PyObject *reservation_exit(Reservation *r, PyObject *args)
{
    PyObject *type, *error, *traceback;
    if (!PyArg_UnpackTuple(args, "__exit__", 3, 3, &type, &error, &traceback))
        return NULL;
    if (!is_idle(r))
        return NULL;
    PyObject *result = r->loan.payload && type == Py_None ? commit(r, NULL, Py_None, SHMQ_FOREVER)
                                                          : Py_NewRef(Py_None);
    give_back(r);
    return result;
}

static PyObject *get_data(PyObject *self, void *Py_UNUSED(closure))
{
    Reservation *r = (Reservation *)self;
    return is_held(r) ? loan_view(&r->loan) : NULL;
}

static PyObject *get_settled(PyObject *self, void *Py_UNUSED(closure))
{
    const Reservation *r = (Reservation *)self;
    return PyBool_FromLong(!r->loan.payload && !r->committing);
}

static PyMethodDef methods[] = {
    METHOD("commit", reservation_commit, WITH_KEYWORDS, "($self, size=None, *, timeout=None)",
           "Queue it, or its first size bytes. A channel's is still reserved after a failure."),
    METHOD("forward", reservation_forward, WITH_KEYWORDS,
           "($self, message, size=None, *, timeout=None)",
           "Commit it and ack its input as one step, so that a crash cannot repeat it."),
    METHOD("cancel", reservation_cancel, METH_NOARGS, "($self)",
           "Give it back unsent, unless it is settled."),
    METHOD("__enter__", reservation_enter, METH_NOARGS, "($self)", "Return the reservation."),
    METHOD("__exit__", reservation_exit, METH_VARARGS, "($self, *exception)",
           "Unless it is settled: commit it, or cancel it after an exception."),
    {0},
};

static PyGetSetDef properties[] = {
    {"data", get_data, NULL, "A writable view of it, until it is settled.", NULL},
    {"settled", get_settled, NULL, "Whether it has been committed or canceled.", NULL},
    {0},
};

PyTypeObject reservation_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq.Reservation",
    .tp_doc = "Bytes to fill in place. They start out as whatever was there.",
    .tp_basicsize = sizeof(Reservation),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = reservation_dealloc,
    .tp_methods = methods,
    .tp_getset = properties,
};
