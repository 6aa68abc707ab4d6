/* A received message, of a channel or of a stream, and the ways to settle it. */
#include "message.h"

#include <structmember.h>

PyObject *message_new(Handle *h, const shmq_msg *msg)
{
    PyTypeObject *type = h->kind->streams ? &stream_message_type : &message_type;
    Message *m = (Message *)type->tp_alloc(type, 0);
    if (m) {
        m->handle = (Handle *)Py_NewRef(h);
        m->msg = *msg;
    }
    return (PyObject *)m;
}

/* One that is dropped unsettled stays leased: to release it would loop, and to ack it would lie. */
static void message_dealloc(PyObject *self)
{
    Message *m = (Message *)self;
    if (m->link.tqe_prev)
        TAILQ_REMOVE(m->unacked, m, link);
    loan_clear(&m->loan);
    Py_XDECREF(m->copy);
    Py_DECREF(m->handle);
    Py_TYPE(self)->tp_free(self);
}

bool message_is_held(const Message *m)
{
    if (!m->settled)
        return handle_open(m->handle);
    raise_as(SHMQ_ESTALE, "message %llu of \"%U\" was already settled",
             (unsigned long long)m->msg.id, m->handle->name);
    return false;
}

/* Another thread may settle it while this one waits for the reader. */
static bool is_ready(const Message *m)
{
    return message_is_held(m) && handle_ready(m->handle) && message_is_held(m);
}

/* ---- Settling ------------------------------------------------------------------------------- */

/* Even a lost lease is let go of by the call that reports it. */
void message_note_result(Message *m, int rc)
{
    if (rc != SHMQ_OK && rc != SHMQ_ESTALE)
        return;
    m->settled = true;
    loan_recall(&m->loan);
    loan_clear(&m->loan);
}

static PyObject *after_settling(Message *m, int rc)
{
    m->settled |= rc == SHMQ_ESTALE; /* before making the exception lets other threads run */
    PyObject *result = none_or_raise(rc);
    message_note_result(m, rc);
    return result;
}

PyObject *message_ack(Message *m, PyObject *Py_UNUSED(unused))
{
    if (!is_ready(m))
        return NULL;
    return after_settling(m, shmq_ack(m->handle->reader, &m->msg));
}

/* Freeing a view can run Python code, so all are marked before any view is recalled. */
void messages_let_go(struct message_list *unacked, uint64_t last_id)
{
    Message *m;
    TAILQ_FOREACH (m, unacked, link) {
        if (m->msg.id > last_id)
            break;
        m->settled = true;
    }
    while ((m = TAILQ_FIRST(unacked)) && m->settled) {
        TAILQ_REMOVE(unacked, m, link);
        m->link.tqe_prev = NULL;
        Py_INCREF(m);
        loan_recall(&m->loan);
        loan_clear(&m->loan);
        Py_DECREF(m);
    }
}

static PyObject *stream_message_ack(Message *m, PyObject *Py_UNUSED(unused))
{
    if (!is_ready(m))
        return NULL;
    int rc = shmq_stream_ack(m->handle->stream_reader, &m->msg);
    if (rc == SHMQ_OK)
        messages_let_go(m->unacked, m->msg.id);
    return none_or_raise(rc);
}

enum verb {
    NACK,
    DEAD_LETTER,
    RELEASE,
    RENEW,
    ANNOTATE,
};

struct request {
    enum verb verb;
    const shmq_msg *msg;
    const char *text;
};

static int attempt_request(Handle *h, void *argument, int64_t delay_ns)
{
    const struct request *request = argument;
    switch (request->verb) {
    case NACK:
        return shmq_nack(h->reader, request->msg, delay_ns, request->text);
    case DEAD_LETTER:
        return shmq_dead_letter(h->reader, request->msg, request->text);
    case RELEASE:
        return shmq_release(h->reader, request->msg);
    case RENEW:
        return shmq_renew(h->reader, request->msg);
    default:
        return shmq_annotate(h->reader, request->msg, request->text);
    }
}

