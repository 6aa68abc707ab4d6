/* The cases that set a large or crowded channel beside a small one. */
#include "case.h"
#include "process.h"
#include "traffic.h"

#define PACED  .size = 64, .interval_ns = MILLISECOND_NS
#define SILENT .size = 64, .silent = true
#define MIXED  .size = MIXED_SIZE_MAX, .depth = 1024

const struct bench_case herd_case = {
    .name = "herd",
    .title = "64 sleeping readers, 1,000 messages/s",
    .unit = "us of readers' CPU/message",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"1-reader"}}},
    .contenders = {VARIANT("64-readers", reader_cpu_us, PACED, .readers = 64),
                   VARIANT("1-reader", reader_cpu_us, PACED)},
};

const struct bench_case capacity_case = {
    .name = "capacity",
    .title = "64 B, capacity 1 k to 1 M",
    .unit = "ns/message",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"capacity-1k"}}},
    .contenders = {VARIANT("capacity-1m", message_cost_ns, .size = 64, .depth = 1 << 20),
                   VARIANT("capacity-32k", message_cost_ns, .size = 64, .depth = 1 << 15),
                   VARIANT("capacity-1k", message_cost_ns, .size = 64, .depth = 1 << 10)},
};

const struct bench_case participants_case = {
    .name = "participants",
    .title = "64 B, 2 to 200 participants on 2 cores",
    .unit = "ns/message",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"1-to-1"}}},
    .contenders = {VARIANT("100-to-100", message_cost_ns, .size = 64, .writers = 100,
                           .readers = 100),
                   VARIANT("10-to-10", message_cost_ns, .size = 64, .writers = 10, .readers = 10),
                   VARIANT("1-to-1", message_cost_ns, .size = 64)},
};

/* Both send the same sizes equally often, so the ratio is the cost of mixing them. */
const struct bench_case mixed_case = {
    .name = "mixed",
    .title = "64 B to 16 KiB, shuffled or in runs of one size",
    .unit = "ns/message",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"in-runs"}}},
    .contenders = {VARIANT("shuffled", message_cost_ns, MIXED, .mix = 1),
                   VARIANT("in-runs", message_cost_ns, MIXED, .mix = 4096)},
};

const struct bench_case idle_case = {
    .name = "idle",
    .title = "An idle reader, capacity 1 k to 1 M",
    .unit = "% of a core",
    .takes_baseline = true,
    .targets = {{AT_MOST, .bound = 0.5}, {AT_MOST, 2, .against = {"capacity-1k"}}},
    .contenders = {VARIANT("capacity-1m", reader_cpu_percent, SILENT, .depth = 1 << 20),
                   VARIANT("capacity-1k", reader_cpu_percent, SILENT, .depth = 1 << 10)},
};

const struct bench_case idle_participants_case = {
    .name = "idle-participants",
    .title = "Each of 2 to 200 idle readers",
    .unit = "% of a core",
    .takes_baseline = true,
    .targets = {{AT_MOST, 2, .against = {"2-readers"}}},
    .contenders = {VARIANT("200-readers", reader_cpu_percent, SILENT, .readers = 200),
                   VARIANT("2-readers", reader_cpu_percent, SILENT, .readers = 2)},
};
