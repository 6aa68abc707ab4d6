/* A process killed or stopped at every point of creating a channel, and of removing one. */
#include "crash/channel/scenario.h"
#include "field/kinds.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    VICTIMS_CAPACITY = 3,
    RIVALS_CAPACITY = 2,
};

static const char *name;
static int *victims_rc; /* shared */

static void sweep_on_new_name(const char *title, const char *detail, child_body *trial)
{
    name = unique_name();
    victims_rc = shared_memory(sizeof *victims_rc);
    sweep_each_way(title, detail, trial, NULL);
}

/* Those that start with the name, so that a temporary one counts. */
static size_t count_files(void)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*%s*", shmq_directory(), name);
    glob_t found = {0};
    glob(pattern, GLOB_PERIOD, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void check_it_works(uint64_t capacity)
{
    assert_int_equal(count_files(), 1);
    assert_int_equal(status_of(name)->config->capacity, capacity);
    shmq_reader *r = open_reader(name);
    send_words(open_writer(name), "a b");
    assert_delivers(r, "a b");
}

static void create(const void *unused)
{
    victim_arm();
    STEPPED(*victims_rc =
                shmq_create(name, TINY(.capacity = VICTIMS_CAPACITY, .flags = way.flags)));
}

static void creation_trial(const void *unused)
{
    shmq_unlink(name);
    victim_start(create, NULL);
    bool returned = victim_strike(way.signal);
    bool exists = count_files() > 0;
    assert_true(exists || !returned);

    int64_t began_ns = now_ns();
    assert_rc(exists ? SHMQ_EEXIST : SHMQ_OK,
              shmq_create(name, TINY(.capacity = RIVALS_CAPACITY, .flags = way.flags)));
    check_it_works(exists ? VICTIMS_CAPACITY : RIVALS_CAPACITY);
    assert_in_range(now_ns() - began_ns, 0, SHMQ_MS(20));
    if (way.signal == SIGSTOP) {
        victim_resume();
        assert_rc(exists ? SHMQ_OK : SHMQ_EEXIST, *victims_rc);
        check_it_works(exists ? VICTIMS_CAPACITY : RIVALS_CAPACITY);
    }
}

static void remove_channel(const void *remove_flags)
{
    victim_arm();
    STEPPED(*victims_rc = shmq_remove(name, *(const unsigned *)remove_flags));
}

/* A writer that comes along either is refused, or keeps the channel and its message. */
static void removal_trial(const void *unused)
{
    shmq_unlink(name);
    assert_ok(shmq_create(name, TINY(.flags = way.flags)));
    victim_start(remove_channel, &(unsigned){0});
    bool returned = victim_strike(way.signal);
    assert_true(!returned || count_files() == 0);

    shmq_writer *w;
    int rc = shmq_writer_open(name, NULL, &w);
    if (rc == SHMQ_OK)
        send_words(w, "kept");
    else if (rc != SHMQ_ENOENT)
        assert_true(rc == SHMQ_EBUSY && way.signal == SIGSTOP);
    if (way.signal == SIGSTOP) {
        victim_resume();
        assert_rc(rc == SHMQ_OK ? SHMQ_EBUSY : SHMQ_OK, *victims_rc);
    }
    if (rc == SHMQ_OK)
        assert_delivers(open_reader(name), "kept");
    else
        assert_int_equal(count_files(), 0);
}

static void create_temporary(const void *unused)
{
    shmq_claim *claim;
    victim_arm();
    STEPPED(*victims_rc = shmq_create_temporary(name, TINY(.flags = way.flags), &claim));
}

/* The channel is its creator's for as long as that lives, and no death leaves it for good. */
static void temporary_creation_trial(const void *unused)
{
    shmq_unlink(name);
    victim_start(create_temporary, NULL);
    victim_strike(way.signal);
    size_t files = count_files();
    assert_ok(shmq_remove_orphans(0, NULL, NULL));
    assert_int_equal(count_files(), way.signal == SIGSTOP ? files : 0);
    if (way.signal == SIGSTOP) {
        victim_resume();
        assert_ok(*victims_rc);
    }
}

static void remove_orphans(const void *unused)
{
    victim_arm();
    STEPPED(*victims_rc = shmq_remove_orphans(0, NULL, NULL));
}

/* A claim that comes along either is refused, or keeps the channel. */
static void orphan_removal_trial(const void *unused)
{
    shmq_claim *claim;
    shmq_unlink(name);
    assert_ok(shmq_create_temporary(name, TINY(.flags = way.flags), &claim));
    shmq_claim_close(claim);
    victim_start(remove_orphans, NULL);
    bool returned = victim_strike(way.signal);
    assert_true(!returned || count_files() == 0);

    int rc = shmq_claim_open(name, &claim);
    assert_true(rc == SHMQ_OK || rc == SHMQ_ENOENT || (rc == SHMQ_EBUSY && way.signal == SIGSTOP));
    if (way.signal == SIGSTOP)
        victim_resume();
    assert_int_equal(count_files(), rc == SHMQ_OK);
    if (rc == SHMQ_OK)
        shmq_claim_close(claim);
}

static bool victim_had_returned;

static void strike(void)
{
    victim_had_returned = victim_strike(way.signal);
}

/* A reader that is asleep in the channel sleeps on only while the channel has its name. */
static void forced_removal_trial(const void *unused)
{
    shmq_unlink(name);
    shmq_reader *r = open_reader_with(name, READER_OPTIONS(.create = TINY(.flags = way.flags)));
    victim_start(remove_channel, &(unsigned){SHMQ_REMOVE_FORCE});
    simtime_during_next_sleep(strike);
    shmq_msg msg;
    int rc = shmq_recv(r, &msg, RECOVERY_MAX);
    if (count_files() > 0)
        assert_rc(SHMQ_ETIMEDOUT, rc);
    else if (rc != SHMQ_ENOENT)
        assert_rc(SHMQ_EFAILED, rc);
    assert_true(rc == SHMQ_EFAILED || !victim_had_returned);
    if (way.signal == SIGSTOP) {
        victim_resume();
        assert_ok(*victims_rc);
        assert_rc(SHMQ_EFAILED, shmq_recv(r, &msg, SHMQ_NOWAIT));
    }
}

/* A channel that is made meanwhile either keeps its name, or its users learn that it has gone. */
static void missing_removal_trial(const void *unused)
{
    shmq_unlink(name);
    victim_start(remove_channel, &(unsigned){SHMQ_REMOVE_FORCE});
    victim_strike(SIGSTOP);
    shmq_reader *r = open_reader_with(name, READER_OPTIONS(.create = TINY(.flags = way.flags)));
    victim_resume();
    shmq_msg msg;
    assert_rc(count_files() ? SHMQ_ETIMEDOUT : SHMQ_EFAILED, shmq_recv(r, &msg, SHMQ_NOWAIT));
}

static void remove_by_force_while_it_is_made(void **state)
{
    name = unique_name();
    victims_rc = shared_memory(sizeof *victims_rc);
    way = (struct way){SIGSTOP, 0};
    sweep(__func__, "a reader creates", missing_removal_trial, NULL);
}

static const struct kind *kind;

static void remove_any_kind(const void *unused)
{
    victim_arm();
    STEPPED(*victims_rc = kind->remove(name, 0));
}

/* Another frees the name, unless the victim is too far along, and gives it to a newer object. */
static void replacement_trial(const void *by_unlinking)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s%s", shmq_directory(), kind->prefix, name);
    unlink(path);
    assert_ok(kind->create(name));
    victim_start(remove_any_kind, NULL);
    victim_strike(way.signal);

    int rc = by_unlinking ? shmq_unlink(name) : kind->remove(name, SHMQ_REMOVE_FORCE);
    if (rc == SHMQ_EBUSY && way.signal == SIGSTOP) {
        victim_resume();
        assert_ok(*victims_rc);
        return;
    }
    assert_rc(rc == SHMQ_ENOENT ? rc : SHMQ_OK, rc);
    assert_ok(kind->create(name));
    void *user = open_of_kind(kind, name);
    if (way.signal == SIGSTOP)
        victim_resume();
    assert_int_equal(access(path, F_OK), 0);
    kind->use(user);
}

