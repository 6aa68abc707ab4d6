/* A worker killed or stopped at every point of forwarding, and a producer at every point of
 * sending. */
#include "crash/channel/scenario.h"

#include <string.h>

#define LEASE_NS SHMQ_MS(400)

enum {
    GROUP = 3,
    RESULT_BYTES = 200,
    BY_VICTIM = 10, /* a result's tag is one of these, plus its place in its group */
    BY_SURVIVOR = 20,
    FILLER = 30,
};

enum results {
    SINGLE,
    SMALL,
    BATCH,
    IN_PLACE,
    NO_RESULT
};

static const char *input_name, *output_name;
static enum results kind;

struct worker {
    shmq_reader *r;
    shmq_writer *w;
    shmq_msg input;
};

static struct worker open_worker(void)
{
    return (struct worker){open_reader(input_name), open_writer(output_name), {0}};
}

static size_t result_count(void)
{
    return kind == NO_RESULT ? 0 : kind >= BATCH ? GROUP : 1;
}

static size_t result_size(void)
{
    return kind == SMALL ? 24 : RESULT_BYTES;
}

static int forward(struct worker *k, uint64_t first_tag)
{
    static unsigned char bytes[GROUP][RESULT_BYTES];
    shmq_item items[GROUP];
    shmq_buffer buffers[GROUP];
    size_t count = result_count();
    int rc = SHMQ_OK;
    for (size_t i = 0; i < count; i++) {
        items[i] = (shmq_item){bytes[i], result_size(), first_tag + i, 0};
        fill_pattern(bytes[i], items[i].size, items[i].tag);
        if (kind != IN_PLACE)
            continue;
        if ((rc = shmq_reserve(k->w, 2 * RESULT_BYTES, &buffers[i], SHMQ_NOWAIT)) != SHMQ_OK)
            return rc;
        buffers[i].size = items[i].size;
        buffers[i].tag = items[i].tag;
        memcpy(buffers[i].data, bytes[i], items[i].size);
    }
    if (kind == IN_PLACE)
        STEPPED(rc = shmq_forward_buffers(k->r, &k->input, k->w, buffers, count, SHMQ_NOWAIT));
    else if (kind == SMALL)
        STEPPED(rc = shmq_forward(k->r, &k->input, k->w, bytes[0], items[0].size, SHMQ_NOWAIT));
    else
        STEPPED(rc = shmq_forward_batch(k->r, &k->input, k->w, items, count, SHMQ_NOWAIT));
    return rc;
}

static void work(const void *unused)
{
    struct worker k = open_worker();
    assert_ok(shmq_recv(k.r, &k.input, SHMQ_NOWAIT));
    victim_arm();
    int rc = forward(&k, BY_VICTIM);
    assert_true(rc == SHMQ_OK || rc == SHMQ_ESTALE);
    close_writer(k.w);
    close_reader(k.r);
}

/* Take the input if it comes back, and forward it. False while a stopped victim has the lock. */
static bool take_over(struct worker *k)
{
    if (!k->input.data && shmq_recv(k->r, &k->input, LEASE_NS + RECOVERY_MAX) != SHMQ_OK)
        return true;
    int rc = forward(k, BY_SURVIVOR);
    if (rc == SHMQ_ETIMEDOUT && way.signal == SIGSTOP)
        return false;
    assert_ok(rc);
    return true;
}

/* The results of one attempt, whole and in order, and nothing else but the fillers. */
static void check_output(shmq_reader *r, size_t fillers)
{
    shmq_msg msg;
    size_t results = 0;
    uint64_t first_tag = 0;
    uint64_t first_id = 0;
    while (shmq_recv(r, &msg, RECOVERY_MAX) == SHMQ_OK) {
        if (msg.tag != FILLER) {
            first_id = results ? first_id : msg.id;
            if (!results) /* shmq_forward() sets no tag, so the bytes say whose they are */
                first_tag = has_pattern(msg.data, msg.size, BY_VICTIM) ? BY_VICTIM : BY_SURVIVOR;
            assert_int_equal(msg.id, first_id + results);
            assert_int_equal(msg.size, result_size());
            assert_true(has_pattern(msg.data, msg.size, first_tag + results++));
        }
        assert_ok(shmq_ack(r, &msg));
    }
    assert_int_equal(results, result_count());
    const shmq_status *s = status_of(output_name);
    assert_int_equal(s->sent, results + fillers);
    assert_int_equal(s->acked, s->sent);
    assert_int_equal(s->message_count + s->memory_used, 0);
}

