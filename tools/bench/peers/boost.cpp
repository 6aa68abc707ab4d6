/* Boost.Interprocess's message_queue, with its blocking send and receive. */
#include <boost/interprocess/ipc/message_queue.hpp>

extern "C" {
#include "transport.h"
#include "trial.h"
}

using boost::interprocess::message_queue;

static void boost_create(struct queue *queue)
{
    try {
        queue->state = new message_queue(boost::interprocess::create_only, queue->name,
                                         queue->load.depth, queue->load.size);
    } catch (const std::exception &error) {
        trial_fail("cannot make a message_queue: %s", error.what());
    }
}

static void boost_send(struct end *end)
{
    auto *queue = static_cast<message_queue *>(end->queue->state);
    queue->send(end->buffer, payload_fill(end, end->buffer), 0);
}

static void boost_receive(struct end *end)
{
    auto *queue = static_cast<message_queue *>(end->queue->state);
    message_queue::size_type size = 0;
    unsigned priority = 0;
    queue->receive(end->buffer, end->queue->load.size, size, priority);
    payload_check(end, end->buffer, size);
}

const struct transport module_transport = {boost_create, nullptr, boost_send, boost_receive};
