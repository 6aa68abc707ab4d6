/* A handle of any kind, as Python holds it. turns.h says how threads share one. */
#ifndef SHMQ_PYTHON_HANDLE_H
#define SHMQ_PYTHON_HANDLE_H

#include "record.h"
#include "window.h"

#include <pthread.h>
#include <shmq/call.h>
#include <shmq/limit.h>
#include <shmq/stream.h>
#include <shmq/topic.h>
#include <sys/queue.h>

/* No signal ends a wait in the library, so Python's handlers get their turn this often. */
#define SLICE_NS SHMQ_MS(100)

typedef struct handle Handle;

/* One call of the library. It may run without the GIL. */
typedef int attempt_fn(Handle *h, void *argument, int64_t timeout_ns);

struct handle_kind {
    const char *noun;
    bool writes, streams;
    bool has_waiter; /* the library's handle starts with one: see wait/waiter.h */
    const struct shape *config_shape;
    attempt_fn *open; /* it sets `own`. The argument starts with a struct opening */
    const void *(*config)(const Handle *h); /* may be NULL */
    int (*descriptor)(Handle *h, int *fd);
    void (*close)(Handle *h, bool finished);
};

/* The GIL guards every field. */
struct handle {
    PyObject ob_base;
    const struct handle_kind *kind;
    union { /* NULL until it is open, and not to be used once `closed` */
        void *own;
        shmq_reader *reader;
        shmq_writer *writer;
        shmq_stream_reader *stream_reader;
        shmq_stream_writer *stream_writer;
        shmq_topic *topic;
        shmq_limiter *limiter;
        shmq_client *client;
        shmq_server *server;
    };
    shmq_cancel *cancel;
    PyObject *name, *config;
    unsigned forks;  /* this process's count of them, at the opening */
    bool rendezvous; /* it is a channel's, of capacity 0 */
    bool closed, canceled;

    bool busy;               /* a thread is calling the library without the GIL */
    Handle *waiting_on;      /* if that call may be interrupted: the handle whose token does so */
    bool interrupted;        /* `cancel` was fired only for that */
    pthread_mutex_t in_call; /* held by the busy thread, for a closing one to wait on */
    TAILQ_HEAD(, turn) line;
    unsigned waits;               /* threads that are in a call that may wait */
    attempt_fn *waited_for;       /* their call, or NULL if they differ */
    SLIST_HEAD(, orphan) orphans; /* reservations that were dropped while it was busy */

    struct window window;
    LIST_HEAD(, loan) loans; /* that have a view out */
};

/* Once, at import. These and the other functions that return bool raise when they give false. */
bool handle_watch_forks(void);

/* For a new handle: make it this process's. */
void handle_adopt(Handle *h);

bool handle_is_forked(const Handle *h);

/* Whether it is open, and this process's. */
bool handle_open(const Handle *h);

#endif
