/* Channels from C++: ownership, scopes, exceptions, timeouts and forwarding. */
#include <array>
#include <cmath>
#include <stdexcept>
#include <thread>

#include "support.hpp"

using shmq::Errc;

template <class... T>
constexpr bool
    move_only = ((std::is_nothrow_move_constructible_v<T> && std::is_nothrow_move_assignable_v<T> &&
                  !std::is_copy_constructible_v<T> && !std::is_copy_assignable_v<T>)&&...);
static_assert(move_only<shmq::Writer, shmq::Reader, shmq::Message, shmq::Reservation, shmq::Cancel,
                        shmq::stream::Writer, shmq::stream::Reader, shmq::stream::Message,
                        shmq::stream::Reservation, shmq::Client, shmq::Server, shmq::Request>);

/* A bare number has no unit, and these have no bytes that another process could use. */
static_assert(!std::is_convertible_v<int, shmq::Timeout>);
static_assert(!std::is_convertible_v<std::vector<std::string>, shmq::Bytes>);

static void timeouts_round_up_and_neither_overflow_nor_turn_negative(void **state)
{
    using namespace std::chrono;
    static_assert(shmq::Timeout(1500us).ns() == 1500000 && shmq::Timeout(0.25s).ns() == 250000000);
    static_assert(shmq::Timeout(duration<int, std::pico>(1)).ns() == 1);
    static_assert(shmq::Timeout(-1s).ns() == 0 && shmq::Timeout(hours::min()).ns() == 0);
    static_assert(shmq::Timeout(hours::max()).ns() == SHMQ_FOREVER);
    assert_int_equal(shmq::Timeout(duration<double>(NAN)).ns(), 0);
    assert_int_equal(shmq::Timeout(steady_clock::time_point::min()).ns(), 0);
    assert_true(shmq::Timeout(time_point<steady_clock, hours>::max()).ns() == SHMQ_FOREVER);
    assert_in_range(shmq::Timeout(system_clock::now() + 1h).ns(), shmq::to_ns(50min),
                    shmq::to_ns(1h));
}

static void payloads_of_each_kind_arrive(void **state)
{
    Ends c;
    c.w.send("literal");
    c.w.send(std::string("string"));
    c.w.send(std::array<char, 2>{'a', 'b'});
    assert_int_equal(c.w.send_batch({"x", "y"}), 2);
    assert_int_equal(c.w.send_batch(std::vector<std::string>{"z"}), 1);
    assert_true(take_all(c.r) == "literal string ab x y z");

    c.w.send(std::vector<std::uint32_t>{1, 2, 3});
    c.w.send(shmq::Bytes::of(2.5));
    c.w.send({});
    auto batch = c.r.recv_batch(8);
    assert_int_equal(batch.size(), 3);
    assert_int_equal(batch[0].size(), 12);
    assert_throws(Errc::invalid, batch[0].as<double>());
    assert_true(batch[1].as<double>() == 2.5 && batch[2].text().empty());
}

static void the_end_a_timeout_and_a_failure_differ(void **state)
{
    Ends c, failing;
    assert_true(!c.r.recv(1ms) && !c.r.ended());
    c.w.complete();
    assert_true(!c.r.recv() && c.r.ended() && c.r.recv_batch(2).empty());
    assert_throws(Errc::closed, c.w.send("late"));
    shmq::complete(failing.name, "no disk");
    assert_throws(Errc::failed, (void)failing.r.recv());
}

static void an_error_names_its_cause_and_matches_the_standard_condition(void **state)
{
    const char *name = unique_name();
    std::string what;
    try {
        shmq::Reader reader(name);
    } catch (const std::system_error &error) {
        what = error.what();
        assert_true(error.code() == std::errc::no_such_file_or_directory);
        assert_string_equal(error.code().category().name(), "shmq");
    }
    assert_contains(what.c_str(), name);
}

static void a_message_that_leaves_its_scope_comes_back_unblamed(void **state)
{
    Ends c;
    c.w.send("a");
    for (unsigned delivery = 1; delivery < 10; delivery++) {
        auto message = c.r.recv(0s);
        assert_true(message && message->deliveries() == delivery && message->attempt() == 1);
    }
    assert_int_equal(status_of(c.name)->acked, 0);
}

static void a_message_that_keeps_throwing_becomes_a_dead_letter(void **state)
{
    Ends c;
    c.w.send("poison");
    for (unsigned attempt = 1; attempt <= shmq::Config().max_deliveries; attempt++) {
        try {
            auto message = c.r.recv(0s);
            assert_int_equal(message->attempt(), attempt);
            throw std::runtime_error("no good");
        } catch (const std::runtime_error &) {
        }
    }
    assert_int_equal(status_of(c.name)->dead, 1);
    assert_contains(status_of(c.name)->messages[0].note, "exception");
}

static void it_takes_none_of_its_batch_with_it(void **state)
{
    Ends c;
    c.w.send_batch({"x", "1", "2"});
    c.w.complete();
    int sum = 0;
    while (!c.r.ended()) {
        try {
            for (auto &message : c.r.recv_batch(16)) {
                sum += std::stoi(std::string(message.text()));
                message.ack();
            }
        } catch (const std::invalid_argument &) {
        }
    }
    assert_int_equal(sum, 3);
    assert_int_equal(status_of(c.name)->dead, 1);
}

static void the_longest_delay_does_not_overflow(void **state)
{
    Ends c;
    c.w.send("a");
    c.r.recv(0s)->nack("later", std::chrono::hours::max());
    assert_false(c.r.recv(0s).has_value());
}

