/* A few messages that stay behind must not keep a large one out, nor small ones behind that. */
#include "support/channel.h"

#include <unistd.h>

enum {
    SMALL = 200,
    LARGE = 1000000,
    SPACING = 3500, /* small messages to a little under a quarter of the default memory */
    STRAGGLERS = 4,
    LARGE_TAG = 99,
};

typedef void straggling(shmq_reader *r, const shmq_msg *msg);

static void dead_letter(shmq_reader *r, const shmq_msg *msg)
{
    assert_ok(shmq_dead_letter(r, msg, NULL));
}

static void delay(shmq_reader *r, const shmq_msg *msg)
{
    assert_ok(shmq_nack(r, msg, 100 * PATIENCE, NULL));
}

static shmq_msg held[STRAGGLERS];

static void keep(shmq_reader *r, const shmq_msg *msg)
{
    held[msg->tag - 1] = *msg;
}

/* Leave stragglers, tagged from 1, spread over the memory so that no gap holds a large message. */
static struct ends scatter(const shmq_config *config, straggling *straggle)
{
    struct ends c = open_ends(config);
    for (int i = 1; i <= STRAGGLERS * SPACING; i++) {
        shmq_msg msg;
        assert_ok(send_pattern(c.w, SMALL, i % SPACING ? 0 : i / SPACING, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        if (msg.tag)
            straggle(c.r, &msg);
        else
            assert_ok(shmq_ack(c.r, &msg));
    }
    return c;
}

static void assert_receives_large(shmq_reader *r)
{
    shmq_msg msg;
    assert_ok(shmq_recv(r, &msg, PATIENCE));
    assert_int_equal(msg.size, LARGE);
    assert_true(has_pattern(msg.data, msg.size, LARGE_TAG));
    assert_ok(shmq_ack(r, &msg));
}

static int count_whole(void *count, const shmq_msg *msg, const char *note)
{
    *(int *)count += msg && msg->size == SMALL && has_pattern(msg->data, SMALL, msg->tag);
    return 0;
}

static void dead_letters_and_delayed_retries_make_way_and_stay_whole(void **state)
{
    for (int i = 0; i < 4; i++) {
        shmq_full_mode mode = i / 2 ? SHMQ_FULL_DROP_OLDEST : SHMQ_FULL_WAIT;
        struct ends c = scatter(CONFIG(.full_mode = mode), i % 2 ? delay : dead_letter);
        assert_ok(send_pattern(c.w, LARGE, LARGE_TAG, SHMQ_NOWAIT));
        assert_int_equal(status_of(c.name)->dropped, 0);
        assert_receives_large(c.r);
        int whole = 0;
        drain(c.name,
              DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL, .save = count_whole, .context = &whole));
        assert_int_equal(whole, STRAGGLERS);
    }
}

static void format_1_moves_nothing_since_its_older_users_would_not_expect_it(void **state)
{
    struct ends c = scatter(CONFIG(.format = 1), dead_letter);
    assert_rc(SHMQ_EDEADFULL, send_pattern(c.w, LARGE, LARGE_TAG, SHMQ_NOWAIT));
}

static void a_payload_that_a_reader_may_still_be_reading_is_not_moved(void **state)
{
    struct ends c = scatter(NULL, keep);
    drain(c.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE, .older_than_ns = 0));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, LARGE, LARGE_TAG, SHMQ_NOWAIT));
    for (int i = 0; i < STRAGGLERS; i++) {
        assert_true(has_pattern(held[i].data, SMALL, held[i].tag));
        assert_rc(SHMQ_ESTALE, shmq_ack(c.r, &held[i]));
    }
    assert_ok(send_pattern(c.w, LARGE, LARGE_TAG, SHMQ_NOWAIT));
}

static void send_large(const void *name)
{
    assert_ok(send_pattern(open_writer(name), LARGE, LARGE_TAG, SHMQ_FOREVER));
}

static void small_sends_pass_a_large_one_that_waits_for_leases(void **state)
{
    struct ends c = scatter(NULL, keep);
    pid_t large = child_start(send_large, c.name);
    WAIT_UNTIL(status_of(c.name)->memory_wanted == LARGE);
    const shmq_status *status = status_of(c.name);
    assert_int_equal(status->memory_blocker_id, held[0].id);
    assert_int_equal(status->memory_blocker_pid, getpid());

    for (int i = 0; i < 2 * STRAGGLERS * SPACING; i++) {
        shmq_msg msg;
        assert_ok(send_pattern(c.w, SMALL, 0, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_ok(shmq_ack(c.r, &msg));
    }
    assert_ok(shmq_ack(c.r, &held[0]));
    child_join(large);
    assert_receives_large(c.r);
}

static void small_sends_leave_the_large_one_its_region(void **state)
{
    struct ends c = scatter(CONFIG(.capacity = 4096), keep);
    pid_t large = child_start(send_large, c.name);
    WAIT_UNTIL(status_of(c.name)->memory_wanted == LARGE);
    while (send_pattern(c.w, 4096, 0, SHMQ_NOWAIT) == SHMQ_OK)
        continue;
    assert_in_range(status_of(c.name)->memory_used, 3 << 20, (4 << 20) - LARGE + 256);
    assert_ok(shmq_ack(c.r, &held[0]));
    child_join(large);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(dead_letters_and_delayed_retries_make_way_and_stay_whole),
        TEST(format_1_moves_nothing_since_its_older_users_would_not_expect_it),
        TEST(a_payload_that_a_reader_may_still_be_reading_is_not_moved),
        TEST(small_sends_pass_a_large_one_that_waits_for_leases),
        TEST(small_sends_leave_the_large_one_its_region),
    };
    return RUN_TESTS(tests);
}
