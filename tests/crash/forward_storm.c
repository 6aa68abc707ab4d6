/*
 * A named producer and three stages of shmq_forward(), under random kills and stops that outlast
 * the lease time. $SHMQ_STORM_KILLS sets how many there are.
 *
 * What a stage makes of an input depends only on the input's key. So the number of messages that
 * each channel must have admitted, and the keys that must come out, follow from how many went in.
 */
#include "chaos.h"
#include "support/channel.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

enum {
    STAGES = 3,
    WORKERS = 1 + 2 * STAGES, /* the producer, and two for each stage */
    MOST_RESULTS = 3,
    MAX_SIZE = 12000, /* large enough to be copied with no lock held */
};

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_STRIKES 500 /* a sanitized process is slow to fork and to die */
#else
#define DEFAULT_STRIKES 10000
#endif

#define LEASE_NS SHMQ_MS(10)

/* How a payload starts. A pattern made from the key follows. */
struct head {
    uint64_t key; /* the input's key, times four, plus its place among that input's results */
    uint64_t attempt;
};

struct worker {
    size_t index;
    pid_t pid;
    uint64_t life;
    int64_t stopped_until_ns; /* or 0 */
    struct freezer freezer;
};

/* What came out of a channel, or should have. */
struct tally {
    uint64_t count;
    uint64_t digest;
};

static struct {
    const char *names[STAGES + 1];
    uint64_t seed, lives;
    struct worker workers[WORKERS];
    _Atomic bool is_ending;
    _Atomic uint64_t repeats; /* attempts that found an earlier one's results */
} * storm;

static uint64_t hash(uint64_t key)
{
    key = (key ^ key >> 31) * 0x9e3779b97f4a7c15;
    key = (key ^ key >> 29) * 0xbf58476d1ce4e5b9;
    return key ^ key >> 32;
}

static size_t result_count(uint64_t key, size_t stage)
{
    static const size_t counts[] = {0, 0, 1, 1, 1, 1, 2, MOST_RESULTS};
    return counts[hash(key * STAGES + stage) % COUNT_OF(counts)];
}

static size_t size_of(uint64_t key)
{
    return sizeof(struct head) + size_for_ticket(key, MAX_SIZE - sizeof(struct head));
}

static size_t fill(void *data, struct head head)
{
    memcpy(data, &head, sizeof head);
    fill_pattern((char *)data + sizeof head, size_of(head.key) - sizeof head, head.key);
    return size_of(head.key);
}

static struct head check(const shmq_msg *msg)
{
    struct head head;
    assert_true(msg->size >= sizeof head);
    memcpy(&head, msg->data, sizeof head);
    assert_int_equal(msg->size, size_of(head.key));
    assert_true(
        has_pattern((const char *)msg->data + sizeof head, msg->size - sizeof head, head.key));
    return head;
}

/* ---- The workers ---- */

static char payloads[MOST_RESULTS][MAX_SIZE];

static void fill_items(shmq_item *items, size_t count, struct head first)
{
    for (size_t i = 0; i < count; i++, first.key++)
        items[i] = (shmq_item){.data = payloads[i], .size = fill(payloads[i], first)};
}

static void fill_buffers(shmq_writer *w, shmq_buffer *buffers, size_t count, struct head first)
{
    for (size_t i = 0; i < count; i++, first.key++) {
        assert_ok(shmq_reserve(w, size_of(first.key), &buffers[i], PATIENCE));
        fill(buffers[i].data, first);
    }
}

static void produce(struct worker *self)
{
    shmq_writer *w = open_writer_with(storm->names[0],
                                      WRITER_OPTIONS(.producer = "head", .lock_wait_ns = PATIENCE));
    while (!storm->is_ending) {
        struct head next = {.key = shmq_writer_sequence(w)};
        shmq_item items[MOST_RESULTS];
        shmq_buffer buffer;
        size_t count = roll(MOST_RESULTS + 1);
        fill_items(items, count, next);
        freeze_soon_if_asked(&self->freezer);
        if (count == 0) {
            fill_buffers(w, &buffer, 1, next);
            assert_ok(shmq_commit(w, &buffer, PATIENCE));
        } else if (count == 1) {
            assert_ok(shmq_send(w, items->data, items->size, PATIENCE));
        } else {
            assert_ok(shmq_send_batch(w, items, count, NULL, PATIENCE));
        }
    }
    close_writer(w);
}

