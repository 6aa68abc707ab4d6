/* A process killed at every point of a removing save, and of a restore. */
#include "crash/channel/scenario.h"

#include <shmq/save.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *name;
static int file;

static const shmq_save_options removing = {sizeof removing, SHMQ_SAVE_REMOVE, NULL, NULL};

static int restore_file(void)
{
    assert_int_equal(lseek(file, 0, SEEK_SET), 0);
    return shmq_restore(name, file, NULL);
}

/* A new file, and a channel with a queued message and a leased one. */
static struct ends set_up(void)
{
    file = memfd_create("saved", MFD_CLOEXEC);
    shmq_unlink(name);
    assert_ok(shmq_create(name, TINY(.flags = way.flags)));
    struct ends ends = {name, open_writer(name), open_reader(name)};
    send_words(ends.w, "a b");
    take(ends.r, "a");
    return ends;
}

static void check_it_is_whole_and_open(const char *words)
{
    shmq_reader *r = open_reader(name);
    assert_delivers(r, words);
    send_words(open_writer(name), "more");
    assert_delivers(r, "more");
}

static void save(const void *unused)
{
    victim_arm();
    STEPPED(shmq_save(name, file, &removing));
}

/* Whatever was sent, even afterwards, is in the channel or else in the file. */
static void save_trial(const void *unused)
{
    struct ends ends = set_up();
    victim_start(save, NULL);
    bool returned = victim_strike(SIGKILL);
    int sent = shmq_send(ends.w, "c", 1, PATIENCE);
    assert_true(sent == SHMQ_EFAILED || (sent == SHMQ_OK && !returned));

    int second_file = memfd_create("saved", MFD_CLOEXEC);
    int rc = shmq_save(name, second_file, &removing);
    assert_true(rc == SHMQ_ENOENT || (rc == SHMQ_OK && !returned));
    if (rc == SHMQ_OK)
        file = second_file;
    assert_ok(restore_file());
    check_it_is_whole_and_open(sent == SHMQ_OK ? "a b c" : "a b");
}

static void restore(const void *unused)
{
    lseek(file, 0, SEEK_SET);
    victim_arm();
    STEPPED(shmq_restore(name, file, NULL));
}

static void restore_trial(const void *unused)
{
    set_up();
    assert_ok(shmq_save(name, file, &removing));
    victim_start(restore, NULL);
    bool returned = victim_strike(SIGKILL);
    int rc = restore_file();
    assert_true(rc == SHMQ_EEXIST || (rc == SHMQ_OK && !returned));
    check_it_is_whole_and_open("a b");
}

static void sweep_kills(const char *title, const char *detail, child_body *trial)
{
    name = unique_name();
    way = (struct way){SIGKILL, 0};
    sweep(title, detail, trial, NULL);
}

static void killed_save_loses_nothing(void **state)
{
    sweep_kills("save", "a second save or the file has all", save_trial);
}

static void killed_restore_leaves_all_or_nothing(void **state)
{
    sweep_kills("restore", "whole or not at all", restore_trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(killed_save_loses_nothing),
        TEST(killed_restore_leaves_all_or_nothing),
    };
    return RUN_SWEEPS(tests);
}
