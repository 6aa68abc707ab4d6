/* Creating, opening, listing and removing channels, and segments that cannot be opened. */
#include "support/peers.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

static void the_defaults_are_the_documented_ones(void **state)
{
    struct ends c = open_ends(NULL);
    const shmq_config *config = shmq_writer_config(c.w);
    assert_int_equal(config->capacity, 1024);
    assert_int_equal(config->max_size, 1 << 20);
    assert_int_equal(config->memory, 4 << 20);
    assert_int_equal(config->full_mode, SHMQ_FULL_WAIT);
    assert_int_equal(config->max_deliveries, 5);
    assert_int_equal(config->mode, 0600);
    assert_int_equal(config->spare_slots, 1024);
    assert_int_equal(config->max_participants, 256);
    assert_memory_equal(shmq_reader_config(c.r), config, sizeof *config);
    shmq_config init = SHMQ_CONFIG_INIT;
    assert_memory_equal(status_of(new_channel(&init))->config, config, sizeof *config);

    assert_int_equal(status_of(new_channel(CONFIG(.max_size = 2 << 20)))->config->memory, 8 << 20);
    assert_int_equal(status_of(new_channel(CONFIG(.max_size = 10)))->config->memory, 4 << 20);
}

static void every_setting_reads_back(void **state)
{
    const shmq_config *config =
        CONFIG(.flags = SHMQ_SINGLE_READER, .capacity = 3, .max_size = 1000, .memory = 8192,
               .lease_ns = 5000000001, .full_mode = SHMQ_FULL_DROP_NEWEST, .max_deliveries = 65535,
               .mode = 0640, .group = getegid(), .writers = 7, .spare_slots = 9,
               .max_participants = 11, .format = 1);
    assert_memory_equal(status_of(new_channel(config))->config, config, sizeof *config);
}

static void the_mode_and_group_are_set_whatever_the_umask(void **state)
{
    gid_t group = geteuid() == 0 ? NOBODY : getegid();
    mode_t before = umask(0777);
    const char *name = new_channel(CONFIG(.mode = 0664, .group = group));
    umask(before);
    struct stat file;
    assert_int_equal(stat(segment_path(name), &file), 0);
    assert_int_equal(file.st_mode & 07777, 0664);
    assert_int_equal(file.st_gid, group);
}

static void look_but_not_touch(const void *name)
{
    if (geteuid() == 0)
        assert_int_equal(setgroups(0, NULL) | setgid(NOBODY) | setuid(NOBODY), 0);
    shmq_reader *r;
    assert_rc(SHMQ_EACCES, shmq_reader_open(name, NULL, &r));
    assert_rc(SHMQ_EACCES, shmq_abort(name, "no"));
    assert_rc(SHMQ_EACCES, shmq_drain(name, NULL, NULL));
    assert_int_equal(status_of(name)->queued, 1);
    assert_true(status_of(name)->participants[0].alive);
    assert_int_equal(drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL | SHMQ_DRAIN_DRY_RUN)).freed,
                     1);
}

static void read_permission_allows_only_stat_and_dry_runs(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    assert_int_equal(chmod(segment_path(c.name), 0444), 0);
    child_join(child_start(look_but_not_touch, c.name));
}

static _Atomic int *winners;

static void race_to_create(const void *name)
{
    child_hold();
    int rc = shmq_create(name, NULL);
    assert_true(rc == SHMQ_OK || rc == SHMQ_EEXIST);
    *winners += rc == SHMQ_OK;
    send_words(open_writer(name), "a");
}

static void race_to_open_or_create(const void *name)
{
    child_hold();
    send_words(open_writer_with(name, WRITER_OPTIONS(.create = CONFIG())), "a");
}

static void run_race(child_body *body)
{
    const char *name = unique_name();
    pid_t racers[4];
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        racers[i] = child_start_holding(body, name);
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        child_continue(racers[i]);
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        child_join(racers[i]);
    assert_int_equal(status_of(name)->queued, COUNT_OF(racers));
    assert_ok(shmq_unlink(name));
}

static void of_racing_creators_one_wins_and_all_get_the_same_channel(void **state)
{
    winners = shared_memory(sizeof *winners);
    for (int round = 1; round <= 10; round++) {
        run_race(race_to_create);
        assert_int_equal(*winners, round);
        run_race(race_to_open_or_create);
    }
}

