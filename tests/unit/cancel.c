/* Cancel tokens: what they end, what they leave alone, linking, and who may fire them. */
#include "support/peers.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static shmq_cancel *token;

static struct ends open_cancelable(const shmq_config *config)
{
    token = new_token();
    struct ends c = {.name = new_channel(config)};
    c.w = open_writer_with(c.name, WRITER_OPTIONS(.cancel = token));
    c.r = open_reader_with(c.name, READER_OPTIONS(.cancel = token));
    return c;
}

static void *fire_once_asleep(void *unused)
{
    await_sleep(getpid());
    shmq_cancel_fire(token);
    return NULL;
}

static void join_thread(void *thread)
{
    pthread_join(*(pthread_t *)thread, NULL);
}

/* Another thread fires the token once this one sleeps. */
static void fire_soon(void)
{
    pthread_t *thread = shared_memory(sizeof *thread);
    assert_int_equal(pthread_create(thread, NULL, fire_once_asleep, NULL), 0);
    defer(join_thread, thread);
}

static void a_token_stays_fired(void **state)
{
    token = new_token();
    assert_false(shmq_cancel_fired(NULL));
    assert_false(shmq_cancel_fired(token));
    shmq_cancel_fire(token);
    shmq_cancel_fire(token);
    assert_true(shmq_cancel_fired(token));
    shmq_cancel_destroy(NULL);
}

static void a_fired_token_fails_sends_and_receives_but_not_settling(void **state)
{
    struct ends c = open_cancelable(NULL);
    send_words(c.w, "a b c");
    shmq_msg a = take(c.r, "a");
    shmq_msg b = take(c.r, "b");
    shmq_buffer buffer;
    assert_ok(shmq_reserve(c.w, 1, &buffer, SHMQ_NOWAIT));
    shmq_cancel_fire(token);

    shmq_msg msg;
    assert_rc(SHMQ_ECANCELED, shmq_recv(c.r, &msg, SHMQ_NOWAIT));
    assert_rc(SHMQ_ECANCELED, shmq_send(c.w, "d", 1, SHMQ_NOWAIT));
    assert_rc(SHMQ_ECANCELED, shmq_commit(c.w, &buffer, SHMQ_NOWAIT));
    assert_ok(shmq_unreserve(c.w, &buffer));
    assert_rc(SHMQ_ECANCELED, shmq_reserve(c.w, 1, &buffer, SHMQ_NOWAIT));
    assert_rc(SHMQ_ECANCELED, shmq_reader_open(c.name, READER_OPTIONS(.cancel = token), &c.r));
    assert_rc(SHMQ_ECANCELED, shmq_writer_open(c.name, WRITER_OPTIONS(.cancel = token), &c.w));
    assert_ok(shmq_ack(c.r, &a));
    assert_ok(shmq_nack(c.r, &b, 0, NULL));

    assert_int_equal(status_of(c.name)->state, SHMQ_STATE_OPEN);
    assert_delivers(open_reader(c.name), "b c");
}

static void a_thread_cancels_a_receive(void **state)
{
    struct ends c = open_cancelable(NULL);
    shmq_msg msg;
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_recv(c.r, &msg, PATIENCE));
}

static void a_thread_cancels_a_send_which_queues_nothing(void **state)
{
    struct ends c = open_cancelable(CONFIG(.capacity = 1));
    send_words(c.w, "a");
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_send(c.w, "b", 1, PATIENCE));
    assert_delivers(open_reader(c.name), "a");
}

static void a_thread_cancels_a_rendezvous_which_delivers_nothing(void **state)
{
    struct ends c = open_cancelable(CONFIG(.capacity = 0));
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_send(c.w, "a", 1, PATIENCE));
    assert_delivers(open_reader(c.name), "");
}

static void a_thread_cancels_a_flush(void **state)
{
    struct ends c = open_cancelable(NULL);
    send_words(c.w, "a");
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_flush(c.w, PATIENCE));
}

static void a_thread_cancels_a_wait_for_the_end(void **state)
{
    struct ends c = open_cancelable(NULL);
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_wait(c.name, token, PATIENCE));
}

static void a_thread_cancels_a_select(void **state)
{
    struct ends c = open_ends(NULL);
    token = new_token();
    size_t ready;
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_select(&(shmq_case){.reader = c.r}, 1, &ready, token, PATIENCE));
}

