/*
 * shmq's calls, for the round-trip harness. It makes a queue each way, and here the first is the
 * request channel and the second only a name for the replies.
 */
#include "process.h"
#include "transport.h"
#include "trial.h"

#include <shmq/call.h>

/* Each process has one of the two. */
static shmq_client *client;
static shmq_server *server;
static shmq_result result;
static shmq_request request;

static void call_create(struct queue *queue)
{
    static bool has_channel;
    if (!has_channel)
        require_shmq(shmq_create(queue->name, NULL));
    has_channel = true;
}

static void call_open(struct end *end)
{
    if (client == NULL && server == NULL)
        require_shmq(end->writes ? shmq_client_open(end->queue->name, NULL, &client)
                                 : shmq_server_open(end->queue->name, NULL, &server));
}

static void call_send(struct end *end)
{
    size_t size = payload_fill(end, end->buffer);
    require_shmq(client != NULL ? shmq_call(client, end->buffer, size, &result, 20 * SECOND_NS)
                                : shmq_reply(server, &request, end->buffer, size, SHMQ_FOREVER));
}

static void call_receive(struct end *end)
{
    if (client != NULL) {
        payload_check(end, result.data, result.size);
        return;
    }
    require_shmq(shmq_server_recv(server, &request, SHMQ_FOREVER));
    payload_check(end, request.data, request.size);
}

const struct transport call_transport = {call_create, call_open, call_send, call_receive};