static void an_exception_from_before_the_receive_is_no_failure(void **state)
{
    struct Peek {
        shmq::Reader &reader;
        ~Peek()
        {
            std::error_code error;
            assert_true(reader.recv(0s, error).has_value());
        }
    };
    Ends c;
    c.w.send("a");
    try {
        Peek peek{c.r};
        throw std::runtime_error("unrelated");
    } catch (const std::runtime_error &) {
    }
    assert_int_equal(c.r.recv(0s)->attempt(), 1);
}

static void a_writer_that_an_exception_destroys_has_not_finished(void **state)
{
    shmq::Config config;
    config.writers = 1;
    const char *name = new_channel(config);
    try {
        shmq::Writer writer(name);
        throw std::runtime_error("half done");
    } catch (const std::runtime_error &) {
    }
    assert_int_equal(status_of(name)->state, SHMQ_STATE_OPEN);
    shmq::Writer(name).close();
    assert_int_equal(status_of(name)->state, SHMQ_STATE_DONE);
}

static void a_message_is_settled_once_and_then_shows_nothing(void **state)
{
    Ends c;
    c.w.send_batch({"ack", "nack", "dead", "release"});
    auto batch = c.r.recv_batch(4);
    batch[0].renew();
    batch[0].ack();
    batch[1].nack("later", 1h);
    batch[2].dead_letter("never");
    batch[3].release();
    for (auto &message : batch) {
        assert_true(message.settled() && !message.data() && message.text().empty());
        assert_throws(Errc::stale, message.ack());
    }
    auto status = status_of(c.name);
    assert_true(status->acked == 1 && status->delayed == 1 && status->dead == 1);
    assert_true(take_all(c.r) == "release");
}

static void moves_keep_one_owner_and_a_message_keeps_its_reader(void **state)
{
    Ends c;
    c.w.send_batch({"a", "b"});
    auto first = c.r.recv(), second = c.r.recv();
    shmq::Reader moved = std::move(c.r);
    assert_throws(Errc::invalid, (void)c.r.recv());
    moved.close();
    *first = std::move(*second);
    assert_true(first->text() == "b" && status_of(c.name)->leased == 1);
    assert_int_equal(status_of(c.name)->participant_count, 2);
    first->ack();
    assert_int_equal(status_of(c.name)->participant_count, 1);
    assert_true(shmq::Reader(c.name).recv()->text() == "a");
}

static void a_reservation_is_sent_only_by_its_commit(void **state)
{
    shmq::Config config;
    config.capacity = 1;
    Ends c(config);
    (void)c.w.reserve(1000);
    assert_int_equal(status_of(c.name)->reserved, 0);

    auto room = c.w.reserve(1000);
    std::memset(room.data(), 'x', room.size());
    room.truncate(2);
    room.set_tag(7);
    assert_true(c.w.try_send("first") && !c.w.try_send("full"));
    assert_throws(Errc::timed_out, room.commit(1ms));
    assert_true(take_all(c.r) == "first");
    room.commit();
    auto message = c.r.recv(0s);
    assert_true(message->text() == "xx" && message->tag() == 7 && message->id() == room.id());
}

static void forwarding_sends_and_acks_or_leaves_the_input_held(void **state)
{
    shmq::Config config;
    config.capacity = 1;
    Ends in, out(config);
    in.w.send_batch({"one", "two", "three"});
    auto inputs = in.r.recv_batch(3);
    inputs[0].forward(out.w, inputs[0].text().substr(1));
    assert_throws(Errc::timed_out, inputs[1].forward_batch(out.w, {"a", "b"}, 1ms));
    assert_true(take_all(out.r) == "ne" && !inputs[1].settled());
    inputs[1].forward_batch(out.w, {"a", "b"});
    assert_true(take_all(out.r) == "a b");
    auto room = out.w.reserve(1);
    *room.data() = std::byte{'r'};
    inputs[2].forward(room);
    assert_true(take_all(out.r) == "r" && room.settled());
    assert_int_equal(status_of(in.name)->acked, 3);
}

static void options_reach_the_library(void **state)
{
    const char *name = unique_name();
    shmq::Config config;
    shmq::WriterOptions options;
    options.create = &config;
    options.producer = "importer";
    shmq::SendOptions urgent;
    urgent.priority = 9;
    shmq::Writer(name, options).send("plain");
    shmq::Writer(name, options).send_with("urgent", urgent);
    assert_int_equal(shmq::Writer(name, options).sequence(), 2);

    shmq::Cancel token;
    shmq::ReaderOptions reading;
    reading.cancel = token.get();
    shmq::Reader reader(name, reading);
    assert_true(take_all(reader) == "urgent plain");
    std::thread firing([&] { token.fire(); });
    assert_throws(Errc::canceled, (void)reader.recv());
    firing.join();
}

int main()
{
    const CMUnitTest tests[] = {
        TEST(timeouts_round_up_and_neither_overflow_nor_turn_negative),
        TEST(payloads_of_each_kind_arrive),
        TEST(the_end_a_timeout_and_a_failure_differ),
        TEST(an_error_names_its_cause_and_matches_the_standard_condition),
        TEST(a_message_that_leaves_its_scope_comes_back_unblamed),
        TEST(a_message_that_keeps_throwing_becomes_a_dead_letter),
        TEST(it_takes_none_of_its_batch_with_it),
        TEST(the_longest_delay_does_not_overflow),
        TEST(an_exception_from_before_the_receive_is_no_failure),
        TEST(a_writer_that_an_exception_destroys_has_not_finished),
        TEST(a_message_is_settled_once_and_then_shows_nothing),
        TEST(moves_keep_one_owner_and_a_message_keeps_its_reader),
        TEST(a_reservation_is_sent_only_by_its_commit),
        TEST(forwarding_sends_and_acks_or_leaves_the_input_held),
        TEST(options_reach_the_library),
    };
    return RUN_TESTS(tests);
}
