/* A handle's choice of spinning, in simulated time, where each sleep can be seen. */
#include "support/channel.h"
#include "support/simulation.h"

#include <shmq/stream.h>

#define TIMEOUT SHMQ_MS(250)

static int64_t slept_at_ns;

static void note_sleep(void)
{
    slept_at_ns = now_ns();
}

static int64_t watch_for_sleep(void)
{
    slept_at_ns = 0;
    simulate_next_sleep(note_sleep);
    return now_ns();
}

/* Each of these opens a handle, and makes one call that times out. */

static int receive(shmq_spin spin, int64_t *began_ns)
{
    shmq_reader *r = open_reader_with(new_channel(NULL), READER_OPTIONS(.spin = spin));
    *began_ns = watch_for_sleep();
    return shmq_recv(r, &(shmq_msg){0}, TIMEOUT);
}

static int send_when_full(shmq_spin spin, int64_t *began_ns)
{
    const char *name = new_channel(CONFIG(.capacity = 1));
    shmq_writer *w = open_writer_with(name, WRITER_OPTIONS(.spin = spin));
    send_words(w, "a");
    *began_ns = watch_for_sleep();
    return shmq_send(w, "b", 1, TIMEOUT);
}

static int select_two(shmq_spin spin, int64_t *began_ns)
{
    shmq_case cases[] = {
        {.reader = open_reader_with(new_channel(NULL), READER_OPTIONS(.spin = spin))},
        {.reader = open_reader(new_channel(NULL))},
    };
    *began_ns = watch_for_sleep();
    return shmq_select(cases, COUNT_OF(cases), &(size_t){0}, NULL, TIMEOUT);
}

static int receive_from_stream(shmq_spin spin, int64_t *began_ns)
{
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    shmq_stream_reader_options options = {sizeof options, .spin = spin, .create = &config};
    shmq_stream_reader *r;
    assert_ok(shmq_stream_reader_open(unique_name(), NULL, &options, &r));
    *began_ns = watch_for_sleep();
    int rc = shmq_stream_recv(r, &(shmq_msg){0}, TIMEOUT);
    shmq_stream_reader_close(r);
    return rc;
}

/* How long the call stayed awake before its first sleep, or -1 if it had none. */
static int64_t awake_ns(int (*call)(shmq_spin, int64_t *), shmq_spin spin)
{
    int64_t began_ns;
    assert_rc(SHMQ_ETIMEDOUT, call(spin, &began_ns));
    assert_in_range(now_ns() - began_ns, TIMEOUT, TIMEOUT + SHMQ_MS(1));
    simulate_next_sleep(NULL);
    return slept_at_ns ? slept_at_ns - began_ns : -1;
}

static void each_kind_of_wait_follows_the_choice_and_keeps_its_timeout(void **state)
{
    int (*const calls[])(shmq_spin, int64_t *) = {receive, send_when_full, select_two,
                                                  receive_from_stream};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        int64_t never_ns = awake_ns(calls[i], SHMQ_SPIN_NEVER);
        assert_true(never_ns > 0);
        assert_in_range(awake_ns(calls[i], SHMQ_SPIN_ADAPT) - never_ns, 30000, 100000);
        assert_int_equal(awake_ns(calls[i], SHMQ_SPIN_ALWAYS), -1);
    }
}

static void a_reader_that_never_sleeps_still_gets_what_the_dead_held(void **state)
{
    for (int selects = 0; selects <= 1; selects++) {
        const char *name = new_channel(NULL);
        shmq_reader *spinner = open_reader_with(name, READER_OPTIONS(.spin = SHMQ_SPIN_ALWAYS));
        shmq_reader *victim = open_reader(name);
        send_words(open_writer(name), "a");
        take(victim, "a");
        undefer(victim);
        simulate_reader_crash(victim);
        if (selects)
            assert_ok(shmq_select(&(shmq_case){.reader = spinner}, 1, &(size_t){0}, NULL, TIMEOUT));
        assert_ok(shmq_recv(spinner, &(shmq_msg){0}, selects ? SHMQ_NOWAIT : TIMEOUT));
    }
}

static void and_a_delayed_message_and_the_news_that_it_is_stranded(void **state)
{
    const char *name = new_channel(NULL);
    shmq_reader *r = open_reader_with(name, READER_OPTIONS(.spin = SHMQ_SPIN_ALWAYS));
    shmq_writer *w = open_writer(name);
    send_words(w, "a");
    close_writer(w);
    shmq_msg msg = take(r, "a");
    assert_ok(shmq_nack(r, &msg, TIMEOUT / 2, NULL));
    assert_ok(shmq_recv(r, &msg, TIMEOUT));
    assert_ok(shmq_ack(r, &msg));
    assert_ok(shmq_unlink(name));
    assert_rc(SHMQ_ENOENT, shmq_recv(r, &msg, TIMEOUT));
}

static void an_unknown_choice_is_refused_before_anything_is_created(void **state)
{
    const char *name = unique_name();
    shmq_reader *r;
    shmq_stream_writer *w;
    assert_rc(SHMQ_EINVAL,
              shmq_reader_open(name, READER_OPTIONS(.spin = 3, .create = CONFIG()), &r));
    assert_contains(shmq_last_error(), "spin is 3");
    assert_rc(SHMQ_ENOENT, shmq_unlink(name));
    shmq_stream_writer_options options = {sizeof options, .spin = 3};
    assert_rc(SHMQ_EINVAL, shmq_stream_writer_open(name, &options, &w));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_kind_of_wait_follows_the_choice_and_keeps_its_timeout),
        TEST(a_reader_that_never_sleeps_still_gets_what_the_dead_held),
        TEST(and_a_delayed_message_and_the_news_that_it_is_stranded),
        TEST(an_unknown_choice_is_refused_before_anything_is_created),
    };
    return RUN_TESTS(tests);
}
