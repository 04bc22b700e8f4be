// Expected failures are values.
#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <system_error>
#include <tl/expected.hpp>

namespace highwater {

struct Error {
    std::string message;  // what failed and where, for a person
    int code = 0;         // errno, if a system call failed
};

template <class T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(Error error) { return tl::unexpected(std::move(error)); }
inline tl::unexpected<Error> fail(std::string message) { return fail(Error{std::move(message)}); }

// For example "cannot open /x: Permission denied".
inline tl::unexpected<Error> fail_call(std::string_view action, std::string_view path,
                                       int code = errno) {
    std::string message = "cannot ";
    message.append(action).append(" ").append(path).append(": ");
    return fail(Error{message + std::generic_category().message(code), code});
}

// For a caller to whom the cause makes no difference.
template <class T>
std::optional<T> known(Result<T> result) {
    if (!result) return std::nullopt;
    return std::move(*result);
}

}  // namespace highwater
