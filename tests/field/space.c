/* Creation and room: killed and racing creators, a full /dev/shm, no O_TMPFILE, and offsets past 4
 * GiB. */
#include "field/kinds.h"
#include "support/peers.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

static uint64_t free_bytes(void)
{
    struct statvfs space;
    assert_int_equal(statvfs("/dev/shm", &space), 0);
    return (uint64_t)space.f_bavail * space.f_frsize;
}

struct private_run {
    void (*body)(void);
    const char *mount_options;
    bool mounted;
};

static void mount_and_run(const void *argument)
{
    struct private_run *run = (struct private_run *)argument;
    run->mounted = unshare(CLONE_NEWNS) == 0 &&
                   mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
                   mount("none", "/dev/shm", "tmpfs", 0, run->mount_options) == 0;
    if (run->mounted)
        run->body();
}

/* Run body in a child that has an empty /dev/shm of its own. */
static void in_private_shm(const char *mount_options, void (*body)(void))
{
    struct private_run *run = shared_memory(sizeof *run);
    *run = (struct private_run){body, mount_options, false};
    child_join(child_start(mount_and_run, run));
    if (!run->mounted)
        skip_because("only root can mount a /dev/shm of its own");
}

static void create_large(const void *name)
{
    child_hold();
    assert_ok(shmq_create(name, CONFIG(.memory = 48 * MIB)));
    child_hold();
}

static void wait_and_send(const void *name)
{
    send_words(open_writer_with(name, WRITER_OPTIONS(.wait_ns = SHMQ_FOREVER)), "a");
}

/* Returns whether the creator was killed with memory taken and no name to show for it. */
static bool kill_a_creator_past(uint64_t bytes)
{
    uint64_t empty = free_bytes();
    pid_t creator = child_start_holding(create_large, "large");
    child_continue(creator);
    while (empty - free_bytes() < bytes)
        continue;
    child_kill(creator);
    bool halfway = shmq_unlink("large") == SHMQ_ENOENT;
    WAIT_UNTIL(free_bytes() == empty);
    return halfway;
}

static void kill_creators(void)
{
    for (uint64_t bytes = MIB; bytes < 40 * MIB; bytes += 12 * MIB)
        WAIT_UNTIL(kill_a_creator_past(bytes));
    pid_t writer = child_start(wait_and_send, "large");
    child_continue(child_start_holding(create_large, "large"));
    child_join(writer);
    assert_delivers(open_reader("large"), "a");
}

static void a_creator_killed_halfway_leaves_no_name_and_no_memory(void **state)
{
    in_private_shm("size=64m", kill_creators);
}

struct race {
    const char *name;
    uint64_t memory;
    int gate[2];
    _Atomic uint64_t entrants;
};

static void run_in_race(const void *argument)
{
    struct race *race = (struct race *)argument;
    char byte;
    close(race->gate[1]);
    uint64_t number = ++race->entrants;
    assert_int_equal(read(race->gate[0], &byte, 1), 0);
    const shmq_config *own = CONFIG(.capacity = 100 + number, .memory = race->memory);
    shmq_writer *w = open_writer_with(race->name, WRITER_OPTIONS(.create = own));
    assert_ok(shmq_send_tagged(w, "", 0, shmq_writer_config(w)->capacity, PATIENCE));
    close_writer(w);
}

/* Each asks for a capacity of its own, and all must end up on the one winner's channel. */
static void race_creators(const char *name, uint64_t memory)
{
    struct race *race = shared_memory(sizeof *race);
    *race = (struct race){.name = name, .memory = memory};
    assert_int_equal(pipe(race->gate), 0);
    pid_t racers[48];
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        racers[i] = child_start(run_in_race, race);
    WAIT_UNTIL(race->entrants == COUNT_OF(racers));
    close(race->gate[0]);
    close(race->gate[1]);
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        child_join(racers[i]);

    const shmq_status *status = status_of(name);
    assert_int_equal(status->queued, COUNT_OF(racers));
    for (size_t i = 0; i < status->message_count; i++)
        assert_int_equal(status->messages[i].tag, status->config->capacity);
    assert_ok(shmq_unlink(name));
}

static void many_racing_creators_all_get_the_winners_channel(void **state)
{
    for (int round = 0; round < 3; round++)
        race_creators(unique_name(), MIB);
}