static int forward_in_place(shmq_reader *r, const shmq_msg *input, shmq_writer *w, size_t count,
                            struct head first)
{
    shmq_buffer buffers[MOST_RESULTS];
    fill_buffers(w, buffers, count, first);
    int rc = shmq_forward_buffers(r, input, w, buffers, count, PATIENCE);
    for (size_t i = 0; i < count && rc != SHMQ_OK; i++)
        assert_ok(shmq_unreserve(w, &buffers[i]));
    return rc;
}

static int forward_copies(shmq_reader *r, const shmq_msg *input, shmq_writer *w, size_t count,
                          struct head first)
{
    shmq_item items[MOST_RESULTS];
    fill_items(items, count, first);
    if (count == 1 && roll(3))
        return shmq_forward(r, input, w, items->data, items->size, PATIENCE);
    int rc = shmq_forward_batch(r, input, w, items, count, PATIENCE);
    storm->repeats += rc == SHMQ_OK && count > 0 && items->id == 0;
    return rc;
}

static void forward(struct worker *self, size_t stage)
{
    shmq_reader *r =
        open_reader_with(storm->names[stage], READER_OPTIONS(.lock_wait_ns = PATIENCE));
    shmq_writer *w =
        open_writer_with(storm->names[stage + 1], WRITER_OPTIONS(.lock_wait_ns = PATIENCE));
    shmq_msg input;
    int rc;
    for (uint64_t attempt = self->life << 32; (rc = shmq_recv(r, &input, PATIENCE)) == SHMQ_OK;) {
        uint64_t key = check(&input).key;
        freeze_soon_if_asked(&self->freezer);
        rc = (roll(4) ? forward_copies : forward_in_place)(r, &input, w, result_count(key, stage),
                                                           (struct head){4 * key, ++attempt});
        if (rc != SHMQ_ESTALE)
            assert_ok(rc);
    }
    assert_rc(SHMQ_ECLOSED, rc);
    close_reader(r);
    close_writer(w);
}

static void work(const void *argument)
{
    struct worker *self = (struct worker *)argument;
    seed_dice(storm->seed, self->life);
    if (self->index == 0)
        produce(self);
    else
        forward(self, (self->index - 1) / 2);
}

/* ---- The end of the chain, which is never struck ---- */

static void consume(const void *argument)
{
    struct tally *tally = (struct tally *)argument;
    shmq_reader *r =
        open_reader_with(storm->names[STAGES], READER_OPTIONS(.lock_wait_ns = PATIENCE));
    struct head previous = {0};
    shmq_msg msg;
    int rc;
    while ((rc = shmq_recv(r, &msg, PATIENCE)) == SHMQ_OK) {
        struct head head = check(&msg);
        if (head.key % 4) { /* one input's results are together, and from one attempt */
            assert_int_equal(head.key, previous.key + 1);
            assert_int_equal(head.attempt, previous.attempt);
        }
        previous = head;
        tally->count++;
        tally->digest += hash(head.key);
        assert_ok(shmq_ack(r, &msg));
    }
    assert_rc(SHMQ_ECLOSED, rc);
    close_reader(r);
}

// NOLINTNEXTLINE(misc-no-recursion): once for each stage
static void expect(struct tally *tallies, size_t channel, uint64_t key)
{
    tallies[channel].count++;
    tallies[channel].digest += hash(key);
    for (size_t i = 0; channel < STAGES && i < result_count(key, channel); i++)
        expect(tallies, channel + 1, 4 * key + i);
}

/* ---- The killer ---- */

static void start_worker(struct worker *worker)
{
    *worker = (struct worker){.index = (size_t)(worker - storm->workers), .life = ++storm->lives};
    worker->pid = child_start(work, worker);
}

/* Let all go on whose stop is over, and any but the victim that froze too late to be struck. */
static void continue_workers(const struct worker *victim)
{
    for (struct worker *worker = storm->workers; worker < storm->workers + WORKERS; worker++) {
        if (worker == victim || worker->stopped_until_ns > now_ns())
            continue;
        worker->freezer.frozen = false;
        if (worker->stopped_until_ns)
            kill(worker->pid, SIGCONT);
        worker->stopped_until_ns = 0;
    }
}

