/* The extension module shmq._native. */
#include "functions.h"
#include "message.h"
#include "reservation.h"

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "shmq._native",
    .m_doc = "The part of shmq that is written in C.",
    .m_size = -1,
};

static bool fill(PyObject *module)
{
    return PyModule_AddFunctions(module, lifecycle_functions) == 0 &&
           PyModule_AddFunctions(module, stat_functions) == 0 &&
           PyModule_AddFunctions(module, drain_functions) == 0 &&
           PyModule_AddType(module, &reader_type) == 0 &&
           PyModule_AddType(module, &message_type) == 0 &&
           PyModule_AddType(module, &writer_type) == 0 &&
           PyModule_AddType(module, &reservation_type) == 0 && payload_prepare() &&
           PyModule_AddStringConstant(module, "VERSION", shmq_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = handle_watch_forks() ? PyModule_Create(&definition) : NULL;
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
