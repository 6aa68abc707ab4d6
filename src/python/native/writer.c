/* shmq.Writer: what only a channel's writer has. */
#include "forward.h"
#include "items.h"
#include "os/error.h"
#include "sending.h"
#include "shapes.h"
#include "types.h"

struct sending {
    Py_buffer data;
    shmq_send_options options;
};

static int attempt_send(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct sending *s = argument;
    return shmq_send_with(h->writer, s->data.buf, (size_t)s->data.len, &s->options, timeout_ns);
}

static int to_ttl(PyObject *seconds, void *ns)
{
    if (seconds == Py_None)
        return 1;
    return to_duration(seconds, ns) &&
           (*(int64_t *)ns || raise_as(SHMQ_EINVAL, "ttl is over 0 seconds, or None for no limit"));
}

static PyObject *writer_send(Handle *h, PyObject *args, PyObject *keywords)
{
    struct sending s = {.options = SHMQ_SEND_OPTIONS_INIT};
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "y*|O&$O&O&O&O&:send",
                                     KEYWORDS("data", "timeout", "tag", "delay", "priority", "ttl"),
                                     &s.data, to_timeout, &timeout_ns, to_uint64, &s.options.tag,
                                     to_duration, &s.options.delay_ns, to_uint32,
                                     &s.options.priority, to_ttl, &s.options.ttl_ns))
        return NULL;
    struct call call = {.attempt = attempt_send, .argument = &s, .bytes = (size_t)s.data.len};
    bool ok = handle_wait(h, &call, timeout_ns);
    PyBuffer_Release(&s.data);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_sequence(PyObject *self, void *Py_UNUSED(closure))
{
    Handle *h = (Handle *)self;
    return handle_ready(h) ? PyLong_FromUnsignedLongLong(shmq_writer_sequence(h->writer)) : NULL;
}

/* It reads only shared memory and what never changes, so it needs no turn. */
static PyObject *writer_room(Handle *h, PyObject *Py_UNUSED(unused))
{
    if (!handle_open(h))
        return NULL;
    uint64_t places;
    int rc = shmq_room(h->writer, &places);
    return rc == SHMQ_OK ? PyLong_FromUnsignedLongLong(places) : raise_last(rc);
}

static int attempt_select(Handle *h, void *Py_UNUSED(argument), int64_t timeout_ns)
{
    size_t ready;
    return shmq_select(&(shmq_case){.writer = h->writer}, 1, &ready, h->cancel, timeout_ns);
}

static PyObject *writer_await_place(Handle *h, PyObject *timeout)
{
    int64_t timeout_ns;
    struct call call = {.attempt = attempt_select, .never_pauses = true};
    if (!to_timeout(timeout, &timeout_ns) || !handle_wait(h, &call, timeout_ns))
        return NULL;
    Py_RETURN_NONE;
}

/* Without the GIL if it is large. Only the reservation waits, so none is left between attempts. */
static int attempt_send_parts(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct items *parts = argument;
    uint64_t places;
    shmq_buffer buffer;
    int rc = shmq_room(h->writer, &places);
    if (rc == SHMQ_OK && places == 0) /* so as not to copy it in vain */
        rc = error_set(SHMQ_ETIMEDOUT, "it is full");
    if (rc != SHMQ_OK || (rc = shmq_reserve(h->writer, parts->bytes, &buffer, timeout_ns)))
        return rc;
    char *to = buffer.data;
    for (size_t i = 0; i < parts->count; i++) {
        to = mempcpy(to, parts->items[i].data, parts->items[i].size);
        buffer.tag = parts->items[i].tag;
    }
    if ((rc = shmq_commit(h->writer, &buffer, SHMQ_NOWAIT)) != SHMQ_OK)
        shmq_unreserve(h->writer, &buffer);
    return rc;
}

