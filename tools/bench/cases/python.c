/* The cases that set the Python package beside its peers. The scripts in peers/ measure. */
#include "case.h"
#include "process.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct script {
    const char *file;
    const char *peer;
    const char *kind; /* NULL for queues.py, which takes a channel's name in its place */
    size_t size;
    size_t depth;
};

static double measure(const void *argument)
{
    const struct script *script = argument;
    const char *python = beside_program("../python/python");
    if (access(python, F_OK) != 0)
        trial_skip("needs a build tree made with Python's headers installed");
    const char *const argv[] = {
        python,
        beside_program(format_text("../lib/shmq-bench/%s", script->file)),
        script->peer,
        script->kind ? script->kind : trial.name,
        format_text("%zu", script->size),
        format_text("%zu",
                    trial.depth != 0 && trial.depth < script->depth ? trial.depth : script->depth),
        format_text("%f", (double)trial.duration_ns / SECOND_NS),
        NULL,
    };

    char answer[128] = "";
    int output = memfd_create("output", MFD_CLOEXEC);
    require(output >= 0, "make the output");
    process_confine(0, 2);
    process_finish(command_start(argv, -1, output));
    ssize_t length = pread(output, answer, sizeof answer - 1, 0);
    require(length >= 0, "read the rate");
    if (length == 0)
        trial_skip("/dev/shm has no room for the channel");
    char *end;
    double rate = strtod(answer, &end);
    answer[strcspn(answer, "\n")] = '\0';
    if (end == answer)
        trial_skip("%s", answer);
    return rate;
}

/* clang-format off */
#define PEER(peer, file, kind, size, depth) \
    {peer, measure, &(const struct script){file, peer, kind, size, depth}}

#define BYTES_CASE(case_name, case_title, size, depth) { \
    .name = case_name, .title = case_title, .unit = "messages/s", \
    .targets = {{AT_LEAST, 5, .against = {"multiprocessing"}}}, \
    .contenders = { \
        PEER("shmq", "queues.py", NULL, size, depth), \
        PEER("multiprocessing", "queues.py", NULL, size, depth), \
    }}

#define QUEUE_CASE(case_name, case_title, kind, size, depth) { \
    .name = case_name, .title = case_title, .unit = "objects/s", \
    .targets = { \
        {AT_LEAST, 4, .against = {"multiprocessing"}}, \
        {AT_LEAST, 1, .against = {"faster-fifo"}}, \
    }, \
    .contenders = { \
        PEER("shmq", "objects.py", kind, size, depth), \
        PEER("multiprocessing", "objects.py", kind, size, depth), \
        PEER("faster-fifo", "objects.py", kind, size, depth), \
    }}

#define TASK_CASE(case_name, case_title, size, depth) { \
    .name = case_name, .title = case_title, .unit = "tasks/s", \
    .targets = {{AT_LEAST, 4, .against = {"concurrent.futures", "loky"}}}, \
    .contenders = { \
        PEER("shmq", "objects.py", "tasks", size, depth), \
        PEER("concurrent.futures", "objects.py", "tasks", size, depth), \
        PEER("loky", "objects.py", "tasks", size, depth), \
    }}

const struct bench_case python_small_case = BYTES_CASE("python-64b", "Python, 64 B", 64, 1024);
const struct bench_case python_large_case = BYTES_CASE("python-6m", "Python, 6 MB", 6000000, 4);
const struct bench_case queue_small_case =
    QUEUE_CASE("queue-small", "Python Queue, small objects", "small", 64, 1024);
const struct bench_case queue_array_case =
    QUEUE_CASE("queue-6m", "Python Queue, 6 MB arrays", "array", 6000000, 4);
const struct bench_case executor_small_case =
    TASK_CASE("executor-8k", "Python executor, 8 KB tasks", 8000, 500);
const struct bench_case executor_large_case =
    TASK_CASE("executor-1m", "Python executor, 1 MiB tasks", 1 << 20, 32);
/* clang-format on */
