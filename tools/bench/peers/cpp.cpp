/* A channel through <shmq/shmq.hpp>, doing what channel.c does through the C calls. */
#include <shmq/shmq.hpp>

extern "C" {
#include "transport.h"
}

static void cpp_create(struct queue *queue)
{
    channel_transport.create(queue);
}

static void cpp_open(struct end *end)
{
    if (end->writes)
        end->handle = new shmq::Writer(end->queue->name);
    else
        end->handle = new shmq::Reader(end->queue->name);
}

static void cpp_send(struct end *end)
{
    static_cast<shmq::Writer *>(end->handle)->send({end->buffer, payload_fill(end, end->buffer)});
}

static void cpp_receive(struct end *end)
{
    if (auto message = static_cast<shmq::Reader *>(end->handle)->recv()) {
        payload_check(end, message->data(), message->size());
        message->ack();
    }
}

const struct transport module_transport = {cpp_create, cpp_open, cpp_send, cpp_receive};
