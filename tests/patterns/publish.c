/* Publishing: the three policies, the report, and what ends a publisher's wait. */
#include "patterns/support.h"
#include "support/peers.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* The report is given as "DELIVERED DROPPED DISCONNECTED PENDING". */
static void check_report(const shmq_publish_report *report, const char *expected)
{
    char text[64];
    snprintf(text, sizeof text, "%u %u %u %u", report->delivered, report->dropped,
             report->disconnected, report->pending);
    assert_string_equal(text, expected);
}

#define assert_publishes(t, word, rc, expected)                                                    \
    do {                                                                                           \
        shmq_publish_report report_ = SHMQ_PUBLISH_REPORT_INIT;                                    \
        assert_rc(rc, shmq_publish(t, word, strlen(word), &report_, SHMQ_NOWAIT));                 \
        check_report(&report_, expected);                                                          \
    } while (0)

static void a_slow_subscriber_under_drop_loses_only_its_own_event(void **state)
{
    const char *name = new_topic();
    shmq_topic *t = open_topic(name, NULL);
    shmq_reader *fast = open_reader(new_subscription(t, SHMQ_SLOW_DROP, 1));
    shmq_reader *slow = open_reader(new_subscription(t, SHMQ_SLOW_DROP, 1));
    assert_publishes(t, "1", SHMQ_OK, "2 0 0 0");
    assert_delivers(fast, "1");
    assert_publishes(t, "2", SHMQ_OK, "1 1 0 0");
    assert_delivers(fast, "2");
    assert_delivers(slow, "1");

    const shmq_topic_status *status = topic_status(name);
    assert_int_equal(status->published, 2);
    assert_int_equal(status->dropped, 1);
    assert_int_equal(status->subscriptions[0].dropped, 0);
    assert_int_equal(status->subscriptions[1].dropped, 1);
}

static void a_disconnected_subscriber_gets_its_backlog_and_then_the_reason(void **state)
{
    const char *name = new_topic();
    shmq_topic *t = open_topic(name, NULL);
    shmq_reader *r = open_reader(new_subscription(t, SHMQ_SLOW_DISCONNECT, 1));
    assert_publishes(t, "1", SHMQ_OK, "1 0 0 0");
    assert_publishes(t, "2", SHMQ_OK, "0 0 1 0");
    assert_publishes(t, "3", SHMQ_OK, "0 0 0 0");
    assert_delivers(r, "1");
    assert_rc(SHMQ_EFAILED, shmq_recv(r, &(shmq_msg){0}, SHMQ_NOWAIT));
    assert_contains(shmq_last_error(), "too slow");
    assert_contains(shmq_last_error(), name);
    assert_int_equal(topic_status(name)->disconnected, 1);
    assert_int_equal(topic_status(name)->subscription_count, 0);
}

static void a_timeout_serves_the_others_and_the_rest_can_follow(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *full = new_subscription(t, SHMQ_SLOW_BLOCK, 1);
    shmq_reader *slow = open_reader(full);
    shmq_reader *roomy = open_reader(new_subscription(t, SHMQ_SLOW_BLOCK, 8));
    shmq_publish_report report = SHMQ_PUBLISH_REPORT_INIT;
    assert_publishes(t, "1", SHMQ_OK, "2 0 0 0");
    assert_rc(SHMQ_ETIMEDOUT, shmq_publish_tagged(t, "2", 1, 77, &report, SHMQ_MS(5)));
    assert_contains(shmq_last_error(), full);
    check_report(&report, "1 0 0 1");

    shmq_reader *late = open_reader(new_subscription(t, SHMQ_SLOW_BLOCK, 8));
    assert_delivers(slow, "1");
    assert_ok(shmq_publish_rest(t, "2", 1, &report, SHMQ_NOWAIT));
    check_report(&report, "1 0 0 0");
    assert_ok(shmq_publish_rest(t, "2", 1, &report, SHMQ_NOWAIT));
    check_report(&report, "0 0 0 0");
    assert_int_equal(take(slow, "2").tag, 77);
    assert_delivers(roomy, "1 2");
    assert_delivers(late, "");
}

