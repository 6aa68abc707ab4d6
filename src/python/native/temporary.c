/* Temporary channels: claims on them, and removing those that nobody has a use for. */
#include "functions.h"
#include "shapes.h"
#include "types.h"

typedef struct {
    PyObject ob_base;
    shmq_claim *claim; /* NULL once it is closed */
} Claim;

static PyObject *claim_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    const char *name;
    PyObject *create = Py_None;
    shmq_config config = SHMQ_CONFIG_INIT;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|O:Claim", KEYWORDS("name", "create"), &name,
                                     &create) ||
        (create != Py_None && !record_read(&channel_config_shape, create, &config)))
        return NULL;
    Claim *c = (Claim *)type->tp_alloc(type, 0);
    if (!c)
        return NULL;
    int rc;
    WITHOUT_GIL(rc = create == Py_None ? shmq_claim_open(name, &c->claim)
                                       : shmq_create_temporary(name, &config, &c->claim));
    if (rc == SHMQ_OK)
        return (PyObject *)c;
    raise_last(rc);
    Py_DECREF(c);
    return NULL;
}

static PyObject *claim_close(Claim *c, PyObject *Py_UNUSED(unused))
{
    shmq_claim_close(c->claim);
    c->claim = NULL;
    Py_RETURN_NONE;
}

static void claim_dealloc(PyObject *self)
{
    shmq_claim_close(((Claim *)self)->claim);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject claim_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "shmq._native.Claim",
    .tp_doc = "Claim(name, create=None)\n--\n\n"
              "Keep a temporary channel from being an orphan. With a Config, create it.",
    .tp_basicsize = sizeof(Claim),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = claim_new,
    .tp_dealloc = claim_dealloc,
    .tp_methods = (PyMethodDef[]){METHOD("close", claim_close, METH_NOARGS, "($self)", ""), {0}},
};

static PyObject *remove_orphans(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    int rc;
    WITHOUT_GIL(rc = shmq_remove_orphans(0, NULL, NULL));
    return none_or_raise(rc);
}

static PyObject *directory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyUnicode_DecodeFSDefault(shmq_directory());
}

PyMethodDef temporary_functions[] = {
    METHOD("remove_orphans", remove_orphans, METH_NOARGS, "()",
           "Remove this user's temporary channels that no process has a use for."),
    METHOD("directory", directory, METH_NOARGS, "()",
           "The folder that holds segments: $SHMQ_DIR, or else /dev/shm."),
    {0},
};
