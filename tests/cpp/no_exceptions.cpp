/* The forms that do not throw, in a program that is built without exceptions. */
#include "support.hpp"

using shmq::Errc;

static void a_handle_that_did_not_open_refuses_each_call(void **state)
{
    std::error_code error;
    shmq::Writer writer(unique_name(), {}, error);
    assert_true(!writer && error == Errc::not_found && writer.sequence() == 0);
    writer.send("a", shmq::forever, error);
    assert_true(error == Errc::invalid);
    auto room = writer.reserve(1, shmq::forever, error);
    assert_true(error == Errc::invalid && !room.data());
    room.commit(shmq::forever, error);
    assert_true(error == Errc::stale);

    shmq::Client client;
    assert_true(client.call("a", 1s, error).size() == 0 && error == Errc::invalid);
    assert_true(!shmq::Server().recv(1s, error) && error == Errc::invalid);
    assert_true(shmq::Reader().fd(error) == -1 && error == Errc::invalid);
    assert_true(!shmq::stream::Reader().recv(1s, error) && error == Errc::invalid);
    assert_int_equal(shmq::stream::Reader().missed(), 0);
}

static void a_failure_sets_the_code_and_a_success_clears_it(void **state)
{
    shmq::Config config;
    config.capacity = 2;
    Ends c(config);
    std::error_code error;
    assert_int_equal(c.w.send_batch({"a", "b", "c"}, shmq::nowait, error), 2);
    assert_true(error == Errc::timed_out && error == std::errc::timed_out);
    auto message = c.r.recv(shmq::forever, error);
    assert_true(message && !error);
    shmq::abort(c.name, "stop");
    assert_true(!c.r.recv(shmq::forever, error) && error == Errc::failed && !c.r.ended());
    message->ack(error);
    assert_true(!error && status_of(c.name)->acked == 1);
}

int main()
{
    const CMUnitTest tests[] = {
        TEST(a_handle_that_did_not_open_refuses_each_call),
        TEST(a_failure_sets_the_code_and_a_success_clears_it),
    };
    return RUN_TESTS(tests);
}
