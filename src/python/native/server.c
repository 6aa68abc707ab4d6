/*
 * A server's handle, with one method for each of the library's calls. shmq/call.py wraps it.
 *
 * Python gets a copy of each request's bytes, and a capsule of the shmq_request to settle it with.
 */
#include "handle_type.h"
#include "shapes.h"
#include "types.h"

#define CAPSULE "shmq_request"

static void free_request(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, CAPSULE));
}

static int to_request(PyObject *capsule, void *out)
{
    return (*(shmq_request **)out = PyCapsule_GetPointer(capsule, CAPSULE)) != NULL;
}

static int attempt_receive(Handle *h, void *request, int64_t timeout_ns)
{
    return shmq_server_recv(h->server, request, timeout_ns);
}

/* It is stored before any signal's handler can raise, and so is never lost. */
static PyObject *server_receive(Handle *h, PyObject *args)
{
    PyObject *list;
    int64_t timeout_ns;
    shmq_request r;
    struct call call = {.attempt = attempt_receive, .argument = &r};
    if (!PyArg_ParseTuple(args, "O!O&:receive", &PyList_Type, &list, to_timeout, &timeout_ns) ||
        !handle_wait(h, &call, timeout_ns) || !handle_open(h))
        return NULL;
    PyObject *data = PyBytes_FromStringAndSize(r.data, (Py_ssize_t)r.size);
    shmq_request *kept = PyMem_Malloc(sizeof r);
    if (kept)
        *kept = r;
    PyObject *capsule = kept ? PyCapsule_New(kept, CAPSULE, free_request) : PyErr_NoMemory();
    double deadline = r.deadline_ns == INT64_MAX ? Py_HUGE_VAL : seconds_of(r.deadline_ns);
    PyObject *fields = Py_BuildValue("NNdIN", capsule, data, deadline, r.lease.deliveries,
                                     PyBool_FromLong(r.is_call));
    bool stored = fields && PyList_Append(list, fields) == 0;
    Py_XDECREF(fields);
    return stored ? Py_NewRef(Py_None) : NULL;
}

struct answer {
    shmq_request *request;
    Py_buffer data;
    PyObject *reason;
};

static int attempt_reply(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct answer *a = argument;
    return shmq_reply(h->server, a->request, a->data.buf, (size_t)a->data.len, timeout_ns);
}

static PyObject *server_reply(Handle *h, PyObject *args)
{
    struct answer a;
    int64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "O&y*O&:reply", to_request, &a.request, &a.data, to_timeout,
                          &timeout_ns))
        return NULL;
    struct call call = {.attempt = attempt_reply, .argument = &a, .bytes = (size_t)a.data.len};
    bool ok = handle_wait(h, &call, timeout_ns);
    PyBuffer_Release(&a.data);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* With no reason it is released. */
static int attempt_refuse(Handle *h, void *argument, int64_t Py_UNUSED(timeout_ns))
{
    const struct answer *a = argument;
    return a->reason ? shmq_reply_error(h->server, a->request, reason_text(a->reason))
                     : shmq_release(shmq_server_reader(h->server), &a->request->lease);
}

static PyObject *server_refuse(Handle *h, PyObject *args)
{
    struct answer a;
    if (!PyArg_ParseTuple(args, "O&O&:refuse", to_request, &a.request, to_reason, &a.reason))
        return NULL;
    PyObject *result = handle_do(h, attempt_refuse, &a, 0);
    Py_XDECREF(a.reason);
    return result;
}

static int attempt_renew(Handle *h, void *request, int64_t Py_UNUSED(timeout_ns))
{
    return shmq_renew(shmq_server_reader(h->server), &((shmq_request *)request)->lease);
}

static PyObject *server_renew(Handle *h, PyObject *capsule)
{
    shmq_request *request;
    return to_request(capsule, &request) ? handle_do(h, attempt_renew, request, 0) : NULL;
}

static PyObject *server_wanted(Handle *h, PyObject *capsule)
{
    shmq_request *request;
    if (!to_request(capsule, &request) || !handle_ready(h))
        return NULL;
    return PyBool_FromLong(shmq_request_wanted(h->server, request));
}

static PyMethodDef methods[] = {
    METHOD("receive", server_receive, METH_VARARGS, "($self, received, timeout, /)",
           "Append (request, data, deadline, deliveries, is_call) to a list."),
    METHOD("reply", server_reply, METH_VARARGS, "($self, request, data, timeout, /)", ""),
    METHOD("refuse", server_refuse, METH_VARARGS, "($self, request, reason, /)",
           "Fail it or, with a reason of None, release it."),
    METHOD("renew", server_renew, METH_O, "($self, request, /)", ""),
    METHOD("wanted", server_wanted, METH_O, "($self, request, /)", ""),
    DESCRIPTOR_METHODS,
    {0},
};

static int open_server(Handle *h, void *opening, int64_t timeout_ns)
{
    shmq_reader_options options = SHMQ_READER_OPTIONS_INIT;
    SET_OPTIONS(options, h, opening, timeout_ns);
    return shmq_server_open(((struct opening *)opening)->name, &options, &h->server);
}

static int get_descriptor(Handle *h, int *fd)
{
    return shmq_server_fd(h->server, fd);
}

static void close_server(Handle *h, bool Py_UNUSED(finished))
{
    shmq_server_close(h->server);
}

static const struct handle_kind kind = {
    .noun = "server",
    .config_shape = &channel_config_shape,
    .open = open_server,
    .descriptor = get_descriptor,
    .close = close_server,
};

static PyObject *server_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    return handle_new_plain(type, &kind, &(shmq_config)SHMQ_CONFIG_INIT, args, keywords);
}

PyTypeObject server_type = {
    HANDLE_TYPE("shmq._native.Server", "Server(name, *, create=None, wait=0)\n--\n\n"),
    .tp_new = server_new,
    .tp_methods = methods,
};
