/* A topic's handle, with one method for each of the library's calls. shmq/topic.py wraps it. */
#include "handle_type.h"
#include "shapes.h"
#include "types.h"

struct event {
    Py_buffer data;
    uint64_t tag;
    int is_rest;
    shmq_publish_report report;
};

static int attempt_publish(Handle *h, void *argument, int64_t timeout_ns)
{
    struct event *e = argument;
    size_t size = (size_t)e->data.len;
    return e->is_rest
               ? shmq_publish_rest(h->topic, e->data.buf, size, &e->report, timeout_ns)
               : shmq_publish_tagged(h->topic, e->data.buf, size, e->tag, &e->report, timeout_ns);
}

static PyObject *topic_publish(Handle *h, PyObject *args)
{
    struct event e = {.report = SHMQ_PUBLISH_REPORT_INIT};
    int64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "y*O&pO&:publish", &e.data, to_uint64, &e.tag, &e.is_rest,
                          to_duration, &timeout_ns))
        return NULL;
    PyObject *type, *error, *traceback;
    Py_XDECREF(handle_do(h, attempt_publish, &e, timeout_ns));
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    PyBuffer_Release(&e.data);
    return Py_BuildValue("(IIII)N", e.report.delivered, e.report.dropped, e.report.disconnected,
                         e.report.pending, error ? error : Py_NewRef(Py_None));
}

struct subscription {
    const char *channel;
    shmq_subscribe_options options;
};

static int attempt_subscribe(Handle *h, void *argument, int64_t Py_UNUSED(timeout_ns))
{
    const struct subscription *s = argument;
    return shmq_subscribe(h->topic, s->channel, &s->options);
}

static PyObject *topic_subscribe(Handle *h, PyObject *args)
{
    struct subscription s = {.options = SHMQ_SUBSCRIBE_OPTIONS_INIT};
    shmq_config config = SHMQ_CONFIG_INIT;
    PyObject *slow, *lifetime, *create;
    if (!PyArg_ParseTuple(args, "sOOO:subscribe", &s.channel, &slow, &lifetime, &create) ||
        !word_read(&topic_slow_field, slow, &s.options.slow) ||
        !word_read(&lifetime_field, lifetime, &s.options.lifetime) ||
        (create != Py_None && !record_read(&channel_config_shape, create, &config)))
        return NULL;
    s.options.create = create != Py_None ? &config : NULL;
    return handle_do(h, attempt_subscribe, &s, 0);
}

static int attempt_unsubscribe(Handle *h, void *channel, int64_t Py_UNUSED(timeout_ns))
{
    return shmq_unsubscribe(h->topic, channel);
}

static PyObject *topic_unsubscribe(Handle *h, PyObject *args)
{
    char *channel;
    if (!PyArg_ParseTuple(args, "s:unsubscribe", &channel))
        return NULL;
    return handle_do(h, attempt_unsubscribe, channel, 0);
}

static int attempt_complete(Handle *h, void *error, int64_t Py_UNUSED(timeout_ns))
{
    return shmq_topic_complete(h->topic, error);
}

static PyObject *topic_complete(Handle *h, PyObject *text)
{
    return handle_do_with_text(h, attempt_complete, text);
}

static PyMethodDef methods[] = {
    METHOD("publish", topic_publish, METH_VARARGS, "($self, data, tag, is_rest, timeout, /)",
           "Return the counts of its report, and an exception or None. No signal ends its wait."),
    METHOD("subscribe", topic_subscribe, METH_VARARGS,
           "($self, channel, slow, lifetime, create, /)", ""),
    METHOD("unsubscribe", topic_unsubscribe, METH_VARARGS, "($self, channel, /)", ""),
    METHOD("complete", topic_complete, METH_O, "($self, error, /)", ""),
    {0},
};

static int open_topic(Handle *h, void *opening, int64_t timeout_ns)
{
    shmq_topic_options options = SHMQ_TOPIC_OPTIONS_INIT;
    SET_OPTIONS(options, h, opening, timeout_ns);
    return shmq_topic_open(((struct opening *)opening)->name, &options, &h->topic);
}

static void close_topic(Handle *h, bool Py_UNUSED(finished))
{
    shmq_topic_close(h->topic);
}

static const struct handle_kind kind = {
    .noun = "handle",
    .config_shape = &topic_config_shape,
    .open = open_topic,
    .close = close_topic,
};

static PyObject *topic_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    shmq_topic_config defaults = SHMQ_TOPIC_CONFIG_INIT;
    return handle_new_plain(type, &kind, &defaults, args, keywords);
}

PyTypeObject topic_type = {
    HANDLE_TYPE("shmq._native.Topic", "Topic(name, *, create=None, wait=0)\n--\n\n"),
    .tp_new = topic_new,
    .tp_methods = methods,
};
