/* Creating, ending, awaiting, removing and listing channels. */
#include "functions.h"

#include "config.h"
#include "handle.h"

#include <errno.h>
#include <time.h>

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name;
    PyObject *settings = Py_None;
    shmq_config config = SHMQ_CONFIG_INIT;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|O:create", KEYWORDS("name", "config"),
                                     &name, &settings) ||
        (settings != Py_None && !to_config(settings, &config)))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_create(name, &config));
    return none_or_raise(rc);
}

static PyObject *end(int (*how)(const char *, const char *), const char *format, PyObject *args,
                     PyObject *keywords)
{
    const char *name;
    PyObject *error = Py_None, *bytes = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, format, KEYWORDS("name", "error"), &name,
                                     &error) ||
        (error != Py_None && !(bytes = text_encode(error))))
        return NULL;
    const char *text = bytes ? PyBytes_AS_STRING(bytes) : NULL;
    int rc;
    WITHOUT_GIL(rc = how(name, text));
    Py_XDECREF(bytes);
    return none_or_raise(rc);
}

static PyObject *complete(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    return end(shmq_complete, "s|O:complete", args, keywords);
}

static PyObject *abort_channel(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    return end(shmq_abort, "s|O:abort", args, keywords);
}

/*
 * shmq_wait() cannot be made in slices: each would look the name up again, and might find it gone
 * or another channel's. So a thread makes the one call while the caller attends to signals.
 */
struct vigil {
    const char *name;
    int64_t timeout_ns;
    shmq_cancel *cancel;
    int rc;
    int error_number;
    char sentence[1024]; /* shmq_last_error() ends with its thread */
};

static void *keep_vigil(void *argument)
{
    struct vigil *v = argument;
    v->rc = shmq_wait(v->name, v->cancel, v->timeout_ns);
    v->error_number = errno;
    snprintf(v->sentence, sizeof v->sentence, "%s", shmq_last_error());
    return NULL;
}

static bool joined_within_a_slice(pthread_t thread)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    int64_t ns = until.tv_nsec + SLICE_NS;
    until.tv_sec += ns / SHMQ_MS(1000);
    until.tv_nsec = ns % SHMQ_MS(1000);
    int failure;
    WITHOUT_GIL(failure = pthread_timedjoin_np(thread, NULL, &until));
    return !failure;
}

static PyObject *attend(struct vigil *v)
{
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, keep_vigil, v)) != 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    while (!joined_within_a_slice(thread))
        if (PyErr_CheckSignals() < 0) {
            shmq_cancel_fire(v->cancel);
            WITHOUT_GIL(pthread_join(thread, NULL));
            return NULL;
        }
    errno = v->error_number;
    return v->rc == SHMQ_OK ? Py_NewRef(Py_None) : raise_as(v->rc, "%s", v->sentence);
}

static PyObject *wait_for_end(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|O&:wait", KEYWORDS("name", "timeout"),
                                     &name, to_timeout, &timeout_ns))
        return NULL;
    /* Not on the stack: at exit a daemon thread is ended, and the vigil's outlives it. */
    struct vigil *v = malloc(sizeof *v);
    if (!v)
        return PyErr_NoMemory();
    *v = (struct vigil){.name = name, .timeout_ns = timeout_ns};
    int rc = shmq_cancel_create(NULL, 0, &v->cancel);
    PyObject *result = rc == SHMQ_OK ? attend(v) : raise_last(rc);
    shmq_cancel_destroy(v->cancel);
    free(v);
    return result;
}

static PyObject *unlink_channel(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s:unlink", KEYWORDS("name"), &name))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_unlink(name));
    return none_or_raise(rc);
}

static PyObject *remove_channel(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name;
    int force = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|$p:remove", KEYWORDS("name", "force"),
                                     &name, &force))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_remove(name, force ? SHMQ_REMOVE_FORCE : 0));
    return none_or_raise(rc);
}

/* Returns 1, which is no code of the library's, when it raises. */
static int append_name(void *list, const char *name)
{
    PyObject *text = PyUnicode_FromString(name);
    bool ok = text && PyList_Append(list, text) == 0;
    Py_XDECREF(text);
    return !ok;
}

static PyObject *channels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *list = PyList_New(0);
    int rc = list ? shmq_list(append_name, list) : 1;
    if (rc < 0)
        raise_last(rc);
    if (rc != SHMQ_OK)
        Py_CLEAR(list);
    return list;
}

PyMethodDef lifecycle_functions[] = {
    METHOD("create", create, WITH_KEYWORDS, "(name, config=None)",
           "Create a channel. It outlives its processes. It does not outlive a reboot."),
    METHOD("complete", complete, WITH_KEYWORDS, "(name, error=None)",
           "Admit no more messages. Readers get the rest, and then the end or this error."),
    METHOD("abort", abort_channel, WITH_KEYWORDS, "(name, error=None)",
           "Make every send and receive raise FailedError now. What is left stays for drain()."),
    METHOD("wait", wait_for_end, WITH_KEYWORDS, "(name, timeout=None)",
           "Wait until the channel is completed and nothing is queued or leased."),
    METHOD("unlink", unlink_channel, WITH_KEYWORDS, "(name)",
           "Remove the name, whatever it holds. Attached processes go on among themselves."),
    METHOD("remove", remove_channel, WITH_KEYWORDS, "(name, *, force=False)",
           "Abort and unlink. Unless forced, it refuses while processes or messages remain."),
    METHOD("channels", channels, METH_NOARGS, "()", "The names of all channels, in order."),
    {0},
};
