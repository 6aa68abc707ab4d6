/*
 * shmq.stream.Reader.
 *
 * A stream's message cannot be handed back, and a later ack would cover one that the program never
 * saw. So the library receives into the reader, and messages leave that only once no signal's
 * handler can raise.
 */
#include "handle_type.h"
#include "message.h"
#include "receiving.h"
#include "shapes.h"
#include "subscription.h"
#include "types.h"

enum {
    BATCH_MAX = 1024
};

typedef struct {
    Handle handle;
    struct message_list unacked;
    size_t given, count; /* of `received` */
    uint64_t missed;     /* just before the first of them */
    shmq_msg received[BATCH_MAX];
} StreamReader;

static int attempt_receive(Handle *h, void *max, int64_t timeout_ns)
{
    StreamReader *r = (StreamReader *)h;
    if (r->given < r->count)
        return SHMQ_OK;
    r->given = 0;
    int rc = shmq_stream_recv_batch(h->stream_reader, r->received, *(size_t *)max, &r->count,
                                    timeout_ns);
    r->missed += shmq_stream_missed(h->stream_reader);
    return rc;
}

/* After it, and until Python code next runs, the reader has a message to give. */
static bool receive(StreamReader *r, size_t max, int64_t timeout_ns)
{
    struct call call = {.attempt = attempt_receive, .argument = &max};
    do {
        if (!handle_wait(&r->handle, &call, timeout_ns) || PyErr_CheckSignals() < 0 ||
            !handle_ready(&r->handle))
            return false;
    } while (r->given == r->count); /* a handler, or another thread, took them */
    return true;
}

static PyObject *give(StreamReader *r)
{
    const shmq_msg *msg = &r->received[r->given];
    Message *m = (Message *)message_new(&r->handle, msg);
    /* A subscription that does not block gets private bytes, which the next receive overwrites. */
    if (m && !window_covers(&r->handle.window, msg->data) &&
        !(m->copy = PyBytes_FromStringAndSize(msg->data, (Py_ssize_t)msg->size)))
        Py_CLEAR(m);
    if (!m)
        return NULL;
    r->given++;
    m->missed = r->missed;
    r->missed = 0;
    m->unacked = &r->unacked;
    TAILQ_INSERT_TAIL(&r->unacked, m, link);
    return (PyObject *)m;
}

static PyObject *reader_recv(StreamReader *r, PyObject *args, PyObject *keywords)
{
    int64_t timeout_ns;
    return parse_recv(args, keywords, &timeout_ns) && receive(r, 1, timeout_ns) ? give(r) : NULL;
}

static PyObject *reader_next(PyObject *self)
{
    StreamReader *r = (StreamReader *)self;
    return next_or_end(receive(r, 1, SHMQ_FOREVER) ? give(r) : NULL);
}

static PyObject *reader_recv_batch(StreamReader *r, PyObject *args, PyObject *keywords)
{
    size_t max;
    int64_t timeout_ns;
    if (!parse_recv_batch(args, keywords, &max, &timeout_ns))
        return NULL;
    PyObject *list = PyList_New(0); /* first, since it can start a collection */
    bool ok = list && receive(r, Py_MIN(max, BATCH_MAX), timeout_ns);
    for (size_t i = 0; ok && i < max && r->given < r->count; i++) {
        PyObject *message = give(r);
        ok = message && PyList_Append(list, message) == 0;
        Py_XDECREF(message);
    }
    if (!ok)
        Py_CLEAR(list);
    return list;
}

static PyObject *reader_seek(StreamReader *r, PyObject *where)
{
    uint64_t position;
    if (!to_position(where, &position) || !handle_ready(&r->handle))
        return NULL;
    int rc = shmq_stream_reader_seek(r->handle.stream_reader, position);
    if (rc == SHMQ_OK) {
        r->given = r->count = r->missed = 0;
        messages_let_go(&r->unacked, UINT64_MAX);
    }
    return none_or_raise(rc);
}

