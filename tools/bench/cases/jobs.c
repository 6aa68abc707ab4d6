/* The cases for what job queues add to a channel: calls, forwarding and delays. */
#include "case.h"
#include "traffic.h"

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
