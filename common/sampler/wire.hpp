// Messages between slurmstepd and its helper. Both ends are the same build on the same machine,
// so plain values travel as their bytes. A struct that holds more lists its fields.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace highwater::wire {

template <class T>
void put(std::string& out, const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
        out.resize(out.size() + sizeof value);
        std::memcpy(&out[out.size() - sizeof value], &value, sizeof value);
    } else if constexpr (requires { T::fields(value); }) {
        std::apply([&](const auto&... field) { (put(out, field), ...); }, T::fields(value));
    } else {
        put(out, value.size());
        for (const auto& item : value) put(out, item);
    }
}

template <class T>
bool take(std::string_view& in, T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
        if (in.size() < sizeof value) return false;
        std::memcpy(&value, in.data(), sizeof value);
        in.remove_prefix(sizeof value);
        return true;
    } else if constexpr (requires { T::fields(value); }) {
        return std::apply([&](auto&... field) { return (take(in, field) && ...); },
                          T::fields(value));
    } else {
        std::size_t count = 0;
        if (!take(in, count) || count > in.size()) return false;
        value.resize(count);
        for (auto& item : value) {
            if (!take(in, item)) return false;
        }
        return true;
    }
}

template <class Message>
inline constexpr auto kind_of = Message::kind;

// A frame is its length, its message's kind, and the message.
template <class Message>
std::string frame(const Message& message) {
    std::string body;
    put(body, kind_of<Message>);
    put(body, message);
    std::string framed;
    put(framed, body.size());
    return framed + body;
}

// Removes the first frame from what has been received, if all of it is there.
inline std::optional<std::string> next_frame(std::string& received) {
    std::string_view rest = received;
    std::size_t length = 0;
    if (!take(rest, length) || rest.size() < length) return std::nullopt;
    std::string body(rest.substr(0, length));
    received = std::string(rest.substr(length));
    return body;
}

template <class Message>
std::optional<Message> read(std::string_view body) {
    auto kind = kind_of<Message>;
    Message message;
    if (!take(body, kind) || kind != kind_of<Message> || !take(body, message)) return std::nullopt;
    return message;
}

}  // namespace highwater::wire
