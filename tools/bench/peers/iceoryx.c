/*
 * iceoryx's publisher and subscriber, set to block so that nothing is lost. Chunks are loaned and
 * filled in place, and the subscriber polls, which is its quickest way to wait.
 */
#include "process.h"
#include "transport.h"
#include "trial.h"

#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define ROUDI_MEGABYTES 128 /* with too few, it dies of SIGBUS and leaves its files */
#define DEPTH_MAX       256 /* a subscriber's queue, fixed when iceoryx is built */
#define ALIGNMENT_ROOM  128 /* to start each payload on a line, as shmq does */
#define SPARE_CHUNKS    8   /* for those on loan, being read, or kept as the publisher's last */

/* A machine has one RouDi at most. If another is running ours exits, and we leave that one be. */
static void start_roudi(const struct load *load)
{
    require_shared_room("iox-roudi", ROUDI_MEGABYTES);
    const char *path = format_text("%s/roudi.toml", trial.folder);
    FILE *config = fopen(path, "we");
    require(config != NULL, "write RouDi's settings");
    fprintf(config,
            "[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\nsize = %zu\ncount = %zu\n",
            load->size + ALIGNMENT_ROOM, load->depth + SPARE_CHUNKS);
    require(fclose(config) == 0, "write RouDi's settings");
    const char *argv[] = {"iox-roudi", "--config-file", path, "--kill-delay", "0", NULL};
    if (!server_start(argv, "RouDi is ready"))
        trial_skip("iox-roudi did not start: another may be running");
}

static void iceoryx_create(struct queue *queue)
{
    static bool started;
    queue->load.depth = MIN(queue->load.depth, DEPTH_MAX);
    if (!started)
        start_roudi(&queue->load);
    started = true;
}

static iox_pub_t open_publisher(const struct queue *queue)
{
    iox_pub_options_t options;
    iox_pub_options_init(&options);
    options.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
    iox_pub_t publisher = iox_pub_init(private_memory(sizeof(iox_pub_storage_t)), "bench",
                                       queue->name, "data", &options);
    while (!iox_pub_has_subscribers(publisher))
        sleep_ns(MILLISECOND_NS);
    return publisher;
}

static iox_sub_t open_subscriber(const struct queue *queue)
{
    iox_sub_options_t options;
    iox_sub_options_init(&options);
    options.queueCapacity = queue->load.depth;
    options.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
    return iox_sub_init(private_memory(sizeof(iox_sub_storage_t)), "bench", queue->name, "data",
                        &options);
}

static void iceoryx_open(struct end *end)
{
    /* RouDi kills its clients as it ends. If it finds one gone, it aborts and leaves its files. */
    signal(SIGTERM, SIG_IGN);
    iox_set_loglevel(Iceoryx_LogLevel_Error);
    iox_runtime_init(format_text("%s-%d", trial.name, (int)getpid())); /* names files in /tmp */
    end->handle =
        end->writes ? (void *)open_publisher(end->queue) : (void *)open_subscriber(end->queue);
}

static void iceoryx_send(struct end *end)
{
    void *chunk;
    enum iox_AllocationResult result =
        iox_pub_loan_aligned_chunk(end->handle, &chunk, (uint32_t)end->queue->load.size, LINE_SIZE);
    if (result != AllocationResult_SUCCESS)
        trial_fail("cannot loan a chunk: iox_AllocationResult %d", (int)result);
    payload_fill(end, chunk);
    iox_pub_publish_chunk(end->handle, chunk);
}

static void iceoryx_receive(struct end *end)
{
    const void *chunk;
    enum iox_ChunkReceiveResult result;
    do
        result = iox_sub_take_chunk(end->handle, &chunk);
    while (result == ChunkReceiveResult_NO_CHUNK_AVAILABLE);
    if (result != ChunkReceiveResult_SUCCESS)
        trial_fail("cannot take a chunk: iox_ChunkReceiveResult %d", (int)result);
    payload_check(end, chunk, end->queue->load.size);
    iox_sub_release_chunk(end->handle, chunk);
}

const struct transport module_transport = {iceoryx_create, iceoryx_open, iceoryx_send,
                                           iceoryx_receive};
