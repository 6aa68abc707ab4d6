/* The payload budget: its bounds, reuse after fragmentation, fairness, and a segment's size. */
#include "support/peers.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    KIB = 1024,
    BUDGET = 64 * KIB,
    PIECES = BUDGET / KIB,
};

static struct ends open_small(void)
{
    return open_ends(CONFIG(.max_size = BUDGET, .memory = BUDGET));
}

static void lease_whole_budget(struct ends c, shmq_msg msgs[PIECES])
{
    for (size_t i = 0; i < PIECES; i++) {
        assert_ok(send_pattern(c.w, KIB, i, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, &msgs[i], SHMQ_NOWAIT));
    }
}

static void the_whole_budget_can_be_used_and_no_more(void **state)
{
    struct ends c = open_small();
    shmq_msg msgs[PIECES];
    lease_whole_budget(c, msgs);
    assert_int_equal(status_of(c.name)->memory_used, BUDGET);
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, 129, 0, SHMQ_NOWAIT));
    assert_ok(send_pattern(c.w, 128, 0, SHMQ_NOWAIT));
    assert_ok(shmq_ack_batch(c.r, msgs, PIECES));
    assert_int_equal(status_of(c.name)->memory_used, 0);
}

static void an_emptied_channel_has_its_budget_in_one_piece(void **state)
{
    struct ends c = open_small();
    shmq_msg msg;
    assert_ok(send_pattern(c.w, KIB, 0, SHMQ_NOWAIT));
    assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
    assert_ok(shmq_ack(c.r, &msg));
    assert_ok(send_pattern(c.w, BUDGET / 2, 1, SHMQ_NOWAIT));
    assert_ok(send_pattern(c.w, BUDGET / 2, 2, SHMQ_NOWAIT));
}

static void payloads_are_charged_in_steps_of_64_bytes(void **state)
{
    struct ends c = open_small();
    assert_ok(send_pattern(c.w, 128, 0, SHMQ_NOWAIT));
    assert_int_equal(status_of(c.name)->memory_used, 0);
    assert_ok(send_pattern(c.w, 129, 0, SHMQ_NOWAIT));
    assert_int_equal(status_of(c.name)->memory_used, 192);
}

static void holes_are_reused_and_join_up_again(void **state)
{
    struct ends c = open_small();
    shmq_msg msgs[PIECES];
    lease_whole_budget(c, msgs);
    for (size_t i = 0; i < PIECES; i += 2)
        assert_ok(shmq_ack(c.r, &msgs[i]));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, KIB + 1, 0, SHMQ_NOWAIT));
    for (size_t i = 0; i < PIECES; i += 2) {
        assert_ok(send_pattern(c.w, KIB, i, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, &msgs[i], SHMQ_NOWAIT));
    }
    for (size_t i = 0; i < PIECES; i++) {
        assert_true(has_pattern(msgs[i].data, KIB, i));
        assert_ok(shmq_ack(c.r, &msgs[i]));
    }
    assert_ok(send_pattern(c.w, BUDGET, 0, SHMQ_NOWAIT));
}

static void one_held_payload_does_not_block_the_rest_of_the_budget(void **state)
{
    struct ends c = open_small();
    shmq_msg held;
    assert_ok(send_pattern(c.w, KIB, 99, SHMQ_NOWAIT));
    assert_ok(shmq_recv(c.r, &held, SHMQ_NOWAIT));
    for (uint64_t i = 0; i < 3000; i++) {
        shmq_msg msg;
        assert_ok(send_pattern(c.w, 129 + i * 997 % (BUDGET / 2 - KIB), i, SHMQ_NOWAIT));
        assert_ok(shmq_recv(c.r, &msg, SHMQ_NOWAIT));
        assert_ok(shmq_ack(c.r, &msg));
    }
    assert_true(has_pattern(held.data, KIB, 99));
}

