/* Select and the descriptors under load, and beside a stopped process. */
#include "support/peers.h"

#include <bsd/stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    CHANNELS = 4,
    BURST_MAX = 100,
};

struct streams {
    const char *names[CHANNELS];
    uint64_t messages;
};

/* A later message would make up for a lost wake-up, so none follows a burst until it is acked. */
static void send_bursts(const void *argument)
{
    const struct streams *streams = argument;
    shmq_writer *writers[CHANNELS];
    for (int i = 0; i < CHANNELS; i++)
        writers[i] = open_writer(streams->names[i]);
    for (uint64_t sent = 0; sent < streams->messages;) {
        shmq_writer *w = writers[arc4random_uniform(CHANNELS)];
        uint64_t end = sent + 1 + arc4random_uniform(BURST_MAX);
        for (; sent < MIN(end, streams->messages); sent++)
            assert_ok(shmq_send_tagged(w, "", 0, sent, PATIENCE));
        assert_ok(shmq_flush(w, PATIENCE));
    }
}

static pid_t start_streams(uint64_t messages, shmq_reader *readers[CHANNELS])
{
    struct streams streams = {.messages = messages};
    for (int i = 0; i < CHANNELS; i++)
        streams.names[i] = new_channel(CONFIG(.capacity = BURST_MAX, .spare_slots = 4));
    pid_t writer = child_start(send_bursts, &streams);
    for (int i = 0; i < CHANNELS; i++)
        readers[i] = open_reader(streams.names[i]);
    return writer;
}

static void take_all(shmq_reader *r, uint64_t *received)
{
    shmq_msg msg;
    int rc;
    while ((rc = shmq_recv(r, &msg, SHMQ_NOWAIT)) == SHMQ_OK) {
        assert_int_equal(msg.tag, (*received)++);
        assert_ok(shmq_ack(r, &msg));
    }
    assert_rc(SHMQ_ETIMEDOUT, rc);
}

/* Half of the descriptors are edge-triggered. */
static void receive_by_epoll(uint64_t messages)
{
    shmq_reader *readers[CHANNELS];
    pid_t writer = start_streams(messages, readers);
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    for (int i = 0; i < CHANNELS; i++) {
        int fd;
        struct epoll_event event = {EPOLLIN | (i % 2 ? EPOLLET : 0), {.ptr = readers[i]}};
        assert_ok(shmq_reader_fd(readers[i], &fd));
        assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), 0);
    }
    uint64_t wake_ups = 0;
    for (uint64_t received = 0; received < messages; wake_ups++) {
        struct epoll_event event;
        assert_int_equal(epoll_wait(epoll, &event, 1, PATIENCE / SHMQ_MS(1)), 1);
        take_all(event.data.ptr, &received);
    }
    close(epoll);
    child_join(writer);
    assert_in_range(wake_ups, messages / BURST_MAX / 2, 2 * messages);
}

static void an_epoll_loop_misses_no_wake_up_in_a_million_messages(void **state)
{
    receive_by_epoll(1000000);
}

static void receive_by_select(uint64_t messages)
{
    shmq_reader *readers[CHANNELS];
    shmq_case cases[CHANNELS];
    pid_t writer = start_streams(messages, readers);
    for (int i = 0; i < CHANNELS; i++)
        cases[i] = (shmq_case){.reader = readers[i]};
    for (uint64_t received = 0; received < messages;) {
        size_t ready;
        uint64_t before = received;
        assert_ok(shmq_select(cases, CHANNELS, &ready, NULL, PATIENCE));
        take_all(readers[ready], &received);
        assert_true(received > before);
    }
    child_join(writer);
}

static void select_is_never_wrong_for_a_lone_reader(void **state)
{
    receive_by_select(200000);
}

/* Were each select to give the stopped process's lock its 20 ms, this would take 40 s. */
static void a_stopped_process_on_one_channel_does_not_slow_the_others(void **state)
{
    struct ends stuck = open_ends(CONFIG(.full_mode = SHMQ_FULL_DROP_WRITE));
    struct ends busy = open_ends(NULL);
    stopped_with_lock(stuck.name, SHMQ_ROLE_READER);
    send_words(stuck.w, "out-of-reach");
    shmq_case cases[] = {{.reader = stuck.r}, {.reader = busy.r}};
    size_t ready;
    int64_t began_ns = now_ns();
    for (int i = 0; i < 2000; i++) {
        send_words(busy.w, "a");
        assert_ok(shmq_select(cases, 2, &ready, NULL, PATIENCE));
        assert_int_equal(ready, 1);
        assert_delivers(busy.r, "a");
        assert_in_range(now_ns() - began_ns, 0, PATIENCE);
    }
    assert_rc(SHMQ_ETIMEDOUT, shmq_select(cases, 2, &ready, NULL, SHMQ_MS(30)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_epoll_loop_misses_no_wake_up_in_a_million_messages),
        TEST(select_is_never_wrong_for_a_lone_reader),
        TEST(a_stopped_process_on_one_channel_does_not_slow_the_others),
    };
    return RUN_TESTS(tests);
}
