/* Forwarding and named producers. tests/crash/forwarding.c has the deaths in the middle of a call.
 */
#include "support/channel.h"

#include <string.h>

struct stage {
    struct ends in, out;
};

static struct stage open_stage(const shmq_config *output)
{
    struct stage s = {open_ends(NULL), open_ends(output)};
    send_words(s.in.w, "a b");
    return s;
}

static int forward(const struct stage *s, shmq_reader *r, const shmq_msg *input, const char *word)
{
    return shmq_forward(r, input, s->out.w, word, strlen(word), SHMQ_NOWAIT);
}

static void take_leases_back(const struct stage *s)
{
    drain(s->in.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE, .older_than_ns = 0));
}

static void a_forward_sends_and_acks_and_remembers_nothing(void **state)
{
    struct stage s = open_stage(NULL);
    shmq_msg a = take(s.in.r, "a");
    shmq_msg b = take(s.in.r, "b");
    assert_ok(forward(&s, s.in.r, &a, "A"));
    assert_rc(SHMQ_ESTALE, forward(&s, s.in.r, &a, "A"));
    assert_ok(shmq_forward_batch(s.in.r, &b, s.out.w, NULL, 0, SHMQ_NOWAIT));
    assert_delivers(s.out.r, "A");
    assert_int_equal(status_of(s.in.name)->acked, 2);
    assert_int_equal(status_of(s.out.name)->forwards_remembered, 0);
}

static void of_two_holders_only_the_one_with_the_lease_sends(void **state)
{
    for (int stale_goes_first = 0; stale_goes_first < 2; stale_goes_first++) {
        struct stage s = open_stage(NULL);
        shmq_reader *second = open_reader(s.in.name);
        shmq_msg stale = take(s.in.r, "a");
        take_leases_back(&s);
        shmq_msg held = take(second, "a");
        if (stale_goes_first)
            assert_rc(SHMQ_ESTALE, forward(&s, s.in.r, &stale, "stale"));
        assert_ok(forward(&s, second, &held, "A"));
        if (!stale_goes_first) {
            assert_int_equal(status_of(s.out.name)->forwards_remembered, 1);
            assert_ok(shmq_writer_complete(s.out.w, NULL)); /* it has no need of room */
            assert_ok(forward(&s, s.in.r, &stale, "stale"));
        }
        take(s.out.r, "A");
        assert_int_equal(status_of(s.out.name)->sent, 1);
        assert_int_equal(status_of(s.out.name)->forwards_remembered, 0);
    }
}

static void after_a_failure_the_input_is_still_held(void **state)
{
    struct stage s = open_stage(CONFIG(.capacity = 1, .max_size = 4));
    send_words(s.out.w, "x");
    shmq_msg a = take(s.in.r, "a");
    assert_rc(SHMQ_ETIMEDOUT, forward(&s, s.in.r, &a, "A"));
    assert_rc(SHMQ_ETOOBIG, forward(&s, s.in.r, &a, "too big"));
    assert_delivers(s.out.r, "x");
    assert_ok(forward(&s, s.in.r, &a, "A"));
    assert_delivers(s.out.r, "A");
}

