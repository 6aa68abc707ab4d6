/*
 * Calling the library on a handle that threads share.
 *
 * The library allows one thread at a time on a handle. A short call is made under the GIL, straight
 * after handle_ready(), with no Python code in between. Any other marks the handle busy while it is
 * without the GIL, and threads that find it so stand in a line.
 *
 * A call that does not wait goes to the head of the line. If the busy thread is waiting, it is
 * interrupted through the handle's cancel token, which is then armed again, and resumes afterwards.
 * Calls that wait take turns, a slice each. While they wait for different things, as a send and a
 * flush do, one may hold up the other's chance, so the slices are short.
 *
 * The functions that return bool raise when they give false.
 */
#ifndef SHMQ_PYTHON_TURNS_H
#define SHMQ_PYTHON_TURNS_H

#include "handle.h"

struct call {
    attempt_fn *attempt;
    void *argument;
    size_t bytes;      /* that it copies */
    Handle *also;      /* another handle that it uses, or NULL */
    bool never_pauses; /* the library does not cut it into slices, so it is given one at a time */
};

/* Wait until no other thread is using it. Others may run meanwhile: check other state afterwards.
 */
bool handle_ready(Handle *h);

/* Make one attempt without the GIL, which no other thread interrupts, and set *rc to its code. */
bool handle_call(Handle *h, attempt_fn *attempt, void *argument, int64_t timeout_ns, int *rc);

/* The same, for a call with no result: return None, or raise. */
PyObject *handle_do(Handle *h, attempt_fn *attempt, void *argument, int64_t timeout_ns);

/* The same, with a str or None as its argument, which it gets as a char * or NULL. */
PyObject *handle_do_with_text(Handle *h, attempt_fn *attempt, PyObject *text);

/*
 * Repeat an attempt while it times out, running signal handlers in between. If it copies little,
 * the first is made under the GIL: a thread that gives that up may take 5 ms to get it back.
 */
bool handle_wait(Handle *h, const struct call *call, int64_t timeout_ns);

/* Give up what a wait has kept, unless a thread is still in one. Never raises. */
void handle_stop_waiting(Handle *h);

/* Give a reservation back, now or as soon as the writer is free. Never raises. */
void handle_unreserve(Handle *h, const shmq_buffer *buffer);

/* For a handle that has just been marked closed: return once no thread is in the library with it.
 */
void handle_clear_out(Handle *h);

#endif
