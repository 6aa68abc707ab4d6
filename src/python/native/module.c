/* The extension module shmq._native. */
#include "functions.h"
#include "handle_type.h"
#include "message.h"
#include "reservation.h"
#include "types.h"

static PyMethodDef *const functions[] = {
    lifecycle_functions,    vigil_functions,     drain_functions,
    subscription_functions, temporary_functions, atomic_functions,
};

static const struct {
    const char *name;
    PyTypeObject *type;
} types[] = {
    {"Handle", &handle_type},
    {"Reader", &reader_type},
    {"Writer", &writer_type},
    {"Message", &message_type},
    {"Reservation", &reservation_type},
    {"StreamReader", &stream_reader_type},
    {"StreamWriter", &stream_writer_type},
    {"StreamMessage", &stream_message_type},
    {"Topic", &topic_type},
    {"Limiter", &limiter_type},
    {"Client", &client_type},
    {"Server", &server_type},
    {"Claim", &claim_type},
};

static int fill(PyObject *module)
{
    /* Its types and the classes of its exceptions are shared by the whole process. */
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError, "shmq can be imported only in the main interpreter");
        return -1;
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(functions); i++)
        if (PyModule_AddFunctions(module, functions[i]) < 0)
            return -1;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(types); i++)
        if (PyType_Ready(types[i].type) < 0 ||
            PyModule_AddObjectRef(module, types[i].name, (PyObject *)types[i].type) < 0)
            return -1;
    if (!handle_watch_forks() || !payload_prepare())
        return -1;
    return PyModule_AddStringConstant(module, "VERSION", shmq_version());
}

/* It does not declare Py_MOD_GIL_NOT_USED: the GIL guards the handles. */
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "shmq._native",
    .m_doc = "The part of shmq that is written in C.",
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, fill}, {0}},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
