/* Calls, over call.h. */
#ifndef SHMQ_CPP_CALL_HPP
#define SHMQ_CPP_CALL_HPP

#include <shmq/cpp/channel.hpp>

namespace shmq {

using ClientOptions = detail::Settings<shmq_client_options, shmq_client_options_init>;

/* How a call that start() began has ended. The views are valid until the client's next call. */
struct Outcome {
    std::uint64_t id;
    std::uint64_t tag;
    std::error_code error;
    Bytes reply;
    std::string_view reason; /* empty on success. Another process wrote it, so escape it */
};

class Client : public detail::Handle<shmq_client, shmq_client_close, shmq_client_fd> {
  public:
    Client() noexcept = default;
    explicit Client(CString name, const ClientOptions &options = {}, OnError on_error = {})
    {
        attach(on_error, shmq_client_open, name.get(), &options);
    }

    /* Send a request and wait for its reply, which is valid until the client's next call. */
    Bytes call(Bytes request, Timeout timeout = forever, OnError on_error = {}) &
    {
        shmq_result result{};
        on_error.check(shmq_call(get(), request.data(), request.size(), &result, timeout.ns()));
        return {result.data, result.size};
    }

    /* Begin a call without waiting, and return its id. */
    std::uint64_t start(Bytes request, std::uint64_t tag = 0, Timeout timeout = forever,
                        OnError on_error = {})
    {
        std::uint64_t id = 0;
        on_error.check(
            shmq_call_start(get(), request.data(), request.size(), tag, timeout.ns(), &id));
        return id;
    }

    /* Wait for any call to end. Gives nothing if none ends in time, or if none is in flight. */
    [[nodiscard]] std::optional<Outcome> next(Timeout wait = forever, OnError on_error = {}) &
    {
        shmq_result result{};
        if (!on_error.check_allowing(SHMQ_ETIMEDOUT, shmq_call_next(get(), &result, wait.ns())))
            return std::nullopt;
        Outcome outcome{result.id, result.tag, {}, {result.data, result.size}, result.reason};
        OnError(outcome.error).check(result.status);
        return outcome;
    }

    void abandon(std::uint64_t id, OnError on_error = {})
    {
        on_error.check(shmq_call_abandon(get(), id));
    }
};

namespace detail {

inline void hand_back_request(shmq_server *server, const shmq_request &request, bool failed)
{
    hand_back(shmq_server_reader(server), request.lease, failed);
}

} // namespace detail

/* One that is destroyed unanswered is handed back as a Message is, and served again. */
class Request : public detail::Loan<shmq_server, shmq_request, detail::hand_back_request> {
  public:
    using Loan::Loan;

    /* Whether its caller still waits for it. */
    bool wanted() const noexcept { return !settled() && shmq_request_wanted(owner_.get(), &raw_); }

    void reply(Bytes payload, Timeout timeout = forever, OnError on_error = {})
    {
        if (!held(on_error))
            return;
        int rc = shmq_reply(owner_.get(), &raw_, payload.data(), payload.size(), timeout.ns());
        if (rc == SHMQ_ETOOBIG) /* the caller has been told, and the request is acked */
            owner_ = {};
        settle(rc, on_error);
    }

    /* End the call with Errc::failed and this reason. */
    void reply_error(CString reason, OnError on_error = {})
    {
        if (held(on_error))
            settle(shmq_reply_error(owner_.get(), &raw_, reason.get()), on_error);
    }

    void renew(OnError on_error = {})
    {
        if (held(on_error))
            on_error.check(shmq_renew(shmq_server_reader(owner_.get()), &raw_.lease));
    }
};

class Server : public detail::Receiver<shmq_server, shmq_server_close, shmq_server_fd> {
  public:
    Server() noexcept = default;
    explicit Server(CString name, const ReaderOptions &options = {}, OnError on_error = {})
    {
        attach(on_error, shmq_server_open, name.get(), &options);
    }

    /* Gives nothing at the normal end, or if the timeout runs out. ended() tells which. */
    [[nodiscard]] std::optional<Request> recv(Timeout timeout = forever, OnError on_error = {})
    {
        return receive_one<Request>(shmq_server_recv, timeout, on_error);
    }
};

} // namespace shmq

#endif
