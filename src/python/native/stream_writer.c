/* shmq.stream.Writer. */
#include "sending.h"
#include "shapes.h"
#include "types.h"

static int attempt_send(Handle *h, void *argument, int64_t timeout_ns)
{
    const shmq_item *item = argument;
    return shmq_stream_send_tagged(h->stream_writer, item->data, item->size, item->tag, timeout_ns);
}

static PyObject *writer_send(Handle *h, PyObject *args, PyObject *keywords)
{
    Py_buffer data;
    uint64_t tag = 0;
    int64_t timeout_ns = SHMQ_FOREVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "y*|O&$O&:send",
                                     KEYWORDS("data", "timeout", "tag"), &data, to_timeout,
                                     &timeout_ns, to_uint64, &tag))
        return NULL;
    shmq_item item = {.data = data.buf, .size = (size_t)data.len, .tag = tag};
    struct call call = {.attempt = attempt_send, .argument = &item, .bytes = item.size};
    bool ok = handle_wait(h, &call, timeout_ns);
    PyBuffer_Release(&data);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    METHOD("send", writer_send, WITH_KEYWORDS, "($self, data, timeout=None, *, tag=0)",
           "Append a copy of a contiguous bytes-like object, waiting for room."),
    WRITER_METHODS,
    {0},
};

static int open_writer(Handle *h, void *argument, int64_t timeout_ns)
{
    const struct opening *opening = argument;
    shmq_stream_writer_options options = SHMQ_STREAM_WRITER_OPTIONS_INIT;
    SET_OPTIONS(options, h, opening, timeout_ns);
    options.spin = opening->spin;
    return shmq_stream_writer_open(opening->name, &options, &h->stream_writer);
}

static const void *get_config(const Handle *h)
{
    return shmq_stream_writer_config(h->stream_writer);
}

static int get_descriptor(Handle *h, int *fd)
{
    return shmq_stream_writer_fd(h->stream_writer, fd);
}

static void close_writer(Handle *h, bool Py_UNUSED(finished))
{
    shmq_stream_writer_close(h->stream_writer);
}

static const struct handle_kind kind = {
    .noun = "writer",
    .writes = true,
    .streams = true,
    .has_waiter = true,
    .config_shape = &stream_config_shape,
    .open = open_writer,
    .config = get_config,
    .descriptor = get_descriptor,
    .close = close_writer,
};

static PyObject *writer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    shmq_stream_config defaults = SHMQ_STREAM_CONFIG_INIT;
    return handle_new_plain(type, &kind, &defaults, args, keywords);
}

PyTypeObject stream_writer_type = {
    HANDLE_TYPE("shmq.stream.Writer",
                "Writer(name, *, create=None, wait=0, spin='adapt')\n--\n\n"
                "Attach as a writer. If the stream is missing, make it with the Config `create`,\n"
                "or wait so many seconds for it."),
    .tp_new = writer_new,
    .tp_methods = methods,
};
