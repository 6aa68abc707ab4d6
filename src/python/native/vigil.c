/* wait(): for a channel's end. */
#include "functions.h"

#include "handle.h"

#include <errno.h>
#include <time.h>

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

PyMethodDef vigil_functions[] = {
    METHOD("wait", wait_for_end, WITH_KEYWORDS, "(name, timeout=None)",
           "Wait until the channel is completed and nothing is queued or leased."),
    {0},
};