static void an_event_too_big_for_a_blocking_subscriber_goes_to_nobody(void **state)
{
    static const char big[300];
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *roomy = new_channel(NULL);
    assert_ok(shmq_subscribe(t, roomy, NULL));
    const char *small = new_subscription(t, SHMQ_SLOW_BLOCK, 8);
    new_subscription(t, SHMQ_SLOW_DISCONNECT, 8);
    assert_rc(SHMQ_ETOOBIG, shmq_publish(t, big, sizeof big, NULL, SHMQ_FOREVER));
    assert_contains(shmq_last_error(), small);
    assert_int_equal(status_of(roomy)->sent, 0);

    shmq_publish_report report = SHMQ_PUBLISH_REPORT_INIT;
    assert_ok(shmq_subscribe(t, small, SUBSCRIPTION(.slow = SHMQ_SLOW_DROP)));
    assert_ok(shmq_publish(t, big, sizeof big, &report, SHMQ_FOREVER));
    check_report(&report, "1 1 1 0");
}

static void a_channels_own_full_mode_comes_before_the_policy(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *latest = new_channel(CONFIG(.capacity = 1, .full_mode = SHMQ_FULL_DROP_OLDEST));
    const char *first = new_channel(CONFIG(.capacity = 1, .full_mode = SHMQ_FULL_DROP_WRITE));
    assert_ok(shmq_subscribe(t, latest, NULL));
    assert_ok(shmq_subscribe(t, first, NULL));
    assert_publishes(t, "1", SHMQ_OK, "2 0 0 0");
    assert_publishes(t, "2", SHMQ_OK, "1 1 0 0");
    assert_delivers(open_reader(latest), "2");
    assert_delivers(open_reader(first), "1");
    assert_publishes(t, "3", SHMQ_OK, "2 0 0 0");
}

static void a_channel_that_has_ended_or_gone_is_disconnected(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    assert_ok(shmq_remove(new_subscription(t, SHMQ_SLOW_BLOCK, 8), 0));
    const char *completed = new_subscription(t, SHMQ_SLOW_BLOCK, 8);
    const char *removed = new_subscription(t, SHMQ_SLOW_DROP, 8);
    assert_publishes(t, "1", SHMQ_OK, "2 0 1 0");
    assert_ok(shmq_complete(completed, NULL));
    assert_ok(shmq_remove(removed, SHMQ_REMOVE_FORCE));
    assert_publishes(t, "2", SHMQ_OK, "0 0 2 0");
}

static void an_ended_channels_max_size_refuses_nothing(void **state)
{
    static const char big[300];
    shmq_topic *t = open_topic(new_topic(), NULL);
    assert_ok(shmq_subscribe(t, new_channel(NULL), NULL));
    const char *blocks = new_subscription(t, SHMQ_SLOW_BLOCK, 8);
    const char *drops = new_subscription(t, SHMQ_SLOW_DROP, 8);
    assert_publishes(t, "1", SHMQ_OK, "3 0 0 0");
    assert_ok(shmq_remove(blocks, SHMQ_REMOVE_FORCE));
    assert_ok(shmq_complete(drops, NULL));

    shmq_publish_report report = SHMQ_PUBLISH_REPORT_INIT;
    assert_ok(shmq_publish(t, big, sizeof big, &report, SHMQ_NOWAIT));
    check_report(&report, "1 0 2 0");
}

static void subscribing_again_reaches_a_new_channel_of_the_same_name(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *channel = new_subscription(t, SHMQ_SLOW_BLOCK, 8);
    assert_publishes(t, "old", SHMQ_OK, "1 0 0 0");
    assert_ok(shmq_remove(channel, SHMQ_REMOVE_FORCE));
    assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(.create = CONFIG())));
    assert_publishes(t, "new", SHMQ_OK, "1 0 0 0");
    assert_delivers(open_reader(channel), "new");
}