static void race_with_room_for_one(void)
{
    for (int round = 0; round < 4; round++)
        race_creators("contested", 48 * MIB);
}

static void they_do_so_even_when_there_is_room_for_only_one(void **state)
{
    in_private_shm("size=64m", race_with_room_for_one);
}

/* As gVisor does. The filter looks at the low half of the flags, which comes first. */
static void refuse_nameless_files(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TMPFILE & ~O_DIRECTORY, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    assert_int_equal(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}),
        0);
    assert_true(open("/dev/shm", O_TMPFILE | O_RDWR, 0600) < 0 && errno == EOPNOTSUPP);
}

static size_t count_hidden_files(void)
{
    glob_t found = {0};
    glob("/dev/shm/.[!.]*", 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void create_each_kind_by_name(void)
{
    const struct kind *kind;
    uint64_t empty = free_bytes();
    refuse_nameless_files();
    FOR_EACH_KIND (kind) {
        void *handle = open_of_kind(kind, new_of_kind(kind));
        kind->use(handle);
        kind->close(handle);
    }
    assert_rc(SHMQ_ENOSPC, shmq_create("huge", CONFIG(.memory = empty)));
    race_with_room_for_one();
    assert_int_equal(count_hidden_files(), 0);
}

static void without_nameless_files_every_kind_is_created_even_in_a_race(void **state)
{
    in_private_shm("size=64m", create_each_kind_by_name);
}

/* Returns whether it was stopped with over half of /dev/shm taken, and no name to show for it. */
static bool stop_a_creator_halfway(pid_t *creator)
{
    *creator = child_start_holding(create_large, "large");
    child_continue(*creator);
    while (free_bytes() > 30 * MIB)
        continue;
    kill(*creator, SIGSTOP);
    waitpid(*creator, NULL, WUNTRACED);
    if (shmq_unlink("large") == SHMQ_ENOENT)
        return true;
    child_kill(*creator);
    assert_ok(shmq_create("tidier", CONFIG(.memory = MIB)));
    assert_ok(shmq_unlink("tidier"));
    return false;
}

static void clear_up_after_creators(void)
{
    pid_t creator;
    refuse_nameless_files();
    for (uint64_t memory = MIB; memory <= 48 * MIB; memory += 47 * MIB) {
        WAIT_UNTIL(stop_a_creator_halfway(&creator));
        assert_ok(shmq_create("small", CONFIG(.memory = MIB)));
        assert_int_equal(count_hidden_files(), 1);
        child_kill(creator);
        assert_ok(shmq_create("next", CONFIG(.memory = memory)));
        assert_int_equal(count_hidden_files(), 0);
        assert_ok(shmq_unlink("small"));
        assert_ok(shmq_unlink("next"));
    }
}

static void the_next_creator_removes_a_dead_ones_file_and_not_a_live_ones(void **state)
{
    in_private_shm("size=64m", clear_up_after_creators);
}

static void fill_shm(void)
{
    int fd = open("/dev/shm/ballast", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(posix_fallocate(fd, 0, (off_t)free_bytes()), 0);
    close(fd);
    assert_int_equal(free_bytes(), 0);
}

static void use_everything_when_full(void)
{
    enum {
        SLOTS = 256,
        BYTES = 4096
    };
    struct ends c = open_ends(CONFIG(.capacity = SLOTS, .spare_slots = 1, .max_size = BYTES,
                                     .memory = SLOTS * BYTES, .max_participants = 200));
    fill_shm();
    assert_rc(SHMQ_ENOSPC, shmq_create("another", NULL));
    assert_contains(shmq_last_error(), "has only 0 free");

    for (int i = 0; i < 190; i++)
        open_reader(c.name);
    for (uint64_t i = 0; i < SLOTS; i++)
        assert_ok(send_pattern(c.w, BYTES, i, SHMQ_NOWAIT));
    child_crash(hold_all, c.name);
    assert_int_equal(drain(c.name, NULL).requeued, SLOTS);
    shmq_msg msg;
    for (uint64_t i = 0; i < SLOTS; i++) {
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_true(has_pattern(msg.data, BYTES, i));
    }
    assert_ok(shmq_abort(c.name, "that was all of it"));
}

static void a_channel_needs_no_more_room_once_it_exists(void **state)
{
    in_private_shm("size=4m", use_everything_when_full);
}

static void create_each_size(void)
{
    uint64_t empty = free_bytes();
    uint64_t largest = 0;
    for (uint64_t memory = 4096; memory <= empty + 4096; memory += 4096) {
        int rc = shmq_create("sized", CONFIG(.capacity = 1, .max_size = 64, .memory = memory));
        if (rc == SHMQ_OK)
            largest = status_of("sized")->segment_bytes;
        else
            assert_rc(SHMQ_ENOSPC, rc);
        assert_rc(rc == SHMQ_OK ? rc : SHMQ_ENOENT, shmq_unlink("sized"));
        assert_int_equal(free_bytes(), empty);
    }
    assert_int_equal(largest, empty);
}

static void every_size_fits_or_is_refused_up_to_the_last_page(void **state)
{
    in_private_shm("size=1m", create_each_size);
}

static void create_until_no_inode_is_left(void)
{
    int rc = SHMQ_OK;
    for (char name[] = "a"; rc == SHMQ_OK && name[0] < 'z'; name[0]++)
        rc = shmq_create(name, CONFIG(.max_size = 64, .memory = 64));
    assert_rc(SHMQ_ENOSPC, rc);
    send_words(open_writer("a"), "still works");
}

static void running_out_of_inodes_is_refused_too(void **state)
{
    in_private_shm("size=64m,nr_inodes=6", create_until_no_inode_is_left);
}

static uint64_t available_memory(void)
{
    FILE *file = fopen("/proc/meminfo", "re");
    assert_non_null(file);
    uint64_t kib = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, "MemAvailable:", 13) == 0)
            kib = strtoull(line + 13, NULL, 10);
    fclose(file);
    return kib * 1024;
}

static int check_saved(void *count, const shmq_msg *msg, const char *note)
{
    *(int *)count += msg && has_pattern(msg->data, msg->size, msg->tag);
    return 0;
}

/* Four reservations fill the first 4 GiB but for a page, so the first message straddles the line.
 */
static void messages_across_and_past_4_gib_arrive_and_survive_recovery(void **state)
{
    if (free_bytes() < 5 * GIB || available_memory() < 8 * GIB)
        skip_because("it needs 5 GiB of /dev/shm, and 8 GiB of memory");
    struct ends c = open_ends(CONFIG(.max_size = GIB, .memory = 4 * GIB + 4 * MIB));
    shmq_buffer low[4];
    for (size_t i = 0; i < COUNT_OF(low); i++)
        assert_ok(shmq_reserve(c.w, i < 3 ? GIB : GIB - 4096, &low[i], SHMQ_NOWAIT));
    fill_pattern(low[0].data, 4 * MIB, 99); /* where a truncated offset would land */
    for (uint64_t tag = 1; tag <= 3; tag++)
        assert_ok(send_pattern(c.w, MIB, tag, SHMQ_NOWAIT));

    child_crash(hold_all, c.name);
    int saved = 0;
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL | SHMQ_DRAIN_DRY_RUN, .save = check_saved,
                                .context = &saved));
    assert_int_equal(saved, 3);
    assert_int_equal(drain(c.name, NULL).requeued, 3);
    assert_int_equal(status_of(c.name)->memory_used, 4 * GIB - 4096 + 3 * MIB);
    assert_ok(send_pattern(c.w, MIB, 4, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, MIB, 5, SHMQ_NOWAIT));
    for (uint64_t tag = 1; tag <= 4; tag++) {
        shmq_msg msg;
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_true(has_pattern(msg.data, MIB, tag));
    }
    assert_true(has_pattern(low[0].data, 4 * MIB, 99));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_creator_killed_halfway_leaves_no_name_and_no_memory),
        TEST(many_racing_creators_all_get_the_winners_channel),
        TEST(they_do_so_even_when_there_is_room_for_only_one),
        TEST(without_nameless_files_every_kind_is_created_even_in_a_race),
        TEST(the_next_creator_removes_a_dead_ones_file_and_not_a_live_ones),
        TEST(a_channel_needs_no_more_room_once_it_exists),
        TEST(every_size_fits_or_is_refused_up_to_the_last_page),
        TEST(running_out_of_inodes_is_refused_too),
        TEST(messages_across_and_past_4_gib_arrive_and_survive_recovery),
    };
    return RUN_TESTS(tests);
}