static void create_both(void)
{
    shmq_unlink(input_name);
    shmq_unlink(output_name);
    assert_ok(shmq_create(input_name,
                          TINY(.flags = way.flags, .lease_ns = LEASE_NS, .max_deliveries = 0)));
    assert_ok(shmq_create(
        output_name, TINY(.flags = way.flags, .capacity = 6, .spare_slots = 6, .memory = 4096)));
}

static void forward_trial(const void *unused)
{
    create_both();
    send_words(open_writer(input_name), "input");
    struct worker survivor = open_worker();
    shmq_reader *downstream = open_reader(output_name);
    victim_start(work, NULL);
    bool returned = victim_strike(way.signal);
    if (returned)
        assert_int_equal(status_of(input_name)->acked, 1);

    /* Another message takes the id that a record which never came true had named. */
    size_t fillers = send_pattern(survivor.w, 8, FILLER, SHMQ_NOWAIT) == SHMQ_OK;
    bool done = take_over(&survivor);
    if (way.signal == SIGSTOP)
        victim_resume();
    if (!done || !survivor.input.data)
        assert_true(take_over(&survivor));

    check_output(downstream, fillers);
    const shmq_status *s = status_of(input_name);
    assert_int_equal(s->acked, 1);
    assert_int_equal(s->message_count, 0);
}

static void sweep_forwarding(const char *title, enum results chosen)
{
    input_name = unique_name();
    output_name = unique_name();
    kind = chosen;
    sweep_each_way(title, "a second worker takes over", forward_trial, NULL);
}

static void forward_small(void **state)
{
    sweep_forwarding(__func__, SMALL);
}

static void forward_in_arena(void **state)
{
    sweep_forwarding(__func__, SINGLE);
}

static void forward_several(void **state)
{
    sweep_forwarding(__func__, BATCH);
}

static void forward_in_place(void **state)
{
    sweep_forwarding(__func__, IN_PLACE);
}

static void forward_nothing(void **state)
{
    sweep_forwarding(__func__, NO_RESULT);
}

/* ---- Named producers ---- */

enum {
    RECORDS = 3,
};

/* Send what is left of the records, which are tagged from 1. */
static void produce(const void *stepping)
{
    static unsigned char bytes[RECORDS][RESULT_BYTES];
    const bool *opening_is_stepped = stepping;
    shmq_writer *w;
    if (stepping && *opening_is_stepped)
        victim_arm();
    STEPPED(assert_ok(shmq_writer_open(output_name, WRITER_OPTIONS(.producer = "p"), &w)));
    shmq_item items[RECORDS];
    for (uint64_t i = 0; i < RECORDS; i++) {
        items[i] = (shmq_item){bytes[i], i == 1 ? RESULT_BYTES : 24, i + 1, 0};
        fill_pattern(bytes[i], items[i].size, items[i].tag);
    }
    uint64_t done = shmq_writer_sequence(w);
    assert_in_range(done, 0, RECORDS);
    if (stepping && !*opening_is_stepped)
        victim_arm();
    STEPPED(assert_ok(shmq_send_batch(w, items + done, RECORDS - done, NULL, SHMQ_NOWAIT)));
    assert_int_equal(shmq_writer_sequence(w), RECORDS);
    shmq_writer_close(w);
}

static void produce_trial(const void *opening_is_stepped)
{
    create_both();
    struct ends others = {output_name, open_writer(output_name), open_reader(output_name)};
    assert_ok(send_pattern(others.w, 8, FILLER, SHMQ_NOWAIT));
    victim_start(produce, opening_is_stepped);
    victim_strike(way.signal);
    send_pattern(others.w, 8, FILLER, SHMQ_NOWAIT);
    if (way.signal == SIGSTOP)
        victim_resume();
    produce(NULL);

    shmq_msg msg;
    uint64_t records = 0;
    while (shmq_recv(others.r, &msg, SHMQ_NOWAIT) == SHMQ_OK)
        if (msg.tag != FILLER)
            assert_true(msg.tag == ++records && has_pattern(msg.data, msg.size, msg.tag));
    assert_int_equal(records, RECORDS);
    assert_int_equal(status_of(output_name)->producer_count, 1);
}

static void sweep_producer(const char *title, bool opening_is_stepped)
{
    input_name = unique_name();
    output_name = unique_name();
    sweep_each_way(title, "it is started again", produce_trial, &opening_is_stepped);
}

static void open_as_producer(void **state)
{
    sweep_producer(__func__, true);
}

static void send_as_producer(void **state)
{
    sweep_producer(__func__, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(forward_small),    TEST(forward_in_arena), TEST(forward_several),
        TEST(forward_in_place), TEST(forward_nothing),  TEST(open_as_producer),
        TEST(send_as_producer),
    };
    return RUN_SWEEPS(tests);
}
