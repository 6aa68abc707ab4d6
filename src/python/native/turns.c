/* Calling the library on a handle that threads share. turns.h has the rules. */
#include "turns.h"

#include "os/cancel.h"
#include "os/clock.h"
#include "wait/waiter.h"

#include <semaphore.h>

#define MIXED_SLICE_NS SHMQ_MS(2)

enum {
    COPY_UNDER_GIL_BYTES = 64 * 1024
};

/* On the heap, because at exit a daemon thread is ended with its place in line. */
struct turn {
    TAILQ_ENTRY(turn) link;
    sem_t woken;
};

struct orphan {
    SLIST_ENTRY(orphan) link;
    shmq_buffer buffer;
};

/* ---- Reservations that are dropped ---------------------------------------------------------- */

void handle_unreserve(Handle *h, const shmq_buffer *buffer)
{
    if (h->closed)
        return;
    if (!h->busy) {
        if (h->kind->streams)
            shmq_stream_unreserve(h->stream_writer, buffer);
        else
            shmq_unreserve(h->writer, buffer);
        return;
    }
    struct orphan *orphan = PyMem_Malloc(sizeof *orphan);
    if (!orphan)
        return; /* closing frees the reservation */
    orphan->buffer = *buffer;
    SLIST_INSERT_HEAD(&h->orphans, orphan, link);
}

static void unreserve_orphans(Handle *h)
{
    for (struct orphan *orphan; (orphan = SLIST_FIRST(&h->orphans));) {
        SLIST_REMOVE_HEAD(&h->orphans, link);
        handle_unreserve(h, &orphan->buffer);
        PyMem_Free(orphan);
    }
}

/* ---- The line ------------------------------------------------------------------------------- */

static void interrupt(const Handle *h)
{
    if (h->waiting_on && !h->waiting_on->interrupted) {
        h->waiting_on->interrupted = true;
        shmq_cancel_fire(h->waiting_on->cancel);
    }
}

static void wake_first(const Handle *h)
{
    if (!TAILQ_EMPTY(&h->line))
        sem_post(&TAILQ_FIRST(&h->line)->woken);
}

static void sleep_in_line(struct turn *turn, int64_t until_ns)
{
    struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};
    WITHOUT_GIL(sem_clockwait(&turn->woken, CLOCK_MONOTONIC, &until));
}

/* Stand in line until the handle is ours or closed, or until end_ns. An urgent caller goes first.
 */
static bool stand_in_line(Handle *h, bool urgent, int64_t end_ns)
{
    if (!Py_IsInitialized()) { /* the interpreter is ending, and lets no other thread go on */
        raise_as(SHMQ_EBUSY, "a daemon thread was left using the %s", h->kind->noun);
        return false;
    }
    struct turn *turn = PyMem_Malloc(sizeof *turn);
    if (!turn)
        return PyErr_NoMemory();
    sem_init(&turn->woken, 0, 0);
    if (urgent)
        TAILQ_INSERT_HEAD(&h->line, turn, link);
    else
        TAILQ_INSERT_TAIL(&h->line, turn, link);
    for (int64_t now_ns; !h->closed && (h->busy || (!urgent && TAILQ_FIRST(&h->line) != turn)) &&
                         (now_ns = clock_now_ns()) < end_ns;) {
        if (urgent)
            interrupt(h);
        sleep_in_line(turn, Py_MIN(end_ns, now_ns + SLICE_NS));
    }
    TAILQ_REMOVE(&h->line, turn, link);
    sem_destroy(&turn->woken);
    PyMem_Free(turn);
    return true;
}

/* The next thread runs only once this one has given up the GIL, and then looks for itself. */
static void pass_on(const Handle *h)
{
    if (!h->busy || h->closed)
        wake_first(h);
}

bool handle_ready(Handle *h)
{
    if (!handle_open(h))
        return false;
    if (!h->busy)
        return true;
    if (!stand_in_line(h, true, NEVER))
        return false;
    pass_on(h);
    return handle_open(h);
}

