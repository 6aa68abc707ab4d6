/* What shmq_stream_stat() tells. */
#include "stream/support.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static void a_new_stream_is_empty(void **state)
{
    const shmq_stream_status *status = stream_status(new_stream(STREAM(.memory = 4096)));
    assert_int_equal(status->state, SHMQ_STATE_OPEN);
    assert_int_equal(status->config->memory, 4096);
    assert_int_equal(status->oldest_id, 1);
    assert_int_equal(status->owner_uid, geteuid());
    assert_true(status->identity && status->segment_bytes > 4096);
    assert_int_equal(status->sent + status->memory_used + status->oldest_ns + status->newest_ns +
                         status->subscription_count + status->participant_count,
                     0);
}

static void each_subscription_has_its_lag(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.memory = 1024, .max_size = 64));
    assert_ok(shmq_stream_subscribe(s.name, "idle", SUBSCRIBE(.slow = SHMQ_STREAM_SKIP)));
    shmq_stream_reader *ahead = stream_reader_with(s.name, NULL, NULL);
    send_numbers(s.w, 1, 16);
    consume_numbers(s.r, 1, 4);
    expect_number(s.r, 5);
    consume_numbers(ahead, 1, 16);
    assert_false(subscription_status(s.name, "main")->holds_back);
    send_numbers(s.w, 17, 20);
    sleep_ns(SHMQ_MS(20));

    const shmq_stream_status *status = stream_status(s.name);
    assert_true(status->sent == 20 && status->oldest_id == 5);
    assert_true(status->memory_used == 1024 && status->memory_held == 1024);
    assert_int_equal(status->subscription_count, 3);
    const shmq_stream_subscription_info *temporary = &status->subscriptions[0];
    const shmq_stream_subscription_info *idle = &status->subscriptions[1];
    const shmq_stream_subscription_info *slow = &status->subscriptions[2];
    assert_true(!temporary->name[0] && temporary->lag == 4 && !temporary->holds_back);
    assert_true(idle->lag == 20 && idle->lag_bytes == 1024 && !idle->holds_back && !idle->pid);
    assert_string_equal(slow->name, "main");
    assert_true(slow->position == 5 && slow->lag == 16 && slow->holds_back);
    assert_true(slow->unacked == 1 && slow->deliveries == 1 && slow->pid == getpid());
    assert_in_range(slow->lag_ns, SHMQ_MS(5), PATIENCE);
}

static void a_crashed_reader_shows_until_another_takes_over(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    close_stream_reader(s.r);
    send_numbers(s.w, 1, 3);
    pid_t pid = child_crash(hold_main_unacked, s.name);
    const shmq_stream_subscription_info *info = subscription_status(s.name, "main");
    assert_true(info->crashed && info->pid == pid && info->unacked == 3);
    assert_int_equal(stream_status(s.name)->crashes, 1);

    stream_reader_with(s.name, "main", NULL);
    assert_false(subscription_status(s.name, "main")->crashed);
    assert_int_equal(stream_status(s.name)->crashes, 1);
}

static void participants_show_what_they_hold(void **state)
{
    struct stream_ends s = open_stream_ends(NULL);
    shmq_buffer buffer;
    send_numbers(s.w, 1, 2);
    expect_number(s.r, 1);
    expect_number(s.r, 2);
    assert_ok(shmq_stream_reserve(s.w, 1, &buffer, SHMQ_NOWAIT));
    const shmq_stream_status *status = stream_status(s.name);
    assert_int_equal(status->participant_count, 2);
    for (size_t i = 0; i < 2; i++) {
        const shmq_participant *p = &status->participants[i];
        assert_true(p->alive && p->pid == getpid());
        assert_int_equal(p->holding, p->role == SHMQ_ROLE_WRITER ? 1 : 2);
    }
}

static void stop_here(int signal)
{
    raise(SIGSTOP);
}

/* Its copy, under the lock, faults. */
static void stop_in_a_send(const void *name)
{
    signal(SIGSEGV, stop_here);
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    shmq_stream_send(stream_writer(name), unreadable, 64, SHMQ_NOWAIT);
}

static void a_writer_that_is_stopped_in_the_lock_shows(void **state)
{
    for (uint32_t flags = 0; flags <= SHMQ_CONTAINERS; flags += SHMQ_CONTAINERS) {
        const char *name = new_stream(STREAM(.flags = flags));
        pid_t stopped = child_start_holding(stop_in_a_send, name);
        assert_rc(SHMQ_ETIMEDOUT, send_number(stream_writer(name), 1, 64, SHMQ_NOWAIT));
        const shmq_participant *participants = stream_status(name)->participants;
        assert_true(participants[0].pid == stopped && participants[0].holds_lock);
        assert_false(participants[1].holds_lock);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_new_stream_is_empty),
        TEST(each_subscription_has_its_lag),
        TEST(a_crashed_reader_shows_until_another_takes_over),
        TEST(participants_show_what_they_hold),
        TEST(a_writer_that_is_stopped_in_the_lock_shows),
    };
    return RUN_TESTS(tests);
}
