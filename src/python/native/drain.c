/* Recovery by hand: draining, and forgetting. */
#include "functions.h"

#include "shapes.h"

enum {
    SAVE_RAISED = 1 /* no code of the library's */
};

struct saver {
    PyObject *function;
    PyThreadState *thread; /* while the drain runs without the GIL */
};

static PyObject *saved_message_new(const shmq_msg *msg, const char *note)
{
    /* clang-format off */
    PyObject *fields = Py_BuildValue("{sK sK sI sN sy#}",
        "id", msg->id,
        "tag", msg->tag,
        "deliveries", msg->deliveries,
        "reason", text_decode(note ? note : ""),
        "data", msg->size ? msg->data : "", (Py_ssize_t)msg->size);
    /* clang-format on */
    return record_of("shmq", "SavedMessage", fields);
}

static int save(void *context, const shmq_msg *msg, const char *note)
{
    struct saver *saver = context;
    if (!msg)
        return SHMQ_OK; /* the function has made each one safe before returning */
    PyEval_RestoreThread(saver->thread);
    PyObject *copy = saved_message_new(msg, note);
    PyObject *result = copy ? PyObject_CallOneArg(saver->function, copy) : NULL;
    int rc = result ? SHMQ_OK : SAVE_RAISED;
    Py_XDECREF(result);
    Py_XDECREF(copy);
    saver->thread = PyEval_SaveThread();
    return rc;
}

static PyObject *drain(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name;
    int discard = 0, from_crashed = 0, all = 0, purge_dead = 0, requeue_dead = 0, requeue = 0,
        dry_run = 0;
    uint32_t pid = 0;
    struct saver saver = {.function = Py_None};
    shmq_drain_options options = SHMQ_DRAIN_OPTIONS_INIT;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "s|$ppppppO&O&O&pO:drain",
            KEYWORDS("name", "discard", "from_crashed", "all", "purge_dead", "requeue_dead",
                     "requeue", "id", "pid", "older_than", "dry_run", "save"),
            &name, &discard, &from_crashed, &all, &purge_dead, &requeue_dead, &requeue, to_uint64,
            &options.id, to_uint32, &pid, to_timeout, &options.older_than_ns, &dry_run,
            &saver.function))
        return NULL;
    options.flags = discard * SHMQ_DRAIN_DISCARD | from_crashed * SHMQ_DRAIN_FROM_CRASHED |
                    all * SHMQ_DRAIN_ALL | purge_dead * SHMQ_DRAIN_PURGE_DEAD |
                    requeue_dead * SHMQ_DRAIN_REQUEUE_DEAD | requeue * SHMQ_DRAIN_REQUEUE |
                    dry_run * SHMQ_DRAIN_DRY_RUN;
    options.pid = pid;
    options.save = saver.function != Py_None ? save : NULL;
    options.context = &saver;

    shmq_drain_report report = SHMQ_DRAIN_REPORT_INIT;
    saver.thread = PyEval_SaveThread();
    int rc = shmq_drain(name, &options, &report);
    PyEval_RestoreThread(saver.thread);
    if (PyErr_Occurred())
        return NULL;
    return rc == SHMQ_OK ? record_new(&drain_report_shape, &report) : raise_last(rc);
}

static PyObject *forget_producer(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name, *producer;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "ss:forget_producer",
                                     KEYWORDS("name", "producer"), &name, &producer))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_forget_producer(name, producer));
    return none_or_raise(rc);
}

static PyObject *forget_forwards(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name;
    uint64_t source = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|O&:forget_forwards",
                                     KEYWORDS("name", "source"), &name, to_uint64, &source))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_forget_forwards(name, source));
    return none_or_raise(rc);
}

PyMethodDef drain_functions[] = {
    METHOD("forget_producer", forget_producer, WITH_KEYWORDS, "(name, producer)",
           "Forget a producer name that has no live writer."),
    METHOD("forget_forwards", forget_forwards, WITH_KEYWORDS, "(name, source=0)",
           "Forget the inputs forwarded from the channel with this identity, or with 0 from all."),
    METHOD("drain", drain, WITH_KEYWORDS,
           "(name, *, discard=False, from_crashed=False, all=False, purge_dead=False, "
           "requeue_dead=False, requeue=False, id=0, pid=0, older_than=None, dry_run=False, "
           "save=None)",
           "Recover what crashed processes held, and do what the options of shmq-drain add.\n\n"
           "save is called with each SavedMessage before any is freed. If it raises, none is."),
    {0},
};