static void several_results_go_in_together_or_not_at_all(void **state)
{
    static unsigned char bytes[3][10000];
    struct stage s =
        open_stage(CONFIG(.capacity = 1, .spare_slots = 3, .max_size = 20000, .memory = 32768));
    shmq_item items[4] = {{0}};
    for (uint64_t i = 0; i < 3; i++) {
        items[i] = (shmq_item){bytes[i], i == 1 ? 10 : sizeof bytes[i], i + 1, 0};
        fill_pattern(bytes[i], items[i].size, items[i].tag);
    }
    shmq_msg a = take(s.in.r, "a");
    assert_rc(SHMQ_ETOOBIG, shmq_forward_batch(s.in.r, &a, s.out.w, items, 4, SHMQ_NOWAIT));

    shmq_buffer in_the_way[2];
    assert_ok(shmq_reserve(s.out.w, 20000, &in_the_way[0], SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_forward_batch(s.in.r, &a, s.out.w, items, 3, SHMQ_NOWAIT));
    assert_ok(shmq_unreserve(s.out.w, &in_the_way[0]));
    for (int i = 0; i < 2; i++)
        assert_ok(shmq_reserve(s.out.w, 1, &in_the_way[i], SHMQ_NOWAIT));
    assert_rc(SHMQ_ETIMEDOUT, shmq_forward_batch(s.in.r, &a, s.out.w, items, 3, SHMQ_MS(1)));
    assert_int_equal(status_of(s.out.name)->message_count, 2);
    assert_ok(shmq_unreserve(s.out.w, &in_the_way[0]));

    assert_ok(shmq_forward_batch(s.in.r, &a, s.out.w, items, 3, SHMQ_NOWAIT));
    for (size_t i = 0; i < 3; i++) {
        shmq_msg result;
        assert_ok(shmq_recv(s.out.r, &result, SHMQ_NOWAIT));
        assert_int_equal(result.id, items[i].id);
        assert_int_equal(result.tag, i + 1);
        assert_true(result.size == items[i].size && has_pattern(result.data, result.size, i + 1));
    }
}

static void results_do_not_wait_for_slots_that_dead_letters_take_up(void **state)
{
    struct stage s = open_stage(CONFIG(.capacity = 1, .spare_slots = 2));
    for (int i = 0; i < 2; i++) {
        send_words(s.out.w, "x");
        shmq_msg x = take(s.out.r, "x");
        assert_ok(shmq_dead_letter(s.out.r, &x, NULL));
    }
    shmq_item items[] = {{"1", 1, 0, 0}, {"2", 1, 0, 0}};
    shmq_msg a = take(s.in.r, "a");
    assert_rc(SHMQ_EDEADFULL, shmq_forward_batch(s.in.r, &a, s.out.w, items, 2, SHMQ_NOWAIT));
    drain(s.out.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_PURGE_DEAD));
    assert_ok(shmq_forward_batch(s.in.r, &a, s.out.w, items, 2, SHMQ_NOWAIT));
    assert_delivers(s.out.r, "1 2");
}

static void results_in_place_are_committed_or_given_back(void **state)
{
    struct stage s = open_stage(NULL);
    shmq_reader *second = open_reader(s.in.name);
    shmq_msg inputs[2] = {take(s.in.r, "a")};
    take_leases_back(&s);
    inputs[1] = take(second, "a");
    for (int turn = 1; turn >= 0; turn--) {
        shmq_buffer buffers[2];
        for (int i = 0; i < 2; i++) {
            assert_ok(shmq_reserve(s.out.w, 1000, &buffers[i], SHMQ_NOWAIT));
            *(char *)buffers[i].data = (char)('1' + i);
            buffers[i].size = 1;
        }
        shmq_reader *r = turn ? second : s.in.r;
        shmq_buffer twice[] = {buffers[0], buffers[0]};
        assert_rc(SHMQ_EINVAL,
                  shmq_forward_buffers(r, &inputs[turn], s.out.w, twice, 2, SHMQ_NOWAIT));
        assert_ok(shmq_forward_buffers(r, &inputs[turn], s.out.w, buffers, 2, SHMQ_NOWAIT));
    }
    assert_int_equal(status_of(s.out.name)->reserved, 0);
    assert_delivers(s.out.r, "1 2");
}

/* Forward a message whose first holder, which has lost it, keeps its record needed. */
static int forward_past_a_stale_holder(const struct stage *s, shmq_reader *stale, shmq_msg *lost)
{
    send_words(s->in.w, "x");
    *lost = take(stale, "x");
    take_leases_back(s);
    shmq_msg held = take(s->in.r, "x");
    int rc = forward(s, s->in.r, &held, "X");
    if (rc != SHMQ_OK)
        assert_ok(shmq_ack(s->in.r, &held));
    return rc;
}

static void with_no_room_for_a_record_it_refuses_and_never_forgets(void **state)
{
    struct stage s = open_stage(CONFIG(.max_participants = 2));
    assert_delivers(s.in.r, "a b");
    shmq_reader *stale = open_reader(s.in.name);
    shmq_msg lost[9];
    assert_int_equal(status_of(s.out.name)->forwards_most, 8);
    for (int i = 0; i < 9; i++)
        assert_rc(i < 8 ? SHMQ_OK : SHMQ_EBUSY, forward_past_a_stale_holder(&s, stale, &lost[i]));

    assert_rc(SHMQ_ESTALE, shmq_ack(stale, &lost[3])); /* its record is now of no use */
    assert_ok(forward_past_a_stale_holder(&s, stale, &lost[3]));
    assert_ok(shmq_forget_forwards(s.out.name, shmq_reader_identity(s.in.r) + 1));
    assert_int_equal(status_of(s.out.name)->forwards_remembered, 8);
    assert_ok(shmq_forget_forwards(s.out.name, shmq_reader_identity(s.in.r)));
    assert_int_equal(status_of(s.out.name)->forwards_remembered, 0);
}

static int open_producer(const char *name, const char *producer, shmq_writer **w)
{
    return shmq_writer_open(name, WRITER_OPTIONS(.producer = producer), w);
}

