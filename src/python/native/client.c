/* A client's handle, with one method for each of the library's calls. shmq/call.py wraps it. */
#include "handle_type.h"
#include "shapes.h"
#include "types.h"

struct start {
    Py_buffer data;
    int64_t timeout_ns;
    uint64_t id;
};

static int attempt_start(Handle *h, void *argument, int64_t Py_UNUSED(timeout_ns))
{
    struct start *s = argument;
    return shmq_call_start(h->client, s->data.buf, (size_t)s->data.len, 0, s->timeout_ns, &s->id);
}

/* The id is stored before any signal's handler can raise, so that the call can be given up. */
static PyObject *client_start(Handle *h, PyObject *args)
{
    struct start s;
    PyObject *ids;
    if (!PyArg_ParseTuple(args, "O!y*O&:start", &PyList_Type, &ids, &s.data, to_timeout,
                          &s.timeout_ns))
        return NULL;
    struct call call = {.attempt = attempt_start, .argument = &s, .bytes = (size_t)s.data.len};
    bool ok = handle_wait(h, &call, SHMQ_NOWAIT);
    PyBuffer_Release(&s.data);
    PyObject *id = ok ? PyLong_FromUnsignedLongLong(s.id) : NULL;
    ok = id && PyList_Append(ids, id) == 0;
    Py_XDECREF(id);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static int attempt_next(Handle *h, void *result, int64_t timeout_ns)
{
    return shmq_call_next(h->client, result, timeout_ns);
}

/* The result may be another thread's, so it is stored before any signal's handler can raise. */
static PyObject *client_collect(Handle *h, PyObject *args)
{
    PyObject *results;
    int64_t timeout_ns;
    shmq_result r;
    struct call call = {.attempt = attempt_next, .argument = &r};
    if (!PyArg_ParseTuple(args, "O!O&:collect", &PyDict_Type, &results, to_timeout, &timeout_ns) ||
        !handle_wait(h, &call, timeout_ns) || !handle_open(h))
        return NULL;
    PyObject *body = r.status == SHMQ_OK ? PyBytes_FromStringAndSize(r.data, (Py_ssize_t)r.size)
                                         : text_decode(r.reason);
    PyObject *entry = Py_BuildValue("{K(iN)}", (unsigned long long)r.id, r.status, body);
    bool stored = entry && PyDict_Update(results, entry) == 0;
    Py_XDECREF(entry);
    return stored ? Py_NewRef(Py_None) : NULL;
}

static PyObject *client_abandon(Handle *h, PyObject *number)
{
    uint64_t id;
    if (!to_uint64(number, &id) || !handle_ready(h))
        return NULL;
    return none_or_raise(shmq_call_abandon(h->client, id));
}

static PyMethodDef methods[] = {
    METHOD("start", client_start, METH_VARARGS, "($self, ids, data, timeout, /)",
           "Append its id to a list."),
    METHOD("collect", client_collect, METH_VARARGS, "($self, results, timeout, /)",
           "Wait for any call to end, and set results[id] to its code and its reply or reason."),
    METHOD("abandon", client_abandon, METH_O, "($self, id, /)", ""),
    DESCRIPTOR_METHODS,
    {0},
};

struct caller {
    struct opening opening;
    shmq_client_options options;
};

static int open_client(Handle *h, void *argument, int64_t timeout_ns)
{
    struct caller *c = argument;
    SET_OPTIONS(c->options, h, &c->opening, timeout_ns);
    return shmq_client_open(c->opening.name, &c->options, &h->client);
}

static int get_descriptor(Handle *h, int *fd)
{
    return shmq_client_fd(h->client, fd);
}

static void close_client(Handle *h, bool Py_UNUSED(finished))
{
    shmq_client_close(h->client);
}

static const struct handle_kind kind = {
    .noun = "client",
    .config_shape = &channel_config_shape,
    .open = open_client,
    .descriptor = get_descriptor,
    .close = close_client,
};

static PyObject *client_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct caller c = {.options = SHMQ_CLIENT_OPTIONS_INIT};
    PyObject *create;
    if (!PyArg_ParseTuple(args, "sOO&O&O&O&:Client", &c.opening.name, &create, to_timeout,
                          &c.opening.wait_ns, to_uint32, &c.options.max_calls, to_uint64,
                          &c.options.max_reply_size, to_uint64, &c.options.reply_memory))
        return NULL;
    return handle_new(type, &kind, &c.opening, create, &(shmq_config)SHMQ_CONFIG_INIT);
}

PyTypeObject client_type = {
    HANDLE_TYPE("shmq._native.Client",
                "Client(name, create, wait, max_calls, max_reply_size, reply_memory, /)\n--\n\n"),
    .tp_new = client_new,
    .tp_methods = methods,
};
