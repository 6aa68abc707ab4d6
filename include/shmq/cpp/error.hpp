/* The library's codes as std::error_code, and the choice between throwing and not. */
#ifndef SHMQ_CPP_ERROR_HPP
#define SHMQ_CPP_ERROR_HPP

#include <cstdio>
#include <cstdlib>
#include <shmq/shmq.h>
#include <string>
#include <system_error>

namespace shmq {

enum class Errc {
    timed_out = SHMQ_ETIMEDOUT,
    closed = SHMQ_ECLOSED,
    failed = SHMQ_EFAILED,
    canceled = SHMQ_ECANCELED,
    too_big = SHMQ_ETOOBIG,
    stale = SHMQ_ESTALE,
    busy = SHMQ_EBUSY,
    exists = SHMQ_EEXIST,
    not_found = SHMQ_ENOENT,
    access = SHMQ_EACCES,
    corrupt = SHMQ_ECORRUPT,
    version = SHMQ_EVERSION,
    invalid = SHMQ_EINVAL,
    no_space = SHMQ_ENOSPC,
    dead_full = SHMQ_EDEADFULL,
    other_namespace = SHMQ_ENAMESPACE,
    forked = SHMQ_EFORKED,
    system = SHMQ_ESYSTEM,
};

namespace detail {

class __attribute__((visibility("default"))) Category final : public std::error_category {
  public:
    const char *name() const noexcept override { return "shmq"; }
    std::string message(int code) const override { return shmq_strerror(code); }

    std::error_condition default_error_condition(int code) const noexcept override
    {
        switch (code) {
        case SHMQ_ETIMEDOUT:
            return std::errc::timed_out;
        case SHMQ_ECANCELED:
            return std::errc::operation_canceled;
        case SHMQ_ETOOBIG:
            return std::errc::message_size;
        case SHMQ_EBUSY:
            return std::errc::device_or_resource_busy;
        case SHMQ_EEXIST:
            return std::errc::file_exists;
        case SHMQ_ENOENT:
            return std::errc::no_such_file_or_directory;
        case SHMQ_EACCES:
            return std::errc::permission_denied;
        case SHMQ_EINVAL:
            return std::errc::invalid_argument;
        case SHMQ_ENOSPC:
            return std::errc::no_space_on_device;
        default:
            return {code, *this};
        }
    }
};

} // namespace detail

/* Categories are compared by address, so the program's shared libraries must all see this one. */
__attribute__((visibility("default"))) inline const std::error_category &category() noexcept
{
    static const detail::Category instance;
    return instance;
}

inline std::error_code make_error_code(Errc code) noexcept
{
    return {static_cast<int>(code), category()};
}

/*
 * The last parameter of each call that can fail. Left out, the call throws, or aborts in a program
 * built without exceptions. Given a std::error_code, the call sets or clears that.
 */
class OnError {
  public:
    OnError() noexcept = default;
    OnError(std::error_code &code) noexcept : code_(&code) {}

    /* Report the result of a C call. Returns whether it is SHMQ_OK. */
    bool check(int rc, const char *why = nullptr) const
    {
        if (code_ && rc == SHMQ_OK)
            code_->clear();
        else if (code_)
            code_->assign(rc, category());
        else if (rc != SHMQ_OK)
            raise_error(rc, why ? why : shmq_last_error());
        return rc == SHMQ_OK;
    }

    /* The same, where one other code is no error. Returns false for that code too. */
    bool check_allowing(int allowed, int rc) const
    {
        return check(rc == allowed ? SHMQ_OK : rc) && rc == SHMQ_OK;
    }

  private:
    [[noreturn, gnu::cold]] static void raise_error([[maybe_unused]] int rc, const char *why)
    {
#ifdef __cpp_exceptions
        throw std::system_error(rc, category(), why);
#else
        std::fprintf(stderr, "shmq: %s\n", why);
        std::abort();
#endif
    }

    std::error_code *code_ = nullptr;
};

} // namespace shmq

template <> struct std::is_error_code_enum<shmq::Errc> : std::true_type {
};

#endif
