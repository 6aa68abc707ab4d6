/*
 * Aeron's C client on aeron:ipc, the way its own throughput samples use it: an exclusive
 * publication that claims and fills each message in place, and a subscriber that polls its image.
 * Both spin. The trial runs a C media driver of its own, with the default 64 MiB terms.
 */
#include "os/cpu.h"
#include "process.h"
#include "transport.h"
#include "trial.h"

#include <aeronc.h>
#include <sys/param.h>

#define CHANNEL        "aeron:ipc"
#define WINDOW_BYTES   ((size_t)32 << 20) /* half a term: how far a publisher may be ahead */
#define FRAME_HEADER   32
#define POLL_FRAGMENTS 10
#define MEGABYTES      256 /* for a publication's three terms, and the driver's own file */

struct subscriber {
    aeron_subscription_t *subscription;
    aeron_image_t *image;
};

static void require_aeron(int code)
{
    if (code < 0)
        trial_fail("%s", aeron_errmsg());
}

static const char *driver_folder(void)
{
    return format_text("/dev/shm/aeron-%s", trial.name);
}

/* With IPC the driver only moves limits, so its one shared thread leaves the cores to the rest. */
static void start_driver(void)
{
    const char *argv[] = {AERON_DRIVER,
                          format_text("-Daeron.dir=%s", driver_folder()),
                          "-Daeron.threading.mode=SHARED",
                          "-Daeron.term.buffer.sparse.file=false",
                          "-Daeron.ipc.mtu.length=8k", /* so that 4 KiB is one fragment */
                          NULL};
    command_start(argv, -1, -1);
}

static void aeron_queue_create(struct queue *queue)
{
    static int32_t streams;
    require_shared_room("Aeron", (size_t)MEGABYTES * (queue->load.lockstep ? 2 : 1));
    if (streams == 0)
        start_driver();
    int32_t *stream_id = queue->state = private_memory(sizeof *stream_id);
    *stream_id = ++streams;
    queue->load.depth = WINDOW_BYTES / (queue->load.size + FRAME_HEADER);
}

/* This process's client. Starting it waits for the driver. */
static aeron_t *client(void)
{
    static aeron_t *aeron;
    if (aeron != NULL)
        return aeron;
    aeron_context_t *context;
    require_aeron(aeron_context_init(&context));
    require_aeron(aeron_context_set_dir(context, driver_folder()));
    require_aeron(aeron_context_set_pre_touch_mapped_memory(context, true));
    require_aeron(aeron_init(&aeron, context));
    require_aeron(aeron_start(aeron));
    return aeron;
}

static aeron_exclusive_publication_t *open_publication(int32_t stream_id)
{
    aeron_async_add_exclusive_publication_t *request;
    aeron_exclusive_publication_t *publication = NULL;
    require_aeron(aeron_async_add_exclusive_publication(&request, client(), CHANNEL, stream_id));
    while (publication == NULL) {
        sleep_ns(MILLISECOND_NS);
        require_aeron(aeron_async_add_exclusive_publication_poll(&publication, request));
    }
    return publication;
}

static struct subscriber *open_subscriber(int32_t stream_id)
{
    aeron_async_add_subscription_t *request;
    struct subscriber *self = private_memory(sizeof *self);
    require_aeron(aeron_async_add_subscription(&request, client(), CHANNEL, stream_id, NULL, NULL,
                                               NULL, NULL));
    while (self->subscription == NULL) {
        sleep_ns(MILLISECOND_NS);
        require_aeron(aeron_async_add_subscription_poll(&self->subscription, request));
    }
    while ((self->image = aeron_subscription_image_at_index(self->subscription, 0)) == NULL)
        sleep_ns(MILLISECOND_NS);
    return self;
}

static void aeron_queue_open(struct end *end)
{
    int32_t stream_id = *(const int32_t *)end->queue->state;
    end->handle =
        end->writes ? (void *)open_publication(stream_id) : (void *)open_subscriber(stream_id);
}

static void aeron_queue_send(struct end *end)
{
    aeron_buffer_claim_t claim;
    int64_t result;
    while ((result = aeron_exclusive_publication_try_claim(end->handle, end->queue->load.size,
                                                           &claim)) < 0) {
        if (result < AERON_PUBLICATION_ADMIN_ACTION)
            trial_fail("cannot claim a message: result %d: %s", (int)result, aeron_errmsg());
        cpu_relax();
    }
    payload_fill(end, claim.data);
    aeron_buffer_claim_commit(&claim);
}

static void check_fragment(void *end, const uint8_t *data, size_t size, aeron_header_t *header)
{
    (void)header;
    payload_check(end, data, size);
}

static void aeron_queue_receive(struct end *end)
{
    const struct subscriber *self = end->handle;
    size_t limit = MAX(end->queue->load.batch, POLL_FRAGMENTS);
    int count;
    while ((count = aeron_image_poll(self->image, check_fragment, end, limit)) == 0)
        cpu_relax();
    require_aeron(count);
}

const struct transport module_transport = {aeron_queue_create, aeron_queue_open, aeron_queue_send,
                                           aeron_queue_receive};
