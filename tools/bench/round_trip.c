/* Time each round trip between two processes, over a queue each way. */
#include "process.h"
#include "traffic.h"
#include "trial.h"

#include <stdatomic.h>
#include <unistd.h>

/* Times are counted to the nanosecond up to FINE_NS, and to the microsecond from there on. */
#define FINE_NS 100000
#define BUCKETS ((size_t)2 * FINE_NS)

struct rally {
    const struct queue *out, *back;
    atomic_bool over;
    uint64_t trips;
    uint32_t histogram[BUCKETS];
};

static size_t bucket_of(int64_t ns)
{
    size_t bucket = (size_t)(ns < FINE_NS ? ns : FINE_NS + (ns - FINE_NS) / 1000);
    return bucket < BUCKETS ? bucket : BUCKETS - 1;
}

static double percentile_ns(const struct rally *rally, double percent)
{
    size_t bucket = 0;
    for (uint64_t seen = rally->histogram[0]; (double)seen < (double)rally->trips * percent / 100;)
        seen += rally->histogram[++bucket];
    return (double)(bucket < FINE_NS ? bucket : FINE_NS + (bucket - FINE_NS) * 1000);
}

static void join(const struct rally *rally, bool serves, struct end *out, struct end *back)
{
    queue_open(rally->out, serves, 0, out);
    queue_open(rally->back, !serves, 0, back);
    process_confine(serves ? 0 : 1, 1);
}

static void work(const struct end *end)
{
    if (end->queue->load.work_ns != 0)
        spin_ns(end->queue->load.work_ns);
}

static void answer(void *argument)
{
    const struct rally *rally = argument;
    const struct transport *transport = rally->out->transport;
    struct end out, back;
    join(rally, false, &out, &back);
    for (;;) {
        transport->receive(&out);
        work(&back);
        transport->send(&back);
    }
}

/* Each time includes one reading of the clock. */
static void play(struct rally *rally, struct end *out, struct end *back, int64_t duration_ns,
                 bool counts)
{
    const struct transport *transport = rally->out->transport;
    int64_t before_ns = clock_now_ns(), end_ns = before_ns + duration_ns;
    do {
        work(out);
        transport->send(out);
        transport->receive(back);
        int64_t after_ns = clock_now_ns();
        rally->histogram[bucket_of(after_ns - before_ns)] += counts;
        rally->trips += counts;
        before_ns = after_ns;
    } while (before_ns < end_ns);
}

static void serve(void *argument)
{
    struct rally *rally = argument;
    struct end out, back;
    join(rally, true, &out, &back);
    play(rally, &out, &back, 0, false); /* the first answer shows that both are connected */
    trial_note_placement();
    play(rally, &out, &back, trial.duration_ns / 8, false);
    play(rally, &out, &back, trial.duration_ns, true);
    rally->over = true;
    pause();
}

double round_trip_ns(const void *argument)
{
    struct load load = *(const struct load *)argument;
    load.lockstep = true;
    process_confine(0, load.one_core ? 1 : 2);
    struct rally *rally = shared_memory(sizeof *rally);
    rally->out = queue_create(&load, "out");
    rally->back = queue_create(&load, "back");
    process_start(answer, rally);
    process_start(serve, rally);
    /* Wake seldom: each waking takes a core from one of the two, and shows in the tail. */
    while (!rally->over) {
        sleep_ns(trial.duration_ns / 5);
        process_tick();
    }
    trial_detail("p99_ns", percentile_ns(rally, 99));
    trial_detail("p99.9_ns", percentile_ns(rally, 99.9));
    return percentile_ns(rally, 50);
}
