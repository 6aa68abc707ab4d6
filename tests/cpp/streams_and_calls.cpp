/* Streams and calls from C++. */
#include <stdexcept>
#include <thread>

#include "support.hpp"

using shmq::Errc;
namespace stream = shmq::stream;

static void each_subscription_gets_all_and_resumes_after_its_last_ack(void **state)
{
    const char *name = unique_name();
    stream::create(name);
    stream::subscribe(name, "log");
    stream::Reader temporary(name);
    stream::Writer writer(name);
    writer.send_tagged("a", 5);
    writer.send_batch({"b", "c"});
    (void)writer.reserve(8);
    auto room = writer.reserve(1);
    *room.data() = std::byte{'d'};
    room.commit();
    assert_true(room.id() == 4 && take_all(temporary) == "a b c d");
    {
        auto batch = stream::Reader(name, "log").recv_batch(3);
        assert_true(batch.size() == 3 && batch[0].tag() == 5);
        batch[1].ack();
    }
    assert_throws(Errc::timed_out, writer.flush(1ms));
    writer.complete();
    stream::Reader again(name, "log");
    assert_true(take_all(again) == "c d" && again.ended());
    again.seek(SHMQ_STREAM_OLDEST);
    assert_true(take_all(again) == "a b c d");
    assert_throws(Errc::busy, stream::unsubscribe(name, "log"));
    stream::unlink(name);
    assert_throws(Errc::not_found, stream::Writer{name});
}

static void a_reader_of_the_latest_is_told_what_it_missed(void **state)
{
    const char *name = unique_name();
    stream::Config config;
    stream::SubscribeOptions latest;
    latest.slow = SHMQ_STREAM_LATEST;
    stream::ReaderOptions options;
    options.create = &config;
    options.subscribe = &latest;
    stream::Reader reader(name, nullptr, options);
    stream::Writer writer(name);
    writer.send("old");
    assert_true(writer.try_send("new"));
    assert_true(reader.recv(0s)->text() == "new" && reader.missed() == 1);
}

static void a_call_gets_its_reply_or_the_servers_reason(void **state)
{
    const char *name = new_channel();
    std::thread serving([name] {
        shmq::Server server(name);
        while (auto request = server.recv()) {
            if (request->size() == 0)
                request->reply_error("it is empty");
            else
                request->reply(request->bytes());
        }
    });
    shmq::Client client(name);
    assert_true(client.call("echo").text() == "echo");
    std::string what;
    try {
        client.call("");
    } catch (const std::system_error &error) {
        what = error.what();
    }
    shmq::complete(name);
    serving.join();
    assert_contains(what.c_str(), "it is empty");
}

static void a_request_that_throws_is_served_again_and_then_fails_its_call(void **state)
{
    shmq::Config config;
    config.max_deliveries = 2;
    const char *name = new_channel(config);
    shmq::Server server(name);
    shmq::Client client(name);
    std::uint64_t id = client.start("poison", 3);
    assert_true(server.recv(0s)->wanted());
    for (int attempt = 0; attempt < 2; attempt++) {
        try {
            auto request = server.recv(0s);
            assert_true(request.has_value());
            throw std::runtime_error("no good");
        } catch (const std::runtime_error &) {
        }
    }
    auto outcome = client.next(20s);
    assert_true(outcome && outcome->id == id && outcome->tag == 3 &&
                outcome->error == Errc::failed);
    assert_contains(std::string(outcome->reason).c_str(), "exception");
    assert_false(client.next().has_value());
}

static void a_reply_that_is_too_big_settles_its_request(void **state)
{
    const char *name = new_channel();
    shmq::ClientOptions options;
    options.max_reply_size = 256;
    shmq::Client client(name, options);
    client.abandon(client.start("unwanted"));
    client.start("a");
    auto request = shmq::Server(name).recv(0s);
    assert_throws(Errc::too_big, request->reply(std::string(300, 'x')));
    assert_true(request->settled() && client.next(20s)->error == Errc::too_big);
}

int main()
{
    const CMUnitTest tests[] = {
        TEST(each_subscription_gets_all_and_resumes_after_its_last_ack),
        TEST(a_reader_of_the_latest_is_told_what_it_missed),
        TEST(a_call_gets_its_reply_or_the_servers_reason),
        TEST(a_request_that_throws_is_served_again_and_then_fails_its_call),
        TEST(a_reply_that_is_too_big_settles_its_request),
    };
    return RUN_TESTS(tests);
}
