/* The list of cases. */
#include "case.h"

#include <stddef.h>

extern const struct bench_case small_case, batch_case, many_case, round_trip_case, one_core_case,
    page_case, large_case, in_place_case;
extern const struct bench_case stream_small_case, stream_batch_case, stream_round_trip_case,
    stream_page_case, stream_frames_case, stream_fan_out_case;
extern const struct bench_case steady_1k_case, steady_5k_case, steady_20k_case, steady_50k_case,
    steady_100k_case, answering_case;
extern const struct bench_case call_case, forward_case, delayed_case, cpp_case;
extern const struct bench_case lines_case, save_case, restore_case;
extern const struct bench_case python_small_case, python_large_case, queue_small_case,
    queue_array_case, executor_small_case, executor_large_case;
extern const struct bench_case program_case, program_1024_case, each_case, filter_case,
    run_memory_case, program_memory_case;
extern const struct bench_case select_case, select_asleep_case, publish_case;
extern const struct bench_case herd_case, capacity_case, participants_case, mixed_case, idle_case,
    idle_participants_case;
extern const struct bench_case redelivery_case, recovery_case, recovery_participants_case;
extern const struct bench_case mass_death_case, lease_time_case, flush_case, stat_memory_case;
extern const struct bench_case idle_handles_case, idle_handles_topic_case,
    idle_handles_limiter_case, openers_case, openers_topic_case, openers_limiter_case,
    many_workers_case;
extern const struct bench_case push_case, pull_case, push_page_case, pull_page_case, pull_list_case;

/* clang-format off */
const struct bench_case *const all_cases[] = {
    &stream_small_case,
    &stream_batch_case,
    &stream_round_trip_case,
    &stream_page_case,
    &stream_frames_case,
    &stream_fan_out_case,
    &small_case,
    &batch_case,
    &many_case,
    &round_trip_case,
    &one_core_case,
    &answering_case,
    &steady_1k_case,
    &steady_5k_case,
    &steady_20k_case,
    &steady_50k_case,
    &steady_100k_case,
    &page_case,
    &large_case,
    &in_place_case,
    &call_case,
    &forward_case,
    &delayed_case,
    &cpp_case,
    &lines_case,
    &save_case,
    &restore_case,
    &python_small_case,
    &python_large_case,
    &queue_small_case,
    &queue_array_case,
    &executor_small_case,
    &executor_large_case,
    &program_case,
    &program_1024_case,
    &each_case,
    &filter_case,
    &run_memory_case,
    &program_memory_case,
    &select_case,
    &select_asleep_case,
    &publish_case,
    &herd_case,
    &capacity_case,
    &participants_case,
    &mixed_case,
    &idle_case,
    &idle_participants_case,
    &redelivery_case,
    &recovery_case,
    &recovery_participants_case,
    &mass_death_case,
    &idle_handles_case,
    &idle_handles_topic_case,
    &idle_handles_limiter_case,
    &openers_case,
    &openers_topic_case,
    &openers_limiter_case,
    &many_workers_case,
    &lease_time_case,
    &flush_case,
    &stat_memory_case,
    &push_case,
    &pull_case,
    &push_page_case,
    &pull_page_case,
    &pull_list_case,
    NULL,
};
/* clang-format on */