/* These take a lock, and so go without the GIL. text may be NULL. */
static PyObject *ask(Message *m, enum verb verb, PyObject *text, int64_t delay_ns)
{
    PyObject *bytes = text ? text_encode(text) : NULL;
    if (text && !bytes)
        return NULL;
    struct request request = {verb, &m->msg, bytes ? PyBytes_AS_STRING(bytes) : NULL};
    int rc;
    bool called = is_ready(m) && handle_call(m->handle, attempt_request, &request, delay_ns, &rc);
    Py_XDECREF(bytes);
    if (!called)
        return NULL;
    return verb == RENEW || verb == ANNOTATE ? none_or_raise(rc) : after_settling(m, rc);
}

static PyObject *message_nack(Message *m, PyObject *args, PyObject *keywords)
{
    PyObject *reason = NULL;
    int64_t delay_ns = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|U$O&:nack", KEYWORDS("reason", "delay"),
                                     &reason, to_duration, &delay_ns))
        return NULL;
    return ask(m, NACK, reason, delay_ns);
}

static PyObject *message_dead_letter(Message *m, PyObject *args, PyObject *keywords)
{
    PyObject *reason = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|U:dead_letter", KEYWORDS("reason"), &reason))
        return NULL;
    return ask(m, DEAD_LETTER, reason, 0);
}

static PyObject *message_release(Message *m, PyObject *Py_UNUSED(unused))
{
    return ask(m, RELEASE, NULL, 0);
}

static PyObject *message_renew(Message *m, PyObject *Py_UNUSED(unused))
{
    return ask(m, RENEW, NULL, 0);
}

static PyObject *message_annotate(Message *m, PyObject *note)
{
    return ask(m, ANNOTATE, note, 0);
}

static PyObject *message_enter(Message *m, PyObject *Py_UNUSED(unused))
{
    return message_is_held(m) ? Py_NewRef(m) : NULL;
}

/* The block's own exception matters more than a failure here, after which it is still unacked. */
static void hand_back(Message *m, PyObject *type, PyObject *error)
{
    PyObject *reason = NULL;
    bool blamed = PyErr_GivenExceptionMatches(type, PyExc_Exception);
    if (blamed && !(reason = PyUnicode_FromFormat("%s: %S", Py_TYPE(error)->tp_name, error)))
        PyErr_Clear();
    Py_XDECREF(ask(m, blamed ? NACK : RELEASE, reason, 0));
    Py_XDECREF(reason);
    PyErr_Clear();
}

static PyObject *message_exit(Message *m, PyObject *const *args, Py_ssize_t count)
{
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "__exit__ expected 3 arguments, got %zd", count);
    PyObject *type = args[0], *error = args[1];
    bool streams = m->handle->kind->streams;
    if (!m->settled && type == Py_None)
        return streams ? stream_message_ack(m, NULL) : message_ack(m, NULL);
    if (!m->settled && !streams)
        hand_back(m, type, error);
    Py_RETURN_NONE;
}

/* ---- Looking -------------------------------------------------------------------------------- */

static PyObject *get_data(PyObject *self, void *Py_UNUSED(closure))
{
    Message *m = (Message *)self;
    if (!message_is_held(m))
        return NULL;
    if (m->copy)
        return PyMemoryView_FromObject(m->copy);
    if (!m->loan.payload)
        m->loan.payload = payload_new(
            m->handle, &(shmq_buffer){.data = (void *)m->msg.data, .size = m->msg.size});
    return m->loan.payload ? loan_view(&m->loan) : NULL;
}

static PyObject *message_bytes(Message *m, PyObject *Py_UNUSED(unused))
{
    if (!message_is_held(m))
        return NULL;
    return m->copy ? Py_NewRef(m->copy)
                   : PyBytes_FromStringAndSize(m->msg.data, (Py_ssize_t)m->msg.size);
}

static PyObject *get_attempt(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLong(shmq_attempt(&((Message *)self)->msg));
}

