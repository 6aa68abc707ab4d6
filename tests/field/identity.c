/* Whose a segment is: other Unix users under a strict umask, and other builds of the library. */
#include "patterns/support.h"
#include "support/peers.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OWNER = 61001,
    MEMBER,   /* of the group */
    ONLOOKER, /* of no group */
    GROUP = 61100,
};

static bool try_becoming(uid_t user)
{
    gid_t group = GROUP;
    umask(0777);
    bool became =
        setgroups(user != ONLOOKER, &group) == 0 && setgid(user) == 0 && setuid(user) == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a change of user clears it */
    return became;
}

static void become(uid_t user)
{
    assert_true(try_becoming(user));
}

static void probe_users(const void *possible)
{
    *(bool *)possible = try_becoming(OWNER);
}

static void create_as_owner(const void *name)
{
    become(OWNER);
    shmq_writer *w =
        open_writer_with(name, WRITER_OPTIONS(.create = CONFIG(.mode = 0664, .group = GROUP)));
    send_words(w, "a b");
    close_writer(w);
}

static void need_other_users(void)
{
    bool *possible = shared_memory(sizeof *possible);
    child_join(child_start(probe_users, possible));
    if (!*possible)
        skip_because("only root can act as other users");
}

static const char *owned_channel(void)
{
    need_other_users();
    const char *name = unique_name();
    child_join(child_start(create_as_owner, name));
    return name;
}

static void hold_as_owner(const void *name)
{
    become(OWNER);
    hold_one(name);
}

static void recover_as_member(const void *name)
{
    become(MEMBER);
    assert_delivers(open_reader(name), "a b");
    assert_rc(SHMQ_EACCES, shmq_remove(name, SHMQ_REMOVE_FORCE));
    send_words(open_writer(name), "c");
}

static void one_user_recovers_anothers_crash_but_cannot_remove_the_channel(void **state)
{
    const char *name = owned_channel();
    child_crash(hold_as_owner, name);
    child_join(child_start(recover_as_member, name));
    assert_delivers(open_reader(name), "c");
}

static void send_as_member_when_told(const void *name)
{
    become(MEMBER);
    shmq_writer *w = open_writer(name);
    child_hold();
    assert_rc(SHMQ_ETIMEDOUT, shmq_send(w, "c", 1, SHMQ_MS(100)));
}

/* The member may not signal the holder, which must not make it think that there is none. */
static void another_users_stopped_lock_holder_is_neither_dead_nor_damage(void **state)
{
    const char *name = owned_channel();
    pid_t member = child_start_holding(send_as_member_when_told, name);
    stopped_with_lock(name, SHMQ_ROLE_WRITER);
    child_continue(member);
    child_join(member);
}

static void look_as_onlooker(const void *name)
{
    become(ONLOOKER);
    const shmq_status *status = status_of(name);
    assert_int_equal(status->owner_uid, OWNER);
    assert_true(status->participants[0].alive && !status->participants[1].alive);
    assert_int_equal(drain(name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_DRY_RUN)).requeued, 1);

    shmq_writer *w;
    shmq_reader *r;
    assert_rc(SHMQ_EACCES, shmq_writer_open(name, WRITER_OPTIONS(.create = CONFIG()), &w));
    assert_rc(SHMQ_EACCES, shmq_reader_open(name, NULL, &r));
    assert_rc(SHMQ_EACCES, shmq_drain(name, NULL, NULL));
    assert_rc(SHMQ_EACCES, shmq_complete(name, NULL));
    assert_rc(SHMQ_EACCES, shmq_abort(name, NULL));
    assert_rc(SHMQ_EACCES, shmq_remove(name, SHMQ_REMOVE_FORCE));
    assert_rc(SHMQ_EACCES, shmq_unlink(name));
}

static void a_read_only_user_sees_who_is_alive_and_changes_nothing(void **state)
{
    const char *name = owned_channel();
    child_start_holding(hold_as_owner, name);
    child_crash(hold_as_owner, name);
    child_join(child_start(look_as_onlooker, name));
    assert_int_equal(status_of(name)->orphaned, 1);
    assert_int_equal(status_of(name)->state, SHMQ_STATE_OPEN);
}

static void give_to_a_foreign_group(const void *name)
{
    become(ONLOOKER);
    assert_rc(SHMQ_EACCES, shmq_create(name, CONFIG(.group = GROUP)));
    assert_rc(SHMQ_ENOENT, shmq_unlink(name));
}

static void a_group_that_is_not_the_creators_is_refused(void **state)
{
    need_other_users();
    child_join(child_start(give_to_a_foreign_group, unique_name()));
}

static void subscribe_as_owner(const void *name)
{
    become(OWNER);
    assert_ok(shmq_subscribe(open_topic(name, NULL), name,
                             SUBSCRIPTION(.lifetime = SHMQ_TEMPORARY, .create = CONFIG())));
    child_hold();
}

