/* shmq.Reader: receiving, singly, in batches or by iteration. */
#include "handle_type.h"
#include "message.h"
#include "receiving.h"
#include "shapes.h"
#include "types.h"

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
    if (!handle_wait(h, &(struct call){.attempt = attempt_receive, .argument = receipt},
                     timeout_ns))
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
    int64_t timeout_ns;
    return parse_recv(args, keywords, &timeout_ns) ? receive_one(h, timeout_ns) : NULL;
}

static PyObject *reader_next(PyObject *self)
{
    return next_or_end(receive_one((Handle *)self, SHMQ_FOREVER));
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
    struct receipt receipt = {0};
    int64_t timeout_ns;
    if (!parse_recv_batch(args, keywords, &receipt.max, &timeout_ns) || !handle_open(h))
        return NULL;
    const shmq_config *config = shmq_reader_config(h->reader);
    receipt.max = Py_MIN(receipt.max, config->capacity + config->spare_slots);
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
    TROUBLE_METHOD,
    DESCRIPTOR_METHODS,
    {0},
};

static int open_reader(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct opening *opening = argument;
    shmq_reader_options options = SHMQ_READER_OPTIONS_INIT;
    SET_OPTIONS(options, h, opening, timeout_ns);
    options.spin = opening->spin;
    return shmq_reader_open(opening->name, &options, &h->reader);
}

static const void *get_config(const Handle *h)
{
    return shmq_reader_config(h->reader);
}

static int get_descriptor(Handle *h, int *fd)
{
    return shmq_reader_fd(h->reader, fd);
}

static void close_reader(Handle *h, bool Py_UNUSED(finished))
{
    shmq_reader_close(h->reader);
}

static const struct handle_kind kind = {
    .noun = "reader",
    .has_waiter = true,
    .config_shape = &channel_config_shape,
    .open = open_reader,
    .config = get_config,
    .descriptor = get_descriptor,
    .close = close_reader,
};

static PyObject *reader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    return handle_new_plain(type, &kind, &(shmq_config)SHMQ_CONFIG_INIT, args, keywords);
}

PyTypeObject reader_type = {
    HANDLE_TYPE("shmq.Reader",
                "Reader(name, *, create=None, wait=0, spin='adapt')\n--\n\n"
                "Attach as a reader. If the channel is missing, make it with the Config `create`,\n"
                "or wait so many seconds for it. Iterating receives until the normal end."),
    .tp_new = reader_new,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = reader_next,
    .tp_methods = methods,
};