static void a_channel_that_cannot_keep_the_promise_refuses(void **state)
{
    const struct {
        const shmq_config *config;
        int rc;
    } outputs[] = {{CONFIG(.format = 1), SHMQ_EVERSION},
                   {CONFIG(.capacity = 0), SHMQ_EINVAL},
                   {CONFIG(.full_mode = SHMQ_FULL_DROP_WRITE), SHMQ_EINVAL}};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        struct stage s = open_stage(outputs[i].config);
        shmq_msg a = take(s.in.r, "a");
        shmq_writer *w;
        assert_rc(outputs[i].rc, shmq_can_forward(s.in.r, s.out.w));
        assert_rc(outputs[i].rc, forward(&s, s.in.r, &a, "A"));
        assert_rc(outputs[i].rc, open_producer(s.out.name, "p", &w));
        assert_ok(shmq_ack(s.in.r, &a));
    }
    assert_rc(SHMQ_EVERSION, shmq_can_forward(open_reader(new_channel(CONFIG(.format = 1))),
                                              open_writer(new_channel(NULL))));
    assert_contains(shmq_last_error(), "shmq-restore");
}

static void produce_in_every_way(const void *name)
{
    shmq_writer *w = open_writer_with(name, WRITER_OPTIONS(.producer = "importer"));
    shmq_item items[] = {{"b", 1, 0, 0}, {"c", 1, 0, 0}};
    shmq_buffer buffer;
    send_words(w, "a");
    assert_ok(shmq_send_batch(w, items, 2, NULL, SHMQ_NOWAIT));
    assert_ok(send_pattern(w, 10000, 1, SHMQ_NOWAIT));
    assert_ok(shmq_send_with(w, "d", 1, SEND_OPTIONS(.priority = 1), SHMQ_NOWAIT));
    assert_ok(shmq_reserve(w, 1, &buffer, SHMQ_NOWAIT));
    child_hold();
}

static void a_producers_count_outlives_it(void **state)
{
    const char *name = new_channel(NULL);
    shmq_writer *other = open_writer(name);
    pid_t child = child_start_holding(produce_in_every_way, name);
    send_words(other, "x");
    shmq_writer *w;
    assert_rc(SHMQ_EBUSY, open_producer(name, "importer", &w));
    assert_rc(SHMQ_EBUSY, shmq_forget_producer(name, "importer"));
    assert_int_equal(status_of(name)->producers[0].pid, child);
    child_kill(child);

    w = open_writer_with(name, WRITER_OPTIONS(.producer = "importer"));
    assert_int_equal(shmq_writer_sequence(w), 5);
    assert_int_equal(shmq_writer_sequence(other), 0);
    close_writer(w);
    assert_string_equal(status_of(name)->producers[0].name, "importer");
    assert_int_equal(status_of(name)->producers[0].sequence, 5);
    assert_ok(shmq_forget_producer(name, "importer"));
    assert_rc(SHMQ_ENOENT, shmq_forget_producer(name, "importer"));
    assert_int_equal(
        shmq_writer_sequence(open_writer_with(name, WRITER_OPTIONS(.producer = "importer"))), 0);
}

static void names_are_checked_and_bounded(void **state)
{
    const char *name = new_channel(CONFIG(.max_participants = 1));
    char too_long[SHMQ_PRODUCER_MAX + 2] = {0};
    memset(too_long, 'p', sizeof too_long - 1);
    shmq_writer *w;
    assert_rc(SHMQ_EINVAL, open_producer(name, too_long, &w));
    assert_rc(SHMQ_EINVAL, open_producer(name, "a b", &w));
    close_writer(open_writer_with(name, WRITER_OPTIONS(.producer = too_long + 1)));
    assert_rc(SHMQ_EBUSY, open_producer(name, "second", &w));
    assert_contains(shmq_last_error(), "max-participants is 1");
    assert_int_equal(status_of(name)->participant_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_forward_sends_and_acks_and_remembers_nothing),
        TEST(of_two_holders_only_the_one_with_the_lease_sends),
        TEST(after_a_failure_the_input_is_still_held),
        TEST(several_results_go_in_together_or_not_at_all),
        TEST(results_do_not_wait_for_slots_that_dead_letters_take_up),
        TEST(results_in_place_are_committed_or_given_back),
        TEST(with_no_room_for_a_record_it_refuses_and_never_forgets),
        TEST(a_channel_that_cannot_keep_the_promise_refuses),
        TEST(a_producers_count_outlives_it),
        TEST(names_are_checked_and_bounded),
    };
    return RUN_TESTS(tests);
}
