/* The cases that set shmq-run beside xargs and GNU parallel, and that watch its memory. */
#include "case.h"
#include "process.h"
#include "trial.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define WIDTH       80 /* of a line, with its newline */
#define CHUNK_LINES 500
#define JOB         "echo \"$1\""

/* At the default duration: 500 jobs, 3 M lines, 10 M records, and 500 k arguments. */
#define NS_PER_JOB      300000
#define NS_PER_LINE     50
#define NS_PER_RECORD   15
#define NS_PER_ARGUMENT 300
#define RECORDS_MAX     10000000

/* A share of the duration, in whole chunks. */
static size_t scaled_count(int64_t ns_each)
{
    return roundup(MIN(trial.duration_ns / ns_each + 1, RECORDS_MAX), CHUNK_LINES);
}

/* All alike, so that the order in which they come back does not matter. */
static const char *chunk_of_lines(void)
{
    static char chunk[CHUNK_LINES * WIDTH];
    for (size_t at = 0; at < sizeof chunk; at++)
        chunk[at] = (char)(at % WIDTH == WIDTH - 1 ? '\n' : 'a' + at % WIDTH % 26);
    return chunk;
}

static void write_lines(int fd, size_t count)
{
    const char *chunk = chunk_of_lines();
    for (size_t lines; count > 0; count -= lines) {
        lines = MIN(count, CHUNK_LINES);
        require(write(fd, chunk, lines * WIDTH) == (ssize_t)(lines * WIDTH), "write the input");
    }
}

/* Returns how many there were. */
static size_t check_lines(int fd)
{
    static char got[CHUNK_LINES * WIDTH];
    const char *chunk = chunk_of_lines();
    size_t total = 0;
    for (ssize_t size; (size = read(fd, got, sizeof got - total % WIDTH)) > 0; total += size)
        if (memcmp(got, chunk + total % WIDTH, size) != 0)
            trial_fail("a line came out damaged");
    return total / WIDTH;
}

/* Lines a second, from a file in memory to a pipe that this process checks. Start-up counts. */
static double copy_rate(const char *const argv[], size_t count)
{
    int input = memfd_create("input", MFD_CLOEXEC), output[2] = {-1, -1};
    require(input >= 0 && pipe2(output, O_CLOEXEC) == 0, "make the input and the output");
    write_lines(input, count);
    lseek(input, 0, SEEK_SET);

    process_confine(0, 2);
    int64_t start_ns = clock_now_ns();
    pid_t command = command_start(argv, input, output[1]);
    close(output[1]);
    size_t came_out = check_lines(output[0]);
    process_finish(command);
    if (came_out != count)
        trial_fail("%zu lines went in, and %zu came out", count, came_out);
    return (double)count * SECOND_NS / (double)(clock_now_ns() - start_ns);
}

#define SHMQ_RUN(...)                                                                              \
    ((const char *[]){beside_program("shmq"), "run", "--name", trial.name, "-j", "2", __VA_ARGS__, \
                      NULL})

/* With many slots there are more jobs, so that they can all be used. */
static size_t program_count(const char *jobs)
{
    return (trial.duration_ns / NS_PER_JOB + 1) * (strcmp(jobs, "2") == 0 ? 1 : 4);
}

static double shmq_program(const void *jobs)
{
    return copy_rate(SHMQ_RUN("-j", jobs, "--", "echo"), program_count(jobs));
}

static double xargs_program(const void *jobs)
{
    return copy_rate((const char *[]){"xargs", "-P", jobs, "-n", "1", "echo", NULL},
                     program_count(jobs));
}

static double shmq_each(const void *unused)
{
    (void)unused;
    return copy_rate(SHMQ_RUN("--each", JOB), trial.duration_ns / NS_PER_JOB + 1);
}

static double xargs_each(const void *unused)
{
    (void)unused;
    return copy_rate((const char *[]){"xargs", "-P", "2", "-n", "1", "sh", "-c", JOB, "sh", NULL},
                     trial.duration_ns / NS_PER_JOB + 1);
}

