// A helper's end of its socket.
#pragma once

#include <array>

#include "common/base/file.hpp"
#include "common/sampler/protocol.hpp"

namespace highwater {

// Waits for it. There is none once the other end is closed.
inline std::optional<std::string> next_request() {
    static std::string received;
    std::array<char, 16384> block{};
    while (true) {
        if (auto frame = wire::next_frame(received)) return frame;
        const ssize_t length = read(helper_socket, block.data(), block.size());
        if (length <= 0) return std::nullopt;
        received.append(block.data(), static_cast<std::size_t>(length));
    }
}

// If slurmstepd has stopped waiting, there is nobody to tell.
template <class Message>
void answer(const Message& message) {
    static_cast<void>(write_all(helper_socket, wire::frame(message), "the answer"));
}

}  // namespace highwater
