/*
 * A shmq stream as a user with one writer gets it: the shared library, a durable blocking
 * subscription for each reader, and an ack for every message or batch.
 */
#include "process.h"
#include "transport.h"
#include "trial.h"

#include <shmq/stream.h>

#define DEFAULT_MEMORY ((size_t)4 << 20)

static const char *subscription_name(unsigned index)
{
    return format_text("reader-%u", index);
}

static void stream_create(struct queue *queue)
{
    struct load *load = &queue->load;
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    shmq_stream_status *status;
    config.flags = SHMQ_SINGLE_WRITER;
    if (load->depth * load->size > DEFAULT_MEMORY) {
        config.memory = load->depth * load->size;
        config.max_size = load->size;
    }
    if (trial.depth != 0)
        config.capacity = load->depth;
    require_shmq(shmq_stream_create(queue->name, &config));
    for (unsigned i = 0; i < load->readers; i++)
        require_shmq(shmq_stream_subscribe(queue->name, subscription_name(i), NULL));

    require_shmq(shmq_stream_stat(queue->name, 0, &status));
    load->depth = status->config->memory / load->size;
    if (load->depth > status->config->capacity)
        load->depth = status->config->capacity;
    shmq_stream_status_free(status);
}

static void stream_open(struct end *end)
{
    const char *name = end->queue->name;
    shmq_stream_writer *writer = NULL;
    shmq_stream_reader *reader = NULL;
    require_shmq(end->writes
                     ? shmq_stream_writer_open(name, NULL, &writer)
                     : shmq_stream_reader_open(name, subscription_name(end->index), NULL, &reader));
    end->handle = end->writes ? (void *)writer : (void *)reader;
}

static int send_in_place(struct end *end)
{
    shmq_buffer buffer;
    require_shmq(shmq_stream_reserve(end->handle, end->queue->load.size, &buffer, SHMQ_FOREVER));
    buffer.size = payload_fill(end, buffer.data);
    return shmq_stream_commit(end->handle, &buffer);
}

static int send_batch(struct end *end)
{
    shmq_item items[BATCH_MAX];
    size_t count = payload_fill_batch(end, items);
    return shmq_stream_send_batch(end->handle, items, count, NULL, SHMQ_FOREVER);
}

static void stream_send(struct end *end)
{
    if (end->queue->load.in_place)
        require_shmq(send_in_place(end));
    else if (end->queue->load.batch > 1)
        require_shmq(send_batch(end));
    else
        require_shmq(shmq_stream_send(end->handle, end->buffer, payload_fill(end, end->buffer),
                                      SHMQ_FOREVER));
}

static void receive_batch(struct end *end)
{
    shmq_msg msgs[BATCH_MAX];
    size_t count;
    require_shmq(
        shmq_stream_recv_batch(end->handle, msgs, end->queue->load.batch, &count, SHMQ_FOREVER));
    for (size_t i = 0; i < count; i++)
        payload_check(end, msgs[i].data, msgs[i].size);
    require_shmq(shmq_stream_ack(end->handle, &msgs[count - 1]));
}

static void stream_receive(struct end *end)
{
    if (end->queue->load.batch > 1) {
        receive_batch(end);
        return;
    }
    shmq_msg msg;
    require_shmq(shmq_stream_recv(end->handle, &msg, SHMQ_FOREVER));
    payload_check(end, msg.data, msg.size);
    require_shmq(shmq_stream_ack(end->handle, &msg));
}

const struct transport stream_transport = {stream_create, stream_open, stream_send, stream_receive};