static double shmq_filter(const void *unused)
{
    (void)unused;
    return copy_rate(SHMQ_RUN("--filter", "cat"), scaled_count(NS_PER_LINE));
}

static double parallel_filter(const void *unused)
{
    (void)unused;
    setenv("PARALLEL_HOME", trial.folder, 1);
    setenv("TMPDIR", trial.folder, 1);
    return copy_rate(
        (const char *[]){"parallel", "-j", "2", "--pipe", "--round-robin", "cat", NULL},
        scaled_count(NS_PER_LINE));
}

static double peak_resident_kib(pid_t pid)
{
    FILE *status = fopen(format_text("/proc/%d/status", pid), "re");
    char line[256];
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0) {
            fclose(status);
            return strtod(line + 6, NULL);
        }
    trial_fail("cannot read the supervisor's peak memory");
}

/* Read while its input is still open. */
static double supervisor_kib(const char *const argv[], size_t count)
{
    int input[2];
    require(pipe2(input, O_CLOEXEC) == 0, "make a pipe");
    pid_t supervisor = command_start(argv, input[0], -1);
    close(input[0]);
    write_lines(input[1], count);
    double kib = peak_resident_kib(supervisor);
    close(input[1]);
    process_finish(supervisor);
    return kib;
}

static double filter_kib(const void *divisor)
{
    return supervisor_kib(SHMQ_RUN("--filter", "cat"),
                          scaled_count(NS_PER_RECORD) / *(const size_t *)divisor);
}

static double program_kib(const void *divisor)
{
    return supervisor_kib(SHMQ_RUN("--keep-order", "-n", "250", "--", "echo"),
                          scaled_count(NS_PER_ARGUMENT) / *(const size_t *)divisor);
}

const struct bench_case program_case = {
    .name = "program",
    .title = "shmq-run -j 2 -- echo, a program for each line",
    .unit = "jobs/s",
    .targets = {{AT_LEAST, 1.2, .against = {"xargs"}}},
    .contenders = {{"shmq", shmq_program, "2"}, {"xargs", xargs_program, "2"}},
};

const struct bench_case program_1024_case = {
    .name = "program-1024",
    .title = "shmq-run -j 1024 -- echo",
    .unit = "jobs/s",
    .targets = {{AT_LEAST, 0.9, .against = {"xargs"}}},
    .contenders = {{"shmq", shmq_program, "1024"}, {"xargs", xargs_program, "1024"}},
};

const struct bench_case each_case = {
    .name = "each",
    .title = "shmq-run --each, a shell for each line",
    .unit = "jobs/s",
    .targets = {{AT_LEAST, 0.9, .against = {"xargs"}}},
    .contenders = {{"shmq", shmq_each, NULL}, {"xargs", xargs_each, NULL}},
};

const struct bench_case filter_case = {
    .name = "filter",
    .title = "shmq-run --filter cat, 80-byte lines",
    .unit = "lines/s",
    .targets = {{AT_LEAST, 1, .against = {"parallel"}}},
    .contenders = {{"shmq", shmq_filter, NULL}, {"parallel", parallel_filter, NULL}},
};

const struct bench_case run_memory_case = {
    .name = "run-memory",
    .title = "the supervisor's peak memory, with ten times the records",
    .unit = "KiB",
    .targets = {{AT_MOST, 1.1, .against = {"tenth"}}},
    .contenders = {{"all", filter_kib, &(const size_t){1}},
                   {"tenth", filter_kib, &(const size_t){10}}},
};

const struct bench_case program_memory_case = {
    .name = "program-memory",
    .title = "the supervisor's peak memory, with ten times the program's jobs",
    .unit = "KiB",
    .targets = {{AT_MOST, 1.1, .against = {"tenth"}}},
    .contenders = {{"all", program_kib, &(const size_t){1}},
                   {"tenth", program_kib, &(const size_t){10}}},
};