static void publish_as_member(const void *name)
{
    become(MEMBER);
    assert_ok(shmq_publish(open_topic(name, NULL), "", 0, NULL, SHMQ_NOWAIT));
}

static const char *everyones_topic(void)
{
    need_other_users();
    const char *name = unique_name();
    shmq_topic_config config = SHMQ_TOPIC_CONFIG_INIT;
    config.mode = 0666;
    assert_ok(shmq_topic_create(name, &config));
    return name;
}

static void a_dead_users_temporary_channel_waits_for_one_who_may_remove_it(void **state)
{
    const char *name = everyones_topic();
    child_crash(subscribe_as_owner, name);
    child_join(child_start(publish_as_member, name));
    assert_int_equal(status_of(name)->sent, 0);
    open_topic(name, NULL);
    assert_rc(SHMQ_ENOENT, shmq_unlink(name));
    assert_int_equal(topic_status(name)->subscription_count, 0);
    assert_int_equal(topic_status(name)->crashes, 1);
}

static void unsubscribe_as_member(const void *name)
{
    become(MEMBER);
    assert_rc(SHMQ_EACCES, shmq_unsubscribe(open_topic(name, NULL), name));
}

static void unsubscribing_says_when_a_temporary_channel_has_to_stay(void **state)
{
    const char *name = everyones_topic();
    shmq_topic *t = open_topic(name, NULL);
    assert_ok(
        shmq_subscribe(t, name, SUBSCRIPTION(.lifetime = SHMQ_TEMPORARY, .create = CONFIG())));
    child_join(child_start(unsubscribe_as_member, name));
    assert_ok(shmq_publish(t, "", 0, NULL, SHMQ_NOWAIT));
    assert_int_equal(status_of(name)->sent, 0);
    assert_ok(shmq_unsubscribe(t, name));
    assert_rc(SHMQ_ENOENT, shmq_unlink(name));
}

static uint64_t digest(int fd)
{
    uint64_t sum = 0;
    uint64_t words[512];
    for (off_t at = 0; pread(fd, words, sizeof words, at) == sizeof words; at += sizeof words)
        for (size_t i = 0; i < COUNT_OF(words); i++)
            sum = sum * 31 + words[i];
    return sum;
}

static void assert_too_foreign(int rc, const char *cause)
{
    assert_rc(SHMQ_EVERSION, rc);
    assert_contains(shmq_last_error(), cause);
}

/* The offsets are those of docs/format.md. */
static void another_libc_word_size_or_format_is_refused_and_left_untouched(void **state)
{
    static const struct {
        off_t offset;
        uint32_t value;
        const char *cause;
    } origins[] = {
        {12, 2 << 16 | 8 << 8 | 40, "another libc or word size"},
        {12, 1 << 16 | 4 << 8 | 24, "another libc or word size"}, /* i386 */
        {12, 1 << 16 | 8 << 8 | 56, "another libc or word size"}, /* a larger mutex */
        {8, 0, "format version 0"},
        {8, 1000, "format version 1000"},
        {24, 1U << 31, "features"},
    };
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        const char *name = new_channel(CONFIG(.max_size = 64, .memory = 64));
        int fd = open(segment_path(name), O_RDWR | O_CLOEXEC);
        assert_int_equal(pwrite(fd, &origins[i].value, 4, origins[i].offset), 4);
        uint64_t before = digest(fd);

        const char *cause = origins[i].cause;
        shmq_writer *w;
        shmq_reader *r;
        shmq_status *status;
        assert_too_foreign(shmq_writer_open(name, WRITER_OPTIONS(.create = CONFIG()), &w), cause);
        assert_too_foreign(shmq_reader_open(name, NULL, &r), cause);
        assert_too_foreign(shmq_stat(name, 0, &status), cause);
        assert_too_foreign(shmq_drain(name, NULL, NULL), cause);
        assert_too_foreign(shmq_complete(name, NULL), cause);
        assert_too_foreign(shmq_abort(name, NULL), cause);
        assert_too_foreign(shmq_wait(name, NULL, SHMQ_NOWAIT), cause);
        assert_too_foreign(shmq_remove(name, 0), cause);
        assert_ok(shmq_remove(name, SHMQ_REMOVE_FORCE));
        assert_int_equal(digest(fd), before);
        close(fd);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_user_recovers_anothers_crash_but_cannot_remove_the_channel),
        TEST(another_users_stopped_lock_holder_is_neither_dead_nor_damage),
        TEST(a_read_only_user_sees_who_is_alive_and_changes_nothing),
        TEST(a_group_that_is_not_the_creators_is_refused),
        TEST(a_dead_users_temporary_channel_waits_for_one_who_may_remove_it),
        TEST(unsubscribing_says_when_a_temporary_channel_has_to_stay),
        TEST(another_libc_word_size_or_format_is_refused_and_left_untouched),
    };
    return RUN_TESTS(tests);
}
