/* Taking back the view that was handed out. */
#include "loan.h"

/* Interned: a new string for each call would miss the method cache. */
static PyObject *release_name;

bool loan_prepare(void)
{
    release_name = PyUnicode_InternFromString("release");
    return release_name != NULL;
}

/* Freeing a view can run Python code, so the loan is put in order first. */
PyObject *loan_take_view(struct loan *loan)
{
    PyObject *view = loan->view;
    if (view)
        LIST_REMOVE(loan, link);
    loan->view = NULL;
    return view;
}

void loan_recall(struct loan *loan)
{
    PyObject *view = loan_take_view(loan);
    if (view && Py_REFCNT(view) > 1) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        Py_XDECREF(PyObject_CallMethodNoArgs(view, release_name));
        PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(view);
}