static PyObject *get_sent_at(PyObject *self, void *Py_UNUSED(closure))
{
    return PyFloat_FromDouble(seconds_of(((Message *)self)->msg.sent_ns));
}

static PyObject *message_repr(PyObject *self)
{
    const Message *m = (Message *)self;
    return PyUnicode_FromFormat("<%s %llu of %R, %zu bytes%s>", Py_TYPE(self)->tp_name,
                                (unsigned long long)m->msg.id, m->handle->name, m->msg.size,
                                m->settled ? ", settled" : "");
}

#define COMMON_METHODS                                                                             \
    METHOD("__bytes__", message_bytes, METH_NOARGS, "($self)", "A copy of the payload."),          \
        METHOD("__enter__", message_enter, METH_NOARGS, "($self)", "Return the message.")

static PyMethodDef methods[] = {
    METHOD("ack", message_ack, METH_NOARGS, "($self)", "The message is done with."),
    METHOD(
        "nack", message_nack, WITH_KEYWORDS, "($self, reason='', *, delay=0)",
        "It failed: deliver it again after delay seconds or, at max_deliveries, dead-letter it."),
    METHOD("dead_letter", message_dead_letter, WITH_KEYWORDS, "($self, reason='')",
           "It can never succeed: make it a dead letter now."),
    METHOD("release", message_release, METH_NOARGS, "($self)", "Hand it back unblamed."),
    METHOD("renew", message_renew, METH_NOARGS, "($self)", "Start the lease's time again."),
    METHOD("annotate", message_annotate, METH_O, "($self, note, /)",
           "Say, for stat() to show, what is being done with it."),
    COMMON_METHODS,
    METHOD("__exit__", message_exit, METH_FASTCALL, "($self, *exception)",
           "Unless it is settled: ack it, nack it after an Exception, or else release it."),
    {0},
};

static PyMethodDef stream_methods[] = {
    METHOD("ack", stream_message_ack, METH_NOARGS, "($self)",
           "This message and all before it are done with."),
    COMMON_METHODS,
    METHOD("__exit__", message_exit, METH_FASTCALL, "($self, *exception)",
           "Ack it, unless it is acked or the block raised."),
    {0},
};

/* A channel's messages have all but the first. */
static PyMemberDef members[] = {
    {"missed", T_ULONGLONG, offsetof(Message, missed), READONLY,
     "How many messages the reader missed just before this one."},
    {"id", T_ULONGLONG, offsetof(Message, msg.id), READONLY, "Counts up from 1, as admitted."},
    {"tag", T_ULONGLONG, offsetof(Message, msg.tag), READONLY, "The writer's own number."},
    {"size", T_PYSSIZET, offsetof(Message, msg.size), READONLY, "Of the payload, in bytes."},
    {"deliveries", T_UINT, offsetof(Message, msg.deliveries), READONLY, "1 the first time."},
    {"settled", T_BOOL, offsetof(Message, settled), READONLY, "Whether it has been settled."},
    {0},
};

/* A stream's messages have all but the first. */
static PyGetSetDef properties[] = {
    {"attempt", get_attempt, NULL, "The deliveries that count towards max_deliveries.", NULL},
    {"data", get_data, NULL, "A read-only view of the payload, until it is settled.", NULL},
    {"sent_at", get_sent_at, NULL, "As time.monotonic(), to a few milliseconds.", NULL},
    {0},
};

PyTypeObject message_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq.Message",
    .tp_doc = "A received message. It is this reader's until it is settled or the reader closes.",
    .tp_basicsize = sizeof(Message),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = message_dealloc,
    .tp_repr = message_repr,
    .tp_methods = methods,
    .tp_members = members + 1,
    .tp_getset = properties,
};

PyTypeObject stream_message_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq.stream.Message",
    .tp_doc = "A stream's message. It can be read until it, or a later one, is acked.",
    .tp_basicsize = sizeof(Message),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = message_dealloc,
    .tp_repr = message_repr,
    .tp_methods = stream_methods,
    .tp_members = members,
    .tp_getset = properties + 1,
};