static void random_sizes_settled_in_random_order_never_overlap_or_leak(void **state)
{
    struct ends c =
        open_ends(CONFIG(.max_size = BUDGET, .memory = BUDGET, .capacity = 8, .spare_slots = 24));
    unsigned short seed[3] = {1, 2, 3};
    shmq_msg held[32];
    size_t count = 0;
    for (uint64_t step = 0; step < 50000 || count > 0; step++) {
        size_t size = nrand48(seed) % (64 << nrand48(seed) % 9);
        if (step < 50000 && send_pattern(c.w, size, step, SHMQ_NOWAIT) == SHMQ_OK) {
            assert_in_range(count, 0, COUNT_OF(held) - 1);
            assert_ok(shmq_recv(c.r, &held[count++], SHMQ_NOWAIT));
            continue;
        }
        assert_int_not_equal(count, 0);
        shmq_msg *victim = &held[nrand48(seed) % count];
        assert_true(has_pattern(victim->data, victim->size, victim->tag));
        assert_ok(shmq_ack(c.r, victim));
        *victim = held[--count];
    }
    assert_ok(send_pattern(c.w, BUDGET, 0, SHMQ_NOWAIT));
}

static void small_messages_do_not_starve_a_large_one(void **state)
{
    struct ends c = open_small();
    shmq_msg msgs[PIECES];
    lease_whole_budget(c, msgs);
    pid_t large = blocked_writer(c.name, BUDGET, SHMQ_WAITING_MEMORY, SHMQ_OK);

    /* Without a claim, each piece that is freed would be refilled, for ever. */
    size_t oldest = 0;
    size_t held = PIECES;
    for (int64_t start_ns = now_ns(); held > 0; oldest = (oldest + 1) % PIECES) {
        assert_true(now_ns() - start_ns < PATIENCE);
        assert_ok(shmq_ack(c.r, &msgs[oldest]));
        if (--held > 0 && send_pattern(c.w, KIB, 0, SHMQ_NOWAIT) == SHMQ_OK)
            assert_ok(shmq_recv(c.r, &msgs[(oldest + ++held) % PIECES], SHMQ_NOWAIT));
    }
    child_join(large);
}

static void assert_claim_lapses(void (*silence)(pid_t))
{
    struct ends c = open_small();
    assert_ok(send_pattern(c.w, KIB, 0, SHMQ_NOWAIT));
    silence(blocked_writer(c.name, BUDGET, SHMQ_WAITING_MEMORY, SHMQ_OK));
    assert_ok(send_pattern(c.w, KIB, 0, PATIENCE));
}

static void a_stopped_writers_claim_on_memory_lapses(void **state)
{
    assert_claim_lapses(child_stop);
}

static void a_dead_writers_claim_on_memory_lapses(void **state)
{
    assert_claim_lapses(child_kill);
}

static void send_for_ever(const void *name)
{
    for (shmq_writer *w = open_writer(name);;)
        assert_ok(send_pattern(w, BUDGET / 16, 0, SHMQ_FOREVER));
}

/* The large writer is stopped over each ack, so that the other always sees the room first. */
static void a_writer_that_always_waits_for_memory_does_not_always_go_first(void **state)
{
    struct ends c = open_small();
    child_start(send_for_ever, c.name);
    WAIT_UNTIL(waiting_for(c.name, SHMQ_WAITING_MEMORY) == 1);
    pid_t large = blocked_writer(c.name, BUDGET, SHMQ_WAITING_MEMORY, SHMQ_OK);
    for (int taken = 0;; taken++) {
        shmq_msg msg;
        assert_in_range(taken, 0, 200);
        assert_ok(shmq_recv(c.r, &msg, PATIENCE));
        if (msg.size == BUDGET)
            break;
        child_stop(large);
        assert_ok(shmq_ack(c.r, &msg));
        sleep_ns(SHMQ_MS(5));
        child_continue(large);
        sleep_ns(SHMQ_MS(5));
    }
    child_join(large);
}