static void remove_while_the_name_is_reused(void **state)
{
    name = unique_name();
    victims_rc = shared_memory(sizeof *victims_rc);
    for (int stops = 0; stops <= 1; stops++) {
        way = (struct way){stops ? SIGSTOP : SIGKILL, 0};
        FOR_EACH_KIND (kind)
            sweep(__func__, kind->prefix, replacement_trial, NULL);
        kind = kinds;
        sweep(__func__, "a rival unlinks", replacement_trial, "unlinks");
    }
}

static void create_channel(void **state)
{
    sweep_on_new_name(__func__, "a rival creates", creation_trial);
}

static void remove_unused(void **state)
{
    sweep_on_new_name(__func__, "a writer comes", removal_trial);
}

static void remove_by_force(void **state)
{
    sweep_on_new_name(__func__, "a reader is blocked", forced_removal_trial);
}

static void create_temporary_channel(void **state)
{
    use_own_directory();
    sweep_on_new_name(__func__, "orphans are removed", temporary_creation_trial);
}

static void remove_orphan(void **state)
{
    use_own_directory();
    sweep_on_new_name(__func__, "a claim comes", orphan_removal_trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(create_channel),
        TEST(remove_unused),
        TEST(remove_by_force),
        TEST(remove_by_force_while_it_is_made),
        TEST(create_temporary_channel),
        TEST(remove_orphan),
        TEST(remove_while_the_name_is_reused),
    };
    return RUN_SWEEPS(tests);
}
