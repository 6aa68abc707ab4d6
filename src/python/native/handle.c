/* What Reader and Writer share: opening, calling the library, and closing. */
#include "handle.h"

#include "channel/api/internal.h"
#include "config.h"
#include "loan.h"
#include "os/clock.h"

enum {
    COPY_UNDER_GIL_BYTES = 64 * 1024
};

struct orphan {
    SLIST_ENTRY(orphan) link;
    shmq_buffer buffer;
};

static unsigned forks;

static void count_fork(void)
{
    forks++;
}

bool handle_watch_forks(void)
{
    if (pthread_atfork(NULL, NULL, count_fork) == 0)
        return true;
    PyErr_NoMemory();
    return false;
}

static bool is_reader(const Handle *h)
{
    return h->role == SHMQ_ROLE_READER;
}

static const char *noun(const Handle *h)
{
    return is_reader(h) ? "reader" : "writer";
}

bool handle_open(const Handle *h)
{
    if (h->closed)
        raise_as(SHMQ_ECANCELED, "the %s of \"%U\" is closed", noun(h), h->name);
    else if (h->forks != forks)
        raise_as(SHMQ_EFORKED,
                 "the %s of \"%U\" was opened before a fork: open another in the child", noun(h),
                 h->name);
    else
        return true;
    return false;
}

bool handle_ready(const Handle *h)
{
    if (!handle_open(h))
        return false;
    if (!h->busy)
        return true;
    PyErr_Format(PyExc_RuntimeError,
                 "another thread is using the %s of \"%U\": open one for each thread", noun(h),
                 h->name);
    return false;
}

/* ---- Calling -------------------------------------------------------------------------------- */

void handle_unreserve(Handle *h, const shmq_buffer *buffer)
{
    if (h->closed)
        return;
    if (!h->busy) {
        shmq_unreserve(h->writer, buffer);
        return;
    }
    struct orphan *orphan = PyMem_Malloc(sizeof *orphan);
    if (!orphan)
        return; /* closing frees the reservation */
    orphan->buffer = *buffer;
    SLIST_INSERT_HEAD(&h->orphans, orphan, link);
}

static void unreserve_orphans(Handle *h)
{
    for (struct orphan *orphan; (orphan = SLIST_FIRST(&h->orphans));) {
        SLIST_REMOVE_HEAD(&h->orphans, link);
        handle_unreserve(h, &orphan->buffer);
        PyMem_Free(orphan);
    }
}

bool handle_call(Handle *h, attempt_fn *attempt, void *argument, int64_t timeout_ns, int *rc)
{
    if (!handle_ready(h))
        return false;
    h->busy = true;
    pthread_mutex_lock(&h->in_call);
    PyThreadState *thread = PyEval_SaveThread();
    *rc = attempt(h, argument, timeout_ns);
    pthread_mutex_unlock(&h->in_call); /* first: at exit, a daemon thread never gets the GIL back */
    PyEval_RestoreThread(thread);
    h->busy = false;
    unreserve_orphans(h);
    return true;
}

/* NULL until the handle is open. Once it is closed, this must not be used. */
static struct waiter *waiter_of(const Handle *h)
{
    return h->reader ? reader_waiter(h->reader) : writer_waiter(h->writer);
}

/* The library pauses a long wait after each slice, so that Python's signal handlers can run. */
static bool wait_in_slices(Handle *h, attempt_fn *attempt, void *argument, int64_t timeout_ns,
                           int *rc)
{
    int64_t end_ns = timeout_ns < 0 ? NEVER : clock_after(clock_now_ns(), timeout_ns);
    while (handle_call(h, attempt, argument, timeout_ns, rc)) {
        bool paused = *rc == SHMQ_ETIMEDOUT && (h->closed || !waiter_of(h) || waiter_of(h)->paused);
        if (!paused || (timeout_ns >= 0 && !(timeout_ns = clock_span(clock_now_ns(), end_ns))))
            return true;
        if (PyErr_CheckSignals() < 0)
            return false;
    }
    return false;
}

bool handle_wait(Handle *h, attempt_fn *attempt, void *argument, size_t bytes_to_copy,
                 int64_t timeout_ns)
{
    if (!handle_ready(h))
        return false;
    /* At capacity 0 even a send that does not wait gives a reader time to wake. */
    bool quick = bytes_to_copy <= COPY_UNDER_GIL_BYTES && h->config.capacity > 0;
    int rc = quick ? attempt(h, argument, SHMQ_NOWAIT) : SHMQ_ETIMEDOUT;
    if (rc == SHMQ_ETIMEDOUT && (!quick || timeout_ns != SHMQ_NOWAIT)) {
        bool returned = wait_in_slices(h, attempt, argument, timeout_ns, &rc);
        /* A signal's handler may have closed the handle, forked, or let another thread into it. */
        if (!h->closed && !h->busy && h->forks == forks && timeout_ns != SHMQ_NOWAIT)
            waiter_give_up(waiter_of(h));
        if (!returned)
            return false;
    }
    if (rc != SHMQ_OK && handle_open(h))
        raise_last(rc);
    return rc == SHMQ_OK;
}

/* ---- Opening and closing -------------------------------------------------------------------- */

struct opening {
    const char *name;
    const shmq_config *create;
};