static void a_writer_that_gave_up_leaves_no_claim(void **state)
{
    struct ends c = open_small();
    assert_ok(send_pattern(c.w, KIB, 0, SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(c.w, BUDGET, 0, SHMQ_MS(30)));
    assert_ok(send_pattern(open_writer(c.name), KIB, 0, SHMQ_NOWAIT));
}

static void ack_for_ever(const void *name)
{
    shmq_reader *r = open_reader(name);
    for (shmq_msg msg; shmq_recv(r, &msg, SHMQ_FOREVER) == SHMQ_OK;)
        assert_ok(shmq_ack(r, &msg));
}

/* On one core, the reader that the first item wakes makes room just before the second is tried. */
static void send_batches_beside_a_reader(const void *name)
{
    static const char data[KIB];
    cpu_set_t one_core = {0};
    CPU_SET(sched_getcpu(), &one_core);
    assert_int_equal(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    pid_t reader = child_start(ack_for_ever, name);
    shmq_writer *w = open_writer(name);
    shmq_writer *other = open_writer(name);
    for (int round = 0; round < 50; round++) {
        shmq_item items[] = {{.data = data, .size = KIB}, {.data = data, .size = KIB}};
        await_sleep(reader);
        assert_ok(shmq_send_batch(w, items, COUNT_OF(items), NULL, PATIENCE));
        assert_ok(shmq_flush(w, PATIENCE));
        assert_ok(shmq_send(other, data, KIB, SHMQ_NOWAIT));
        assert_ok(shmq_flush(other, PATIENCE));
    }
    child_kill(reader);
}

static void a_batch_that_never_had_to_wait_leaves_no_claim(void **state)
{
    const char *name = new_channel(CONFIG(.max_size = KIB, .memory = KIB));
    child_join(child_start(send_batches_beside_a_reader, name));
}

static void a_claim_does_not_hold_up_a_writer_whose_reservation_it_waits_for(void **state)
{
    struct ends c = open_small();
    shmq_buffer buffers[2];
    assert_ok(shmq_reserve(c.w, KIB, &buffers[0], SHMQ_NOWAIT));
    pid_t large = blocked_writer(c.name, BUDGET, SHMQ_WAITING_MEMORY, SHMQ_OK);
    assert_ok(shmq_reserve(c.w, KIB, &buffers[1], SHMQ_NOWAIT));
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        assert_ok(shmq_unreserve(c.w, &buffers[i]));
    child_join(large);
}

static void leases_that_fill_the_spare_slots_block_writers(void **state)
{
    struct ends c = open_ends(CONFIG(.capacity = 2, .spare_slots = 1));
    shmq_msg msg;
    for (int i = 0; i < 3; i++) {
        send_words(c.w, "a");
        msg = take(c.r, "a");
    }
    pid_t writer = blocked_writer(c.name, 1, SHMQ_WAITING_SLOT, SHMQ_OK);
    assert_ok(shmq_ack(c.r, &msg));
    child_join(writer);
}

static void a_segment_is_its_budget_plus_a_little_per_slot_all_allocated_at_creation(void **state)
{
    const char *name = new_channel(CONFIG(.capacity = 20000, .memory = 32 << 20));
    const shmq_status *status = status_of(name);
    struct stat file;
    assert_int_equal(stat(segment_path(name), &file), 0);
    assert_int_equal(status->segment_bytes, file.st_size);
    assert_true(file.st_blocks * 512 >= file.st_size);
    assert_int_equal(status->slots, 20000 + 20000 / 8);
    assert_in_range(file.st_size, 32 << 20, (33 << 20) + status->slots * 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_whole_budget_can_be_used_and_no_more),
        TEST(an_emptied_channel_has_its_budget_in_one_piece),
        TEST(payloads_are_charged_in_steps_of_64_bytes),
        TEST(holes_are_reused_and_join_up_again),
        TEST(one_held_payload_does_not_block_the_rest_of_the_budget),
        TEST(random_sizes_settled_in_random_order_never_overlap_or_leak),
        TEST(small_messages_do_not_starve_a_large_one),
        TEST(a_stopped_writers_claim_on_memory_lapses),
        TEST(a_dead_writers_claim_on_memory_lapses),
        TEST(a_writer_that_always_waits_for_memory_does_not_always_go_first),
        TEST(a_writer_that_gave_up_leaves_no_claim),
        TEST(a_batch_that_never_had_to_wait_leaves_no_claim),
        TEST(a_claim_does_not_hold_up_a_writer_whose_reservation_it_waits_for),
        TEST(leases_that_fill_the_spare_slots_block_writers),
        TEST(a_segment_is_its_budget_plus_a_little_per_slot_all_allocated_at_creation),
    };
    return RUN_TESTS(tests);
}
