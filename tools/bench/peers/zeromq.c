/*
 * ZeroMQ over ipc://: PUSH and PULL or, for a broadcast, XPUB and SUB. Messages are filled and
 * checked in its own buffers.
 */
#include "process.h"
#include "transport.h"
#include "trial.h"

#include <zmq.h>

static void require_zmq(bool ok, const char *action)
{
    if (!ok)
        trial_fail("cannot %s: %s", action, zmq_strerror(zmq_errno()));
}

static void zeromq_create(struct queue *queue)
{
    queue->state = format_text("ipc://%s/%s", trial.folder, queue->name);
}

static const char *address(const struct queue *queue, unsigned reader)
{
    return format_text("%s-%u", (const char *)queue->state, reader);
}

static void set_option(void *socket, int option, int value)
{
    require_zmq(zmq_setsockopt(socket, option, &value, sizeof value) == 0, "set a socket's option");
}

/* A publisher drops what it sends before a subscription has reached it. */
static void await_subscribers(void *socket, unsigned count)
{
    for (char subscription; count > 0; count--)
        require_zmq(zmq_recv(socket, &subscription, 1, 0) >= 0, "receive a subscription");
}

static void *make_socket(void *context, const struct end *end)
{
    bool broadcast = end->queue->load.broadcast;
    int pushing = end->writes ? ZMQ_PUSH : ZMQ_PULL;
    int publishing = end->writes ? ZMQ_XPUB : ZMQ_SUB;
    void *socket = zmq_socket(context, broadcast ? publishing : pushing);
    require_zmq(socket != NULL, "make a socket");
    if (broadcast && end->writes) {
        set_option(socket, ZMQ_XPUB_NODROP, 1);  /* wait for a full subscriber */
        set_option(socket, ZMQ_XPUB_VERBOSE, 1); /* show every subscription */
    } else if (broadcast) {
        require_zmq(zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0) == 0, "subscribe");
    }
    return socket;
}

/* Each reader binds an address, and each writer deals its messages out to all of them. */
static void zeromq_open(struct end *end)
{
    static void *context; /* one for the process, made after the fork */
    if (context == NULL)
        context = zmq_ctx_new();
    const struct queue *queue = end->queue;
    void *socket = end->handle = make_socket(context, end);
    set_option(socket, end->writes ? ZMQ_SNDHWM : ZMQ_RCVHWM, (int)queue->load.depth);
    if (!end->writes) {
        require_zmq(zmq_bind(socket, address(queue, end->index)) == 0, "bind");
        return;
    }
    set_option(socket, ZMQ_RECONNECT_IVL, 1); /* a reader may not have bound yet */
    for (unsigned reader = 0; reader < queue->load.readers; reader++)
        require_zmq(zmq_connect(socket, address(queue, reader)) == 0, "connect");
    if (queue->load.broadcast)
        await_subscribers(socket, queue->load.readers);
}

static void zeromq_send(struct end *end)
{
    zmq_msg_t message;
    require_zmq(zmq_msg_init_size(&message, end->queue->load.size) == 0, "make a message");
    payload_fill(end, zmq_msg_data(&message));
    require_zmq(zmq_msg_send(&message, end->handle, 0) >= 0, "send");
}

static void zeromq_receive(struct end *end)
{
    zmq_msg_t message;
    zmq_msg_init(&message);
    require_zmq(zmq_msg_recv(&message, end->handle, 0) >= 0, "receive");
    payload_check(end, zmq_msg_data(&message), zmq_msg_size(&message));
    zmq_msg_close(&message);
}

const struct transport module_transport = {zeromq_create, zeromq_open, zeromq_send, zeromq_receive};