static void a_damaged_channel_fails_the_call_but_not_the_others(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *damaged = new_subscription(t, SHMQ_SLOW_BLOCK, 8);
    new_subscription(t, SHMQ_SLOW_BLOCK, 8);
    overwrite_word("shmq.", damaged, 0, 0);
    assert_publishes(t, "1", SHMQ_ECORRUPT, "1 0 0 1");
    assert_contains(shmq_last_error(), damaged);
}

static void a_held_lock_is_not_mistaken_for_a_slow_subscriber(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *channel = new_channel(CONFIG(.full_mode = SHMQ_FULL_DROP_WRITE));
    assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(.slow = SHMQ_SLOW_DISCONNECT)));
    assert_publishes(t, "1", SHMQ_OK, "1 0 0 0");
    pid_t stopped = stopped_with_lock(channel, SHMQ_ROLE_WRITER);
    assert_publishes(t, "2", SHMQ_ETIMEDOUT, "0 0 0 1");

    shmq_publish_report report = SHMQ_PUBLISH_REPORT_INIT;
    assert_ok(shmq_publish_rest(t, "2", 1, &report, PATIENCE));
    check_report(&report, "0 0 1 0");
    child_kill(stopped);
}

static void two_brief_holds_a_second_apart_are_not_one_long_hold(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *channel = new_channel(NULL);
    assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(.slow = SHMQ_SLOW_DISCONNECT)));
    assert_publishes(t, "1", SHMQ_OK, "1 0 0 0");
    pid_t stopped = stopped_with_lock(channel, SHMQ_ROLE_WRITER);
    assert_publishes(t, "2", SHMQ_ETIMEDOUT, "0 0 0 1");
    child_kill(stopped);
    send_words(open_writer(channel), "other");
    sleep_ns(SHMQ_MS(1000));

    stopped = stopped_with_lock(channel, SHMQ_ROLE_WRITER);
    assert_publishes(t, "3", SHMQ_ETIMEDOUT, "0 0 0 1");
    child_kill(stopped);
    assert_delivers(open_reader(channel), "1 other");
}

/* Each of these has the writers' lock for a moment, just as the publisher gives up attaching. */
static void attach_in_vain_in_a_second(const void *channel)
{
    sleep_ns(SHMQ_MS(990));
    shmq_writer *w;
    assert_rc(SHMQ_EBUSY, shmq_writer_open(channel, NULL, &w));
}

static void a_held_readers_lock_does_not_cost_a_subscriber_its_backlog(void **state)
{
    shmq_topic *t = open_topic(new_topic(), NULL);
    const char *channel = new_channel(CONFIG(.max_deliveries = 0));
    shmq_reader *r = open_reader(channel);
    send_words(open_writer(channel), "kept");
    assert_ok(shmq_subscribe(t, channel, SUBSCRIPTION(.slow = SHMQ_SLOW_DISCONNECT)));
    pid_t stopped = stopped_with_lock(channel, SHMQ_ROLE_READER);
    pid_t others[6];
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = child_start(attach_in_vain_in_a_second, channel);
    assert_publishes(t, "1", SHMQ_OK, "0 0 1 0");
    for (size_t i = 0; i < COUNT_OF(others); i++)
        child_join(others[i]);
    child_kill(stopped);
    take(r, "kept");
}

static const char large[4096];

static void publish_large(const void *topic)
{
    assert_ok(shmq_publish(open_topic(topic, NULL), large, sizeof large, NULL, SHMQ_FOREVER));
}

/* Whether small sends are held back for several of a publisher's slices on end. */
static bool nothing_slips_in(struct ends c)
{
    for (int64_t end_ns = now_ns() + SHMQ_MS(400); now_ns() < end_ns;) {
        shmq_buffer buffer;
        if (shmq_reserve(c.w, 256, &buffer, SHMQ_NOWAIT) == SHMQ_OK) {
            assert_ok(shmq_unreserve(c.w, &buffer));
            return false;
        }
    }
    return true;
}

