/* The cases for how a handle waits: what steady traffic costs, and how answering peers fare. */
#include "case.h"
#include "process.h"
#include "traffic.h"

#include <shmq/shmq.h>

#define STEADY(rate) .size = 64, .interval_ns = SECOND_NS / (rate), .punctual = true
#define STEADY_CASE(case_name, rate, rate_text)                                                    \
    {                                                                                              \
        .name = case_name, .title = "A reader of " rate_text " evenly spaced messages/s",          \
        .unit = "% of a core", .takes_baseline = true,                                             \
        .targets = {{AT_MOST, 1.5, .against = {"pipe"}}},                                          \
        .contenders = {                                                                            \
            PEER("shmq", reader_cpu_percent, STEADY(rate)),                                        \
            PEER("pipe", reader_cpu_percent, STEADY(rate)),                                        \
            VARIANT("never", reader_cpu_percent, STEADY(rate), .spin = SHMQ_SPIN_NEVER)},          \
    }

const struct bench_case steady_1k_case = STEADY_CASE("steady-1k", 1000, "1,000");
const struct bench_case steady_5k_case = STEADY_CASE("steady-5k", 5000, "5,000");
const struct bench_case steady_20k_case = STEADY_CASE("steady-20k", 20000, "20,000");
const struct bench_case steady_50k_case = STEADY_CASE("steady-50k", 50000, "50,000");
const struct bench_case steady_100k_case = STEADY_CASE("steady-100k", 100000, "100,000");

#define WORKING .size = 64, .work_ns = 5000

const struct bench_case answering_case = {
    .name = "answering",
    .title = "64 B round trip, each side working for 5 us, p50",
    .unit = "ns",
    .takes_baseline = true,
    .targets = {{AT_MOST, 1.2, .against = {"always"}}},
    .contenders = {PEER("shmq", round_trip_ns, WORKING),
                   VARIANT("always", round_trip_ns, WORKING, .spin = SHMQ_SPIN_ALWAYS),
                   VARIANT("never", round_trip_ns, WORKING, .spin = SHMQ_SPIN_NEVER),
                   PEER("pipe", round_trip_ns, WORKING)},
};
