/* The cases that set each half of shmq-bridge beside a bare hiredis client. */
#include "cases/bridge.h"

#include "case.h"
#include "process.h"

static double measure(const void *argument)
{
    const struct crossing *crossing = argument;
    const struct crossings *crossings = module_symbol("bridge", "module_crossings");
    return (crossing->pulling ? crossings->pull : crossings->push)(crossing);
}

#define BRIDGE_CASE(case_name, case_title, ...)                                                    \
    {                                                                                              \
        .name = case_name, .title = case_title, .unit = "messages/s",                              \
        .targets = {{AT_LEAST, 0.7, .against = {"hiredis"}}},                                      \
        .contenders = {                                                                            \
            {"shmq", measure, &(const struct crossing){.bridged = true, __VA_ARGS__}},             \
            {"hiredis", measure, &(const struct crossing){__VA_ARGS__}},                           \
        },                                                                                         \
    }

const struct bench_case push_case = BRIDGE_CASE("push", "shmq-bridge push, 64 B", .size = 64);
const struct bench_case pull_case =
    BRIDGE_CASE("pull", "shmq-bridge pull, 64 B", .pulling = true, .size = 64);
const struct bench_case push_page_case =
    BRIDGE_CASE("push-4k", "shmq-bridge push, 4 KiB", .size = 4096);
const struct bench_case pull_page_case =
    BRIDGE_CASE("pull-4k", "shmq-bridge pull, 4 KiB", .pulling = true, .size = 4096);
const struct bench_case pull_list_case = BRIDGE_CASE(
    "pull-list", "shmq-bridge pull --list, 64 B", .pulling = true, .from_list = true, .size = 64);
