/*
 * shmq for C++17: channels, streams and calls. It is all in headers; link with libshmq.
 *
 * Each call does what the C call of the same name does, and the C headers state the contract.
 *
 * Errors.   A call throws std::system_error, in shmq::category(). Give it a std::error_code as its
 *           last argument, and it sets that instead.
 * Timeouts. Any std::chrono duration or time point, shmq::forever or shmq::nowait.
 * Lifetime. Handles, messages and reservations can be moved and not copied. A message or a
 *           reservation keeps its handle open, so they may be destroyed in any order.
 * Threads.  One thread at a time may use a handle and all that came from it. Destroying is a use.
 */
#ifndef SHMQ_SHMQ_HPP
#define SHMQ_SHMQ_HPP

#if __cplusplus < 201703L
#error "<shmq/shmq.hpp> needs C++17 or later: compile with -std=c++17"
#endif

#include <shmq/cpp/call.hpp>
#include <shmq/cpp/channel.hpp>
#include <shmq/cpp/stream.hpp>

#endif
