/* A topic's list: lifetimes, refusals, completion and removal. */
#include "patterns/support.h"
#include "support/peers.h"

#include <fcntl.h>
#include <unistd.h>

static bool exists(const char *channel)
{
    return access(segment_path(channel), F_OK) == 0;
}

struct three {
    const char *topic;
    const char *channels[3]; /* by lifetime */
};

static struct three three_names(void)
{
    return (struct three){new_topic(), {unique_name(), unique_name(), unique_name()}};
}

static shmq_topic *subscribe_three(const struct three *three)
{
    shmq_topic *t;
    assert_ok(shmq_topic_open(three->topic, NULL, &t));
    for (shmq_lifetime life = SHMQ_DURABLE; life <= SHMQ_TEMPORARY; life++)
        assert_ok(shmq_subscribe(t, three->channels[life],
                                 SUBSCRIPTION(.lifetime = life, .create = CONFIG())));
    return t;
}

static void assert_only_the_durable_one_is_left(const struct three *three)
{
    const shmq_topic_status *status = topic_status(three->topic);
    assert_int_equal(status->subscription_count, 1);
    assert_string_equal(status->subscriptions[0].channel, three->channels[SHMQ_DURABLE]);
    assert_true(exists(three->channels[SHMQ_TIED]));
    assert_false(exists(three->channels[SHMQ_TEMPORARY]));
}

static void close_parents_handle(const void *t)
{
    assert_rc(SHMQ_EFORKED, shmq_publish((shmq_topic *)t, "", 0, NULL, SHMQ_NOWAIT));
    shmq_topic_close((shmq_topic *)t);
}

static void closing_ends_the_tied_subscriptions_but_not_from_a_fork(void **state)
{
    struct three three = three_names();
    shmq_topic *t = subscribe_three(&three);
    assert_ok(shmq_publish(t, "", 0, NULL, SHMQ_NOWAIT));
    child_join(child_start(close_parents_handle, t));
    assert_int_equal(topic_status(three.topic)->subscription_count, 3);
    assert_int_equal(topic_status(three.topic)->subscriptions[SHMQ_TIED].pid, getpid());
    shmq_topic_close(t);
    assert_only_the_durable_one_is_left(&three);
    assert_int_equal(topic_status(three.topic)->crashes, 0);
}

static void subscribe_three_and_hold(const void *three)
{
    subscribe_three(three);
    child_hold();
}

static void a_crash_ends_them_too_but_stat_only_shows_it(void **state)
{
    struct three three = three_names();
    child_crash(subscribe_three_and_hold, &three);
    assert_int_equal(topic_status(three.topic)->crashes, 2);
    assert_true(topic_status(three.topic)->subscriptions[SHMQ_TEMPORARY].crashed);
    assert_false(topic_status(three.topic)->subscriptions[SHMQ_DURABLE].crashed);
    open_topic(three.topic, NULL);
    assert_only_the_durable_one_is_left(&three);
    assert_int_equal(topic_status(three.topic)->crashes, 2);
}

static void a_restarted_subscriber_can_take_the_same_names(void **state)
{
    struct three three = three_names();
    child_crash(subscribe_three_and_hold, &three);
    shmq_topic *t = subscribe_three(&three);
    shmq_publish_report report = SHMQ_PUBLISH_REPORT_INIT;
    assert_ok(shmq_publish(t, "", 0, &report, SHMQ_NOWAIT));
    shmq_topic_close(t);
    assert_int_equal(report.delivered, 3);
}

static void a_disconnected_temporary_channel_stays_to_tell_why(void **state)
{
    const char *name = new_topic();
    const char *channel = new_channel(CONFIG(.capacity = 0));
    shmq_topic *t = open_topic(name, NULL);
    assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(SHMQ_SLOW_DISCONNECT, SHMQ_TEMPORARY)));
    assert_ok(shmq_publish(t, "", 0, NULL, SHMQ_NOWAIT));
    assert_false(topic_status(name)->subscriptions[0].connected);
    assert_contains(status_of(channel)->error, "too slow");
    assert_ok(shmq_unsubscribe(t, channel));
    assert_false(exists(channel));
}

