/* The cases that set shmq-save and shmq-restore beside cp, with every file in memory. */
#include "case.h"
#include "process.h"
#include "trial.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MESSAGE_BYTES = 4096,
    MESSAGES = (1 << 30) / MESSAGE_BYTES,
};

static int new_file(void)
{
    int fd = memfd_create("saved", 0); /* cp opens it by its number */
    require(fd >= 0, "make a file in memory");
    return fd;
}

static void fill_channel(void)
{
    shmq_config config = SHMQ_CONFIG_INIT;
    config.capacity = MESSAGES;
    config.memory = (uint64_t)MESSAGES * MESSAGE_BYTES;
    shmq_writer_options options = {sizeof options, .create = &config};
    shmq_writer *w;
    require_shmq(shmq_writer_open(trial.name, &options, &w));
    char payload[MESSAGE_BYTES];
    for (int number = 0; number < MESSAGES; number++)
        require_shmq(
            shmq_send(w, memset(payload, number | 1, sizeof payload), sizeof payload, SHMQ_NOWAIT));
    shmq_writer_close(w);
}

static double tool_seconds(const char *verb, int input, int output)
{
    return command_seconds((const char *[]){beside_program("shmq"), verb, trial.name, NULL}, input,
                           output);
}

static int saved_file(void)
{
    int file = new_file();
    fill_channel();
    tool_seconds("save", -1, file);
    require_shmq(shmq_unlink(trial.name));
    require(lseek(file, 0, SEEK_SET) == 0, "rewind the file");
    return file;
}

static double save_seconds(const void *unused)
{
    (void)unused;
    fill_channel();
    return tool_seconds("save", -1, new_file());
}

static double restore_seconds(const void *unused)
{
    (void)unused;
    double seconds = tool_seconds("restore", saved_file(), -1);
    shmq_status *status;
    require_shmq(shmq_stat(trial.name, 0, &status));
    if (status->queued != MESSAGES)
        trial_fail("the restored channel lacks messages");
    shmq_status_free(status);
    return seconds;
}

static double cp_seconds(const void *unused)
{
    (void)unused;
    return command_seconds((const char *[]){"cp", format_text("/dev/fd/%d", saved_file()),
                                            format_text("/dev/fd/%d", new_file()), NULL},
                           -1, -1);
}

const struct bench_case save_case = {
    .name = "save",
    .title = "shmq-save of 1 GiB, in 4 KiB messages",
    .unit = "s",
    .targets = {{AT_MOST, 3, .against = {"cp"}}},
    .contenders = {{"shmq", save_seconds, NULL}, {"cp", cp_seconds, NULL}},
};

const struct bench_case restore_case = {
    .name = "restore",
    .title = "shmq-restore of 1 GiB, in 4 KiB messages",
    .unit = "s",
    .targets = {{AT_MOST, 3, .against = {"cp"}}},
    .contenders = {{"shmq", restore_seconds, NULL}, {"cp", cp_seconds, NULL}},
};
