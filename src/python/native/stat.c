/* stat(): a shmq_status as Python records. */
#include "functions.h"

#include "config.h"

/* None for a value that has no word, as a damaged segment may give. */
#define WORD(words, value) ((size_t)(value) < Py_ARRAY_LENGTH(words) ? (words)[value] : NULL)

static const char *const states[] = {
    [SHMQ_STATE_OPEN] = "open",
    [SHMQ_STATE_DRAINING] = "draining",
    [SHMQ_STATE_DONE] = "done",
    [SHMQ_STATE_FAILED] = "failed",
};

static const char *const roles[] = {
    [SHMQ_ROLE_WRITER] = "writer",
    [SHMQ_ROLE_READER] = "reader",
};

static const char *const waits[] = {
    [SHMQ_WAITING_MESSAGE] = "message",   [SHMQ_WAITING_END] = "end",
    [SHMQ_WAITING_CAPACITY] = "capacity", [SHMQ_WAITING_MEMORY] = "memory",
    [SHMQ_WAITING_SLOT] = "slot",         [SHMQ_WAITING_READER] = "reader",
    [SHMQ_WAITING_ACKS] = "acks",         [SHMQ_WAITING_LOCK] = "lock",
};

static const char *const message_states[] = {
    [SHMQ_MESSAGE_RESERVED] = "reserved",
    [SHMQ_MESSAGE_QUEUED] = "queued",
    [SHMQ_MESSAGE_LEASED] = "leased",
    [SHMQ_MESSAGE_DEAD] = "dead",
};

static PyObject *tuple_of(PyObject *(*make)(const void *), const void *array, size_t count,
                          size_t size)
{
    PyObject *tuple = PyErr_Occurred() ? NULL : PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = make((const char *)array + i * size);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

#define TUPLE_OF(make, array, count) tuple_of(make, array, count, sizeof *(array))

/* clang-format off */
static PyObject *participant_new(const void *participant)
{
    const shmq_participant *p = participant;
    return record_new("Participant", "{si sN sz sN sN sz sK sd sd}",
        "pid", p->pid,
        "command", text_decode(p->command),
        "role", WORD(roles, p->role),
        "alive", PyBool_FromLong(p->alive),
        "holds_lock", PyBool_FromLong(p->holds_lock),
        "waiting", WORD(waits, p->waiting),
        "holding", p->holding,
        "oldest_held", seconds_of(p->oldest_held_ns),
        "age", seconds_of(p->age_ns));
}

static PyObject *message_info_new(const void *message)
{
    const shmq_message_info *m = message;
    return record_new("MessageInfo", "{sK sK sK sz sI si si sN sN sd sd sd sN sy#}",
        "id", m->id,
        "tag", m->tag,
        "size", m->size,
        "state", WORD(message_states, m->state),
        "deliveries", m->deliveries,
        "owner", m->owner_pid,
        "sender", m->sender_pid,
        "sender_crashed", PyBool_FromLong(m->sender_crashed),
        "holder_crashed", PyBool_FromLong(m->holder_crashed),
        "age", seconds_of(m->age_ns),
        "held", seconds_of(m->held_ns),
        "delay", seconds_of(m->delay_ns),
        "reason", text_decode(m->note),
        "preview", m->preview, (Py_ssize_t)m->preview_size);
}

static PyObject *status_new(const shmq_status *s)
{
    PyObject *config = config_new(s->config);
    return record_new("Status",
        "{sN sz sN sN sN sK sI sI sK sK sK sK sK sK sK sK sK sK sK sd sd"
        " sK sK sK sK sK sK sK sK sN sN sN}",
        "config", config,
        "state", WORD(states, s->state),
        "error", text_decode(s->error),
        "aborted", PyBool_FromLong(s->aborted),
        "needs_repair", PyBool_FromLong(s->needs_repair),
        "identity", s->identity,
        "format_version", s->format_version,
        "owner_uid", s->owner_uid,
        "segment_bytes", s->segment_bytes,
        "slots", s->slots,
        "memory_used", s->memory_used,
        "memory_dead", s->memory_dead,
        "reserved", s->reserved,
        "queued", s->queued,
        "leased", s->leased,
        "dead", s->dead,
        "delayed", s->delayed,
        "orphaned", s->orphaned,
        "damaged", s->damaged,
        "oldest_queued", seconds_of(s->oldest_queued_ns),
        "oldest_lease", seconds_of(s->oldest_lease_ns),
        "sent", s->sent,
        "acked", s->acked,
        "dropped", s->dropped,
        "drained", s->drained,
        "redelivered", s->redelivered,
        "expired", s->expired,
        "crashes", s->crashes,
        "writers_finished", s->writers_finished,
        "participants", TUPLE_OF(participant_new, s->participants, s->participant_count),
        "recent_crashes", TUPLE_OF(participant_new, s->recent_crashes, s->crash_count),
        "messages", TUPLE_OF(message_info_new, s->messages, s->message_count));
}
/* clang-format on */

static PyObject *stat_channel(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *name;
    int messages = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|$p:stat", KEYWORDS("name", "messages"),
                                     &name, &messages))
        return NULL;
    shmq_status *status;
    int rc;
    WITHOUT_GIL(rc = shmq_stat(name, messages ? SHMQ_STAT_MESSAGES : 0, &status));
    if (rc != SHMQ_OK)
        return raise_last(rc);
    PyObject *record = status_new(status);
    shmq_status_free(status);
    return record;
}

PyMethodDef stat_functions[] = {
    METHOD("stat", stat_channel, WITH_KEYWORDS, "(name, *, messages=False)",
           "Describe a channel, and each message if asked. It changes nothing and takes no lock."),
    {0},
};
