/* Errors, times, numbers and texts, between the library's form and Python's. */
#ifndef SHMQ_PYTHON_VALUES_H
#define SHMQ_PYTHON_VALUES_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <shmq/shmq.h>

#define KEYWORDS(...) ((char *[]){__VA_ARGS__, NULL})

/* A PyMethodDef. Its doc starts with a signature, which inspect and stubtest read. */
#define METHOD(name, function, flags, signature, doc)                                              \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), flags, name signature "\n--\n\n" doc        \
    }
#define WITH_KEYWORDS (METH_VARARGS | METH_KEYWORDS)

/* Run a statement without the GIL. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_);                                                             \
    } while (0)

/* Raise a code's exception, with shmq_last_error() or with a sentence of ours. Return NULL. */
PyObject *raise_last(int code);
PyObject *raise_as(int code, const char *format, ...);

/* None for SHMQ_OK, else raise_last(). */
PyObject *none_or_raise(int code);

/* Converters for "O&". */
int to_duration(PyObject *seconds, void *ns); /* int64_t */
int to_timeout(PyObject *seconds, void *ns);  /* the same, and None is negative: for ever, or any */
int to_uint64(PyObject *number, void *out);
int to_uint32(PyObject *number, void *out);
int to_reason(PyObject *text, void *out); /* as text_encode(), for the caller to free; or NULL */

static inline char *reason_text(PyObject *bytes)
{
    return bytes ? PyBytes_AS_STRING(bytes) : NULL;
}

/* UTF-8 bytes. What has no encoding is escaped, since a reason is not worth failing for. */
PyObject *text_encode(PyObject *text);
PyObject *text_decode(const char *text);

static inline double seconds_of(int64_t ns)
{
    return (double)ns / 1e9;
}

/* An attribute of a module of the package, such as "shmq._records". */
PyObject *package_attribute(const char *module_name, const char *name);

#endif
