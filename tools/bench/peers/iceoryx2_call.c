/*
 * iceoryx2's request and response, as peers/call.c has shmq's. Both are loaned and filled in place,
 * with their handles in static memory so that nothing is allocated, and both sides poll.
 */
#include "peers/iceoryx2.h"
#include "process.h"

#include <stdatomic.h>

/* Each process has one of the two. */
static iox2_client_h client;
static iox2_server_h server;
static iox2_pending_response_t pending_storage;
static iox2_pending_response_h pending;
static iox2_active_request_t active_storage;
static iox2_active_request_h active;

/* The state says whether the server has connected. */
static void call_create(struct queue *queue)
{
    require_shared_room("iceoryx2", 1);
    queue->state = shared_memory(sizeof(atomic_bool));
}

static iox2_port_factory_request_response_h open_service(const struct queue *queue)
{
    static const char type[] = "message";
    iox2_port_factory_request_response_h service;
    iox2_service_builder_request_response_h builder =
        iox2_service_builder_request_response(service_builder(queue));
    require_iox2(iox2_service_builder_request_response_set_request_payload_type_details(
                     &builder, iox2_type_variant_e_FIXED_SIZE, type, strlen(type), queue->load.size,
                     LINE_SIZE),
                 "describe the request");
    require_iox2(iox2_service_builder_request_response_set_response_payload_type_details(
                     &builder, iox2_type_variant_e_FIXED_SIZE, type, strlen(type), queue->load.size,
                     LINE_SIZE),
                 "describe the response");
    iox2_service_builder_request_response_max_clients(&builder, 1);
    iox2_service_builder_request_response_max_servers(&builder, 1);
    require_iox2(iox2_service_builder_request_response_open_or_create(builder, NULL, &service),
                 "open a service");
    return service;
}

static void call_open(struct end *end)
{
    atomic_bool *is_served = end->queue->state;
    if (client != NULL || server != NULL)
        return;
    while (end->writes && !*is_served)
        sleep_ns(MILLISECOND_NS);
    iox2_port_factory_request_response_h service = open_service(end->queue);
    if (end->writes)
        require_iox2(
            iox2_port_factory_client_builder_create(
                iox2_port_factory_request_response_client_builder(&service, NULL), NULL, &client),
            "create a client");
    else
        require_iox2(
            iox2_port_factory_server_builder_create(
                iox2_port_factory_request_response_server_builder(&service, NULL), NULL, &server),
            "create a server");
    *is_served = true;
}

static void send_request(struct end *end)
{
    iox2_request_mut_t storage;
    iox2_request_mut_h request;
    void *payload;
    require_iox2(iox2_client_loan_slice_uninit(&client, &storage, &request, 1), "loan a request");
    iox2_request_mut_payload_mut(&request, &payload, NULL);
    payload_fill(end, payload);
    require_iox2(iox2_request_mut_send(request, &pending_storage, &pending), "send a request");
}

static void receive_request(struct end *end)
{
    const void *payload;
    do
        require_iox2(iox2_server_receive(&server, &active_storage, &active), "receive a request");
    while (active == NULL);
    iox2_active_request_payload(&active, &payload, NULL);
    payload_check(end, payload, end->queue->load.size);
}

static void send_response(struct end *end)
{
    iox2_response_mut_t storage;
    iox2_response_mut_h response;
    void *payload;
    require_iox2(iox2_active_request_loan_slice_uninit(&active, &storage, &response, 1),
                 "loan a response");
    iox2_response_mut_payload_mut(&response, &payload, NULL);
    payload_fill(end, payload);
    require_iox2(iox2_response_mut_send(response), "send a response");
    iox2_active_request_drop(active);
}

static void receive_response(struct end *end)
{
    iox2_response_t storage;
    iox2_response_h response;
    const void *payload;
    do
        require_iox2(iox2_pending_response_receive(&pending, &storage, &response),
                     "receive a response");
    while (response == NULL);
    iox2_response_payload(&response, &payload, NULL);
    payload_check(end, payload, end->queue->load.size);
    iox2_response_drop(response);
    iox2_pending_response_drop(pending);
}

static void call_send(struct end *end)
{
    (client != NULL ? send_request : send_response)(end);
}

static void call_receive(struct end *end)
{
    (client != NULL ? receive_response : receive_request)(end);
}

const struct transport module_transport = {call_create, call_open, call_send, call_receive};
