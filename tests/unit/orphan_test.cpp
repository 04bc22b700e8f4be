#include "common/base/orphan.hpp"

#include <sys/wait.h>

#include <array>

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("an orphan gets its descriptors, and no wait of ours can find it") {
    std::array<int, 2> ends{};
    REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
    const Descriptor read_end(ends[0]);
    {
        const Descriptor write_end(ends[1]);
        const auto shell = open_file("/bin/sh", O_PATH);
        REQUIRE(start_orphan(*shell, {"sh", "-c", "echo hello >&3"}, {{&write_end, 3}}));
    }
    CHECK(waitpid(-1, nullptr, __WALL) == -1);
    CHECK(read_all(read_end, "the pipe").value() == "hello\n");
}

TEST_CASE("a file that cannot be run is named") {
    const auto folder = open_file("/", O_PATH);
    const auto started = start_orphan(*folder, {"not-a-program"}, {{&*folder, 3}});
    REQUIRE_FALSE(started);
    CHECK(mentions(started.error().message, "not-a-program: Permission denied"));
}