static PyObject *writer_send_parts(Handle *h, PyObject *args)
{
    PyObject *iterable;
    int64_t timeout_ns;
    uint64_t tag;
    if (!PyArg_ParseTuple(args, "OO&O&:_send_parts", &iterable, to_duration, &timeout_ns, to_uint64,
                          &tag))
        return NULL;
    struct items parts;
    bool ok = items_view(&parts, iterable, tag);
    struct call call = {.attempt = attempt_send_parts,
                        .argument = &parts,
                        .bytes = parts.bytes,
                        .never_pauses = true};
    ok = ok && handle_wait(h, &call, timeout_ns);
    items_release(&parts);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *writer_abandon(Handle *h, PyObject *Py_UNUSED(unused))
{
    handle_close(h, false);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    METHOD("send", writer_send, WITH_KEYWORDS,
           "($self, data, timeout=None, *, tag=0, delay=0, priority=0, ttl=None)",
           "Queue a copy of a contiguous bytes-like object, waiting for room. No reader gets it\n"
           "before delay seconds or after ttl. A higher priority, up to 255, goes first."),
    METHOD("forward", writer_forward, WITH_KEYWORDS,
           "($self, message, data, timeout=None, *, tag=0)",
           "Send a result and ack its input as one step, so that a crash cannot repeat it."),
    METHOD("forward_batch", writer_forward_batch, WITH_KEYWORDS,
           "($self, message, payloads, timeout=None, *, tag=0)",
           "As forward(), with any number of results: all of them or none."),
    TROUBLE_METHOD,
    WRITER_METHODS,
    METHOD("room", writer_room, METH_NOARGS, "($self)", "The capacity, less what is queued."),
    METHOD("_send_parts", writer_send_parts, METH_VARARGS, "($self, parts, timeout, tag, /)",
           "Send them as one message. It waits for memory, but not for a place."),
    METHOD("_await_place", writer_await_place, METH_O, "($self, timeout, /)",
           "Wait until a send of no bytes would not."),
    METHOD("abandon", writer_abandon, METH_NOARGS, "($self)",
           "Close without counting: the work was not finished."),
    {0},
};

static PyGetSetDef properties[] = {
    {"sequence", get_sequence, NULL, "How many messages its producer name has had admitted.", NULL},
    {0},
};

static int open_writer(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct opening *opening = argument;
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    SET_OPTIONS(options, h, opening, timeout_ns);
    options.spin = opening->spin;
    options.producer = opening->producer;
    int rc = shmq_writer_open(opening->name, &options, &h->writer);
    h->rendezvous = rc == SHMQ_OK && shmq_writer_config(h->writer)->capacity == 0;
    return rc;
}

static const void *get_config(const Handle *h)
{
    return shmq_writer_config(h->writer);
}

static int get_descriptor(Handle *h, int *fd)
{
    return shmq_writer_fd(h->writer, fd);
}

static void close_writer(Handle *h, bool finished)
{
    (finished ? shmq_writer_close : shmq_writer_abandon)(h->writer);
}

static const struct handle_kind kind = {
    .noun = "writer",
    .writes = true,
    .has_waiter = true,
    .config_shape = &channel_config_shape,
    .open = open_writer,
    .config = get_config,
    .descriptor = get_descriptor,
    .close = close_writer,
};

static PyObject *writer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    struct opening opening = {0};
    PyObject *create = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|$OO&O&z",
                                     KEYWORDS("name", "create", "wait", "spin", "producer"),
                                     &opening.name, &create, to_timeout, &opening.wait_ns, to_spin,
                                     &opening.spin, &opening.producer))
        return NULL;
    return handle_new(type, &kind, &opening, create, &(shmq_config)SHMQ_CONFIG_INIT);
}

PyTypeObject writer_type = {
    HANDLE_TYPE("shmq.Writer",
                "Writer(name, *, create=None, wait=0, spin='adapt', producer=None)\n--\n\n"
                "Attach as a writer. If the channel is missing, make it with the Config `create`,\n"
                "or wait so many seconds for it."),
    .tp_new = writer_new,
    .tp_methods = methods,
    .tp_getset = properties,
};
