#include "common/base/worker.hpp"

#include <future>

#include "tests/unit/catch.hpp"

using namespace highwater;

namespace {

Wakeup sleep_on() { return {}; }

}  // namespace

TEST_CASE("callers give up on a stuck worker, which does their work when it can") {
    Worker worker("test", sleep_on, [](const std::string&) {});
    std::promise<void> thaw;
    int done = 0;

    CHECK_FALSE(worker.call([stuck = thaw.get_future().share()] { stuck.wait(); }, 10ms));
    CHECK(worker.overdue());
    CHECK_FALSE(worker.call([&] { ++done; }, 10ms));

    thaw.set_value();
    REQUIRE(worker.call([&] { ++done; }, 1min));
    CHECK(done == 2);
    CHECK_FALSE(worker.overdue());
}

TEST_CASE("an exception on the worker's thread is logged, and goes no further") {
    std::string logged;
    Worker worker("test", sleep_on, [&](const std::string& line) { logged = line; });
    REQUIRE(worker.call([] { throw std::runtime_error("oops"); }, 1min));
    CHECK(mentions(logged, "oops"));
}
