/* Errors, times, numbers and texts, between the library's form and Python's. */
#include "values.h"

#include <errno.h>
#include <math.h>

PyObject *package_attribute(const char *module_name, const char *name)
{
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *attribute = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return attribute;
}

/* Takes over the reference to sentence, which is NULL after a failure. */
static PyObject *raise_with(int code, int error_number, PyObject *sentence)
{
    static PyObject *from_code; /* kept, because timeouts and ends are common */
    if (sentence && !from_code)
        from_code = package_attribute("shmq._errors", "from_code");
    PyObject *error = sentence && from_code
                          ? PyObject_CallFunction(from_code, "iOi", code, sentence, error_number)
                          : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(sentence);
    return NULL;
}

PyObject *raise_last(int code)
{
    int error_number = errno;
    return raise_with(code, error_number, text_decode(shmq_last_error()));
}

PyObject *raise_as(int code, const char *format, ...)
{
    int error_number = errno;
    va_list args;
    va_start(args, format);
    PyObject *sentence = PyUnicode_FromFormatV(format, args);
    va_end(args);
    return raise_with(code, error_number, sentence);
}

PyObject *none_or_raise(int code)
{
    return code == SHMQ_OK ? Py_NewRef(Py_None) : raise_last(code);
}

int to_duration(PyObject *seconds, void *ns)
{
    const double longest_ns = 0x1p62; /* 146 years, which can still be added to the clock */
    double value = PyFloat_AsDouble(seconds);
    if (value == -1 && PyErr_Occurred())
        return 0;
    if (isnan(value) || value < 0) {
        raise_as(SHMQ_EINVAL, "a time is 0 or more seconds, not %R", seconds);
        return 0;
    }
    *(int64_t *)ns = (int64_t)fmin(ceil(value * 1e9), longest_ns);
    return 1;
}

int to_timeout(PyObject *seconds, void *ns)
{
    *(int64_t *)ns = SHMQ_FOREVER;
    return seconds == Py_None || to_duration(seconds, ns);
}

static int to_unsigned(PyObject *number, unsigned long long most, uint64_t *out)
{
    PyObject *integer = PyNumber_Index(number);
    if (!integer)
        return 0;
    *out = PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    if (!PyErr_Occurred() && *out <= most)
        return 1;
    PyErr_Clear();
    raise_as(SHMQ_EINVAL, "%R is not from 0 to %llu", number, most);
    return 0;
}

int to_uint64(PyObject *number, void *out)
{
    return to_unsigned(number, UINT64_MAX, out);
}

int to_uint32(PyObject *number, void *out)
{
    uint64_t value;
    if (!to_unsigned(number, UINT32_MAX, &value))
        return 0;
    *(uint32_t *)out = (uint32_t)value;
    return 1;
}

PyObject *text_encode(PyObject *text)
{
    if (!PyUnicode_Check(text))
        return PyErr_Format(PyExc_TypeError, "expected str, not %s", Py_TYPE(text)->tp_name);
    return PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
}

PyObject *text_decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

int to_reason(PyObject *text, void *out)
{
    PyObject **bytes = out;
    if (!text) {
        Py_CLEAR(*bytes); /* a later argument was bad */
        return 1;
    }
    *bytes = text == Py_None ? NULL : text_encode(text);
    return *bytes || text == Py_None ? Py_CLEANUP_SUPPORTED : 0;
}