static void open_or_create_uses_an_existing_channel_as_it_is(void **state)
{
    const char *name = unique_name();
    open_reader_with(name, READER_OPTIONS(.create = CONFIG(.capacity = 3)));
    shmq_writer *w = open_writer_with(name, WRITER_OPTIONS(.create = CONFIG(.capacity = 9)));
    assert_int_equal(shmq_writer_config(w)->capacity, 3);
}

static void wait_and_send(const void *name)
{
    send_words(open_writer_with(name, WRITER_OPTIONS(.wait_ns = SHMQ_FOREVER)), "a");
}

static void an_open_can_wait_for_the_channel_to_exist(void **state)
{
    const char *name = unique_name();
    pid_t writer = child_start(wait_and_send, name);
    await_sleep(writer);
    assert_ok(shmq_create(name, NULL));
    child_join(writer);
    assert_delivers(open_reader(name), "a");
}

static void assert_nothing_opens(int rc, const char *name)
{
    shmq_writer *w = NULL;
    shmq_reader *r = NULL;
    shmq_status *status = NULL;
    assert_rc(rc, shmq_writer_open(name, NULL, &w));
    assert_contains(shmq_last_error(), name);
    assert_rc(rc, shmq_reader_open(name, NULL, &r));
    assert_rc(rc, shmq_stat(name, 0, &status));
    assert_rc(rc, shmq_drain(name, NULL, NULL));
    assert_rc(rc, shmq_complete(name, NULL));
    assert_rc(rc, shmq_abort(name, NULL));
    assert_rc(rc, shmq_wait(name, NULL, SHMQ_NOWAIT));
    assert_rc(rc, shmq_remove(name, 0));
    assert_true(!w && !r && !status);
}

static void a_missing_channel_is_named(void **state)
{
    const char *name = unique_name();
    assert_nothing_opens(SHMQ_ENOENT, name);
    assert_rc(SHMQ_ENOENT, shmq_unlink(name));
    assert_rc(SHMQ_ENOENT, shmq_remove(name, SHMQ_REMOVE_FORCE));
}

static void a_foreign_file_is_refused_and_only_force_removes_it(void **state)
{
    static const size_t sizes[] = {0, 5, 1 << 16};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *name = unique_name();
        char *bytes = shared_memory(1 << 16);
        fill_pattern(bytes, sizes[i], i);
        int fd = open(segment_path(name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        assert_int_equal(write(fd, bytes, sizes[i]), sizes[i]);
        close(fd);
        assert_nothing_opens(SHMQ_ECORRUPT, name);
        assert_rc(SHMQ_EEXIST, shmq_create(name, NULL));
        assert_ok(shmq_remove(name, SHMQ_REMOVE_FORCE));
    }
}

static void a_truncated_segment_is_refused(void **state)
{
    const char *name = new_channel(NULL);
    assert_int_equal(truncate(segment_path(name), status_of(name)->segment_bytes - 4096), 0);
    assert_nothing_opens(SHMQ_ECORRUPT, name);
}

static void a_newer_format_is_refused(void **state)
{
    /* Every format starts with 8 bytes of magic and then its version. */
    const char *name = new_channel(NULL);
    uint32_t version;
    int fd = open(segment_path(name), O_RDWR | O_CLOEXEC);
    assert_int_equal(pread(fd, &version, sizeof version, 8), sizeof version);
    assert_int_equal(version, status_of(name)->format_version);
    version++;
    assert_int_equal(pwrite(fd, &version, sizeof version, 8), sizeof version);
    close(fd);
    assert_nothing_opens(SHMQ_EVERSION, name);
}

static void create_without_room(const void *name)
{
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    assert_rc(SHMQ_ENOSPC, shmq_create(name, NULL));
}

static void a_creation_that_runs_out_of_room_leaves_nothing(void **state)
{
    const char *name = unique_name();
    child_join(child_start(create_without_room, name));
    assert_int_equal(access(segment_path(name), F_OK), -1);
}

static void remove_refuses_while_processes_or_messages_remain(void **state)
{
    const char *name = new_channel(NULL);
    shmq_writer *w = open_writer(name);
    assert_rc(SHMQ_EBUSY, shmq_remove(name, 0));
    send_words(w, "a");
    close_writer(w);
    assert_rc(SHMQ_EBUSY, shmq_remove(name, 0));
    drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL));
    child_crash(hold_reservation, name);
    assert_ok(shmq_remove(name, 0));
    assert_rc(SHMQ_ENOENT, shmq_unlink(name));
}

