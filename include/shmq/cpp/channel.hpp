/* Channels and forwarding, over shmq.h. */
#ifndef SHMQ_CPP_CHANNEL_HPP
#define SHMQ_CPP_CHANNEL_HPP

#include <initializer_list>
#include <shmq/cpp/handle.hpp>

namespace shmq {

using Config = detail::Settings<shmq_config, shmq_config_init>;
using WriterOptions = detail::Settings<shmq_writer_options, shmq_writer_options_init>;
using ReaderOptions = detail::Settings<shmq_reader_options, shmq_reader_options_init>;
using SendOptions = detail::Settings<shmq_send_options, shmq_send_options_init>;

inline void create(CString name, const Config &config = {}, OnError on_error = {})
{
    on_error.check(shmq_create(name.get(), &config));
}

inline void complete(CString name, CString error = nullptr, OnError on_error = {})
{
    on_error.check(shmq_complete(name.get(), error.get()));
}

inline void abort(CString name, CString error, OnError on_error = {})
{
    on_error.check(shmq_abort(name.get(), error.get()));
}

inline void unlink(CString name, OnError on_error = {})
{
    on_error.check(shmq_unlink(name.get()));
}

namespace detail {

inline void unreserve(shmq_writer *writer, const shmq_buffer &buffer, bool)
{
    shmq_unreserve(writer, &buffer);
}

/* If a stopped process has the lock, these fail, and closing the reader hands the message back. */
inline void hand_back(shmq_reader *reader, const shmq_msg &msg, bool failed)
{
    if (failed)
        shmq_suspect(reader, &msg, "its reader threw an exception");
    else
        shmq_release(reader, &msg);
}

} // namespace detail

class Reservation : public detail::Room<shmq_writer, detail::unreserve> {
  public:
    using Room::Room;

    /* After a failure it is still held, and may be committed again. */
    void commit(Timeout timeout = forever, OnError on_error = {})
    {
        if (held(on_error))
            settle(shmq_commit(owner_.get(), &raw_, timeout.ns()), on_error);
    }

  private:
    friend class Message;
};

/* One that an exception destroys does not count towards Config::writers. */
class Writer : public detail::Handle<shmq_writer, shmq_writer_close, shmq_writer_fd> {
  public:
    Writer() noexcept = default;
    explicit Writer(CString name, const WriterOptions &options = {}, OnError on_error = {})
    {
        attach(on_error, shmq_writer_open, name.get(), &options);
    }
    Writer(Writer &&other) noexcept : Handle(std::move(other)) {}
    Writer &operator=(Writer &&other) noexcept
    {
        handle_ = std::move(other.handle_);
        return *this;
    }
    ~Writer()
    {
        if (unwinding_)
            abandon();
    }

    void send(Bytes payload, Timeout timeout = forever, OnError on_error = {})
    {
        on_error.check(shmq_send(get(), payload.data(), payload.size(), timeout.ns()));
    }

    /* As send(), but it returns false if the channel stays full. */
    [[nodiscard]] bool try_send(Bytes payload, Timeout timeout = nowait, OnError on_error = {})
    {
        return on_error.check_allowing(
            SHMQ_ETIMEDOUT, shmq_send(get(), payload.data(), payload.size(), timeout.ns()));
    }

    void send_with(Bytes payload, const SendOptions &options, Timeout timeout = forever,
                   OnError on_error = {})
    {
        on_error.check(
            shmq_send_with(get(), payload.data(), payload.size(), &options, timeout.ns()));
    }

    /* Returns how many were sent. Pass a std::error_code to learn that after a failure. */
    template <class Range = std::initializer_list<Bytes>>
    std::size_t send_batch(const Range &payloads, Timeout timeout = forever, OnError on_error = {})
    {
        auto items = detail::items_of(payloads);
        std::size_t sent = 0;
        on_error.check(shmq_send_batch(get(), items.data(), items.size(), &sent, timeout.ns()));
        return sent;
    }

    [[nodiscard]] Reservation reserve(std::size_t size, Timeout timeout = forever,
                                      OnError on_error = {})
    {
        shmq_buffer buffer{};
        bool ok = on_error.check(shmq_reserve(get(), size, &buffer, timeout.ns()));
        return {ok ? handle_.share() : detail::RefPtr<shmq_writer>(), buffer};
    }

