/* A limiter's handle, with one method for each of the library's calls. shmq/limit.py wraps it. */
#include "handle_type.h"
#include "shapes.h"
#include "types.h"

static int attempt_acquire(Handle *h, void *weight, int64_t timeout_ns)
{
    return shmq_limiter_acquire(h->limiter, *(uint64_t *)weight, timeout_ns);
}

static PyObject *limiter_acquire(Handle *h, PyObject *args)
{
    uint64_t weight;
    int64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "O&O&:acquire", to_uint64, &weight, to_timeout, &timeout_ns))
        return NULL;
    return handle_do(h, attempt_acquire, &weight, timeout_ns);
}

static PyObject *limiter_release(Handle *h, PyObject *number)
{
    uint64_t weight;
    if (!to_uint64(number, &weight) || !handle_ready(h))
        return NULL;
    return none_or_raise(shmq_limiter_release(h->limiter, weight));
}

static PyMethodDef methods[] = {
    METHOD("acquire", limiter_acquire, METH_VARARGS, "($self, weight, timeout, /)",
           "It waits in one piece, to keep its place in line, so no signal ends the wait."),
    METHOD("release", limiter_release, METH_O, "($self, weight, /)", ""),
    {0},
};

static int open_limiter(Handle *h, void *opening, int64_t timeout_ns)
{
    shmq_limiter_options options = SHMQ_LIMITER_OPTIONS_INIT;
    SET_OPTIONS(options, h, opening, timeout_ns);
    return shmq_limiter_open(((struct opening *)opening)->name, &options, &h->limiter);
}

static const void *get_config(const Handle *h)
{
    return shmq_limiter_settings(h->limiter);
}

static void close_limiter(Handle *h, bool Py_UNUSED(finished))
{
    shmq_limiter_close(h->limiter);
}

static const struct handle_kind kind = {
    .noun = "handle",
    .config_shape = &limiter_config_shape,
    .open = open_limiter,
    .config = get_config,
    .close = close_limiter,
};

static PyObject *limiter_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    shmq_limiter_config defaults = SHMQ_LIMITER_CONFIG_INIT;
    return handle_new_plain(type, &kind, &defaults, args, keywords);
}

PyTypeObject limiter_type = {
    HANDLE_TYPE("shmq._native.Limiter", "Limiter(name, *, create=None, wait=0)\n--\n\n"),
    .tp_new = limiter_new,
    .tp_methods = methods,
};
