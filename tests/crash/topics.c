/*
 * A process killed or stopped at every point of each use of a topic.
 *
 * Events are single letters: "f" comes first, "v" is the victim's, "s" is the survivor's just after
 * the strike, and "z" is its last. The channel `bystander` is subscribed throughout, and `subject`
 * is the one that the operation is about.
 */
#include "crash/engine/sweep.h"
#include "patterns/support.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct operation {
    void (*set_up)(void); /* by the survivor */
    void (*victim)(void);
    bool disconnects;
    bool blocks; /* the subject is full, so the survivor is publishing as the victim is struck */
    /* Patterns for describe(): what a kill may leave in the end, and what the whole operation does,
     * whether the victim then dies or closes. */
    const char *cut_short, *whole;
};

static const struct operation *operation;
static const char *name, *bystander, *subject;

/* In a trial. */
static shmq_topic *handle;
static int64_t struck_ns;
static bool victim_had_returned;

#define CALL(library_call)                                                                         \
    do {                                                                                           \
        int rc_;                                                                                   \
        STEPPED(rc_ = (library_call));                                                             \
        assert_ok(rc_);                                                                            \
    } while (0)

static shmq_config small_channel(uint64_t capacity)
{
    return *CONFIG(.capacity = capacity, .spare_slots = 1, .max_size = 64, .memory = 64,
                   .max_participants = 4, .flags = way.flags);
}

static void attach(void)
{
    CALL(shmq_topic_open(name, NULL, &handle));
}

static void subscribe(const char *channel, uint64_t capacity, shmq_slow_policy slow,
                      shmq_lifetime lifetime)
{
    shmq_config config = small_channel(capacity);
    CALL(shmq_subscribe(handle, channel,
                        SUBSCRIPTION(.slow = slow, .lifetime = lifetime, .create = &config)));
}

static void publish(const char *letter)
{
    CALL(shmq_publish(handle, letter, 1, NULL, SHMQ_MS(10)));
}

/* ---- The trials ---- */

static bool is_subscribed(const char *channel)
{
    const shmq_topic_status *s = topic_status(name);
    bool found = false;
    for (size_t i = 0; i < s->subscription_count; i++) {
        assert_false(s->subscriptions[i].crashed);
        found |= strcmp(channel, s->subscriptions[i].channel) == 0;
    }
    return found;
}

static void describe_channel(FILE *text, const char *channel)
{
    shmq_reader *r;
    int rc = shmq_reader_open(channel, NULL, &r);
    if (rc == SHMQ_OK) {
        shmq_msg msg;
        while ((rc = shmq_recv(r, &msg, SHMQ_NOWAIT)) == SHMQ_OK) {
            fwrite(msg.data, 1, msg.size, text);
            assert_ok(shmq_ack(r, &msg));
        }
    }
    fputs(rc == SHMQ_ENOENT ? "gone" : rc == SHMQ_EFAILED ? "!" : "", text);
    if (rc != SHMQ_ENOENT && rc != SHMQ_EFAILED)
        assert_rc(SHMQ_ETIMEDOUT, rc);
    fputs(is_subscribed(channel) ? "" : "-", text);
}

/* The bystander's events and then the subject's, each with "!" if its channel has failed and "-" if
 * it is not subscribed: "fsz f!-", or "sz gone-". */
static const char *describe(void)
{
    static char line[64];
    FILE *text = fmemopen(line, sizeof line, "w");
    assert_non_null(text);
    describe_channel(text, bystander);
    fputc(' ', text);
    describe_channel(text, subject);
    fclose(text);
    return line;
}

static void act_and_leave(const void *unused)
{
    handle = NULL;
    operation->victim();
    shmq_topic_close(handle);
}

static void strike(void)
{
    victim_had_returned = victim_strike(way.signal);
    struck_ns = now_ns();
}

/* Attaching to a channel or detaching from it gives a stopped holder of its lock a second, and
 * disconnecting it another. */