static void a_temporary_entry_stays_until_its_channel_can_be_removed(void **state)
{
    const char *channel = new_channel(NULL);
    shmq_topic *t = open_topic(new_topic(), NULL);
    assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(.lifetime = SHMQ_TEMPORARY)));
    int remover = open(segment_path(channel), O_RDWR);
    struct flock unlinking = {.l_type = F_WRLCK, .l_start = (off_t)1 << 60, .l_len = 1};
    assert_int_equal(fcntl(remover, F_OFD_SETLK, &unlinking), 0);
    assert_rc(SHMQ_EBUSY, shmq_unsubscribe(t, channel));
    close(remover);
    assert_ok(shmq_unsubscribe(t, channel));
    assert_false(exists(channel));
}

static void come_and_go(const void *names)
{
    const char *const *name = names;
    const shmq_config *small = CONFIG(.capacity = 1, .max_size = 8, .memory = 64, .spare_slots = 1);
    shmq_topic *t = open_topic(name[0], NULL);
    for (int tries = 0; tries < 2000; tries++) {
        int rc =
            shmq_subscribe(t, name[1], SUBSCRIPTION(.lifetime = SHMQ_TEMPORARY, .create = small));
        if (rc == SHMQ_EEXIST)
            continue;
        assert_ok(rc);
        assert_true(exists(name[1]));
        assert_ok(shmq_unsubscribe(t, name[1]));
    }
}

static void rivals_for_a_temporary_name_each_get_a_channel(void **state)
{
    const char *names[] = {new_topic(), unique_name()};
    pid_t rival = child_start(come_and_go, names);
    come_and_go(names);
    child_join(rival);
}

static void subscriptions_that_cannot_work_are_refused(void **state)
{
    const char *name = unique_name();
    shmq_topic_config config = SHMQ_TOPIC_CONFIG_INIT;
    config.max_subscriptions = 1;
    assert_ok(shmq_topic_create(name, &config));
    assert_rc(SHMQ_EEXIST, shmq_topic_create(name, NULL));
    shmq_topic *t = open_topic(name, NULL);
    const char *completed = new_channel(NULL);
    const char *missing = unique_name();
    assert_ok(shmq_complete(completed, NULL));
    assert_rc(SHMQ_ECLOSED, shmq_subscribe(t, completed, NULL));
    assert_rc(SHMQ_ENOENT, shmq_subscribe(t, missing, NULL));
    assert_rc(SHMQ_ENOENT, shmq_unsubscribe(t, missing));
    assert_rc(SHMQ_EINVAL, shmq_subscribe(t, "a/b", NULL));
    assert_rc(SHMQ_EINVAL, shmq_subscribe(t, NULL, NULL));
    assert_rc(SHMQ_EINVAL, shmq_subscribe(t, missing, SUBSCRIPTION(.slow = 3)));
    assert_rc(SHMQ_EINVAL, shmq_publish(t, NULL, 1, NULL, SHMQ_NOWAIT));
    assert_rc(SHMQ_EINVAL, shmq_publish(NULL, "", 0, NULL, SHMQ_NOWAIT));

    const char *only = new_subscription(t, SHMQ_SLOW_BLOCK, 1);
    assert_rc(SHMQ_EEXIST, shmq_subscribe(t, only, SUBSCRIPTION(.lifetime = SHMQ_TIED)));
    assert_rc(SHMQ_EBUSY, shmq_subscribe(t, missing, SUBSCRIPTION(.create = CONFIG())));
    assert_contains(shmq_last_error(), "max-subscriptions is 1");
    assert_false(exists(missing));
}

static void completing_a_topic_completes_its_subscriptions(void **state)
{
    const char *errors[] = {NULL, "the feed broke"};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        int end = errors[i] ? SHMQ_EFAILED : SHMQ_ECLOSED;
        const char *name = new_topic();
        shmq_topic *t = open_topic(name, NULL);
        shmq_reader *r = open_reader(new_subscription(t, SHMQ_SLOW_BLOCK, 4));
        assert_ok(shmq_publish(t, "last", 4, NULL, SHMQ_NOWAIT));
        assert_ok(shmq_topic_complete(t, errors[i]));
        assert_ok(shmq_topic_complete(t, "too late"));

        assert_delivers(r, "last");
        assert_rc(end, shmq_recv(r, &(shmq_msg){0}, SHMQ_NOWAIT));
        assert_contains(shmq_last_error(), errors[i] ? errors[i] : "completed");
        assert_rc(end, shmq_publish(t, "", 0, NULL, SHMQ_NOWAIT));
        assert_rc(end, shmq_subscribe(t, new_channel(NULL), NULL));
        assert_int_equal(topic_status(name)->state,
                         errors[i] ? SHMQ_STATE_FAILED : SHMQ_STATE_DONE);
    }
}

