// Messages between slurmstepd and its helper, in cereal's binary format. Both ends are the same
// build on the same machine, so a plain struct travels as its bytes. Any other lists its fields.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>
#include <string_view>

namespace cereal {

// Every struct of ours, in any namespace.
template <class Archive, class T>
requires std::is_aggregate_v<T>
void serialize(Archive& archive, T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
        archive(binary_data(&value, sizeof value));
    } else {
        std::apply(archive, T::fields(value));
    }
}

}  // namespace cereal

namespace highwater::wire {

void put(std::string& out, const auto&... values) {
    std::ostringstream stream;
    cereal::BinaryOutputArchive{stream}(values...);
    out += stream.view();
}

// Removes the values from the front of `in`. Returns false if they are not all there.
bool take(std::string_view& in, auto&... values) try {
    std::istringstream stream{std::string(in)};
    cereal::BinaryInputArchive{stream}(values...);
    in.remove_prefix(static_cast<std::size_t>(stream.tellg()));
    return true;
} catch (const std::exception&) {
    return false;
}

template <class Message>
inline constexpr auto kind_of = Message::kind;

// A frame is its length, its message's kind, and the message.
template <class Message>
std::string frame(const Message& message) {
    std::string body;
    put(body, kind_of<Message>, message);
    std::string framed;
    put(framed, body);
    return framed;
}

// Removes the first frame from what has been received, if all of it is there.
inline std::optional<std::string> next_frame(std::string& received) {
    cereal::size_type length = 0;
    std::string_view header = std::string_view(received).substr(0, sizeof length);
    if (header.size() < sizeof length || !take(header, length) ||
        received.size() - sizeof length < length) {
        return std::nullopt;
    }
    std::string body = received.substr(sizeof length, length);
    received = received.substr(sizeof length + length);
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
