/* Who owns a C handle, and what the handles and messages of every kind have in common. */
#ifndef SHMQ_CPP_HANDLE_HPP
#define SHMQ_CPP_HANDLE_HPP

#include <exception>
#include <new>
#include <optional>
#include <shmq/cpp/values.hpp>

namespace shmq::detail {

/* Tells whether an exception that was thrown since its construction is unwinding the stack. */
class Unwinding {
  public:
    explicit operator bool() const noexcept { return std::uncaught_exceptions() > before_; }

  private:
    int before_ = std::uncaught_exceptions();
};

/* A share in a C handle. The count is not atomic, because a handle has one thread at a time. */
template <class C> class RefPtr {
  public:
    using Close = void (*)(C *);

    RefPtr() noexcept = default;
    RefPtr(C *handle, Close close) noexcept : shared_(new (std::nothrow) Shared{handle, close, 1})
    {
    }
    RefPtr(RefPtr &&other) noexcept : shared_(std::exchange(other.shared_, nullptr)) {}
    RefPtr &operator=(RefPtr &&other) noexcept
    {
        RefPtr taken(std::move(other));
        std::swap(shared_, taken.shared_);
        return *this;
    }
    ~RefPtr()
    {
        if (shared_ && --shared_->count == 0) {
            shared_->close(shared_->handle);
            delete shared_;
        }
    }

    RefPtr share() const noexcept
    {
        RefPtr other;
        other.shared_ = shared_;
        shared_->count++;
        return other;
    }

    /* The C calls refuse a null handle, so an empty one needs no check here. */
    C *get() const noexcept { return shared_ ? shared_->handle : nullptr; }

    void close_with(Close close) noexcept
    {
        if (shared_)
            shared_->close = close;
    }

  private:
    struct Shared {
        C *handle;
        Close close;
        std::size_t count;
    } *shared_ = nullptr;
};

template <class C, void (*close_handle)(C *), int (*get_fd)(C *, int *)> class Handle {
  public:
    /* False if opening failed, and after a move or close(). Calls then give Errc::invalid. */
    explicit operator bool() const noexcept { return get() != nullptr; }

    /* For the C calls that have no counterpart here. Do not close it. */
    C *get() const noexcept { return handle_.get(); }

    /* Close it now, or as soon as no message or reservation of its own is left. */
    void close() noexcept { handle_ = {}; }

    /* A descriptor for an event loop, as shmq_reader_fd() describes. */
    int fd(OnError on_error = {})
    {
        int descriptor = -1;
        on_error.check(get_fd(get(), &descriptor));
        return descriptor;
    }

  protected:
    template <class Open, class... Arguments>
    void attach(OnError on_error, Open open, Arguments... arguments)
    {
        C *opened = nullptr;
        if (!on_error.check(open(arguments..., &opened)))
            return;
        handle_ = RefPtr<C>(opened, close_handle);
        if (!get()) {
            close_handle(opened);
            on_error.check(SHMQ_ESYSTEM, "cannot allocate a handle");
        }
    }

    RefPtr<C> handle_;
};

/* A handle that receives. */
template <class C, void (*close_handle)(C *), int (*get_fd)(C *, int *)>
class Receiver : public Handle<C, close_handle, get_fd> {
  public:
    /* Whether the latest receive gave nothing because of the normal end, and not of its timeout. */
    bool ended() const noexcept { return ended_; }

  protected:
    /* A wait for ever that times out is an error, lest a loop take it for the end. */
    bool received(int rc, Timeout timeout, OnError on_error)
    {
        ended_ = rc == SHMQ_ECLOSED;
        return on_error.check_allowing(ended_ || timeout.ns() < 0 ? SHMQ_ECLOSED : SHMQ_ETIMEDOUT,
                                       rc);
    }

    /* The C call fills the message in where the caller will find it. A copy would stall on that. */
    template <class Message, class Receive>
    std::optional<Message> receive_one(Receive receive, Timeout timeout, OnError on_error)
    {
        std::optional<Message> message(std::in_place);
        if (received(receive(this->get(), &message->raw_, timeout.ns()), timeout, on_error))
            message->owner_ = this->handle_.share();
        else
            message.reset();
        return message;
    }

