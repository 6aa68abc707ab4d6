/* The histograms of time in the queue and time to ack, on a simulated clock. */
#include "support/channel.h"
#include "support/simulation.h"

#define US(n) ((int64_t)(n)*1000)

static uint64_t count_all(const shmq_latency *latency)
{
    uint64_t count = 0;
    for (int bucket = 0; bucket < SHMQ_LATENCY_BUCKETS; bucket++)
        count += latency->counts[bucket];
    return count;
}

static void times_fall_in_their_buckets_of_microseconds(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    simulate_passing(US(150));
    shmq_msg msg = take(c.r, "a");
    simulate_passing(US(600));
    assert_ok(shmq_ack(c.r, &msg));
    const shmq_status *s = status_of(c.name);
    assert_int_equal(s->queue_time.counts[8], 1);
    assert_int_equal(s->ack_time.counts[10], 1);
    assert_in_range(s->ack_time.sum_us, 600, 1024);
}

static void a_delay_and_a_redelivery_add_nothing_to_the_time_in_the_queue(void **state)
{
    struct ends c = open_ends(NULL);
    assert_ok(shmq_send_with(c.w, "a", 1, SEND_OPTIONS(.delay_ns = SHMQ_MS(10)), SHMQ_NOWAIT));
    simulate_passing(SHMQ_MS(10) + US(150));
    shmq_msg msg = take(c.r, "a");
    assert_ok(shmq_release(c.r, &msg));
    simulate_passing(SHMQ_MS(10));
    assert_delivers(c.r, "a");
    const shmq_status *s = status_of(c.name);
    assert_int_equal(s->queue_time.counts[8], 1);
    assert_int_equal(count_all(&s->queue_time), 1);
    assert_in_range(s->ack_time.sum_us, 0, 256);
}

/* A batch reads the coarse clock once, so all but its first message are left to the sampling. */
static void a_busy_channels_sample_stands_for_all_its_messages(void **state)
{
    enum {
        BATCH = 200,
        BATCHES = 100
    };
    static shmq_item items[BATCH];
    static shmq_msg msgs[BATCH];
    for (uint32_t format = 1; format <= 2; format++) {
        struct ends c = open_ends(CONFIG(.format = format));
        for (int i = 0; i < BATCHES; i++) {
            size_t count;
            assert_ok(shmq_send_batch(c.w, items, BATCH, NULL, SHMQ_NOWAIT));
            while (shmq_recv_batch(c.r, msgs, BATCH, &count, SHMQ_NOWAIT) == SHMQ_OK)
                assert_ok(shmq_ack_batch(c.r, msgs, count));
        }
        const shmq_status *s = status_of(c.name);
        uint64_t counted = format == 1 ? 0 : BATCH * BATCHES;
        assert_in_range(count_all(&s->queue_time), counted * 98 / 100, counted);
        assert_int_equal(count_all(&s->ack_time), count_all(&s->queue_time));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(times_fall_in_their_buckets_of_microseconds),
        TEST(a_delay_and_a_redelivery_add_nothing_to_the_time_in_the_queue),
        TEST(a_busy_channels_sample_stands_for_all_its_messages),
    };
    return RUN_TESTS(tests);
}