static int publish_in_time(const char *letter, int64_t timeout_ns)
{
    int64_t began_ns = now_ns();
    int rc = shmq_publish(handle, letter, 1, NULL, timeout_ns);
    int64_t patience_ns = SHMQ_MS(operation->disconnects ? 2000 : 1000);
    int64_t allowance_ns = way.signal == SIGSTOP ? patience_ns + OVERRUN_MAX : 0;
    assert_in_range(now_ns() - began_ns, 0, timeout_ns + OVERRUN_MAX + allowance_ns);
    assert_true(rc == SHMQ_OK || rc == SHMQ_EFAILED || rc == SHMQ_ETIMEDOUT);
    return rc;
}

static int publish_as_it_is_struck(void)
{
    if (!operation->blocks) {
        strike();
        return publish_in_time("s", SHMQ_MS(10));
    }
    simtime_during_next_sleep(strike);
    int rc = publish_in_time("s", 2 * RECOVERY_MAX);
    assert_int_not_equal(struck_ns, 0);
    assert_true(rc == SHMQ_OK || !victim_had_returned);
    assert_true(way.signal == SIGSTOP || now_ns() - struck_ns <= RECOVERY_MAX);
    return rc;
}

static void trial(const void *unused)
{
    char object[SHMQ_NAME_MAX];
    snprintf(object, sizeof object, "/shmq-topic.%s", name);
    shm_unlink(object); /* shmq_topic_remove() would take a path that depends on the last trial */
    shmq_unlink(bystander);
    shmq_unlink(subject);
    shmq_topic_config config = SHMQ_TOPIC_CONFIG_INIT;
    config.flags = way.flags;
    config.max_subscriptions = 2;
    assert_ok(shmq_topic_create(name, &config));
    attach();
    subscribe(bystander, 4, SHMQ_SLOW_BLOCK, SHMQ_DURABLE);
    if (operation->set_up)
        operation->set_up();
    victim_start(act_and_leave, NULL);

    int rc = publish_as_it_is_struck();
    if (way.signal == SIGSTOP) {
        victim_resume();
        if (rc == SHMQ_ETIMEDOUT)
            rc = shmq_publish_rest(handle, "s", 1, NULL, SHMQ_MS(2000));
    }
    assert_true(rc == SHMQ_OK || rc == SHMQ_EFAILED);
    simtime_pass(struck_ns + RECOVERY_MAX - now_ns());
    assert_int_not_equal(publish_in_time("z", SHMQ_NOWAIT), SHMQ_ETIMEDOUT);

    const char *outcome = describe();
    bool cut_short = way.signal == SIGKILL && !victim_had_returned && operation->cut_short;
    if (fnmatch(operation->whole, outcome, FNM_EXTMATCH) != 0 &&
        (!cut_short || fnmatch(operation->cut_short, outcome, FNM_EXTMATCH) != 0))
        fail_msg("it left \"%s\"", outcome);
}

#define OPERATION(...) run(__func__, &(struct operation){__VA_ARGS__})

static void run(const char *title, const struct operation *given)
{
    name = unique_name();
    bystander = unique_name();
    subject = unique_name();
    operation = given;
    sweep_each_way(title, given->blocks ? "a publisher is blocked" : "a publisher goes on", trial,
                   NULL);
}

/* ---- The operations ---- */

static void add_blocking(void)
{
    subscribe(subject, 4, SHMQ_SLOW_BLOCK, SHMQ_DURABLE);
}

static void add_dropping(void)
{
    subscribe(subject, 1, SHMQ_SLOW_DROP, SHMQ_DURABLE);
}

static void add_disconnecting(void)
{
    subscribe(subject, 1, SHMQ_SLOW_DISCONNECT, SHMQ_DURABLE);
}

static void add_temporary(void)
{
    subscribe(subject, 4, SHMQ_SLOW_BLOCK, SHMQ_TEMPORARY);
}

static void hold_temporary(const void *unused)
{
    attach();
    add_temporary();
}