static bool both_ready(Handle *h, Handle *also)
{
    do {
        if (!handle_ready(h) || (also && !handle_ready(also)))
            return false;
    } while (h->busy || h->closed);
    return true;
}

/* ---- One attempt without the GIL ------------------------------------------------------------ */

static void occupy(Handle *h, Handle *waiting_on)
{
    h->busy = true;
    h->waiting_on = waiting_on;
    pthread_mutex_lock(&h->in_call);
}

static void vacate(Handle *h)
{
    h->busy = false;
    h->waiting_on = NULL;
    unreserve_orphans(h);
    wake_first(h);
}

/* With its handles free. An attempt that is interrupted gives SHMQ_ETIMEDOUT, and *interrupted. */
static int run(Handle *h, const struct call *call, int64_t timeout_ns, bool *interrupted)
{
    Handle *also = call->also;
    occupy(h, interrupted ? h : NULL);
    if (also)
        occupy(also, h->waiting_on);
    PyThreadState *thread = PyEval_SaveThread();
    int rc = call->attempt(h, call->argument, timeout_ns);
    pthread_mutex_unlock(&h->in_call); /* first: at exit, a daemon thread never gets the GIL back */
    if (also)
        pthread_mutex_unlock(&also->in_call);
    PyEval_RestoreThread(thread);

    if (interrupted && h->interrupted && !h->canceled) {
        cancel_rearm(h->cancel);
        *interrupted = rc == SHMQ_ECANCELED;
        rc = *interrupted ? SHMQ_ETIMEDOUT : rc;
    }
    h->interrupted = false;
    int error_number = errno;
    vacate(h);
    if (also)
        vacate(also);
    errno = error_number;
    return rc;
}

bool handle_call(Handle *h, attempt_fn *attempt, void *argument, int64_t timeout_ns, int *rc)
{
    if (!handle_ready(h))
        return false;
    *rc = run(h, &(struct call){.attempt = attempt, .argument = argument}, timeout_ns, NULL);
    return true;
}

PyObject *handle_do(Handle *h, attempt_fn *attempt, void *argument, int64_t timeout_ns)
{
    int rc;
    return handle_call(h, attempt, argument, timeout_ns, &rc) ? none_or_raise(rc) : NULL;
}

PyObject *handle_do_with_text(Handle *h, attempt_fn *attempt, PyObject *text)
{
    PyObject *bytes;
    if (!to_reason(text, &bytes))
        return NULL;
    PyObject *result = handle_do(h, attempt, reason_text(bytes), 0);
    Py_XDECREF(bytes);
    return result;
}

/* ---- Waiting -------------------------------------------------------------------------------- */

static bool is_quick(const Handle *h, const struct call *call)
{
    /* At capacity 0 even a send that does not wait gives a reader time to wake. */
    return h->own && call->bytes <= COPY_UNDER_GIL_BYTES && !h->rendezvous;
}

static bool attempt_now(Handle *h, const struct call *call, int *rc)
{
    if (!both_ready(h, call->also))
        return false;
    *rc = is_quick(h, call) ? call->attempt(h, call->argument, SHMQ_NOWAIT)
                            : run(h, call, SHMQ_NOWAIT, NULL);
    return true;
}

enum outcome {
    RAISED,
    RETURNED,    /* with a code for the caller */
    PAUSED,      /* the slice ended in the library, which has said what it waits for */
    LEFT_OUT,    /* the slice ended in the line */
    INTERRUPTED, /* by another thread */
};