static int attempt_open(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct opening *opening = argument;
    timeout_ns = timeout_ns < 0 ? SLICE_NS : Py_MIN(timeout_ns, SLICE_NS);
    if (is_reader(h)) {
        shmq_reader_options options = SHMQ_READER_OPTIONS_INIT;
        options.create = opening->create;
        options.wait_ns = timeout_ns;
        options.cancel = h->cancel;
        return shmq_reader_open(opening->name, &options, &h->reader);
    }
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    options.create = opening->create;
    options.wait_ns = timeout_ns;
    options.cancel = h->cancel;
    return shmq_writer_open(opening->name, &options, &h->writer);
}

static bool attach(Handle *h, struct opening *opening, int64_t wait_ns)
{
    int rc = shmq_cancel_create(NULL, 0, &h->cancel);
    if (rc == SHMQ_OK && !wait_in_slices(h, attempt_open, opening, wait_ns, &rc))
        return false;
    if (rc != SHMQ_OK) {
        raise_last(rc);
        return false;
    }
    h->config = *(h->reader ? shmq_reader_config(h->reader) : shmq_writer_config(h->writer));
    waiter_pause_every(waiter_of(h), SLICE_NS);
    const struct segment *segment = waiter_of(h)->segment;
    if (window_open(&h->window, (struct mapping){segment->header, segment->bytes}))
        return true;
    raise_as(SHMQ_ESYSTEM, "cannot map \"%U\": %s", h->name, strerror(errno));
    return false;
}

PyObject *handle_new(PyTypeObject *type, shmq_role role, PyObject *args, PyObject *keywords)
{
    struct opening opening = {0};
    PyObject *create = Py_None;
    int64_t wait_ns = SHMQ_NOWAIT;
    shmq_config config;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|$OO&", KEYWORDS("name", "create", "wait"),
                                     &opening.name, &create, to_timeout, &wait_ns) ||
        (create != Py_None && !to_config(create, &config)))
        return NULL;
    opening.create = create != Py_None ? &config : NULL;

    Handle *h = (Handle *)type->tp_alloc(type, 0);
    if (!h)
        return NULL;
    h->role = role;
    h->forks = forks;
    pthread_mutex_init(&h->in_call, NULL);
    h->name = PyUnicode_FromString(opening.name);
    if (!h->name || !attach(h, &opening, wait_ns))
        Py_CLEAR(h);
    return (PyObject *)h;
}

void handle_close(Handle *h, bool finished)
{
    if (h->closed)
        return;
    h->closed = true; /* from here no call starts, and no payload is made */
    while (!LIST_EMPTY(&h->loans))
        loan_recall(LIST_FIRST(&h->loans));
    window_detach(&h->window);
    bool shared = h->busy && h->forks == forks; /* a child has only the thread that forked */
    if (shared)
        shmq_cancel_fire(h->cancel);

    PyThreadState *thread = PyEval_SaveThread();
    if (shared) {
        pthread_mutex_lock(&h->in_call);
        pthread_mutex_unlock(&h->in_call);
    }
    shmq_reader_close(h->reader);
    (finished ? shmq_writer_close : shmq_writer_abandon)(h->writer);
    PyEval_RestoreThread(thread);
}

void handle_dealloc(PyObject *self)
{
    Handle *h = (Handle *)self;
    handle_close(h, false);
    window_close(&h->window);
    shmq_cancel_destroy(h->cancel);
    Py_XDECREF(h->name);
    Py_TYPE(self)->tp_free(self);
}

/* ---- Methods and properties ----------------------------------------------------------------- */

PyObject *handle_repr(PyObject *self)
{
    const Handle *h = (Handle *)self;
    return PyUnicode_FromFormat("<%s %R%s>", Py_TYPE(self)->tp_name, h->name,
                                h->closed ? ", closed" : "");
}

PyObject *handle_enter(Handle *h, PyObject *Py_UNUSED(unused))
{
    return handle_open(h) ? Py_NewRef(h) : NULL;
}

PyObject *handle_exit(Handle *h, PyObject *args)
{
    PyObject *type, *error, *traceback;
    if (!PyArg_ParseTuple(args, "OOO:__exit__", &type, &error, &traceback))
        return NULL;
    handle_close(h, type == Py_None);
    Py_RETURN_NONE;
}

PyObject *handle_finish(Handle *h, PyObject *Py_UNUSED(unused))
{
    handle_close(h, true);
    Py_RETURN_NONE;
}

PyObject *handle_cancel(Handle *h, PyObject *Py_UNUSED(unused))
{
    shmq_cancel_fire(h->cancel);
    Py_RETURN_NONE;
}

PyObject *handle_fileno(Handle *h, PyObject *Py_UNUSED(unused))
{
    if (!handle_ready(h))
        return NULL;
    int fd;
    int rc = h->reader ? shmq_reader_fd(h->reader, &fd) : shmq_writer_fd(h->writer, &fd);
    return rc == SHMQ_OK ? PyLong_FromLong(fd) : raise_last(rc);
}

PyObject *handle_stop_waiting(Handle *h, PyObject *Py_UNUSED(unused))
{
    if (!handle_ready(h))
        PyErr_Clear();
    else
        waiter_give_up(waiter_of(h));
    Py_RETURN_NONE;
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(((Handle *)self)->name);
}

static PyObject *get_config(PyObject *self, void *Py_UNUSED(closure))
{
    return config_new(&((Handle *)self)->config);
}

static PyObject *get_closed(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((Handle *)self)->closed);
}

PyGetSetDef handle_properties[] = {
    {"name", get_name, NULL, "The channel's name.", NULL},
    {"config", get_config, NULL, "The channel's settings, with the defaults worked out.", NULL},
    {"closed", get_closed, NULL, "Whether this handle is closed.", NULL},
    {0},
};
