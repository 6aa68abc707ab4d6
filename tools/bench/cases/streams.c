/* The cases that set a stream beside the strongest peers, which spin and fill in place. */
#include "case.h"
#include "process.h"
#include "traffic.h"
#include "trial.h"

#include <shmq/stream.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMALL .size = 64
#define BATCH SMALL, .batch = BATCH_MAX
#define PAGE  .size = 4096
/* Uncompressed 1080p video, with room for four frames. */
#define FRAMES .size = (size_t)1920 * 1080 * 3, .depth = 4, .in_place = true, .broadcast = true

#define STREAM(name, measure, ...)                                                                 \
    {                                                                                              \
        name, measure, (&(const struct load){.transport = "stream", __VA_ARGS__})                  \
    }

const struct bench_case stream_small_case = {
    .name = "stream-64b",
    .title = "Stream, 64 B, 1 to 1, one call per message",
    .unit = "messages/s",
    .targets = {{AT_LEAST, 1.1, .against = {"aeron"}}},
    .contenders = {PEER("stream", message_rate, SMALL),
                   STREAM("in-place", message_rate, SMALL, .in_place = true),
                   PEER("shmq", message_rate, SMALL), PEER("aeron", message_rate, SMALL),
                   PEER("iceoryx2", message_rate, SMALL), PEER("pipe", message_rate, SMALL),
                   PEER("bare", message_rate, SMALL)},
};

/* Aeron's subscriber takes a batch at each poll. Its publisher still claims one at a time. */
const struct bench_case stream_batch_case = {
    .name = "stream-batch",
    .title = "Stream, 64 B, 1 to 1, batches of 64",
    .unit = "messages/s",
    .targets = {{AT_LEAST, 1.7, .against = {"aeron"}}, {AT_LEAST, 1, .against = {"pipe"}}},
    .contenders = {PEER("stream", message_rate, BATCH), PEER("shmq", message_rate, BATCH),
                   PEER("aeron", message_rate, BATCH), PEER("pipe", message_rate, BATCH)},
};

const struct bench_case stream_round_trip_case = {
    .name = "stream-round-trip",
    .title = "Stream, 64 B round trip beside peers that spin, p50",
    .unit = "ns",
    .targets = {{AT_MOST, 1, .against = {"aeron"}}, {AT_MOST, 1.2, .against = {"bare"}}},
    .contenders = {PEER("stream", round_trip_ns, SMALL), PEER("shmq", round_trip_ns, SMALL),
                   PEER("aeron", round_trip_ns, SMALL), PEER("iceoryx2", round_trip_ns, SMALL),
                   PEER("bare", round_trip_ns, SMALL)},
};

const struct bench_case stream_page_case = {
    .name = "stream-4k",
    .title = "Stream, 4 KiB by shmq_stream_send",
    .unit = "messages/s",
    .targets = {{AT_LEAST, 1, .against = {"bare"}}},
    .contenders = {PEER("stream", message_rate, PAGE), PEER("shmq", message_rate, PAGE),
                   PEER("aeron", message_rate, PAGE), PEER("iceoryx2", message_rate, PAGE),
                   PEER("pipe", message_rate, PAGE), PEER("bare", message_rate, PAGE)},
};

const struct bench_case stream_frames_case = {
    .name = "stream-6m",
    .title = "Stream, 6 MB in place to each of 3 subscribers",
    .unit = "deliveries/s",
    .targets = {{AT_LEAST, 1, .against = {"iceoryx2"}}},
    .contenders = {PEER("stream", message_rate, FRAMES, .readers = 3),
                   PEER("iceoryx2", message_rate, FRAMES, .readers = 3)},
};

/* ---- What a frame costs its publisher, when every subscriber is asleep waiting for it ---- */

struct audience {
    const struct queue *queue;
    atomic_uint joined;
    _Atomic uint64_t received;
};

static void watch_frames(void *argument)
{
    struct audience *audience = argument;
    struct end end;
    queue_open(audience->queue, false, audience->joined++, &end);
    for (;;) {
        audience->queue->transport->receive(&end);
        audience->received++;
    }
}

/* The writer's CPU time so far, and the part of it that was not spent filling frames. */
struct cost {
    int64_t total_ns, calls_ns;
};

static void publish_frame(struct end *end, const struct audience *audience, struct cost *cost)
{
    pid_t self = getpid();
    shmq_buffer frame;
    int64_t start_ns = process_cpu_ns(self);
    require_shmq(shmq_stream_reserve(end->handle, end->queue->load.size, &frame, SHMQ_FOREVER));
    int64_t reserved_ns = process_cpu_ns(self);
    payload_fill(end, frame.data);
    int64_t filled_ns = process_cpu_ns(self);
    require_shmq(shmq_stream_commit(end->handle, &frame));
    int64_t end_ns = process_cpu_ns(self);

    cost->total_ns += end_ns - start_ns;
    cost->calls_ns += (reserved_ns - start_ns) + (end_ns - filled_ns);
    do
        process_tick();
    while (audience->received < end->count * end->queue->load.readers);
}

static double publish_cpu_us(const void *load)
{
    struct audience *audience = shared_memory(sizeof *audience);
    struct end end;
    process_confine(0, 2);
    const struct queue *queue = audience->queue = queue_create(load, "frames");
    for (unsigned i = 0; i < queue->load.readers; i++)
        process_start(watch_frames, audience);
    queue_open(queue, true, 0, &end);
    while (end.count < 2 * queue->load.depth) /* until every process has mapped every page */
        publish_frame(&end, audience, &(struct cost){0});
    trial_note_placement();

    struct cost cost = {0};
    uint64_t warm_up = end.count;
    int64_t end_ns = clock_now_ns() + trial.duration_ns;
    do
        publish_frame(&end, audience, &cost);
    while (clock_now_ns() < end_ns);
    double frames = (double)(end.count - warm_up);

    struct stat file;
    require(stat(format_text("%s/shmq-stream.%s", shmq_directory(), queue->name), &file) == 0,
            "find the stream's size");
    trial_detail("calls_us", (double)cost.calls_ns / 1e3 / frames);
    trial_detail("shared_kib", (double)file.st_blocks / 2);
    return (double)cost.total_ns / 1e3 / frames;
}

const struct bench_case stream_fan_out_case = {
    .name = "stream-fan-out",
    .title = "Stream, reserving, filling and committing 6 MB, 1 to 16 subscribers",
    .unit = "us of the writer's CPU/frame",
    .targets = {{AT_MOST, 1.2, .against = {"1-subscriber"}},
                {AT_MOST, 1, .against = {"1-subscriber"}, .detail = "shared_kib"}},
    .contenders = {STREAM("16-subscribers", publish_cpu_us, FRAMES, .readers = 16),
                   STREAM("1-subscriber", publish_cpu_us, FRAMES)},
};