static enum outcome wait_for_a_slice(Handle *h, const struct call *call, int64_t timeout_ns,
                                     int *rc)
{
    int64_t began_ns = clock_now_ns();
    int64_t slice_ns = timeout_ns < 0 ? SLICE_NS : Py_MIN(timeout_ns, SLICE_NS);
    if (!handle_open(h))
        return RAISED;
    if (h->busy || !TAILQ_EMPTY(&h->line)) {
        if (!stand_in_line(h, false, began_ns + slice_ns))
            return RAISED;
        pass_on(h);
        if (timeout_ns >= 0)
            timeout_ns = clock_span(clock_now_ns(), began_ns + timeout_ns);
    }
    if ((call->also && !handle_ready(call->also)) || !handle_open(h))
        return RAISED;
    if (h->busy)
        return LEFT_OUT;

    bool pauses = h->own && h->kind->has_waiter && !call->never_pauses;
    int64_t most_ns = h->waited_for ? SLICE_NS : MIXED_SLICE_NS;
    bool cut = !(pauses && h->waited_for) && (timeout_ns < 0 || timeout_ns > most_ns);
    bool interrupted = false;
    *rc = run(h, call, cut ? most_ns : timeout_ns, &interrupted);
    if (*rc != SHMQ_ETIMEDOUT)
        return RETURNED;
    if (interrupted || h->closed)
        return INTERRUPTED;
    return cut || (pauses && ((struct waiter *)h->own)->paused) ? PAUSED : RETURNED;
}

static bool wait_in_slices(Handle *h, const struct call *call, int64_t timeout_ns, int *rc)
{
    int64_t end_ns = timeout_ns < 0 ? NEVER : clock_after(clock_now_ns(), timeout_ns);
    for (;;) {
        enum outcome outcome = wait_for_a_slice(h, call, timeout_ns, rc);
        if (outcome == RAISED || outcome == RETURNED)
            return outcome == RETURNED;
        if (timeout_ns >= 0)
            timeout_ns = clock_span(clock_now_ns(), end_ns);
        /* One whole attempt: lest interruptions starve it, or to learn what it timed out on. */
        if (outcome == INTERRUPTED || (outcome == LEFT_OUT && timeout_ns == 0)) {
            if (!attempt_now(h, call, rc))
                return false;
            if (*rc != SHMQ_ETIMEDOUT)
                return true;
        }
        if (timeout_ns == 0)
            return true;
        if (PyErr_CheckSignals() < 0)
            return false;
    }
}

static bool wait_among_others(Handle *h, const struct call *call, int64_t timeout_ns, int *rc)
{
    if (h->waits++ == 0) {
        h->waited_for = call->attempt;
    } else if (h->waited_for && h->waited_for != call->attempt) {
        h->waited_for = NULL;
        interrupt(h);
    }
    bool returned = wait_in_slices(h, call, timeout_ns, rc);
    h->waits--;
    handle_stop_waiting(h);
    return returned;
}

bool handle_wait(Handle *h, const struct call *call, int64_t timeout_ns)
{
    if (!handle_open(h))
        return false;
    int rc = SHMQ_ETIMEDOUT;
    if ((timeout_ns == SHMQ_NOWAIT || (is_quick(h, call) && !h->busy)) &&
        !attempt_now(h, call, &rc))
        return false;
    if (rc == SHMQ_ETIMEDOUT && timeout_ns != SHMQ_NOWAIT &&
        !wait_among_others(h, call, timeout_ns, &rc))
        return false;
    if (rc != SHMQ_OK && handle_open(h))
        raise_last(rc);
    return rc == SHMQ_OK;
}

void handle_stop_waiting(Handle *h)
{
    /* A signal's handler may have closed the handle, or forked. */
    if (h->own && h->kind->has_waiter && !h->waits && !h->closed && !h->busy &&
        !handle_is_forked(h))
        waiter_give_up(h->own);
}

void handle_clear_out(Handle *h)
{
    if (handle_is_forked(h)) /* a child has only the thread that forked */
        return;
    wake_first(h);
    if (!h->busy)
        return;
    interrupt(h);
    h->canceled = true;
    shmq_cancel_fire(h->cancel);
    WITHOUT_GIL(pthread_mutex_lock(&h->in_call); pthread_mutex_unlock(&h->in_call));
}
