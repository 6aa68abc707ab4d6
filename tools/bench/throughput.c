/*
 * Send messages from writers to readers, and measure a window in the middle of the flow.
 * Afterwards the writers stop, and the readers must turn out to have got just what was sent.
 */
#include "process.h"
#include "traffic.h"
#include "trial.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#define STALL_NS (20 * SECOND_NS) /* with nothing received, the rest counts as lost */

/* Waits that are counted in scheduler slices or timer ticks need a longer look. */
#define SLOW_WINDOWS 3

struct worker {
    struct end end;
    _Atomic uint64_t count; /* end.count, published after end.digest */
    atomic_bool ready, stopped;
    struct flow *flow;
    pid_t pid;
};

struct flow {
    const struct queue *queue;
    unsigned worker_count;
    atomic_bool go, stop;
    struct worker workers[]; /* the readers, then the writers */
};

/* The flow's totals at one moment, or their growth over the window. */
struct reading {
    int64_t time_ns;
    uint64_t received;
    int64_t reader_cpu_ns, writer_cpu_ns;
};

static void write_messages(struct worker *self)
{
    const struct flow *flow = self->flow;
    void (*send)(struct end *) = flow->queue->transport->send;
    int64_t interval_ns = flow->queue->load.interval_ns;
    while (!flow->go)
        sleep_ns(MILLISECOND_NS);
    for (int64_t due_ns = clock_now_ns(); !flow->stop;) {
        send(&self->end);
        if (interval_ns != 0) {
            due_ns += interval_ns;
            (flow->queue->load.punctual ? spin_ns : sleep_ns)(due_ns - clock_now_ns());
        }
    }
    self->stopped = true;
    pause(); /* some transports still hold the last messages in this process */
}

static void read_messages(struct worker *self)
{
    void (*receive)(struct end *) = self->flow->queue->transport->receive;
    for (;;) {
        receive(&self->end);
        atomic_store_explicit(&self->count, self->end.count, memory_order_release);
    }
}

static void work(void *argument)
{
    struct worker *self = argument;
    const struct queue *queue = self->flow->queue;
    unsigned place = (unsigned)(self - self->flow->workers);
    bool writes = place >= queue->load.readers;
    queue_open(queue, writes, writes ? place - queue->load.readers : place, &self->end);
    /* After opening, so that a transport's own threads may use either core. */
    if (self->flow->worker_count == 2 && (queue->load.interval_ns == 0 || queue->load.punctual))
        process_confine(place, 1);
    self->ready = true;
    if (writes)
        write_messages(self);
    else
        read_messages(self);
}

static struct flow *start(const struct load *load)
{
    process_confine(0, 2);
    const struct queue *queue = queue_create(load, "flow");
    unsigned count = queue->load.readers + queue->load.writers;
    struct flow *flow = shared_memory(sizeof *flow + count * sizeof *flow->workers);
    flow->queue = queue;
    flow->worker_count = count;
    for (unsigned i = 0; i < count; i++) {
        flow->workers[i].flow = flow;
        flow->workers[i].pid = process_start(work, &flow->workers[i]);
    }
    for (unsigned i = 0; i < count; i++)
        while (!flow->workers[i].ready)
            process_tick();
    trial_note_placement();
    flow->go = true;
    return flow;
}

static uint64_t received(const struct flow *flow)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < flow->queue->load.readers; i++)
        total += flow->workers[i].count;
    return total;
}

static void await_received(const struct flow *flow, uint64_t wanted)
{
    uint64_t before = 0;
    int64_t progress_ns = clock_now_ns();
    for (uint64_t count; (count = received(flow)) < wanted; before = count) {
        if (count != before)
            progress_ns = clock_now_ns();
        if (clock_now_ns() - progress_ns > STALL_NS)
            trial_fail("only %" PRIu64 " of %" PRIu64 " messages came", count, wanted);
        process_tick();
    }
}

/* Flat out, go twice round the queue first, so that its pages are mapped. */
static void warm_up(const struct flow *flow)
{
    const struct load *load = &flow->queue->load;
    sleep_ns(trial.duration_ns / 8);
    if (!load->silent && load->interval_ns == 0)
        await_received(flow, 2 * load->depth);
}

static struct reading take_reading(const struct flow *flow, uint64_t *counts)
{
    struct reading reading = {0};
    unsigned readers = flow->queue->load.readers;
    for (unsigned i = 0; i < flow->worker_count; i++)
        *(i < readers ? &reading.reader_cpu_ns : &reading.writer_cpu_ns) +=
            process_cpu_ns(flow->workers[i].pid);
    reading.time_ns = clock_now_ns();
    for (unsigned i = 0; i < readers; i++) {
        counts[i] = flow->workers[i].count;
        reading.received += counts[i];
    }
    return reading;
}

static void stop_and_audit(struct flow *flow)
{
    unsigned readers = flow->queue->load.readers;
    uint64_t copies = flow->queue->load.broadcast ? readers : 1;
    uint64_t sent = 0, digest = 0;
    flow->stop = true;
    for (unsigned i = readers; i < flow->worker_count; i++) {
        while (!flow->workers[i].stopped)
            process_tick();
        sent += copies * flow->workers[i].end.count;
        digest += copies * flow->workers[i].end.digest;
    }
    await_received(flow, sent);
    for (unsigned i = 0; i < readers; i++)
        digest -= flow->workers[i].end.digest;
    if (received(flow) != sent || digest != 0)
        trial_fail("the messages that came are not those that were sent");
}

/* What the reader that got least got, where an even share is 1. */
static double least_share(const uint64_t *before, const uint64_t *after, unsigned readers,
                          uint64_t total)
{
    uint64_t least = UINT64_MAX;
    for (unsigned i = 0; i < readers; i++)
        least = MIN(least, after[i] - before[i]);
    return (double)least * readers / (double)total;
}

static struct reading measure(const struct load *wanted)
{
    struct flow *flow = start(wanted);
    const struct load *load = &flow->queue->load;
    bool flat_out = !load->silent && load->interval_ns == 0;
    uint64_t *before = private_memory(2 * sizeof *before * load->readers);
    uint64_t *after = before + load->readers;

    warm_up(flow);
    struct reading first = take_reading(flow, before);
    sleep_ns(trial.duration_ns * (flat_out ? 1 : SLOW_WINDOWS));
    if (!load->silent)
        await_received(flow, first.received + 1);
    struct reading last = take_reading(flow, after);
    process_tick();
    stop_and_audit(flow);

    struct reading window = {last.time_ns - first.time_ns, last.received - first.received,
                             last.reader_cpu_ns - first.reader_cpu_ns,
                             last.writer_cpu_ns - first.writer_cpu_ns};
    if (flat_out)
        trial_detail("depth", (double)load->depth);
    if (flat_out && load->readers > 1 && !load->broadcast)
        trial_detail("least_share", least_share(before, after, load->readers, window.received));
    return window;
}

double message_rate(const void *load)
{
    return SECOND_NS / message_cost_ns(load);
}

double message_cost_ns(const void *load)
{
    struct reading window = measure(load);
    return (double)window.time_ns / (double)window.received;
}

double reader_cpu_us(const void *load)
{
    struct reading window = measure(load);
    trial_detail("writer_cpu_us", (double)window.writer_cpu_ns / 1e3 / (double)window.received);
    return (double)window.reader_cpu_ns / 1e3 / (double)window.received;
}

double reader_cpu_percent(const void *load)
{
    struct reading window = measure(load);
    unsigned readers = MAX(((const struct load *)load)->readers, 1);
    return 100 * (double)window.reader_cpu_ns / (double)window.time_ns / readers;
}