static PyObject *get_missed(PyObject *self, void *Py_UNUSED(closure))
{
    StreamReader *r = (StreamReader *)self;
    return handle_ready(&r->handle) ? PyLong_FromUnsignedLongLong(r->missed) : NULL;
}

static PyMethodDef methods[] = {
    METHOD("recv", reader_recv, WITH_KEYWORDS, "($self, timeout=None)",
           "Get the subscription's next message. Raises ClosedError at the normal end."),
    METHOD("recv_batch", reader_recv_batch, WITH_KEYWORDS, "($self, max_count, timeout=None)",
           "Wait as recv() for one message, and get up to max_count that are there, or 1024."),
    METHOD("seek", reader_seek, METH_O, "($self, position, /)",
           "Move to 'next', 'oldest' or an id, and let go of all that was received."),
    DESCRIPTOR_METHODS,
    {0},
};

static PyGetSetDef properties[] = {
    {"missed", get_missed, NULL, "How many it missed after the last message that it gave.", NULL},
    {0},
};

struct subscriber {
    struct opening opening;
    const char *subscription;
    const shmq_stream_subscribe_options *subscribe;
};

static int open_reader(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct subscriber *s = argument;
    shmq_stream_reader_options options = SHMQ_STREAM_READER_OPTIONS_INIT;
    SET_OPTIONS(options, h, &s->opening, timeout_ns);
    options.spin = s->opening.spin;
    options.subscribe = s->subscribe;
    options.standby_ns = timeout_ns;
    TAILQ_INIT(&((StreamReader *)h)->unacked);
    return shmq_stream_reader_open(s->opening.name, s->subscription, &options, &h->stream_reader);
}

static const void *get_config(const Handle *h)
{
    return shmq_stream_reader_config(h->stream_reader);
}

static int get_descriptor(Handle *h, int *fd)
{
    return shmq_stream_reader_fd(h->stream_reader, fd);
}

static void close_reader(Handle *h, bool Py_UNUSED(finished))
{
    shmq_stream_reader_close(h->stream_reader);
}

static const struct handle_kind kind = {
    .noun = "reader",
    .streams = true,
    .has_waiter = true,
    .config_shape = &stream_config_shape,
    .open = open_reader,
    .config = get_config,
    .descriptor = get_descriptor,
    .close = close_reader,
};

static PyObject *reader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    struct subscriber s = {0};
    shmq_stream_subscribe_options options = SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT;
    PyObject *slow = Py_None, *start = Py_None, *create = Py_None;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "s|z$OOOO&O&",
            KEYWORDS("name", "subscription", "slow", "start", "create", "wait", "spin"),
            &s.opening.name, &s.subscription, &slow, &start, &create, to_timeout,
            &s.opening.wait_ns, to_spin, &s.opening.spin) ||
        (slow != Py_None && !to_stream_policy(slow, &options.slow)) ||
        (start != Py_None && !to_position(start, &options.from)))
        return NULL;
    s.subscribe = slow != Py_None || start != Py_None ? &options : NULL;
    shmq_stream_config defaults = SHMQ_STREAM_CONFIG_INIT;
    return handle_new(type, &kind, &s.opening, create, &defaults);
}

PyTypeObject stream_reader_type = {
    HANDLE_TYPE(
        "shmq.stream.Reader",
        "Reader(name, subscription=None, *, slow=None, start=None, create=None, wait=0, "
        "spin='adapt')\n--\n\n"
        "Read a durable subscription, which `slow` or `start` makes if it is missing, or with\n"
        "None a temporary one. `wait` is for the stream to exist, and for the subscription's\n"
        "present reader to go. Iterating receives until the normal end."),
    .tp_basicsize = sizeof(StreamReader),
    .tp_new = reader_new,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = reader_next,
    .tp_methods = methods,
    .tp_getset = properties,
};
