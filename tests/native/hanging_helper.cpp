// Stands in for a helper that starts well and then hangs: a writer on the file system, and a
// watcher on process 4242. It says so before it reads its request, which SimulatedTime relies on.

#include <unistd.h>

#include <array>

#include "common/sampler/protocol.hpp"
#include "common/sampler/wire.hpp"

int main(int /*count*/, char** arguments) try {
    using namespace highwater;
    const std::string ready = wire::frame(Ready{});
    const ScanProgress progress{4242, 1};
    const ssize_t written = arguments[1] == std::string_view("write")
                                ? write(helper_socket, ready.data(), ready.size())
                                : write(helper_progress, &progress, sizeof progress);
    std::array<char, 4096> request{};
    while (written > 0 && read(helper_socket, request.data(), request.size()) > 0) {
    }
} catch (...) {
    return 1;
}
