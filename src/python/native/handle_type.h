/* The base of every handle's type: opening, closing, and the methods that all have. */
#ifndef SHMQ_PYTHON_HANDLE_TYPE_H
#define SHMQ_PYTHON_HANDLE_TYPE_H

#include "turns.h"

struct opening {
    const char *name;
    const void *create; /* a config of the handle's kind, or NULL */
    int64_t wait_ns;
    uint32_t spin;
    const char *producer;
};

/* In a kind's `open`: the fields that the options of every kind have. */
#define SET_OPTIONS(options, h, argument, timeout_ns)                                              \
    ((options).create = ((const struct opening *)(argument))->create,                              \
     (options).wait_ns = (timeout_ns), (options).cancel = (h)->cancel)

extern PyTypeObject handle_type;

/* A converter for "O&", to a shmq_spin. */
int to_spin(PyObject *word, void *out);

/* Open one. create is None or a Config, which is read over `defaults`, a config of its kind. */
PyObject *handle_new(PyTypeObject *type, const struct handle_kind *kind, struct opening *opening,
                     PyObject *create, void *defaults);

/* The same, from the arguments (name, *, create=None, wait=0), and spin if it has a waiter. */
PyObject *handle_new_plain(PyTypeObject *type, const struct handle_kind *kind, void *defaults,
                           PyObject *args, PyObject *keywords);

/* `finished` is whether a writer counts towards Config.writers. */
void handle_close(Handle *h, bool finished);

/* Methods of the kinds that have a descriptor. */
PyObject *handle_fileno(Handle *h, PyObject *unused);
PyObject *handle_unwatched(Handle *h, PyObject *unused);
#define DESCRIPTOR_METHODS                                                                         \
    METHOD("fileno", handle_fileno, METH_NOARGS, "($self)",                                        \
           "A descriptor that is readable when a call with timeout=0 is worth repeating."),        \
        METHOD("_stop_waiting", handle_unwatched, METH_NOARGS, "($self)",                          \
               "For shmq.aio: nobody is watching the descriptor any longer.")

/* A method of a channel's reader and writer. */
PyObject *handle_set_trouble(Handle *h, PyObject *text);
#define TROUBLE_METHOD                                                                             \
    METHOD("set_trouble", handle_set_trouble, METH_O, "($self, trouble, /)",                       \
           "Say, for stat() to show, why it cannot work; or with None, that it can again.")

/* The slots that every handle's type has. */
#define HANDLE_TYPE(name, doc)                                                                     \
    .ob_base = {PyObject_HEAD_INIT(NULL) 0}, .tp_name = (name), .tp_doc = (doc),                   \
    .tp_base = &handle_type, .tp_flags = Py_TPFLAGS_DEFAULT

#endif
