/* The library's structs, to and from the package's dataclasses. */
#include "record.h"

#define VALUE(type, base, offset) (*(type *)((char *)(base) + (offset)))

PyObject *record_of(const char *module, const char *class_name, PyObject *fields)
{
    PyObject *type = fields ? package_attribute(module, class_name) : NULL;
    PyObject *record = type ? PyObject_VectorcallDict(type, NULL, 0, fields) : NULL;
    Py_XDECREF(type);
    Py_XDECREF(fields);
    return record;
}

// NOLINTBEGIN(misc-no-recursion): as deep as the shapes are nested
static PyObject *records_new(const struct shape *shape, const char *array, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = record_new(shape, array + i * shape->size);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static bool is_none(const struct field *f, const void *from)
{
    if (f->type == FIELD_WORD) { /* a damaged segment may give any value */
        uint32_t value = VALUE(uint32_t, from, f->offset);
        return value >= f->number || !f->words[value];
    }
    return f->optional && f->number == (f->type == FIELD_UINT32 ? VALUE(uint32_t, from, f->offset)
                                                                : VALUE(uint64_t, from, f->offset));
}

static PyObject *field_new(const struct field *f, const void *from)
{
    const char *at = (const char *)from + f->offset;
    if (is_none(f, from))
        Py_RETURN_NONE;
    switch (f->type) {
    case FIELD_BOOL:
        return PyBool_FromLong(VALUE(bool, at, 0));
    case FIELD_INT32:
        return PyLong_FromLong(VALUE(int32_t, at, 0));
    case FIELD_UINT32:
        return PyLong_FromUnsignedLong(VALUE(uint32_t, at, 0));
    case FIELD_UINT64:
        return PyLong_FromUnsignedLongLong(VALUE(uint64_t, at, 0));
    case FIELD_DOUBLE:
        return PyFloat_FromDouble(VALUE(double, at, 0));
    case FIELD_SECONDS:
        return PyFloat_FromDouble(seconds_of(VALUE(int64_t, at, 0)));
    case FIELD_FLAG:
        return PyBool_FromLong((VALUE(uint32_t, at, 0) & f->number) != 0);
    case FIELD_WORD:
        return PyUnicode_FromString(f->words[VALUE(uint32_t, at, 0)]);
    case FIELD_TEXT:
        return text_decode(at);
    case FIELD_BYTES:
        return PyBytes_FromStringAndSize(at, (Py_ssize_t)VALUE(size_t, from, f->number));
    case FIELD_RECORD:
        return record_new(f->shape, VALUE(const void *, at, 0));
    default:
        return records_new(f->shape, VALUE(const char *, at, 0), VALUE(size_t, from, f->number));
    }
}

PyObject *record_new(const struct shape *shape, const void *from)
{
    PyObject *fields = PyDict_New();
    for (const struct field *f = shape->fields; fields && f->name; f++) {
        PyObject *value = field_new(f, from);
        if (!value || PyDict_SetItemString(fields, f->name, value) < 0)
            Py_CLEAR(fields);
        Py_XDECREF(value);
    }
    return record_of(shape->module, shape->class_name, fields);
}
// NOLINTEND(misc-no-recursion)

bool word_read(const struct field *field, PyObject *word, uint32_t *value)
{
    char choices[128] = "";
    for (uint32_t i = 0; i < field->number; i++) {
        if (PyUnicode_Check(word) && !PyUnicode_CompareWithASCIIString(word, field->words[i])) {
            *value = i;
            return true;
        }
        size_t used = strlen(choices);
        const char *joint = i + 1 == field->number ? " or " : ", ";
        snprintf(choices + used, sizeof choices - used, "%s'%s'", i ? joint : "", field->words[i]);
    }
    raise_as(SHMQ_EINVAL, "%s is %s, not %R", field->name, choices, word);
    return false;
}

/* Only the types that settings have. */
static bool field_read(const struct field *f, PyObject *value, void *at)
{
    switch (f->type) {
    case FIELD_UINT32:
        return to_uint32(value, at);
    case FIELD_UINT64:
        return to_uint64(value, at);
    case FIELD_SECONDS:
        return to_duration(value, at);
    case FIELD_WORD:
        return word_read(f, value, at);
    case FIELD_DOUBLE:
        VALUE(double, at, 0) = PyFloat_AsDouble(value);
        return !PyErr_Occurred();
    default:
        VALUE(uint32_t, at, 0) |= PyObject_IsTrue(value) > 0 ? f->number : 0;
        return !PyErr_Occurred();
    }
}

bool record_read(const struct shape *shape, PyObject *record, void *to)
{
    PyObject *type = package_attribute(shape->module, shape->class_name);
    int is = type ? PyObject_IsInstance(record, type) : -1;
    Py_XDECREF(type);
    if (is == 0)
        PyErr_Format(PyExc_TypeError, "expected %s.%s, not %s", shape->module, shape->class_name,
                     Py_TYPE(record)->tp_name);
    bool ok = is > 0;
    for (const struct field *f = shape->fields; ok && f->name; f++) {
        PyObject *value = PyObject_GetAttrString(record, f->name);
        ok = value && (value == Py_None || field_read(f, value, (char *)to + f->offset));
        Py_XDECREF(value);
    }
    return ok;
}
