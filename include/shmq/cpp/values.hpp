/* What the calls take and give: timeouts, strings, views of bytes, settings and cancel tokens. */
#ifndef SHMQ_CPP_VALUES_HPP
#define SHMQ_CPP_VALUES_HPP

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <shmq/cpp/error.hpp>
#include <shmq/defaults.h>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace shmq {

/* For the settings that end in _ns. It rounds up, and gives 0 for a negative duration. */
template <class Rep, class Period>
constexpr std::int64_t to_ns(std::chrono::duration<Rep, Period> time) noexcept
{
    double roughly = std::chrono::duration<double, std::nano>(time).count();
    if (roughly >= 9e18)
        return INT64_MAX;
    return roughly > 0 ? std::chrono::ceil<std::chrono::nanoseconds>(time).count() : 0;
}

/* How long a call may wait. Unlike in C, a negative duration has already run out. */
class Timeout {
  public:
    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> time) noexcept : ns_(to_ns(time))
    {
    }

    /* The difference is taken in floating point, since time_point::max() would overflow. */
    template <class Clock, class Duration>
    Timeout(std::chrono::time_point<Clock, Duration> deadline) noexcept
        : Timeout(std::chrono::duration<long double, std::nano>(deadline.time_since_epoch()) -
                  Clock::now().time_since_epoch())
    {
    }

    /* As the C calls take it. */
    constexpr std::int64_t ns() const noexcept { return ns_ == INT64_MAX ? -1 : ns_; }

  private:
    std::int64_t ns_;
};

inline constexpr Timeout forever = std::chrono::nanoseconds::max();
inline constexpr Timeout nowait = std::chrono::nanoseconds::zero();

/* A parameter for a name or a reason: a C string, a std::string, or nullptr for none. */
class CString {
  public:
    CString(const char *text) noexcept : text_(text) {}
    CString(const std::string &text) noexcept : text_(text.c_str()) {}
    const char *get() const noexcept { return text_; }

  private:
    const char *text_;
};

/* A view of bytes that something else owns. */
class Bytes {
  public:
    Bytes() noexcept = default;
    Bytes(const void *data, std::size_t size) noexcept : data_(data), size_(size) {}

    /* A C string, without its terminator. */
    Bytes(const char *text) noexcept : Bytes(text, std::strlen(text)) {}

    /* A string, vector, array or span of plain values, or a message. */
    template <class Range,
              class Value = std::remove_pointer_t<decltype(std::declval<const Range &>().data())>,
              class = std::enable_if_t<std::is_trivially_copyable_v<Value>>>
    Bytes(const Range &range) noexcept : Bytes(range.data(), range.size() * sizeof(Value))
    {
    }

    /* The bytes of one plain value. */
    template <class T> static Bytes of(const T &value) noexcept
    {
        static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>,
                      "only plain data means the same in another process");
        return {&value, sizeof value};
    }

    const std::byte *data() const noexcept { return static_cast<const std::byte *>(data_); }
    std::size_t size() const noexcept { return size_; }
    const std::byte *begin() const noexcept { return data(); }
    const std::byte *end() const noexcept { return data() + size_; }
    std::string_view text() const noexcept { return {static_cast<const char *>(data_), size_}; }

    /* A copy of the value that of() was given. It fails with Errc::invalid if the size differs. */
    template <class T> T as(OnError on_error = {}) const
    {
        static_assert(std::is_trivially_copyable_v<T>, "only plain data can be made from bytes");
        T value{};
        if (on_error.check(size_ == sizeof value ? SHMQ_OK : SHMQ_EINVAL,
                           "the payload's size is not that of the type"))
            std::memcpy(static_cast<void *>(&value), data_, sizeof value);
        return value;
    }

  private:
    const void *data_ = nullptr;
    std::size_t size_ = 0;
};

/* A token that ends the waits of each handle whose options have its get() as `cancel`. */
class Cancel {
  public:
    explicit Cancel(OnError on_error = {})
    {
        shmq_cancel *token = nullptr;
        on_error.check(shmq_cancel_create(nullptr, 0, &token));
        token_.reset(token);
    }

    /* Safe in a signal handler and from any thread. */
    void fire() const noexcept { shmq_cancel_fire(get()); }
    bool fired() const noexcept { return shmq_cancel_fired(get()); }
    shmq_cancel *get() const noexcept { return token_.get(); }

  private:
    std::unique_ptr<shmq_cancel, void (*)(shmq_cancel *)> token_{nullptr, shmq_cancel_destroy};
};

namespace detail {

/* A C struct of settings that starts out with its defaults. */
template <class Struct, int (*init)(Struct *, std::size_t)> struct Settings : Struct {
    Settings() noexcept : Struct() { init(this, sizeof(Struct)); }
};

template <class Range> std::vector<shmq_item> items_of(const Range &payloads)
{
    static_assert(std::is_lvalue_reference_v<decltype(*std::begin(payloads))>,
                  "the payloads must outlast the loop over them");
    std::vector<shmq_item> items;
    for (const auto &payload : payloads) {
        Bytes bytes(payload);
        items.push_back({bytes.data(), bytes.size(), 0, 0});
    }
    return items;
}

} // namespace detail
} // namespace shmq

#endif
