/*
 * A Redis stream with a consumer group, on a private server that keeps nothing on disk. Batches are
 * pipelined. Readers ack and delete what they have checked, and writers hold back at the depth.
 */
#include "peers/redis.h"
#include "process.h"
#include "transport.h"
#include "trial.h"

static const char *socket_path;

static void redis_create(struct queue *queue)
{
    if (socket_path == NULL)
        socket_path = redis_server_start();
    redisContext *redis = connect_to_server(socket_path);
    redisAppendCommand(redis, "XGROUP CREATE %s readers 0 MKSTREAM", queue->name);
    freeReplyObject(next_reply(redis));
    redisFree(redis);
}

static void redis_open(struct end *end)
{
    end->handle = connect_to_server(socket_path);
}

static bool has_room(redisContext *redis, const struct load *load)
{
    redisReply *length = next_reply(redis);
    bool room = load->lockstep || (size_t)length->integer + load->batch <= load->depth;
    freeReplyObject(length);
    return room;
}

static void redis_send(struct end *end)
{
    const struct queue *queue = end->queue;
    redisContext *redis = end->handle;
    for (size_t i = 0; i < queue->load.batch; i++) {
        size_t size = payload_fill(end, end->buffer);
        redisAppendCommand(redis, "XADD %s * data %b", queue->name, end->buffer, size);
    }
    redisAppendCommand(redis, "XLEN %s", queue->name);
    for (size_t i = 0; i < queue->load.batch; i++)
        freeReplyObject(next_reply(redis));
    while (!has_room(redis, &queue->load)) {
        sleep_ns(MILLISECOND_NS / 10);
        redisAppendCommand(redis, "XLEN %s", queue->name);
    }
}

/* One batch's ack travels with the request for the next, so a batch costs one exchange. */
static void redis_receive(struct end *end)
{
    const struct queue *queue = end->queue;
    redisContext *redis = end->handle;
    redisAppendCommand(redis, "XREADGROUP GROUP readers %u COUNT %u BLOCK 0 STREAMS %s >",
                       end->index, (unsigned)queue->load.batch, queue->name);
    if (end->count > 0) {
        freeReplyObject(next_reply(redis)); /* XACK */
        freeReplyObject(next_reply(redis)); /* XDEL */
    }
    redisReply *streams = next_reply(redis);
    const redisReply *entries = streams->element[0]->element[1];
    for (size_t i = 0; i < entries->elements; i++) {
        const redisReply *value = entries->element[i]->element[1]->element[1];
        payload_check(end, value->str, value->len);
    }
    append_with_ids(redis, (const char * [BATCH_MAX + 3]){"XACK", queue->name, "readers"}, 3,
                    entries);
    append_with_ids(redis, (const char * [BATCH_MAX + 2]){"XDEL", queue->name}, 2, entries);
    freeReplyObject(streams);
}

const struct transport module_transport = {redis_create, redis_open, redis_send, redis_receive};
