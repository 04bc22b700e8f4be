#include "common/sampler/helper_keeper.hpp"

#include <thread>

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("a helper that dies as it starts is excused once, since the step may have been killed") {
    std::vector<std::string> logged;
    HelperKeeper keeper(std::make_shared<HelperProgram>("/bin/true"),
                        [&](const std::string& line) { logged.push_back(line); });
    const auto lose_a_helper = [&] {
        if (keeper.request(ScanRequest{})) CHECK_FALSE(keeper.reply(Clock::now() + 1min));
    };

    lose_a_helper();
    CHECK(logged.empty());
    CHECK_FALSE(keeper.has_failed());

    std::this_thread::sleep_for(1s);  // the pause before the next
    lose_a_helper();
    CHECK(logged.size() == 1);
    CHECK(keeper.has_failed());
}
