/* The cases for what job queues add to a channel: calls, forwarding and delays. */
#include "case.h"
#include "process.h"
#include "traffic.h"
#include "trial.h"

const struct bench_case call_case = {
    .name = "call",
    .title = "64 B call, p50",
    .unit = "ns",
    .targets = {{AT_MOST, 2, .against = {"round-trip"}}, {AT_MOST, 1, .against = {"iceoryx2"}}},
    .contenders = {PEER("call", round_trip_ns, .size = 64),
                   VARIANT("round-trip", round_trip_ns, .size = 64),
                   {"iceoryx2", round_trip_ns,
                    &(const struct load){.transport = "iceoryx2_call", .size = 64}}},
};

/* ---- Forwarding ---- */

struct chain {
    struct end source, input, output, sink;
};

static void pass_on(const struct chain *chain, bool forwards)
{
    shmq_reader *r = chain->input.handle;
    shmq_writer *w = chain->output.handle;
    shmq_msg msg;
    require_shmq(shmq_recv(r, &msg, SHMQ_NOWAIT));
    if (forwards) {
        require_shmq(shmq_forward(r, &msg, w, msg.data, msg.size, SHMQ_NOWAIT));
    } else {
        require_shmq(shmq_send(w, msg.data, msg.size, SHMQ_NOWAIT));
        require_shmq(shmq_ack(r, &msg));
    }
}

/*
 * One process fills a channel, passes it all on to another and empties that, and only the passing
 * on is timed. With no wait for a peer or a cache line, nothing hides the difference.
 */
static double stage_rate(const void *forwards)
{
    struct load load = {.transport = "shmq", .size = 64};
    const struct queue *in = queue_create(&load, "in"), *out = queue_create(&load, "out");
    struct chain chain;
    queue_open(in, true, 0, &chain.source);
    queue_open(in, false, 0, &chain.input);
    queue_open(out, true, 0, &chain.output);
    queue_open(out, false, 0, &chain.sink);
    process_confine(0, 1);

    size_t depth = in->load.depth;
    int64_t timed_ns = 0;
    while (timed_ns < trial.duration_ns / 2) {
        for (size_t i = 0; i < depth; i++)
            in->transport->send(&chain.source);
        int64_t began_ns = clock_now_ns();
        for (size_t i = 0; i < depth; i++)
            pass_on(&chain, *(const bool *)forwards);
        timed_ns += clock_now_ns() - began_ns;
        for (size_t i = 0; i < depth; i++)
            out->transport->receive(&chain.sink);
    }
    return (double)chain.sink.count * SECOND_NS / (double)timed_ns;
}

const struct bench_case forward_case = {
    .name = "forward",
    .title = "64 B, from one channel to the next",
    .unit = "messages/s",
    .targets = {{AT_LEAST, 0.8, .against = {"send-and-ack"}}},
    .contenders = {{"forward", stage_rate, &(const bool){true}},
                   {"send-and-ack", stage_rate, &(const bool){false}}},
};

/* ---- Delays ---- */

const struct bench_case delayed_case = {
    .name = "delayed",
    .title = "64 B, 1 to 1, past a million delayed messages",
    .unit = "messages/s",
    .targets = {{AT_LEAST, 0.9, .against = {"none"}}},
    .contenders = {VARIANT("a-million", message_rate, .size = 64, .delayed = 1000000),
                   VARIANT("none", message_rate, .size = 64)},
};