static void a_publisher_keeps_its_place_in_the_line_for_memory(void **state)
{
    const char *name = new_topic();
    struct ends c = open_ends(CONFIG(.max_size = 4096, .memory = 4096));
    shmq_topic *t = open_topic(name, NULL);
    assert_ok(shmq_subscribe(t, c.name, NULL));
    assert_ok(send_pattern(c.w, 256, 0, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_publish(t, large, sizeof large, NULL, SHMQ_MS(5)));
    assert_ok(send_pattern(c.w, 256, 0, SHMQ_NOWAIT)); /* it has left the line */
    pid_t publisher = child_start(publish_large, name);
    WAIT_UNTIL(nothing_slips_in(c));

    for (int i = 0; i < 2; i++) {
        shmq_msg msg;
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_ok(shmq_ack(c.r, &msg));
    }
    child_join(publisher);
}

struct blocked {
    const char *topic;
    int rc;
};

static void publish_twice(const void *argument)
{
    const struct blocked *blocked = argument;
    shmq_topic *t = open_topic(blocked->topic, NULL);
    assert_ok(shmq_publish(t, "1", 1, NULL, PATIENCE));
    assert_rc(blocked->rc, shmq_publish(t, "2", 1, NULL, PATIENCE));
}

/* The channel has capacity 1. child_join() checks that the second publish gave rc. */
static pid_t blocked_publisher(const char *topic, const char *channel, int rc)
{
    pid_t child = child_start(publish_twice, &(struct blocked){topic, rc});
    WAIT_UNTIL(waiting_for(channel, SHMQ_WAITING_CAPACITY) == 1);
    return child;
}

static void a_blocked_publisher_goes_on_once_there_is_room(void **state)
{
    const char *name = new_topic();
    shmq_topic *t = open_topic(name, NULL);
    const char *full = new_subscription(t, SHMQ_SLOW_BLOCK, 1);
    shmq_reader *roomy = open_reader(new_subscription(t, SHMQ_SLOW_BLOCK, 8));
    pid_t publisher = blocked_publisher(name, full, SHMQ_OK);
    assert_delivers(roomy, "1 2");
    shmq_reader *slow = open_reader(full);
    take(slow, "1");
    child_join(publisher);
    assert_delivers(slow, "2");
}

static void leaving_frees_a_blocked_publisher(void **state)
{
    const char *name = new_topic();
    shmq_topic *t = open_topic(name, NULL);
    const char *full = new_subscription(t, SHMQ_SLOW_BLOCK, 1);
    pid_t publisher = blocked_publisher(name, full, SHMQ_OK);
    assert_ok(shmq_unsubscribe(t, full));
    const char *newcomer = new_subscription(t, SHMQ_SLOW_BLOCK, 1); /* in the same entry */
    child_join(publisher);
    assert_int_equal(status_of(newcomer)->sent, 0);
    assert_int_equal(status_of(full)->state, SHMQ_STATE_OPEN);
    assert_delivers(open_reader(full), "1");
}

static void completing_frees_a_blocked_publisher(void **state)
{
    const char *name = new_topic();
    shmq_topic *t = open_topic(name, NULL);
    pid_t publisher =
        blocked_publisher(name, new_subscription(t, SHMQ_SLOW_BLOCK, 1), SHMQ_ECLOSED);
    assert_ok(shmq_topic_complete(t, NULL));
    child_join(publisher);
    assert_int_equal(topic_status(name)->disconnected, 0);
}

static void a_canceled_handle_publishes_nothing(void **state)
{
    shmq_cancel *token = new_token();
    shmq_topic *t = open_topic(new_topic(), token);
    const char *channel = new_subscription(t, SHMQ_SLOW_BLOCK, 1);
    shmq_cancel_fire(token);
    assert_publishes(t, "1", SHMQ_ECANCELED, "0 0 0 0");
    assert_int_equal(status_of(channel)->sent, 0);
}

static void subscribe_tied_and_hold(const void *names)
{
    const char *const *name = names;
    assert_ok(
        shmq_subscribe(open_topic(name[0], NULL), name[1], SUBSCRIPTION(.lifetime = SHMQ_TIED)));
    child_hold();
}

static void a_crashed_tied_subscriber_does_not_block_the_publisher(void **state)
{
    const char *names[] = {new_topic(), new_channel(CONFIG(.capacity = 1))};
    pid_t subscriber = child_start_holding(subscribe_tied_and_hold, names);
    pid_t publisher = blocked_publisher(names[0], names[1], SHMQ_OK);
    child_kill(subscriber);
    child_join(publisher);
    assert_int_equal(topic_status(names[0])->crashes, 1);
    assert_int_equal(topic_status(names[0])->subscription_count, 0);
    assert_delivers(open_reader(names[1]), "1");
}

struct churn {
    const char *topic;
    _Atomic bool stop;
};

static void publish_a_count(const void *argument)
{
    const struct churn *churn = argument;
    shmq_topic *t = open_topic(churn->topic, NULL);
    for (uint64_t n = 1; !churn->stop; n++)
        assert_ok(shmq_publish(t, &n, sizeof n, NULL, PATIENCE));
}

static void subscribers_that_come_and_go_each_see_an_unbroken_run(void **state)
{
    struct churn *churn = shared_memory(sizeof *churn);
    churn->topic = new_topic();
    shmq_topic *t = open_topic(churn->topic, NULL);
    pid_t publisher = child_start(publish_a_count, churn);
    const char *channel = unique_name();
    const shmq_config *config = CONFIG(.capacity = 16, .max_size = 8, .memory = 64);
    for (int round = 0; round < 100; round++) {
        assert_ok(
            shmq_subscribe(t, channel, SUBSCRIPTION(.lifetime = SHMQ_TEMPORARY, .create = config)));
        shmq_reader *r = open_reader(channel);
        uint64_t first = 0;
        for (uint64_t i = 0; i < 40; i++) {
            shmq_msg msg;
            assert_ok(shmq_recv(r, &msg, PATIENCE));
            first = first ? first : *(const uint64_t *)msg.data;
            assert_int_equal(*(const uint64_t *)msg.data, first + i);
            assert_ok(shmq_ack(r, &msg));
        }
        close_reader(r);
        assert_ok(shmq_unsubscribe(t, channel));
    }
    churn->stop = true;
    child_join(publisher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_slow_subscriber_under_drop_loses_only_its_own_event),
        TEST(a_disconnected_subscriber_gets_its_backlog_and_then_the_reason),
        TEST(a_timeout_serves_the_others_and_the_rest_can_follow),
        TEST(an_event_too_big_for_a_blocking_subscriber_goes_to_nobody),
        TEST(a_channels_own_full_mode_comes_before_the_policy),
        TEST(a_channel_that_has_ended_or_gone_is_disconnected),
        TEST(an_ended_channels_max_size_refuses_nothing),
        TEST(subscribing_again_reaches_a_new_channel_of_the_same_name),
        TEST(a_damaged_channel_fails_the_call_but_not_the_others),
        TEST(a_held_lock_is_not_mistaken_for_a_slow_subscriber),
        TEST(two_brief_holds_a_second_apart_are_not_one_long_hold),
        TEST(a_held_readers_lock_does_not_cost_a_subscriber_its_backlog),
        TEST(a_publisher_keeps_its_place_in_the_line_for_memory),
        TEST(a_blocked_publisher_goes_on_once_there_is_room),
        TEST(leaving_frees_a_blocked_publisher),
        TEST(completing_frees_a_blocked_publisher),
        TEST(a_canceled_handle_publishes_nothing),
        TEST(a_crashed_tied_subscriber_does_not_block_the_publisher),
        TEST(subscribers_that_come_and_go_each_see_an_unbroken_run),
    };
    return RUN_TESTS(tests);
}
