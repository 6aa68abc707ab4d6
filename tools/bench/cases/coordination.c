/* The cases for select and for topics, with the two transports that they need. */
#include "case.h"
#include "library.h"
#include "process.h"
#include "traffic.h"
#include "trial.h"

#include <stdlib.h>

enum {
    SELECTED = 8,
};

static const char *member_name(const struct queue *queue, unsigned index)
{
    return format_text("%s-%u", queue->name, index);
}

static void create_members(const struct queue *queue, unsigned count)
{
    shmq_config config = SHMQ_CONFIG_INIT;
    config.capacity = queue->load.depth;
    for (unsigned i = 0; i < count; i++)
        require_shmq(library.create(member_name(queue, i), &config));
}

static void check_and_ack(struct end *end, shmq_reader *reader, int64_t timeout_ns)
{
    shmq_msg msg;
    require_shmq(library.recv(reader, &msg, timeout_ns));
    payload_check(end, msg.data, msg.size);
    require_shmq(library.ack(reader, &msg));
}

/* ---- Each message takes one of 8 channels, and the reader selects among them ---- */

static void select_create(struct queue *queue)
{
    create_members(queue, SELECTED);
}

static void select_open(struct end *end)
{
    shmq_case *cases = end->handle = private_memory(SELECTED * sizeof *cases);
    for (unsigned i = 0; i < SELECTED; i++) {
        const char *name = member_name(end->queue, i);
        require_shmq(end->writes ? library.writer_open(name, NULL, &cases[i].writer)
                                 : library.reader_open(name, NULL, &cases[i].reader));
    }
}

/* In no simple order, so that select cannot gain by where it looks first. */
static const shmq_case *case_for(const struct end *end, uint64_t message)
{
    return (const shmq_case *)end->handle +
           (message * message * 0x9e3779b97f4a7c15U >> 32) % SELECTED;
}

static void select_send(struct end *end)
{
    shmq_writer *writer = case_for(end, end->count)->writer;
    require_shmq(library.send(writer, end->buffer, payload_fill(end, end->buffer), SHMQ_FOREVER));
}

static void select_receive(struct end *end)
{
    const shmq_case *cases = end->handle;
    size_t ready;
    require_shmq(library.select(cases, SELECTED, &ready, NULL, SHMQ_FOREVER));
    check_and_ack(end, cases[ready].reader, SHMQ_NOWAIT);
}

/* The same traffic, to a reader that knows where to wait. */
static void foreseen_receive(struct end *end)
{
    check_and_ack(end, case_for(end, end->count)->reader, SHMQ_FOREVER);
}

const struct transport foreseen_transport = {select_create, select_open, select_send,
                                             foreseen_receive};
const struct transport select_transport = {select_create, select_open, select_send, select_receive};

/* ---- A topic with a blocking subscription for each reader ---- */

static void topic_create(struct queue *queue)
{
    shmq_topic *topic;
    create_members(queue, queue->load.readers);
    require_shmq(library.topic_create(queue->name, NULL));
    require_shmq(library.topic_open(queue->name, NULL, &topic));
    for (unsigned i = 0; i < queue->load.readers; i++)
        require_shmq(library.subscribe(topic, member_name(queue, i), NULL));
    library.topic_close(topic);
}

static void topic_open(struct end *end)
{
    shmq_topic *topic = NULL;
    shmq_reader *reader = NULL;
    require_shmq(end->writes
                     ? library.topic_open(end->queue->name, NULL, &topic)
                     : library.reader_open(member_name(end->queue, end->index), NULL, &reader));
    end->handle = end->writes ? (void *)topic : (void *)reader;
}

static void topic_send(struct end *end)
{
    size_t size = payload_fill(end, end->buffer);
    require_shmq(library.publish(end->handle, end->buffer, size, NULL, SHMQ_FOREVER));
}

static void topic_receive(struct end *end)
{
    check_and_ack(end, end->handle, SHMQ_FOREVER);
}

const struct transport topic_transport = {topic_create, topic_open, topic_send, topic_receive};

/* ---- The time from a send until a sleeping reader has the message ---- */

#define PAUSE_NS (MILLISECOND_NS / 2) /* too long for a reader to spin through */

struct wakes {
    const struct queue *queue;
    _Atomic int64_t received_ns;
};

static void receive_and_stamp(void *argument)
{
    struct wakes *wakes = argument;
    struct end end;
    queue_open(wakes->queue, false, 0, &end);
    process_confine(1, 1);
    for (;;) {
        wakes->queue->transport->receive(&end);
        wakes->received_ns = clock_now_ns();
    }
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static double wake_ns(const void *load)
{
    size_t count = 1 + (size_t)(trial.duration_ns / PAUSE_NS);
    int64_t *samples = private_memory(count * sizeof *samples);
    struct wakes *wakes = shared_memory(sizeof *wakes);
    struct end end;
    process_confine(0, 2);
    wakes->queue = queue_create(load, "wake");
    process_start(receive_and_stamp, wakes);
    queue_open(wakes->queue, true, 0, &end);
    process_confine(0, 1);
    for (size_t i = 0; i < count; i++) {
        int64_t sent_ns = clock_now_ns();
        wakes->queue->transport->send(&end);
        for (sleep_ns(PAUSE_NS); wakes->received_ns < sent_ns;)
            process_tick();
        samples[i] = wakes->received_ns - sent_ns;
    }
    qsort(samples, count, sizeof *samples, by_value);
    size_t middle = count / 2;
    return (double)samples[middle];
}

const struct bench_case select_case = {
    .name = "select",
    .title = "64 B round trip, each side selecting over 8 channels, p50",
    .unit = "ns",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"shmq"}}},
    .contenders = {PEER("select", round_trip_ns, .size = 64),
                   PEER("shmq", round_trip_ns, .size = 64),
                   PEER("foreseen", round_trip_ns, .size = 64)},
};

const struct bench_case select_asleep_case = {
    .name = "select-asleep",
    .title = "64 B to a reader asleep in a select over 8 channels, p50",
    .unit = "ns",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"shmq"}}},
    .contenders = {PEER("select", wake_ns, .size = 64), PEER("shmq", wake_ns, .size = 64)},
};

#define FAN_OUT .size = 64, .readers = 4, .broadcast = true

const struct bench_case publish_case = {
    .name = "publish",
    .title = "64 B to each of 4 subscribers on 2 cores, with no loss",
    .unit = "deliveries/s",
    .takes_baseline = true,
    .targets = {{AT_LEAST, 2, .against = {"zeromq"}}},
    .contenders = {PEER("topic", message_rate, FAN_OUT), PEER("zeromq", message_rate, FAN_OUT)},
};
