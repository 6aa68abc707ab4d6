/* shmq as a user gets it: the shared library, default settings and an ack for every message. */
#include "library.h"
#include "transport.h"
#include "trial.h"

static void send_delayed(const struct queue *queue)
{
    static const char payload[LINE_SIZE];
    shmq_send_options options = {sizeof options, .delay_ns = SHMQ_MS(3600 * 1000)};
    shmq_writer *writer;
    require_shmq(shmq_writer_open(queue->name, NULL, &writer));
    for (unsigned i = 0; i < queue->load.delayed; i++)
        require_shmq(shmq_send_with(writer, payload, sizeof payload, &options, SHMQ_NOWAIT));
    shmq_writer_close(writer);
}

static void channel_create(struct queue *queue)
{
    shmq_config config = SHMQ_CONFIG_INIT;
    /* With large messages it is the default memory that sets the depth. */
    if (trial.depth != 0 || queue->load.depth > config.capacity)
        config.capacity = queue->load.depth;
    config.max_delayed = queue->load.delayed;
    require_shmq(library.create(queue->name, &config));
    if (queue->load.delayed != 0)
        send_delayed(queue);
}

static void channel_open(struct end *end)
{
    shmq_writer *writer = NULL;
    shmq_reader *reader = NULL;
    shmq_writer_options writing = {sizeof writing, .spin = end->queue->load.spin};
    shmq_reader_options reading = {sizeof reading, .spin = end->queue->load.spin};
    require_shmq(end->writes ? library.writer_open(end->queue->name, &writing, &writer)
                             : library.reader_open(end->queue->name, &reading, &reader));
    end->handle = end->writes ? (void *)writer : (void *)reader;
}

static int send_in_place(struct end *end)
{
    shmq_buffer buffer;
    require_shmq(library.reserve(end->handle, end->queue->load.size, &buffer, SHMQ_FOREVER));
    buffer.size = payload_fill(end, buffer.data);
    return library.commit(end->handle, &buffer, SHMQ_FOREVER);
}

static int send_batch(struct end *end)
{
    shmq_item items[BATCH_MAX];
    size_t count = payload_fill_batch(end, items);
    return library.send_batch(end->handle, items, count, NULL, SHMQ_FOREVER);
}

static void channel_send(struct end *end)
{
    if (end->queue->load.in_place)
        require_shmq(send_in_place(end));
    else if (end->queue->load.batch > 1)
        require_shmq(send_batch(end));
    else
        require_shmq(
            library.send(end->handle, end->buffer, payload_fill(end, end->buffer), SHMQ_FOREVER));
}

static void receive_batch(struct end *end)
{
    shmq_msg msgs[BATCH_MAX];
    size_t count;
    require_shmq(
        library.recv_batch(end->handle, msgs, end->queue->load.batch, &count, SHMQ_FOREVER));
    for (size_t i = 0; i < count; i++)
        payload_check(end, msgs[i].data, msgs[i].size);
    require_shmq(library.ack_batch(end->handle, msgs, count));
}

static void channel_receive(struct end *end)
{
    if (end->queue->load.batch > 1) {
        receive_batch(end);
        return;
    }
    shmq_msg msg;
    require_shmq(library.recv(end->handle, &msg, SHMQ_FOREVER));
    payload_check(end, msg.data, msg.size);
    require_shmq(library.ack(end->handle, &msg));
}

const struct transport channel_transport = {channel_create, channel_open, channel_send,
                                            channel_receive};
