/* A stream's subscriptions, by name. */
#include "subscription.h"

#include "functions.h"
#include "shapes.h"

#include <shmq/stream.h>

int to_position(PyObject *position, void *out)
{
    uint64_t *id = out;
    if (PyUnicode_Check(position)) {
        bool oldest = PyUnicode_CompareWithASCIIString(position, "oldest") == 0;
        *id = oldest ? SHMQ_STREAM_OLDEST : SHMQ_STREAM_NEXT;
        if (oldest || PyUnicode_CompareWithASCIIString(position, "next") == 0)
            return 1;
    } else if (!to_uint64(position, id)) {
        return 0;
    } else if (*id != SHMQ_STREAM_NEXT && *id != SHMQ_STREAM_OLDEST) {
        return 1;
    }
    raise_as(SHMQ_EINVAL, "a position is 'next', 'oldest' or an id from 1, not %R", position);
    return 0;
}

int to_stream_policy(PyObject *word, void *out)
{
    return word_read(&stream_slow_field, word, out);
}

static PyObject *subscribe(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name, *subscription;
    shmq_stream_subscribe_options options = SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "ss|$O&O&:subscribe", KEYWORDS("name", "subscription", "slow", "start"),
            &name, &subscription, to_stream_policy, &options.slow, to_position, &options.from))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_stream_subscribe(name, subscription, &options));
    return none_or_raise(rc);
}

static PyObject *unsubscribe(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name, *subscription;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "ss:unsubscribe",
                                     KEYWORDS("name", "subscription"), &name, &subscription))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_stream_unsubscribe(name, subscription));
    return none_or_raise(rc);
}

static PyObject *seek(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name, *subscription;
    uint64_t position;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "ssO&:seek",
                                     KEYWORDS("name", "subscription", "position"), &name,
                                     &subscription, to_position, &position))
        return NULL;
    int rc;
    WITHOUT_GIL(rc = shmq_stream_seek(name, subscription, position));
    return none_or_raise(rc);
}

PyMethodDef subscription_functions[] = {
    METHOD("stream_subscribe", subscribe, WITH_KEYWORDS,
           "(name, subscription, *, slow='block', start='next')",
           "Make a durable subscription. If it exists with the same policy, it stays where it is."),
    METHOD("stream_unsubscribe", unsubscribe, WITH_KEYWORDS, "(name, subscription)",
           "End a durable subscription that has no reader."),
    METHOD("stream_seek", seek, WITH_KEYWORDS, "(name, subscription, position)",
           "Move a durable subscription that has no reader, as if all before that were acked."),
    {0},
};
