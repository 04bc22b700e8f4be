#include "common/base/program.hpp"

#include <csignal>

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("a program's failure is noticed although our caller ignored SIGCHLD") {
    std::signal(SIGCHLD, SIG_IGN);
    CHECK(output_lines({{"sh", "-c", "exit 3"}}).error().message == "sh failed with status 3");
    std::signal(SIGCHLD, SIG_IGN);
    CHECK(output_lines({{"echo", "fine"}}).value().at(0) == "fine");
}