/* Returns whether it was a kill. */
static bool strike(void)
{
    struct worker *victim;
    do {
        continue_workers(NULL);
        victim = &storm->workers[roll(WORKERS)];
    } while (victim->stopped_until_ns);

    victim->freezer.asked = true;
    for (int64_t until_ns = now_ns() + 2 * LEASE_NS;
         !victim->freezer.frozen && now_ns() < until_ns;) {
        sleep_ns(100000);
        continue_workers(victim);
    }
    if (roll(8) == 0) {
        kill(victim->pid, SIGSTOP);
        victim->stopped_until_ns = now_ns() + LEASE_NS + (int64_t)roll(LEASE_NS);
        return false;
    }
    child_kill(victim->pid);
    start_worker(victim);
    return true;
}

/* Each channel ends once all that feed it have. */
static void finish(pid_t consumer)
{
    /* One that was asked to freeze may yet do so, and one that is killed cannot. */
    for (struct worker *worker = storm->workers; worker < storm->workers + WORKERS; worker++) {
        child_kill(worker->pid);
        start_worker(worker);
    }
    storm->is_ending = true;
    for (size_t channel = 0; channel <= STAGES; channel++) {
        for (size_t index = channel ? 2 * channel - 1 : 0; index <= 2 * channel; index++)
            child_join(storm->workers[index].pid);
        assert_ok(shmq_complete(storm->names[channel], NULL));
    }
    child_join(consumer);
}

static void audit(const struct tally *consumed, uint64_t kills, uint64_t stops)
{
    struct tally expected[STAGES + 1] = {0};
    uint64_t inputs = status_of(storm->names[0])->producers[0].sequence;
    uint64_t expired = 0;
    for (uint64_t key = 0; key < inputs; key++)
        expect(expected, 0, key);
    for (size_t channel = 0; channel <= STAGES; channel++) {
        const shmq_status *status = status_of(storm->names[channel]);
        assert_int_equal(status->sent, expected[channel].count);
        assert_int_equal(status->acked, status->sent);
        assert_int_equal(status->message_count + status->memory_used, 0);
        expired += status->expired;
    }
    assert_int_equal(consumed->count, expected[STAGES].count);
    assert_int_equal(consumed->digest, expected[STAGES].digest);
    print_message("%" PRIu64 " kills and %" PRIu64 " stops among %" PRIu64 " inputs: %" PRIu64
                  " leases ran out, and at least %" PRIu64 " attempts found their results sent\n",
                  kills, stops, inputs, expired, (uint64_t)storm->repeats);
    assert_true(kills + stops < 2000 || (expired > 0 && storm->repeats > 0));
}

static void run_storm(uint32_t flags, uint64_t strikes)
{
    storm = shared_memory(sizeof *storm);
    storm->seed = choose_seed();
    seed_dice(storm->seed, 0);
    for (size_t channel = 0; channel <= STAGES; channel++)
        storm->names[channel] = new_channel(
            CONFIG(.flags = flags, .capacity = 32, .spare_slots = 32, .max_size = MAX_SIZE,
                   .memory = 16 * (uint64_t)MAX_SIZE, .max_deliveries = 0, .max_participants = 16,
                   .lease_ns = channel < STAGES ? LEASE_NS : 0));
    struct tally *consumed = shared_memory(sizeof *consumed);
    pid_t consumer = child_start(consume, consumed);
    for (size_t index = 0; index < WORKERS; index++)
        start_worker(&storm->workers[index]);

    uint64_t kills = 0;
    for (uint64_t struck = 0; struck < strikes; struck++)
        kills += strike();
    finish(consumer);
    audit(consumed, kills, strikes - kills);
}

static void a_chain_loses_and_repeats_nothing(void **state)
{
    run_storm(0, setting("SHMQ_STORM_KILLS", DEFAULT_STRIKES));
}

static void nor_does_it_with_the_locks_of_containers(void **state)
{
    run_storm(SHMQ_CONTAINERS, setting("SHMQ_STORM_KILLS", DEFAULT_STRIKES) / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_chain_loses_and_repeats_nothing),
        TEST(nor_does_it_with_the_locks_of_containers),
    };
    return RUN_TESTS(tests);
}
