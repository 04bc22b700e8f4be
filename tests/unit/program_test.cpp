#include "common/base/program.hpp"

#include <csignal>

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("a long output arrives whole and in order, also once its pipe has been widened") {
    std::uint64_t in_order = 0;
    REQUIRE(for_each_line({{"seq", "500000"}}, [&](std::string_view line) {
        if (line == std::to_string(in_order + 1)) ++in_order;
    }));
    CHECK(in_order == 500'000);
}

TEST_CASE("a program's failure is noticed although our caller ignored SIGCHLD") {
    std::signal(SIGCHLD, SIG_IGN);
    CHECK(output_lines({{"sh", "-c", "exit 3"}}).error().message == "sh failed with status 3");
    std::signal(SIGCHLD, SIG_IGN);
    CHECK(output_lines({{"echo", "fine"}}).value().at(0) == "fine");
}
