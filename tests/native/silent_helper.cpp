// Stands in for a helper that never gets going: it takes requests, and says nothing.

#include <unistd.h>

#include <array>

#include "common/sampler/protocol.hpp"

int main() {
    std::array<char, 4096> request{};
    while (read(highwater::helper_socket, request.data(), request.size()) > 0) {
    }
}
