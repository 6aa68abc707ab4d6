/* The C tests' fixture, for C++. Include it last: cmocka has macros with common names. */
#ifndef SHMQ_TESTS_CPP_SUPPORT_HPP
#define SHMQ_TESTS_CPP_SUPPORT_HPP

#include <shmq/shmq.hpp>

extern "C" {
#include "support/fixture.h"
}

using namespace std::chrono_literals;

#define assert_throws(expected, statement)                                                         \
    do {                                                                                           \
        std::error_code thrown;                                                                    \
        try {                                                                                      \
            statement;                                                                             \
        } catch (const std::system_error &error) {                                                 \
            thrown = error.code();                                                                 \
        }                                                                                          \
        assert_int_equal(thrown.value(), static_cast<int>(expected));                              \
        assert_true(thrown == (expected));                                                         \
    } while (0)

inline const char *new_channel(const shmq::Config &config = {})
{
    const char *name = unique_name();
    shmq::create(name, config);
    return name;
}

inline auto status_of(const char *name)
{
    shmq_status *status = nullptr;
    assert_ok(shmq_stat(name, SHMQ_STAT_MESSAGES, &status));
    return std::unique_ptr<shmq_status, void (*)(shmq_status *)>(status, shmq_status_free);
}

/* A new channel with a handle on each end. */
struct Ends {
    explicit Ends(const shmq::Config &config = {}) : name(new_channel(config)), w(name), r(name) {}

    const char *name;
    shmq::Writer w;
    shmq::Reader r;
};

/* What a reader of any kind has for now, acked and joined by spaces. */
template <class Reader> std::string take_all(Reader &reader)
{
    std::string all;
    while (auto message = reader.recv(shmq::nowait)) {
        all.append(all.empty() ? "" : " ").append(message->text());
        message->ack();
    }
    return all;
}

#endif