static void a_thread_cancels_a_wait_for_a_channel_to_exist(void **state)
{
    token = new_token();
    const shmq_reader_options *options = READER_OPTIONS(.wait_ns = PATIENCE, .cancel = token);
    shmq_reader *r;
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_reader_open(unique_name(), options, &r));
}

static void a_thread_cancels_a_wait_for_a_lock(void **state)
{
    struct ends c = open_cancelable(NULL);
    stopped_with_lock(c.name, SHMQ_ROLE_WRITER);
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_send(c.w, "a", 1, PATIENCE));
    children_end();
}

static void fire(int signal_number)
{
    shmq_cancel_fire(token);
}

static void receive_until_signalled(const void *name)
{
    token = new_token();
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = fire, .sa_flags = SA_RESTART}, NULL);
    shmq_reader *r = open_reader_with(name, READER_OPTIONS(.cancel = token));
    shmq_msg msg;
    assert_rc(SHMQ_ECANCELED, shmq_recv(r, &msg, SHMQ_FOREVER));
}

static void a_signal_handler_cancels_its_own_process_alone(void **state)
{
    struct ends c = open_ends(NULL);
    pid_t bystander = blocked_reader(c.name, SHMQ_WAITING_MESSAGE, SHMQ_OK);
    pid_t signalled = child_start(receive_until_signalled, c.name);
    WAIT_UNTIL(waiting_for(c.name, SHMQ_WAITING_MESSAGE) == 2);
    kill(signalled, SIGTERM);
    child_join(signalled);
    send_words(c.w, "a");
    child_join(bystander);
}

static void a_linked_token_follows_any_parent_and_no_parent_follows_it(void **state)
{
    shmq_cancel *parents[] = {new_token(), new_token()};
    shmq_cancel *linked[3];
    for (size_t i = 0; i < 2; i++)
        assert_ok(shmq_cancel_create(parents, 2, &linked[i]));
    shmq_cancel_fire(linked[0]);
    assert_false(shmq_cancel_fired(parents[0]) || shmq_cancel_fired(parents[1]));
    assert_false(shmq_cancel_fired(linked[1]));

    shmq_cancel_fire(parents[1]);
    assert_true(shmq_cancel_fired(linked[1]));
    assert_false(shmq_cancel_fired(parents[0]));
    assert_ok(shmq_cancel_create(parents, 2, &linked[2]));
    assert_true(shmq_cancel_fired(linked[2]));
    for (size_t i = 0; i < COUNT_OF(linked); i++)
        shmq_cancel_destroy(linked[i]);
}

static void a_grandparent_cancels_a_wait_through_tokens_that_were_let_go(void **state)
{
    token = new_token();
    shmq_cancel *middle;
    shmq_cancel *leaf;
    assert_ok(shmq_cancel_create(&token, 1, &middle));
    assert_ok(shmq_cancel_create(&middle, 1, &leaf));
    shmq_reader *r = open_reader_with(new_channel(NULL), READER_OPTIONS(.cancel = leaf));
    shmq_cancel_destroy(middle);
    shmq_cancel_destroy(leaf);
    shmq_msg msg;
    fire_soon();
    assert_rc(SHMQ_ECANCELED, shmq_recv(r, &msg, PATIENCE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_token_stays_fired),
        TEST(a_fired_token_fails_sends_and_receives_but_not_settling),
        TEST(a_thread_cancels_a_receive),
        TEST(a_thread_cancels_a_send_which_queues_nothing),
        TEST(a_thread_cancels_a_rendezvous_which_delivers_nothing),
        TEST(a_thread_cancels_a_flush),
        TEST(a_thread_cancels_a_wait_for_the_end),
        TEST(a_thread_cancels_a_select),
        TEST(a_thread_cancels_a_wait_for_a_channel_to_exist),
        TEST(a_thread_cancels_a_wait_for_a_lock),
        TEST(a_signal_handler_cancels_its_own_process_alone),
        TEST(a_linked_token_follows_any_parent_and_no_parent_follows_it),
        TEST(a_grandparent_cancels_a_wait_through_tokens_that_were_let_go),
    };
    return RUN_TESTS(tests);
}