static void removal_is_refused_while_open_and_leaves_no_reader_waiting(void **state)
{
    const char *name = new_topic();
    shmq_topic *t = open_topic(name, NULL);
    shmq_reader *r = open_reader(new_subscription(t, SHMQ_SLOW_BLOCK, 4));
    assert_rc(SHMQ_EBUSY, shmq_topic_remove(name, 0));
    assert_ok(shmq_publish(t, "kept", 4, NULL, SHMQ_NOWAIT));
    assert_ok(shmq_topic_remove(name, SHMQ_REMOVE_FORCE));
    assert_rc(SHMQ_EFAILED, shmq_publish(t, "", 0, NULL, SHMQ_NOWAIT));
    assert_delivers(r, "kept");
    assert_rc(SHMQ_EFAILED, shmq_recv(r, &(shmq_msg){0}, SHMQ_NOWAIT));
    assert_contains(shmq_last_error(), "was removed");
    assert_rc(SHMQ_ENOENT, shmq_topic_remove(name, 0));
}

static void removal_keeps_the_name_until_every_reader_can_be_told(void **state)
{
    const char *name = new_topic();
    shmq_topic *t = open_topic(name, NULL);
    /* This one's failure comes first, and must not hide the next. */
    const char *damaged = new_subscription(t, SHMQ_SLOW_BLOCK, 4);
    overwrite_word("shmq.", damaged, 0, 0);
    const char *channel = new_channel(NULL);
    assert_ok(shmq_subscribe(t, channel, NULL));
    pid_t reader = blocked_reader(channel, SHMQ_WAITING_MESSAGE, SHMQ_EFAILED);
    pid_t stopped = stopped_with_lock(channel, SHMQ_ROLE_WRITER);
    assert_rc(SHMQ_EBUSY, shmq_topic_remove(name, SHMQ_REMOVE_FORCE));
    assert_contains(shmq_last_error(), channel);
    child_kill(stopped);
    assert_ok(shmq_topic_remove(name, SHMQ_REMOVE_FORCE));
    child_join(reader);
}

static void use_whatever_it_gives(const char *name, const char *channel)
{
    shmq_topic_status *status;
    shmq_topic *t;
    if (shmq_topic_stat(name, 0, &status) == SHMQ_OK) {
        assert_true(status->subscription_count <= status->config->max_subscriptions);
        shmq_topic_status_free(status);
    }
    if (shmq_topic_open(name, NULL, &t) == SHMQ_OK) {
        shmq_publish(t, "", 0, NULL, SHMQ_MS(1));
        shmq_subscribe(t, channel, NULL);
        shmq_unsubscribe(t, channel);
        shmq_topic_close(t);
    }
    assert_ok(shmq_topic_remove(name, SHMQ_REMOVE_FORCE));
}

static void damage_to_any_word_neither_crashes_nor_hangs(void **state)
{
    const uint64_t words[] = {UINT64_MAX, 0x4141414141414141};
    const char *name = unique_name();
    const char *channel = unique_name();
    shmq_topic_config config = SHMQ_TOPIC_CONFIG_INIT;
    shmq_topic_options creating = {sizeof creating, .create = &config};
    const shmq_config *small = CONFIG(.capacity = 1, .max_size = 8, .memory = 64, .spare_slots = 1);
    for (size_t trial = 0; trial < COUNT_OF(words); trial++) {
        for (off_t at = 0; at < 1024 + 320; at += 8) {
            shmq_topic *t;
            assert_ok(shmq_topic_open(name, &creating, &t));
            assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(.create = small)));
            shmq_topic_close(t);
            overwrite_word("shmq-topic.", name, at, words[trial]);
            use_whatever_it_gives(name, channel);
            shmq_unlink(channel);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(closing_ends_the_tied_subscriptions_but_not_from_a_fork),
        TEST(a_crash_ends_them_too_but_stat_only_shows_it),
        TEST(a_restarted_subscriber_can_take_the_same_names),
        TEST(a_disconnected_temporary_channel_stays_to_tell_why),
        TEST(a_temporary_entry_stays_until_its_channel_can_be_removed),
        TEST(rivals_for_a_temporary_name_each_get_a_channel),
        TEST(subscriptions_that_cannot_work_are_refused),
        TEST(completing_a_topic_completes_its_subscriptions),
        TEST(removal_is_refused_while_open_and_leaves_no_reader_waiting),
        TEST(removal_keeps_the_name_until_every_reader_can_be_told),
        TEST(damage_to_any_word_neither_crashes_nor_hangs),
    };
    return RUN_TESTS(tests);
}
