/*
 * What Reader and Writer share: opening, calling the library, and closing.
 *
 * The library allows one thread at a time on a handle. A short call is made under the GIL, straight
 * after handle_ready(), with no Python code in between. Any other goes through handle_call() or
 * handle_wait(), which mark the handle busy while they are without the GIL.
 */
#ifndef SHMQ_PYTHON_HANDLE_H
#define SHMQ_PYTHON_HANDLE_H

#include "values.h"
#include "window.h"

#include <pthread.h>
#include <sys/queue.h>

/* No signal ends a wait in the library, so Python's handlers get their turn this often. */
#define SLICE_NS SHMQ_MS(100)

struct orphan;

/* The GIL guards every field. */
typedef struct {
    PyObject ob_base;
    shmq_role role;
    shmq_reader *reader; /* one of these two, which must not be used once `closed` */
    shmq_writer *writer;
    shmq_cancel *cancel;
    PyObject *name;
    shmq_config config;
    unsigned forks; /* this process's count of them, at the opening */
    bool closed;
    bool busy;
    pthread_mutex_t in_call; /* held by the thread that is busy, for a closing one to wait on */

    struct window window;
    LIST_HEAD(, loan) loans;      /* that have a view out */
    SLIST_HEAD(, orphan) orphans; /* reservations that were dropped while it was busy */
} Handle;

extern PyTypeObject reader_type, writer_type;

/* One call of the library. It may run without the GIL. */
typedef int attempt_fn(Handle *h, void *argument, int64_t timeout_ns);

/* Once, at import. These and the other functions that return bool raise when they give false. */
bool handle_watch_forks(void);

/* Whether it is open, and this process's. */
bool handle_open(const Handle *h);

/* Whether, besides, no other thread is using it. */
bool handle_ready(const Handle *h);

/* Make one attempt without the GIL, and set *rc to its code. False if it could not be made. */
bool handle_call(Handle *h, attempt_fn *attempt, void *argument, int64_t timeout_ns, int *rc);

/*
 * Repeat an attempt while it times out, running signal handlers in between. If it copies little,
 * the first is made under the GIL: a thread that gives that up may take 5 ms to get it back.
 */
bool handle_wait(Handle *h, attempt_fn *attempt, void *argument, size_t bytes_to_copy,
                 int64_t timeout_ns);

/* Give a reservation back, now or as soon as the writer is free. Never raises. */
void handle_unreserve(Handle *h, const shmq_buffer *buffer);

/* `finished` is whether a writer counts towards Config.writers. */
void handle_close(Handle *h, bool finished);

/* Slots and methods of both types. */
PyObject *handle_new(PyTypeObject *type, shmq_role role, PyObject *args, PyObject *keywords);
void handle_dealloc(PyObject *self);
PyObject *handle_repr(PyObject *self);
PyObject *handle_enter(Handle *h, PyObject *unused);
PyObject *handle_exit(Handle *h, PyObject *args);
PyObject *handle_finish(Handle *h, PyObject *unused);
PyObject *handle_cancel(Handle *h, PyObject *unused);
PyObject *handle_fileno(Handle *h, PyObject *unused);
PyObject *handle_stop_waiting(Handle *h, PyObject *unused);
extern PyGetSetDef handle_properties[];

#endif