    void flush(Timeout timeout = forever, OnError on_error = {})
    {
        on_error.check(shmq_flush(get(), timeout.ns()));
    }

    void complete(CString error = nullptr, OnError on_error = {})
    {
        on_error.check(shmq_writer_complete(get(), error.get()));
    }

    /* How many messages have ever been admitted under WriterOptions::producer. */
    std::uint64_t sequence() const noexcept { return shmq_writer_sequence(get()); }

    /* As close(), for a writer that did not finish its work. */
    void abandon() noexcept
    {
        handle_.close_with(shmq_writer_abandon);
        close();
    }

  private:
    detail::Unwinding unwinding_;
};

/*
 * A leased message. One that is destroyed unsettled is never acked: it is released or, if an
 * exception is unwinding, handed back as a failure by shmq_suspect().
 */
class Message : public detail::Loan<shmq_reader, shmq_msg, detail::hand_back> {
  public:
    using Loan::Loan;

    std::uint64_t id() const noexcept { return raw_.id; }
    std::uint64_t tag() const noexcept { return raw_.tag; }
    std::uint32_t deliveries() const noexcept { return raw_.deliveries; }
    std::uint32_t attempt() const noexcept { return shmq_attempt(&raw_); }

    void ack(OnError on_error = {})
    {
        if (held(on_error))
            settle(shmq_ack(owner_.get(), &raw_), on_error);
    }

    void nack(CString reason = nullptr, Timeout delay = nowait, OnError on_error = {})
    {
        std::int64_t delay_ns = delay.ns() < 0 ? INT64_MAX : delay.ns();
        if (held(on_error))
            settle(shmq_nack(owner_.get(), &raw_, delay_ns, reason.get()), on_error);
    }

    void dead_letter(CString reason = nullptr, OnError on_error = {})
    {
        if (held(on_error))
            settle(shmq_dead_letter(owner_.get(), &raw_, reason.get()), on_error);
    }

    void release(OnError on_error = {})
    {
        if (held(on_error))
            settle(shmq_release(owner_.get(), &raw_), on_error);
    }

    void renew(OnError on_error = {})
    {
        if (held(on_error))
            on_error.check(shmq_renew(owner_.get(), &raw_));
    }

    /* Send a result and ack this message, as one step. The result may be a view of the message. */
    void forward(Writer &output, Bytes result, Timeout timeout = forever, OnError on_error = {})
    {
        if (held(on_error))
            settle(shmq_forward(owner_.get(), &raw_, output.get(), result.data(), result.size(),
                                timeout.ns()),
                   on_error);
    }

    /* The same with any number of results, which are admitted together or not at all. */
    template <class Range = std::initializer_list<Bytes>>
    void forward_batch(Writer &output, const Range &results, Timeout timeout = forever,
                       OnError on_error = {})
    {
        auto items = detail::items_of(results);
        if (held(on_error))
            settle(shmq_forward_batch(owner_.get(), &raw_, output.get(), items.data(), items.size(),
                                      timeout.ns()),
                   on_error);
    }

    /* The same with a result that was built in place. */
    void forward(Reservation &result, Timeout timeout = forever, OnError on_error = {})
    {
        if (held(on_error) && result.held(on_error) &&
            settle(shmq_forward_buffers(owner_.get(), &raw_, result.owner_.get(), &result.raw_, 1,
                                        timeout.ns()),
                   on_error))
            result.owner_ = {};
    }
};

class Reader : public detail::Receiver<shmq_reader, shmq_reader_close, shmq_reader_fd> {
  public:
    Reader() noexcept = default;
    explicit Reader(CString name, const ReaderOptions &options = {}, OnError on_error = {})
    {
        attach(on_error, shmq_reader_open, name.get(), &options);
    }

    /* Gives nothing at the normal end, or if the timeout runs out. ended() tells which. */
    [[nodiscard]] std::optional<Message> recv(Timeout timeout = forever, OnError on_error = {})
    {
        return receive_one<Message>(shmq_recv, timeout, on_error);
    }

    /* Wait as recv() does for one message, and take up to max that are there. */
    [[nodiscard]] std::vector<Message> recv_batch(std::size_t max, Timeout timeout = forever,
                                                  OnError on_error = {})
    {
        return receive_batch<Message>(shmq_recv_batch, max, timeout, on_error);
    }
};

} // namespace shmq

#endif
