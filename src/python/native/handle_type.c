/* The base of every handle's type: opening, closing, and the methods that all have. */
#include "handle_type.h"

#include "loan.h"
#include "shapes.h"
#include "wait/waiter.h"

#include <structmember.h>

static bool attach(Handle *h, struct opening *opening)
{
    int rc = shmq_cancel_create(NULL, 0, &h->cancel);
    if (rc != SHMQ_OK)
        return raise_last(rc);
    struct call call = {.attempt = h->kind->open, .argument = opening};
    if (!handle_wait(h, &call, opening->wait_ns) ||
        (h->kind->config && !(h->config = record_new(h->kind->config_shape, h->kind->config(h)))))
        return false;
    if (!h->kind->has_waiter)
        return true;
    struct waiter *waiter = h->own;
    waiter_pause_every(waiter, SLICE_NS);
    if (window_open(&h->window, (struct mapping){waiter->segment->header, waiter->segment->bytes}))
        return true;
    return raise_as(SHMQ_ESYSTEM, "cannot map \"%U\": %s", h->name, strerror(errno));
}

PyObject *handle_new(PyTypeObject *type, const struct handle_kind *kind, struct opening *opening,
                     PyObject *create, void *defaults)
{
    if (create != Py_None && !record_read(kind->config_shape, create, defaults))
        return NULL;
    opening->create = create != Py_None ? defaults : NULL;
    Handle *h = (Handle *)type->tp_alloc(type, 0);
    if (!h)
        return NULL;
    h->kind = kind;
    handle_adopt(h);
    pthread_mutex_init(&h->in_call, NULL);
    TAILQ_INIT(&h->line);
    h->name = PyUnicode_FromString(opening->name);
    if (!h->name || !attach(h, opening))
        Py_CLEAR(h);
    return (PyObject *)h;
}

int to_spin(PyObject *word, void *out)
{
    return word_read(&spin_field, word, out);
}

PyObject *handle_new_plain(PyTypeObject *type, const struct handle_kind *kind, void *defaults,
                           PyObject *args, PyObject *keywords)
{
    struct opening opening = {0};
    PyObject *create = Py_None;
    bool spins = kind->has_waiter;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, spins ? "s|$OO&O&" : "s|$OO&",
                                     KEYWORDS("name", "create", "wait", spins ? "spin" : NULL),
                                     &opening.name, &create, to_timeout, &opening.wait_ns, to_spin,
                                     &opening.spin))
        return NULL;
    return handle_new(type, kind, &opening, create, defaults);
}

void handle_close(Handle *h, bool finished)
{
    if (h->closed)
        return;
    h->closed = true; /* from here no call starts, and no payload is made */
    while (!LIST_EMPTY(&h->loans))
        loan_recall(LIST_FIRST(&h->loans));
    window_detach(&h->window);
    handle_clear_out(h);
    WITHOUT_GIL(h->kind->close(h, finished));
}

static void handle_dealloc(PyObject *self)
{
    Handle *h = (Handle *)self;
    handle_close(h, false);
    window_close(&h->window);
    shmq_cancel_destroy(h->cancel);
    Py_XDECREF(h->name);
    Py_XDECREF(h->config);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *handle_repr(PyObject *self)
{
    const Handle *h = (Handle *)self;
    return PyUnicode_FromFormat("<%s %R%s>", Py_TYPE(self)->tp_name, h->name,
                                h->closed ? ", closed" : "");
}

static PyObject *handle_enter(Handle *h, PyObject *Py_UNUSED(unused))
{
    return handle_open(h) ? Py_NewRef(h) : NULL;
}

static PyObject *handle_exit(Handle *h, PyObject *args)
{
    PyObject *type, *error, *traceback;
    if (!PyArg_ParseTuple(args, "OOO:__exit__", &type, &error, &traceback))
        return NULL;
    handle_close(h, type == Py_None);
    Py_RETURN_NONE;
}

static PyObject *handle_finish(Handle *h, PyObject *Py_UNUSED(unused))
{
    handle_close(h, true);
    Py_RETURN_NONE;
}

static PyObject *handle_cancel(Handle *h, PyObject *Py_UNUSED(unused))
{
    h->canceled = true;
    shmq_cancel_fire(h->cancel);
    Py_RETURN_NONE;
}

PyObject *handle_fileno(Handle *h, PyObject *Py_UNUSED(unused))
{
    if (!handle_ready(h))
        return NULL;
    int fd;
    int rc = h->kind->descriptor(h, &fd);
    return rc == SHMQ_OK ? PyLong_FromLong(fd) : raise_last(rc);
}

static int attempt_set_trouble(Handle *h, void *text, int64_t Py_UNUSED(timeout_ns))
{
    return h->kind->writes ? shmq_writer_set_trouble(h->writer, text)
                           : shmq_reader_set_trouble(h->reader, text);
}

PyObject *handle_set_trouble(Handle *h, PyObject *text)
{
    return handle_do_with_text(h, attempt_set_trouble, text);
}

PyObject *handle_unwatched(Handle *h, PyObject *Py_UNUSED(unused))
{
    handle_stop_waiting(h);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    METHOD("cancel", handle_cancel, METH_NOARGS, "($self)",
           "Make every call that can wait raise CanceledError. Settling still works."),
    METHOD("close", handle_finish, METH_NOARGS, "($self)",
           "Let go of what it holds, and detach. A writer counts towards Config.writers."),
    METHOD("__enter__", handle_enter, METH_NOARGS, "($self)", "Return the handle."),
    METHOD("__exit__", handle_exit, METH_VARARGS, "($self, *exception)",
           "Close it. After an exception, a writer is abandoned instead."),
    {0},
};

static PyMemberDef members[] = {
    {"name", T_OBJECT, offsetof(Handle, name), READONLY, "The name that it was opened by."},
    {"config", T_OBJECT, offsetof(Handle, config), READONLY,
     "The settings, with the defaults worked out."},
    {"closed", T_BOOL, offsetof(Handle, closed), READONLY, "Whether this handle is closed."},
    {0},
};

PyTypeObject handle_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq._native.Handle",
    .tp_doc = "What every handle has. Threads may share one.",
    .tp_basicsize = sizeof(Handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = handle_dealloc,
    .tp_repr = handle_repr,
    .tp_methods = methods,
    .tp_members = members,
};
