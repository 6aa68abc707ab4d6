/* shmq.Config, to and from shmq_config. */
#include "config.h"

static const char *const full_modes[] = {
    [SHMQ_FULL_WAIT] = "wait",
    [SHMQ_FULL_DROP_WRITE] = "drop-write",
    [SHMQ_FULL_DROP_NEWEST] = "drop-newest",
    [SHMQ_FULL_DROP_OLDEST] = "drop-oldest",
};

static int to_full_mode(PyObject *word, void *out)
{
    for (size_t mode = 0; PyUnicode_Check(word) && mode < Py_ARRAY_LENGTH(full_modes); mode++)
        if (PyUnicode_CompareWithASCIIString(word, full_modes[mode]) == 0) {
            *(shmq_full_mode *)out = (shmq_full_mode)mode;
            return 1;
        }
    raise_as(SHMQ_EINVAL, "full is 'wait', 'drop-write', 'drop-newest' or 'drop-oldest', not %R",
             word);
    return 0;
}

static int to_bool(PyObject *value, void *out)
{
    int truth = PyObject_IsTrue(value);
    *(bool *)out = truth > 0;
    return truth >= 0;
}

/* None leaves the library's default. */
static bool get(PyObject *object, const char *name, int (*convert)(PyObject *, void *), void *out)
{
    PyObject *value = PyObject_GetAttrString(object, name);
    bool ok = value && (value == Py_None || convert(value, out));
    Py_XDECREF(value);
    return ok;
}

static bool is_config(PyObject *object)
{
    PyObject *type = package_attribute("shmq._records", "Config");
    int is = type ? PyObject_IsInstance(object, type) : -1;
    Py_XDECREF(type);
    if (is == 0)
        PyErr_Format(PyExc_TypeError, "expected shmq.Config, not %s", Py_TYPE(object)->tp_name);
    return is > 0;
}

int to_config(PyObject *object, void *config)
{
    shmq_config c = SHMQ_CONFIG_INIT;
    bool single_writer = false, single_reader = false, containers = false;
    bool ok = is_config(object) && get(object, "capacity", to_uint64, &c.capacity) &&
              get(object, "max_size", to_uint64, &c.max_size) &&
              get(object, "memory", to_uint64, &c.memory) &&
              get(object, "lease", to_duration, &c.lease_ns) &&
              get(object, "full", to_full_mode, &c.full_mode) &&
              get(object, "max_deliveries", to_uint32, &c.max_deliveries) &&
              get(object, "mode", to_uint32, &c.mode) &&
              get(object, "group", to_uint32, &c.group) &&
              get(object, "writers", to_uint32, &c.writers) &&
              get(object, "spare_slots", to_uint32, &c.spare_slots) &&
              get(object, "max_participants", to_uint32, &c.max_participants) &&
              get(object, "format", to_uint32, &c.format) &&
              get(object, "single_writer", to_bool, &single_writer) &&
              get(object, "single_reader", to_bool, &single_reader) &&
              get(object, "containers", to_bool, &containers);
    c.flags = (single_writer ? SHMQ_SINGLE_WRITER : 0) | (single_reader ? SHMQ_SINGLE_READER : 0) |
              (containers ? SHMQ_CONTAINERS : 0);
    *(shmq_config *)config = c;
    return ok;
}

PyObject *config_new(const shmq_config *c)
{
    /* clang-format off */
    return record_new("Config", "{sK sK sK sN ss sI sI sN sN sI sI sI sN sN sN}",
        "capacity", c->capacity,
        "max_size", c->max_size,
        "memory", c->memory,
        "lease", c->lease_ns ? PyFloat_FromDouble(seconds_of(c->lease_ns)) : Py_NewRef(Py_None),
        "full", full_modes[c->full_mode],
        "max_deliveries", c->max_deliveries,
        "mode", c->mode,
        "group", c->group != SHMQ_OWN_GROUP ? PyLong_FromLong(c->group) : Py_NewRef(Py_None),
        "writers", c->writers ? PyLong_FromLong(c->writers) : Py_NewRef(Py_None),
        "spare_slots", c->spare_slots,
        "max_participants", c->max_participants,
        "format", c->format,
        "single_writer", PyBool_FromLong(c->flags & SHMQ_SINGLE_WRITER),
        "single_reader", PyBool_FromLong(c->flags & SHMQ_SINGLE_READER),
        "containers", PyBool_FromLong(c->flags & SHMQ_CONTAINERS));
    /* clang-format on */
}
