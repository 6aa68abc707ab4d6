/* Creating, ending, removing, listing and describing each kind of object, by its name. */
#include "functions.h"

#include "handle.h"
#include "shapes.h"

typedef int create_fn(const char *name, const void *config);

static PyObject *create_with(create_fn *how, const struct shape *shape, void *config,
                             PyObject *args, PyObject *keywords)
{
    const char *name;
    PyObject *settings = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|O:create", KEYWORDS("name", "config"),
                                     &name, &settings) ||
        (settings != Py_None && !record_read(shape, settings, config)))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = how(name, config));
    return none_or_raise(rc);
}

static PyObject *end_with(int (*how)(const char *, const char *), PyObject *args,
                          PyObject *keywords)
{
    const char *name;
    PyObject *error = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|O&", KEYWORDS("name", "error"), &name,
                                     to_reason, &error))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = how(name, reason_text(error)));
    Py_XDECREF(error);
    return none_or_raise(rc);
}

static PyObject *unlink_with(int (*how)(const char *), PyObject *args, PyObject *keywords)
{
    const char *name;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s:unlink", KEYWORDS("name"), &name))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = how(name));
    return none_or_raise(rc);
}

static PyObject *remove_with(int (*how)(const char *, unsigned), PyObject *args, PyObject *keywords)
{
    const char *name;
    int force = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|$p:remove", KEYWORDS("name", "force"),
                                     &name, &force))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = how(name, force ? SHMQ_REMOVE_FORCE : 0));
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

static PyObject *list_with(int (*how)(int (*)(void *, const char *), void *))
{
    PyObject *list = PyList_New(0);
    int rc = list ? how(append_name, list) : 1;
    if (rc < 0)
        raise_last(rc);
    if (rc != SHMQ_OK)
        Py_CLEAR(list);
    return list;
}

/* clang-format off */
#define FUNCTION(name) \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)

/* What every kind has. PREFIX is that of its names in the library. */
#define KIND(kind, PREFIX, config_init) \
    static int kind##_create_any(const char *name, const void *config) \
    { \
        return PREFIX##create(name, config); \
    } \
    FUNCTION(kind##_create) \
    { \
        PREFIX##config config = config_init; \
        return create_with(kind##_create_any, &kind##_config_shape, &config, args, keywords); \
    } \
    FUNCTION(kind##_remove) \
    { \
        return remove_with(PREFIX##remove, args, keywords); \
    } \
    static PyObject *kind##_list(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) \
    { \
        return list_with(PREFIX##list); \
    } \
    static PyObject *kind##_status(const char *name, unsigned flags) \
    { \
        PREFIX##status *status; \
        int rc; \
        WITHOUT_GIL(rc = PREFIX##stat(name, flags, &status)); \
        if (rc != SHMQ_OK) \
            return raise_last(rc); \
        PyObject *record = record_new(&kind##_status_shape, status); \
        PREFIX##status_free(status); \
        return record; \
    }

KIND(channel, shmq_, SHMQ_CONFIG_INIT)
KIND(stream, shmq_stream_, SHMQ_STREAM_CONFIG_INIT)
KIND(topic, shmq_topic_, SHMQ_TOPIC_CONFIG_INIT)
KIND(limiter, shmq_limiter_, SHMQ_LIMITER_CONFIG_INIT)

static PyObject *stat_with(PyObject *(*how)(const char *, unsigned), PyObject *args,
                           PyObject *keywords)
{
    const char *name;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s:stat", KEYWORDS("name"), &name))
        return NULL;
    return how(name, 0);
}

FUNCTION(channel_stat)
{
    const char *name;
    int messages = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|$p:stat", KEYWORDS("name", "messages"),
                                     &name, &messages))
        return NULL;
    return channel_status(name, messages ? SHMQ_STAT_MESSAGES : 0);
}

FUNCTION(channel_complete) { return end_with(shmq_complete, args, keywords); }
FUNCTION(channel_abort) { return end_with(shmq_abort, args, keywords); }
FUNCTION(channel_unlink) { return unlink_with(shmq_unlink, args, keywords); }
FUNCTION(stream_complete) { return end_with(shmq_stream_complete, args, keywords); }
FUNCTION(stream_abort) { return end_with(shmq_stream_abort, args, keywords); }
FUNCTION(stream_unlink) { return unlink_with(shmq_stream_unlink, args, keywords); }
FUNCTION(stream_stat) { return stat_with(stream_status, args, keywords); }
FUNCTION(topic_stat) { return stat_with(topic_status, args, keywords); }
FUNCTION(limiter_unlink) { return unlink_with(shmq_limiter_unlink, args, keywords); }
FUNCTION(limiter_stat) { return stat_with(limiter_status, args, keywords); }

#define CREATE(name, function) METHOD(name, function, WITH_KEYWORDS, "(name, config=None)", \
    "Create it. It outlives its processes. It does not outlive a reboot.")
#define COMPLETE(name, function) METHOD(name, function, WITH_KEYWORDS, "(name, error=None)", \
    "Admit no more messages. Readers get the rest, and then the end or this error.")
#define ABORT(name, function) METHOD(name, function, WITH_KEYWORDS, "(name, error=None)", \
    "Make every send and receive raise FailedError now. What is left stays.")
#define UNLINK(name, function) METHOD(name, function, WITH_KEYWORDS, "(name)", \
    "Remove the name, whatever it holds. Attached processes go on among themselves.")
#define REMOVE(name, function) METHOD(name, function, WITH_KEYWORDS, "(name, *, force=False)", \
    "End it and remove its name. Unless forced, it refuses while processes or messages remain.")
#define LIST(name, function) METHOD(name, function, METH_NOARGS, "()", \
    "The names of all of its kind, in order.")
#define STAT(name, function) METHOD(name, function, WITH_KEYWORDS, "(name)", \
    "Describe it. That changes nothing and takes no lock.")

PyMethodDef lifecycle_functions[] = {
    CREATE("create", channel_create),
    COMPLETE("complete", channel_complete),
    ABORT("abort", channel_abort),
    UNLINK("unlink", channel_unlink),
    REMOVE("remove", channel_remove),
    LIST("channels", channel_list),
    METHOD("stat", channel_stat, WITH_KEYWORDS, "(name, *, messages=False)",
           "Describe a channel, and each message if asked. It changes nothing and takes no lock."),

    CREATE("stream_create", stream_create),
    COMPLETE("stream_complete", stream_complete),
    ABORT("stream_abort", stream_abort),
    UNLINK("stream_unlink", stream_unlink),
    REMOVE("stream_remove", stream_remove),
    LIST("streams", stream_list),
    STAT("stream_stat", stream_stat),

    CREATE("topic_create", topic_create),
    REMOVE("topic_remove", topic_remove),
    LIST("topics", topic_list),
    STAT("topic_stat", topic_stat),

    CREATE("limiter_create", limiter_create),
    UNLINK("limiter_unlink", limiter_unlink),
    REMOVE("limiter_remove", limiter_remove),
    LIST("limiters", limiter_list),
    STAT("limiter_stat", limiter_stat),
    {0},
};
/* clang-format on */
