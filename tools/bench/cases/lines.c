/* The case that sets shmq-send and shmq-recv beside cat | cat. */
#include "case.h"
#include "process.h"
#include "trial.h"

#include <fcntl.h>
#include <shmq/shmq.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define LINE_LENGTH 80 /* with its newline */
#define NS_PER_LINE 200
#define LINES_MAX   ((size_t)10000000)

struct file {
    int fd;
    char *bytes;
};

/* Its pages are there from the start, so that writing to it costs only the copy. */
static struct file memory_file(size_t size)
{
    struct file file = {.fd = memfd_create("lines", MFD_CLOEXEC)};
    require(file.fd >= 0 && ftruncate(file.fd, (off_t)size) == 0, "make a file in memory");
    file.bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file.fd, 0);
    require(file.bytes != MAP_FAILED, "map a file");
    return file;
}

static void fill_lines(char *line, size_t count)
{
    for (size_t number = 0; number < count; number++, line += LINE_LENGTH) {
        memset(line, 'a' + (int)(number % 26), LINE_LENGTH - 1);
        for (size_t digits = number, at = 0; digits > 0; digits /= 10)
            line[at++] = (char)('0' + digits % 10);
        line[LINE_LENGTH - 1] = '\n';
    }
}

/* Returns lines a second. carry() runs commands that copy input to output, and waits for them. */
static double lines_rate(void (*carry)(int input, int output))
{
    size_t count = MIN((size_t)trial.duration_ns / NS_PER_LINE, LINES_MAX);
    size_t size = count * LINE_LENGTH;
    struct file input = memory_file(size), output = memory_file(size);
    fill_lines(input.bytes, count);

    process_confine(0, 2);
    int64_t start_ns = clock_now_ns();
    carry(input.fd, output.fd);
    int64_t took_ns = clock_now_ns() - start_ns;

    if (lseek(output.fd, 0, SEEK_CUR) != (off_t)size ||
        memcmp(input.bytes, output.bytes, size) != 0)
        trial_fail("the lines that came out are not those that went in");
    return (double)count * SECOND_NS / (double)took_ns;
}

static void carry_by_shmq(int input, int output)
{
    const char *shmq = beside_program("shmq");
    pid_t reader = command_start((const char *[]){shmq, "recv", trial.name, NULL}, -1, output);
    process_finish(
        command_start((const char *[]){shmq, "send", trial.name, "--complete", NULL}, input, -1));
    process_finish(reader);
}

static void carry_by_cat(int input, int output)
{
    const char *cat[] = {"cat", NULL};
    int fds[2];
    require(pipe2(fds, O_CLOEXEC) == 0, "make a pipe");
    pid_t reader = command_start(cat, fds[0], output);
    pid_t writer = command_start(cat, input, fds[1]);
    close(fds[0]);
    close(fds[1]);
    process_finish(writer);
    process_finish(reader);
}

static double shmq_lines(const void *unused)
{
    (void)unused;
    require_shmq(shmq_create(trial.name, NULL));
    return lines_rate(carry_by_shmq);
}

static double cat_lines(const void *unused)
{
    (void)unused;
    return lines_rate(carry_by_cat);
}

const struct bench_case lines_case = {
    .name = "lines",
    .title = "shmq-send to shmq-recv, 80-byte lines",
    .unit = "lines/s",
    .targets = {{AT_LEAST, 0.7, .against = {"cat"}}},
    .contenders = {{"shmq", shmq_lines, NULL}, {"cat", cat_lines, NULL}},
};
