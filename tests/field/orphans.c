/* Temporary channels: who keeps one, and what is removed once nobody does. */
#include "support/channel.h"
#include "support/child.h"
#include "support/fixture.h"

#include <bsd/string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NOBODY = 65534,
};

static char visited[256];

static int note_name(void *context, const char *name, uint64_t bytes)
{
    assert_true(bytes > 0);
    strlcat(visited, name, sizeof visited);
    return context ? *(int *)context : 0;
}

/* The names that were visited, run together. */
static const char *sweep(unsigned flags)
{
    visited[0] = '\0';
    assert_ok(shmq_remove_orphans(flags, note_name, NULL));
    return visited;
}

static bool exists(const char *name)
{
    return access(segment_path(name), F_OK) == 0;
}

static shmq_claim *new_temporary(const char *name)
{
    shmq_claim *claim;
    assert_ok(shmq_create_temporary(name, CONFIG(.mode = 0666), &claim));
    return claim;
}

static void create_and_hold(const void *name)
{
    new_temporary(name);
    child_hold();
}

static void a_killed_creators_channel_goes_and_a_named_one_stays(void **state)
{
    use_own_directory();
    assert_ok(shmq_create("named", NULL));
    child_crash(hold_reservation, "named");
    pid_t creator = child_start_holding(create_and_hold, "own");
    assert_string_equal(sweep(0), "");

    child_kill(creator);
    assert_string_equal(sweep(SHMQ_ORPHANS_DRY_RUN), "own");
    assert_true(exists("own"));
    assert_string_equal(sweep(0), "own");
    assert_false(exists("own"));
    assert_true(exists("named"));
}

static void claim_and_hold(const void *name)
{
    shmq_claim *claim;
    assert_ok(shmq_claim_open(name, &claim));
    child_hold();
}

static void only_hold(const void *unused)
{
    child_hold();
}

static void close_descriptors_and_hold(const void *name)
{
    shmq_claim *claim;
    assert_ok(shmq_claim_open(name, &claim));
    closefrom(3);
    child_hold();
}

static void check_kept_until_killed(pid_t user)
{
    assert_string_equal(sweep(0), "");
    child_kill(user);
    assert_string_equal(sweep(0), "own");
}

static void a_handle_or_a_later_claim_keeps_it(void **state)
{
    child_body *const users[] = {hold_reservation, claim_and_hold, close_descriptors_and_hold};
    use_own_directory();
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        shmq_claim_close(new_temporary("own"));
        check_kept_until_killed(child_start_holding(users[i], "own"));
    }
}

static void a_forked_child_keeps_it(void **state)
{
    use_own_directory();
    shmq_claim *claim = new_temporary("own");
    pid_t child = child_start_holding(only_hold, NULL);
    shmq_claim_close(claim);
    check_kept_until_killed(child);
}

static void a_claim_does_not_make_a_named_channel_temporary(void **state)
{
    shmq_claim *claim = NULL;
    use_own_directory();
    assert_ok(shmq_create("named", NULL));
    assert_rc(SHMQ_EEXIST, shmq_create_temporary("named", NULL, &claim));
    assert_null(claim);
    child_crash(claim_and_hold, "named");
    assert_string_equal(sweep(0), "");
}

static void sweep_as_nobody(const void *unused)
{
    assert_int_equal(setuid(NOBODY), 0);
    assert_string_equal(sweep(SHMQ_ORPHANS_DRY_RUN), "");
    assert_string_equal(sweep(0), "");
}

static void another_users_orphan_is_left(void **state)
{
    if (geteuid() != 0)
        skip_because("only root can be two users");
    assert_int_equal(chmod(use_own_directory(), 0777), 0);
    shmq_claim_close(new_temporary("own"));
    child_join(child_start(sweep_as_nobody, NULL));
    assert_int_equal(chown(segment_path("own"), NOBODY, NOBODY), 0);
    assert_string_equal(sweep(0), "own");
}

static void the_visitor_can_stop_the_walk(void **state)
{
    use_own_directory();
    shmq_claim_close(new_temporary("a"));
    shmq_claim_close(new_temporary("b"));
    assert_int_equal(shmq_remove_orphans(0, note_name, &(int){7}), 7);
    assert_string_equal(sweep(0), "b");
}

static void bad_arguments_are_refused(void **state)
{
    shmq_claim *claim;
    use_own_directory();
    assert_rc(SHMQ_ENOENT, shmq_claim_open("missing", &claim));
    assert_rc(SHMQ_EINVAL, shmq_claim_open("a/b", &claim));
    assert_rc(SHMQ_EINVAL, shmq_claim_open("own", NULL));
    assert_rc(SHMQ_EINVAL, shmq_create_temporary("own", NULL, NULL));
    assert_rc(SHMQ_EINVAL, shmq_remove_orphans(1U << 9, NULL, NULL));
    assert_false(exists("own"));
    shmq_claim_close(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_killed_creators_channel_goes_and_a_named_one_stays),
        TEST(a_handle_or_a_later_claim_keeps_it),
        TEST(a_forked_child_keeps_it),
        TEST(a_claim_does_not_make_a_named_channel_temporary),
        TEST(another_users_orphan_is_left),
        TEST(the_visitor_can_stop_the_walk),
        TEST(bad_arguments_are_refused),
    };
    return RUN_TESTS(tests);
}
