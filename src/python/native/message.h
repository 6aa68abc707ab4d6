/* A received message, of a channel or of a stream, and the ways to settle it. */
#ifndef SHMQ_PYTHON_MESSAGE_H
#define SHMQ_PYTHON_MESSAGE_H

#include "payload.h"

TAILQ_HEAD(message_list, message);

typedef struct message {
    PyObject ob_base;
    Handle *handle;
    shmq_msg msg;
    struct loan loan;
    bool settled;

    /* Only a stream's. */
    struct message_list *unacked; /* its reader's, in order, which it is in until it is settled */
    TAILQ_ENTRY(message) link;
    PyObject *copy; /* its bytes, if they are not in shared memory */
    uint64_t missed;
} Message;

extern PyTypeObject message_type, stream_message_type;

PyObject *message_new(Handle *h, const shmq_msg *msg);

/* Whether it is unsettled, and its reader open. Raises if it gives false. */
bool message_is_held(const Message *m);

/* After a call that settles a channel's message if it gives certain codes. Never raises. */
void message_note_result(Message *m, int rc);

/* Ack a channel's message. Returns None, or raises. */
PyObject *message_ack(Message *m, PyObject *unused);

/* Settle a stream's messages up to an id, which the library no longer keeps for their reader. */
void messages_let_go(struct message_list *unacked, uint64_t last_id);

#endif
