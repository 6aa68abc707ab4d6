/* The cases that set the Python package beside multiprocessing.Queue. peers/queues.py measures. */
#include "case.h"
#include "process.h"
#include "trial.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct stream {
    const char *queue;
    size_t size;
    size_t depth;
};

static double measure(const void *argument)
{
    const struct stream *stream = argument;
    const char *python = beside_program("../python/python");
    if (access(python, F_OK) != 0)
        trial_skip("needs a build tree made with Python's headers installed");
    const char *const argv[] = {
        python,
        beside_program("../lib/shmq-bench/queues.py"),
        stream->queue,
        trial.name,
        format_text("%zu", stream->size),
        format_text("%zu",
                    trial.depth != 0 && trial.depth < stream->depth ? trial.depth : stream->depth),
        format_text("%f", (double)trial.duration_ns / SECOND_NS),
        NULL,
    };

    char rate[64] = "";
    int output = memfd_create("output", MFD_CLOEXEC);
    require(output >= 0, "make the output");
    process_confine(0, 2);
    process_finish(command_start(argv, -1, output));
    ssize_t length = pread(output, rate, sizeof rate - 1, 0);
    require(length >= 0, "read the rate");
    if (length == 0)
        trial_skip("/dev/shm has no room for the channel");
    return strtod(rate, NULL);
}

#define PYTHON_CASE(case_name, case_title, size, depth)                                            \
    {                                                                                              \
        .name = case_name, .title = case_title, .unit = "messages/s",                              \
        .targets = {{AT_LEAST, 5, .against = {"multiprocessing"}}},                                \
        .contenders = {                                                                            \
            {"shmq", measure, &(const struct stream){"shmq", size, depth}},                        \
            {"multiprocessing", measure, &(const struct stream){"multiprocessing", size, depth}},  \
        },                                                                                         \
    }

const struct bench_case python_small_case = PYTHON_CASE("python-64b", "Python, 64 B", 64, 1024);
const struct bench_case python_large_case = PYTHON_CASE("python-6m", "Python, 6 MB", 6000000, 4);
