/* The cases that set shmq's rate and round trip beside its peers'. */
#include "case.h"
#include "traffic.h"

#define SMALL .size = 64
#define PAGE  .size = 4096
#define LARGE .size = 1 << 20
#define MANY  SMALL, .writers = 4, .readers = 4

/* The peers that carry any size. Redis always gets batches: it is meant to be pipelined. */
#define COMMON_PEERS(...)                                                                          \
    PEER("boost", message_rate, __VA_ARGS__), PEER("zeromq", message_rate, __VA_ARGS__),           \
        PEER("textbook", message_rate, __VA_ARGS__), PEER("pipe", message_rate, __VA_ARGS__),      \
        PEER("socket", message_rate, __VA_ARGS__),                                                 \
        PEER("redis", message_rate, __VA_ARGS__, .batch = BATCH_MAX)

const struct bench_case small_case = {
    .name = "64b",
    .title = "64 B, 1 to 1, one call per message",
    .unit = "messages/s",
    .takes_baseline = true,
    .targets = {{AT_LEAST, 5, .against = {"boost", "zeromq", "iceoryx"}},
                {AT_LEAST, 5, .against = {"textbook"}}},
    .contenders = {PEER("shmq", message_rate, SMALL), PEER("iceoryx", message_rate, SMALL),
                   COMMON_PEERS(SMALL), PEER("mq", message_rate, SMALL),
                   PEER("aeron", message_rate, SMALL), PEER("iceoryx2", message_rate, SMALL),
                   PEER("bare", message_rate, SMALL)},
};

/* The three peers of the target have no call for a batch. */
const struct bench_case batch_case = {
    .name = "batch",
    .title = "64 B, 1 to 1, batches of 64",
    .unit = "messages/s",
    .takes_baseline = true,
    .targets = {{AT_LEAST, 15, .against = {"boost", "zeromq", "iceoryx"}}},
    .contenders = {PEER("shmq", message_rate, SMALL, .batch = BATCH_MAX),
                   PEER("iceoryx", message_rate, SMALL), PEER("boost", message_rate, SMALL),
                   PEER("zeromq", message_rate, SMALL),
                   PEER("pipe", message_rate, SMALL, .batch = BATCH_MAX)},
};

/* iceoryx gives each message to every subscriber, so it cannot share work out. */
const struct bench_case many_case = {
    .name = "4to4",
    .title = "64 B, 4 to 4 on 2 cores",
    .unit = "messages/s",
    .takes_baseline = true,
    .targets = {{AT_LEAST, 4,
                 .against = {"boost", "zeromq", "textbook", "pipe", "socket", "redis", "mq"}},
                {AT_LEAST, 0.25, .detail = "least_share"}},
    .contenders = {PEER("shmq", message_rate, MANY), COMMON_PEERS(MANY),
                   PEER("mq", message_rate, MANY)},
};

const struct bench_case round_trip_case = {
    .name = "round-trip",
    .title = "64 B round trip, p50",
    .unit = "ns",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"bare"}}},
    .contenders = {PEER("shmq", round_trip_ns, SMALL), PEER("iceoryx", round_trip_ns, SMALL),
                   PEER("boost", round_trip_ns, SMALL), PEER("zeromq", round_trip_ns, SMALL),
                   PEER("textbook", round_trip_ns, SMALL), PEER("pipe", round_trip_ns, SMALL),
                   PEER("socket", round_trip_ns, SMALL), PEER("redis", round_trip_ns, SMALL),
                   PEER("mq", round_trip_ns, SMALL), PEER("aeron", round_trip_ns, SMALL),
                   PEER("iceoryx2", round_trip_ns, SMALL), PEER("bare", round_trip_ns, SMALL)},
};

const struct bench_case one_core_case = {
    .name = "one-core",
    .title = "64 B round trip, both on one core, p50",
    .unit = "ns",
    .takes_baseline = true,
    .targets = {{AT_MOST, 1.5, .against = {"pipe"}}},
    .contenders = {PEER("shmq", round_trip_ns, SMALL, .one_core = true),
                   PEER("textbook", round_trip_ns, SMALL, .one_core = true),
                   PEER("pipe", round_trip_ns, SMALL, .one_core = true)},
};

const struct bench_case page_case = {
    .name = "4k",
    .title = "4 KiB by shmq_send",
    .unit = "messages/s",
    .takes_baseline = true,
    .targets = {{AT_LEAST, 0.7, .against = {"bare"}}},
    .contenders = {PEER("shmq", message_rate, PAGE), PEER("iceoryx", message_rate, PAGE),
                   COMMON_PEERS(PAGE), PEER("mq", message_rate, PAGE),
                   PEER("bare", message_rate, PAGE)},
};

const struct bench_case large_case = {
    .name = "1m",
    .title = "1 MiB by shmq_send",
    .unit = "messages/s",
    .takes_baseline = true,
    .targets = {{AT_LEAST, 0.9, .against = {"bare"}}},
    .contenders = {PEER("shmq", message_rate, LARGE), COMMON_PEERS(LARGE),
                   PEER("bare", message_rate, LARGE)},
};

const struct bench_case in_place_case = {
    .name = "1m-in-place",
    .title = "1 MiB by reserve and commit",
    .unit = "messages/s",
    .takes_baseline = true,
    .targets = {{AT_LEAST, 1, .against = {"iceoryx"}}},
    .contenders = {PEER("shmq", message_rate, LARGE, .in_place = true),
                   PEER("iceoryx", message_rate, LARGE),
                   PEER("bare", message_rate, LARGE, .in_place = true)},
};

const struct bench_case cpp_case = {
    .name = "cpp",
    .title = "64 B, 1 to 1, from C++ beside C",
    .unit = "messages/s",
    .targets = {{AT_LEAST, 0.95, .against = {"shmq"}}},
    .contenders = {PEER("cpp", message_rate, SMALL), PEER("shmq", message_rate, SMALL)},
};