    /* Wrap each message that a C call for a batch gives. */
    template <class Message, class Receive>
    std::vector<Message> receive_batch(Receive receive, std::size_t max, Timeout timeout,
                                       OnError on_error)
    {
        std::vector<shmq_msg> raw(max);
        std::vector<Message> messages;
        messages.reserve(max); /* first, so that nothing can throw while a lease has no owner */
        std::size_t count = 0;
        if (received(receive(this->get(), raw.data(), max, &count, timeout.ns()), timeout,
                     on_error))
            for (std::size_t i = 0; i < count; i++)
                messages.emplace_back(this->handle_.share(), raw[i]);
        return messages;
    }

  private:
    bool ended_ = false;
};

/*
 * Something that a handle lends until it is settled: a message, a request or a reservation. Raw is
 * its C struct. hand_back() settles one that is destroyed or assigned to before then.
 */
template <class C, class Raw, void (*hand_back)(C *, const Raw &, bool failed)> class Loan {
  public:
    Loan() noexcept = default;
    Loan(RefPtr<C> &&owner, const Raw &raw) noexcept : owner_(std::move(owner)), raw_(raw) {}
    Loan(Loan &&other) noexcept : owner_(std::move(other.owner_)), raw_(other.raw_) {}
    Loan &operator=(Loan &&other) noexcept
    {
        Loan taken(std::move(other));
        std::swap(owner_, taken.owner_);
        std::swap(raw_, taken.raw_);
        return *this;
    }
    ~Loan()
    {
        if (!settled())
            hand_back(owner_.get(), raw_, static_cast<bool>(unwinding_));
    }

    bool settled() const noexcept { return !owner_.get(); }

    /* The payload, which is empty once settled. A view that was taken before then is invalid. */
    Bytes bytes() const noexcept { return settled() ? Bytes() : Bytes(raw_.data, raw_.size); }
    const std::byte *data() const noexcept { return bytes().data(); }
    std::size_t size() const noexcept { return bytes().size(); }
    std::string_view text() const noexcept { return bytes().text(); }
    template <class T> T as(OnError on_error = {}) const
    {
        return bytes().template as<T>(on_error);
    }

    /* The C struct. To settle it through the C calls would settle it twice. */
    const Raw &get() const noexcept { return raw_; }

  protected:
    bool held(OnError on_error) const
    {
        return !settled() || on_error.check(SHMQ_ESTALE, "it is already settled");
    }

    /* Take note of a C call that ends the loan if it succeeds, or if it finds the loan lost. */
    bool settle(int rc, OnError on_error)
    {
        if (rc == SHMQ_OK || rc == SHMQ_ESTALE)
            owner_ = {};
        return on_error.check(rc);
    }

    RefPtr<C> owner_;
    Raw raw_{};

  private:
    template <class Kind, void (*)(Kind *), int (*)(Kind *, int *)> friend class Receiver;

    Unwinding unwinding_;
};

/* Room in shared memory, to fill in place. It is given back if it is destroyed uncommitted. */
template <class C, void (*hand_back)(C *, const shmq_buffer &, bool)>
class Room : public Loan<C, shmq_buffer, hand_back> {
    using Base = Loan<C, shmq_buffer, hand_back>;

  public:
    using Base::Base;
    using Base::data;

    std::byte *data() noexcept
    {
        return this->settled() ? nullptr : static_cast<std::byte *>(this->raw_.data);
    }

    /* Send no more than the first size bytes. */
    void truncate(std::size_t size) noexcept
    {
        if (size < this->raw_.size)
            this->raw_.size = size;
    }

    void set_tag(std::uint64_t tag) noexcept { this->raw_.tag = tag; }

    /* The message's id, once it is committed. */
    std::uint64_t id() const noexcept { return this->raw_.id; }
};

} // namespace shmq::detail

#endif
