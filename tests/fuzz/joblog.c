/*
 * The job log's parser. A file that it refuses must be left as it was. One that it accepts must
 * take a new entry, and give it back with all the old ones, however the last line was torn.
 */
#include "supervisor/system/joblog.h"
#include "fuzz/fuzz.h"

#include <shmq/shmq.h>
#include <sys/mman.h>
#include <unistd.h>

#define JOB ((struct span){"a job", 5})

/* Bytes stand for themselves, but for a few that stand for whole pieces of a log. */
static void write_log(int fd, struct input input)
{
    if (next_byte(&input) % 4)
        REQUIRE(dprintf(fd, "shmq-joblog 1\n") > 0);
    while (input.size > 0) {
        uint8_t byte = next_byte(&input);
        if (byte >= 0xc0)
            REQUIRE(dprintf(fd, "%064x%s", byte % 8, byte < 0xf8 ? "\n" : "") > 0);
        else
            REQUIRE(write(fd, &byte, 1) == 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("joblog", MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    write_log(fd, (struct input){data, size});
    off_t length = lseek(fd, 0, SEEK_END);

    struct joblog log = {0};
    int rc = joblog_open(&log, path, true);
    if (rc == SHMQ_OK) {
        size_t earlier = log.earlier.size;
        REQUIRE(!joblog_claim(&log, JOB) && joblog_add(&log, JOB) && joblog_flush(&log));
        joblog_close(&log);
        REQUIRE(joblog_open(&log, path, true) == SHMQ_OK && log.earlier.size > earlier);
        REQUIRE(joblog_claim(&log, JOB) && !joblog_claim(&log, JOB));
    } else {
        REQUIRE(rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION);
        REQUIRE(lseek(fd, 0, SEEK_END) == length);
    }
    joblog_close(&log);
    close(fd);
    return 0;
}