static void remove_in_vain(const void *name)
{
    assert_int_not_equal(shmq_remove(name, 0), SHMQ_OK);
}

static void a_remove_that_was_overtaken_spares_the_names_next_channel(void **state)
{
    skip_if_emulated("robust futexes");
    const char *name = new_channel(NULL);
    pid_t stopped = stopped_with_lock(name, SHMQ_ROLE_WRITER);
    pid_t remover = child_start(remove_in_vain, name);
    await_sleep(remover);
    child_stop(remover);
    assert_ok(shmq_unlink(name));
    assert_ok(shmq_create(name, NULL));
    send_words(open_writer(name), "kept");
    child_kill(stopped);
    child_continue(remover);
    child_join(remover);
    assert_delivers(open_reader(name), "kept");
}

static void a_forced_remove_gives_those_attached_an_error(void **state)
{
    struct ends c = open_ends(NULL);
    pid_t reader = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_EFAILED);
    assert_ok(shmq_remove(c.name, SHMQ_REMOVE_FORCE));
    child_join(reader);
    assert_rc(SHMQ_EFAILED, shmq_send(c.w, "a", 1, SHMQ_NOWAIT));
}

struct walk {
    const char *prefix;
    char suffixes[8];
};

static int collect_until_c(void *context, const char *name)
{
    struct walk *walk = context;
    size_t length = strlen(walk->prefix);
    if (strncmp(name, walk->prefix, length) != 0)
        return 0;
    *strchr(walk->suffixes, '\0') = name[length];
    return name[length] == 'c' ? 42 : 0;
}

static void channels_are_listed_in_order_until_the_visitor_stops(void **state)
{
    struct walk walk = {.prefix = unique_name()};
    for (const char *suffix = "bdac"; *suffix; suffix++) {
        char name[SHMQ_NAME_MAX];
        snprintf(name, sizeof name, "%s%c", walk.prefix, *suffix);
        assert_ok(shmq_create(name, NULL));
    }
    assert_rc(42, shmq_list(collect_until_c, &walk));
    assert_string_equal(walk.suffixes, "abc");
}

static size_t count_descriptors_and_mappings(void)
{
    size_t count = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors))
        count++;
    closedir(descriptors);
    FILE *maps = fopen("/proc/self/maps", "re");
    for (char line[1024]; fgets(line, sizeof line, maps);)
        count += strstr(line, "/dev/shm/") != NULL;
    fclose(maps);
    return count;
}

static void no_descriptor_or_mapping_is_left_behind(void **state)
{
    size_t before = count_descriptors_and_mappings();
    struct ends c = open_ends(CONFIG(.flags = SHMQ_SINGLE_READER));
    int fd;
    assert_ok(shmq_reader_fd(c.r, &fd));
    assert_rc(SHMQ_EBUSY, shmq_reader_open(c.name, NULL, &c.r));
    assert_rc(SHMQ_EEXIST, shmq_create(c.name, NULL));
    status_of(c.name);
    drain(c.name, NULL);
    assert_ok(shmq_complete(c.name, NULL));
    assert_ok(shmq_wait(c.name, NULL, SHMQ_NOWAIT));
    close_reader(c.r);
    close_writer(c.w);
    assert_ok(shmq_remove(c.name, 0));
    assert_int_equal(count_descriptors_and_mappings(), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_defaults_are_the_documented_ones),
        TEST(every_setting_reads_back),
        TEST(the_mode_and_group_are_set_whatever_the_umask),
        TEST(read_permission_allows_only_stat_and_dry_runs),
        TEST(of_racing_creators_one_wins_and_all_get_the_same_channel),
        TEST(open_or_create_uses_an_existing_channel_as_it_is),
        TEST(an_open_can_wait_for_the_channel_to_exist),
        TEST(a_missing_channel_is_named),
        TEST(a_foreign_file_is_refused_and_only_force_removes_it),
        TEST(a_truncated_segment_is_refused),
        TEST(a_newer_format_is_refused),
        TEST(a_creation_that_runs_out_of_room_leaves_nothing),
        TEST(remove_refuses_while_processes_or_messages_remain),
        TEST(a_remove_that_was_overtaken_spares_the_names_next_channel),
        TEST(a_forced_remove_gives_those_attached_an_error),
        TEST(channels_are_listed_in_order_until_the_visitor_stops),
        TEST(no_descriptor_or_mapping_is_left_behind),
    };
    return RUN_TESTS(tests);
}