static void leave_dead_subscriber(void)
{
    crash_after(hold_temporary, NULL);
}

static void publish_first(void)
{
    attach();
    victim_arm();
    publish("v");
}

static void publish_second(void)
{
    attach();
    publish("f");
    victim_arm();
    publish("v");
}

static void subscribe_durably(void)
{
    attach();
    victim_arm();
    add_blocking();
}

static void subscribe_temporarily(void)
{
    attach();
    victim_arm();
    add_temporary();
}

static void unsubscribe_subject(void)
{
    attach();
    victim_arm();
    CALL(shmq_unsubscribe(handle, subject));
}

static void close_when_full(void)
{
    attach();
    subscribe(subject, 1, SHMQ_SLOW_BLOCK, SHMQ_TEMPORARY);
    shmq_writer *w = open_writer(subject);
    send_words(w, "f");
    close_writer(w);
    victim_arm();
    STEPPED(shmq_topic_close(handle));
    handle = NULL;
}

static void open_it(void)
{
    victim_arm();
    attach();
}

static void complete_it(void)
{
    attach();
    publish("f");
    victim_arm();
    CALL(shmq_topic_complete(handle, "no more"));
}

static void publish_event(void **state)
{
    OPERATION(.set_up = add_blocking, .victim = publish_second, .cut_short = "f?(v)sz f?(v)sz",
              .whole = "f@(vs|sv)z f@(vs|sv)z");
}

static void publish_attaching(void **state)
{
    OPERATION(.victim = publish_first, .cut_short = "sz gone-", .whole = "@(vs|sv)z gone-");
}

static void publish_dropping(void **state)
{
    OPERATION(.set_up = add_dropping, .victim = publish_second, .cut_short = "fsz f",
              .whole = "f@(vs|sv)z f");
}

static void publish_disconnecting(void **state)
{
    /* With its lock held the subject is aborted, which leaves its event for a drain. */
    OPERATION(.set_up = add_disconnecting, .victim = publish_second, .disconnects = true,
              .cut_short = "fsz f!-", .whole = "f@(vs|sv)z ?(f)!-");
}

static void subscribe_durable(void **state)
{
    OPERATION(.victim = subscribe_durably, .cut_short = "sz ?(gone)-", .whole = "sz ?(s)z");
}

static void subscribe_again(void **state)
{
    OPERATION(.set_up = add_blocking, .victim = subscribe_durably, .whole = "sz sz");
}

static void subscribe_temporary(void **state)
{
    OPERATION(.victim = subscribe_temporarily, .whole = "sz gone-");
}

static void unsubscribe_durable(void **state)
{
    OPERATION(.set_up = add_blocking, .victim = unsubscribe_subject, .cut_short = "sz sz",
              .whole = "sz ?(s)-");
}

static void unsubscribe_temporary(void **state)
{
    /* Cut short, it may be left disconnected until its owner, the survivor, closes. */
    OPERATION(.set_up = add_temporary, .victim = unsubscribe_subject, .cut_short = "sz @(sz|gone|)",
              .whole = "sz gone-");
}

static void close_subscriber(void **state)
{
    OPERATION(.victim = close_when_full, .blocks = true, .whole = "sz gone-");
}

static void reap_subscriber(void **state)
{
    OPERATION(.set_up = leave_dead_subscriber, .victim = open_it, .whole = "sz gone-");
}

static void complete_topic(void **state)
{
    OPERATION(.set_up = add_blocking, .victim = complete_it, .cut_short = "fsz fsz",
              .whole = "@(f! f!|fs! fs!)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(publish_event),         TEST(publish_attaching),   TEST(publish_dropping),
        TEST(publish_disconnecting), TEST(subscribe_durable),   TEST(subscribe_again),
        TEST(subscribe_temporary),   TEST(unsubscribe_durable), TEST(unsubscribe_temporary),
        TEST(close_subscriber),      TEST(reap_subscriber),     TEST(complete_topic),
    };
    return RUN_SWEEPS(tests);
}
