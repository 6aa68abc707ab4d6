/*
 * iceoryx2's publisher and subscribers through its C binding, set to block so that nothing is lost.
 * Samples are loaned and filled in place, with their handles on the stack so that nothing is
 * allocated. Subscribers poll, which is its quickest way to wait.
 */
#include "peers/iceoryx2.h"

#include "process.h"

#include <sched.h>
#include <stdatomic.h>

#define SPARE_SAMPLES 4 /* for each subscriber: those on loan, or being read */

/* The state counts the subscribers that have connected. */
static void iceoryx2_create(struct queue *queue)
{
    const struct load *load = &queue->load;
    size_t bytes = (load->depth + SPARE_SAMPLES) * load->readers * load->size;
    require_shared_room("iceoryx2", 1 + (bytes >> 20));
    queue->state = shared_memory(sizeof(atomic_uint));
}

static iox2_port_factory_pub_sub_h open_service(const struct queue *queue)
{
    static const char type[] = "message";
    iox2_port_factory_pub_sub_h service;
    iox2_service_builder_pub_sub_h builder = iox2_service_builder_pub_sub(service_builder(queue));
    require_iox2(iox2_service_builder_pub_sub_set_payload_type_details(
                     &builder, iox2_type_variant_e_FIXED_SIZE, type, strlen(type), queue->load.size,
                     LINE_SIZE),
                 "describe the payload");
    iox2_service_builder_pub_sub_set_enable_safe_overflow(&builder, false);
    iox2_service_builder_pub_sub_set_history_size(&builder, 0);
    iox2_service_builder_pub_sub_set_max_publishers(&builder, 1);
    iox2_service_builder_pub_sub_set_max_subscribers(&builder, queue->load.readers);
    iox2_service_builder_pub_sub_set_subscriber_max_buffer_size(&builder, queue->load.depth);
    require_iox2(iox2_service_builder_pub_sub_open_or_create(builder, NULL, &service),
                 "open a service");
    return service;
}

static iox2_publisher_h open_publisher(const struct queue *queue)
{
    const atomic_uint *connected = queue->state;
    while (*connected < queue->load.readers)
        sleep_ns(MILLISECOND_NS);
    iox2_port_factory_pub_sub_h service = open_service(queue);
    iox2_port_factory_publisher_builder_h builder =
        iox2_port_factory_pub_sub_publisher_builder(&service, NULL);
    iox2_port_factory_publisher_builder_backpressure_strategy(
        &builder, iox2_backpressure_strategy_e_RETRY_UNTIL_DELIVERED);
    iox2_publisher_h publisher;
    require_iox2(iox2_port_factory_publisher_builder_create(builder, NULL, &publisher),
                 "create a publisher");
    return publisher;
}

static iox2_subscriber_h open_subscriber(const struct end *end)
{
    atomic_uint *connected = end->queue->state;
    while (*connected < end->index) /* in turn, so that none finds the service half made */
        sleep_ns(MILLISECOND_NS);
    iox2_port_factory_pub_sub_h service = open_service(end->queue);
    iox2_subscriber_h subscriber;
    require_iox2(
        iox2_port_factory_subscriber_builder_create(
            iox2_port_factory_pub_sub_subscriber_builder(&service, NULL), NULL, &subscriber),
        "create a subscriber");
    ++*connected;
    return subscriber;
}

static void iceoryx2_open(struct end *end)
{
    end->handle = end->writes ? (void *)open_publisher(end->queue) : (void *)open_subscriber(end);
}

static void iceoryx2_send(struct end *end)
{
    iox2_publisher_h publisher = end->handle;
    iox2_sample_mut_t storage;
    iox2_sample_mut_h sample;
    void *payload;
    require_iox2(iox2_publisher_loan_slice_uninit(&publisher, &storage, &sample, 1),
                 "loan a sample");
    iox2_sample_mut_payload_mut(&sample, &payload, NULL);
    payload_fill(end, payload);
    require_iox2(iox2_sample_mut_send(sample, NULL), "send a sample");
}

static void iceoryx2_receive(struct end *end)
{
    iox2_subscriber_h subscriber = end->handle;
    iox2_sample_t storage;
    iox2_sample_h sample;
    const void *payload;
    for (;;) {
        require_iox2(iox2_subscriber_receive(&subscriber, &storage, &sample), "receive a sample");
        if (sample != NULL)
            break;
        if (end->queue->load.readers > 1)
            sched_yield(); /* there are more processes than cores */
    }
    iox2_sample_payload(&sample, &payload, NULL);
    payload_check(end, payload, end->queue->load.size);
    iox2_sample_drop(sample);
}

const struct transport module_transport = {iceoryx2_create, iceoryx2_open, iceoryx2_send,
                                           iceoryx2_receive};
