/* Streams, over stream.h. */
#ifndef SHMQ_CPP_STREAM_HPP
#define SHMQ_CPP_STREAM_HPP

#include <initializer_list>
#include <shmq/cpp/handle.hpp>

namespace shmq::detail {

inline void unreserve_in_stream(shmq_stream_writer *writer, const shmq_buffer &buffer, bool)
{
    shmq_stream_unreserve(writer, &buffer);
}

/* A subscription is only a position, so there is nothing to hand back. */
inline void leave_unacked(shmq_stream_reader *, const shmq_msg &, bool)
{
}

} // namespace shmq::detail

namespace shmq::stream {

using Config = detail::Settings<shmq_stream_config, shmq_stream_config_init>;
using SubscribeOptions =
    detail::Settings<shmq_stream_subscribe_options, shmq_stream_subscribe_options_init>;
using WriterOptions = detail::Settings<shmq_stream_writer_options, shmq_stream_writer_options_init>;
using ReaderOptions = detail::Settings<shmq_stream_reader_options, shmq_stream_reader_options_init>;

inline void create(CString name, const Config &config = {}, OnError on_error = {})
{
    on_error.check(shmq_stream_create(name.get(), &config));
}

inline void unlink(CString name, OnError on_error = {})
{
    on_error.check(shmq_stream_unlink(name.get()));
}

inline void subscribe(CString name, CString subscription, const SubscribeOptions &options = {},
                      OnError on_error = {})
{
    on_error.check(shmq_stream_subscribe(name.get(), subscription.get(), &options));
}

inline void unsubscribe(CString name, CString subscription, OnError on_error = {})
{
    on_error.check(shmq_stream_unsubscribe(name.get(), subscription.get()));
}

/* Other writers wait until it is committed or destroyed. */
class Reservation : public detail::Room<shmq_stream_writer, detail::unreserve_in_stream> {
  public:
    using Room::Room;

    /* It never waits. The reservation is gone afterwards, even after a failure. */
    void commit(OnError on_error = {})
    {
        if (!held(on_error))
            return;
        auto writer = std::move(owner_);
        on_error.check(shmq_stream_commit(writer.get(), &raw_));
    }
};

class Writer
    : public detail::Handle<shmq_stream_writer, shmq_stream_writer_close, shmq_stream_writer_fd> {
  public:
    Writer() noexcept = default;
    explicit Writer(CString name, const WriterOptions &options = {}, OnError on_error = {})
    {
        attach(on_error, shmq_stream_writer_open, name.get(), &options);
    }

    void send(Bytes payload, Timeout timeout = forever, OnError on_error = {})
    {
        on_error.check(shmq_stream_send(get(), payload.data(), payload.size(), timeout.ns()));
    }

    /* As send(), but it returns false if the stream stays full. */
    [[nodiscard]] bool try_send(Bytes payload, Timeout timeout = nowait, OnError on_error = {})
    {
        return on_error.check_allowing(
            SHMQ_ETIMEDOUT, shmq_stream_send(get(), payload.data(), payload.size(), timeout.ns()));
    }

    void send_tagged(Bytes payload, std::uint64_t tag, Timeout timeout = forever,
                     OnError on_error = {})
    {
        on_error.check(
            shmq_stream_send_tagged(get(), payload.data(), payload.size(), tag, timeout.ns()));
    }

    /* Returns how many were sent. Pass a std::error_code to learn that after a failure. */
    template <class Range = std::initializer_list<Bytes>>
    std::size_t send_batch(const Range &payloads, Timeout timeout = forever, OnError on_error = {})
    {
        auto items = detail::items_of(payloads);
        std::size_t sent = 0;
        on_error.check(
            shmq_stream_send_batch(get(), items.data(), items.size(), &sent, timeout.ns()));
        return sent;
    }

    [[nodiscard]] Reservation reserve(std::size_t size, Timeout timeout = forever,
                                      OnError on_error = {})
    {
        shmq_buffer buffer{};
        bool ok = on_error.check(shmq_stream_reserve(get(), size, &buffer, timeout.ns()));
        return {ok ? handle_.share() : detail::RefPtr<shmq_stream_writer>(), buffer};
    }

    void flush(Timeout timeout = forever, OnError on_error = {})
    {
        on_error.check(shmq_stream_flush(get(), timeout.ns()));
    }

    void complete(CString error = nullptr, OnError on_error = {})
    {
        on_error.check(shmq_stream_writer_complete(get(), error.get()));
    }
};

/*
 * Destroying it acks nothing. Its payload is valid until it or a later message is acked, or the
 * reader seeks; unless the subscription blocks, only until the next receive.
 */
class Message : public detail::Loan<shmq_stream_reader, shmq_msg, detail::leave_unacked> {
  public:
    using Loan::Loan;

    std::uint64_t id() const noexcept { return raw_.id; }
    std::uint64_t tag() const noexcept { return raw_.tag; }
    std::uint32_t deliveries() const noexcept { return raw_.deliveries; }

    /* This message and all before it are done with. */
    void ack(OnError on_error = {})
    {
        if (held(on_error))
            settle(shmq_stream_ack(owner_.get(), &raw_), on_error);
    }
};

class Reader
    : public detail::Receiver<shmq_stream_reader, shmq_stream_reader_close, shmq_stream_reader_fd> {
  public:
    Reader() noexcept = default;

    /* With no subscription named, it has one of its own, which ends when the reader closes. */
    explicit Reader(CString name, CString subscription = nullptr, const ReaderOptions &options = {},
                    OnError on_error = {})
    {
        attach(on_error, shmq_stream_reader_open, name.get(), subscription.get(), &options);
    }

    /* Gives nothing at the normal end, or if the timeout runs out. ended() tells which. */
    [[nodiscard]] std::optional<Message> recv(Timeout timeout = forever, OnError on_error = {})
    {
        return receive_one<Message>(shmq_stream_recv, timeout, on_error);
    }

    [[nodiscard]] std::vector<Message> recv_batch(std::size_t max, Timeout timeout = forever,
                                                  OnError on_error = {})
    {
        return receive_batch<Message>(shmq_stream_recv_batch, max, timeout, on_error);
    }

    /* How many messages it missed just before what its latest receive gave. */
    std::uint64_t missed() const noexcept { return shmq_stream_missed(get()); }

    /* position is an id, SHMQ_STREAM_OLDEST or SHMQ_STREAM_NEXT. */
    void seek(std::uint64_t position, OnError on_error = {})
    {
        on_error.check(shmq_stream_reader_seek(get(), position));
    }
};

} // namespace shmq::stream

#endif
